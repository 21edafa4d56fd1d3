//! The relay and transcode routes, node by node.

use async_trait::async_trait;
use ytferry_connectors::cypress::{Destination, NodeAttributes, NodeInfo, NodeKind, Snapshot, child_count, children};
use ytferry_engine::tree::{Visited, Visitor};
use ytferry_engine::{Error, Result, Route};
use ytferry_model::ypath::Path;
use ytferry_model::yson::Map;
use ytferry_yt::Client;

use super::CopySpec;
use super::spec::Preserve;
use crate::transforms::Transforms;
use crate::{Job, PlannedWrite};

const SCALAR_TYPES: [&str; 5] = ["string_node", "int64_node", "uint64_node", "double_node", "boolean_node"];

pub struct Copier {
    pub job: Job,
    pub spec: CopySpec,
    pub route: Route,
    pub source: Client,
    pub destination: Client,
    pub transforms: Transforms,
    /// The first input, as it was at planning.
    pub input: NodeInfo,
}

/// A node to copy.
pub struct Entry {
    pub from: Path,
    pub to: Path,
    /// The names below the input directory, joined by `/`. `None` for the input itself.
    pub relative: Option<String>,
    pub kind: NodeKind,
    /// As its parent's listing counted them.
    children: usize,
}

pub type Outcome = Result<Visited<Entry>>;

impl Copier {
    /// Checks that the spec makes sense for this kind of input.
    pub async fn root(&self) -> Result<Entry> {
        let (spec, input, output) = (&self.spec, &self.input, &self.spec.output_table_path);
        let refuse = |reason: &str| Err(Error::failed(format!("{} is a {}, {reason}", input.path, input.kind)));
        let has_content = matches!(input.kind, NodeKind::Table | NodeKind::File);
        if !has_content && (spec.inputs().len() > 1 || !spec.inputs()[0].selection.is_whole()) {
            return refuse("so it must be the only input, without a selection of rows or columns");
        }
        if !has_content && output.append || input.kind != NodeKind::Table && output.schema.is_some() {
            return refuse("so the output path cannot have `append` or `schema`");
        }
        if input.kind != NodeKind::Directory && !spec.exclude.is_empty() {
            return refuse("and `exclude` is for directories");
        }
        if !matches!(input.kind, NodeKind::Table | NodeKind::Directory) && !spec.transforms.is_empty() {
            return refuse("and transforms are for tables");
        }
        if input.kind == NodeKind::Directory && self.is_output_inside_input().await? {
            return refuse("and cannot be copied into itself");
        }
        Ok(Entry {
            from: input.path.clone(),
            to: output.path.clone(),
            relative: None,
            kind: input.kind.clone(),
            children: 0,
        })
    }

    /// Two addresses may lead to one cluster, so this compares ids.
    async fn is_output_inside_input(&self) -> Result<bool> {
        let identity =
            async |client: &Client, path: &Path| client.attributes_optional(path, &["id", "creation_time"]).await;
        let input = identity(&self.source, &self.input.path).await?;
        let mut ancestor = Some(self.spec.output_table_path.path.clone());
        while let Some(path) = ancestor {
            // An ancestor that cannot be read is not the input, which can.
            if identity(&self.destination, &path).await.is_ok_and(|found| found == input) {
                return Ok(true);
            }
            ancestor = path.split_last().map(|(parent, _)| parent);
        }
        Ok(false)
    }

    pub fn is_tree(&self) -> bool {
        self.input.kind == NodeKind::Directory
    }

    pub async fn inspect_output(&self, entry: &Entry) -> Result<Destination> {
        let output = match entry.relative {
            Some(_) => Destination::inspect_exactly(&self.destination, &entry.to).await?,
            None => {
                let is_claimed = !self.job.dry_run && matches!(entry.kind, NodeKind::Table | NodeKind::File);
                Destination::inspect_ahead_of(&self.destination, &entry.to, is_claimed).await?
            }
        };
        // Whether a dynamic table may be replaced depends on what the input turns out to be.
        let is_table = entry.kind == NodeKind::Table && output.existing.as_ref().is_some_and(NodeInfo::is_dynamic);
        if is_table { Ok(output) } else { output.check_kind(&entry.kind).map(|()| output) }
    }

    /// The attributes that the copy of `node` gets, apart from those of its storage.
    pub async fn attributes(&self, source: &Client, node: &NodeInfo) -> Result<NodeAttributes> {
        let plain = match self.spec.copy_attributes.unwrap_or(self.is_tree()) {
            true => chosen_attributes(&self.spec, source, node, self.is_tree()).await?,
            false => Map::new(),
        };
        Ok(NodeAttributes { plain, remove_others: false, access: self.access(node) })
    }

    pub fn access(&self, node: &NodeInfo) -> Map {
        let keys = |what: &Preserve| match what {
            Preserve::Acl => &["acl", "inherit_acl"][..],
            Preserve::Owner => &["owner"],
            Preserve::Account => &["account"],
        };
        self.spec.preserve.iter().flat_map(|what| node.pick(keys(what))).collect()
    }

    async fn copy_directory(&self, entry: &Entry) -> Outcome {
        let (node, output) =
            tokio::try_join!(NodeInfo::require(&self.source, &entry.from), self.inspect_output(entry))?;
        let (attributes, address) = (self.attributes(&self.source, &node).await?, node.address());
        let listing = children(&self.source, &address, &["count"]).await?;
        if !self.job.dry_run {
            output.write_directory(&attributes).await?;
        } else if output.existing.is_none() {
            self.plan(entry, &output, &attributes).await?;
        }

        let mut entries = Vec::new();
        for (name, kind, attributes) in listing {
            let relative =
                entry.relative.as_ref().map_or_else(|| name.to_string(), |parent| format!("{parent}/{name}"));
            let from = entry.from.child(&name);
            if !self.job.excludes(&self.spec.exclude, &relative, from.as_str()) {
                let children = child_count(&attributes);
                entries.push(Entry { from, to: entry.to.child(&name), relative: Some(relative), kind, children });
            }
        }
        Ok(Visited::Children(entries))
    }

    /// A document, or a node that is one scalar.
    async fn copy_value(&self, entry: &Entry) -> Outcome {
        let title = format!("read {}", entry.from);
        let (reading, output) = tokio::try_join!(self.source.start_transaction(&title), self.inspect_output(entry))?;
        let snapshot = Snapshot::take(reading.into(), &entry.from).await?;
        let value = snapshot.node.value(&snapshot.transaction).await?;
        let attributes = self.attributes(&snapshot.transaction, &snapshot.node).await?;
        if let Some(existing) = self.unchanged_but_for_content(&output, &attributes).await?
            && existing.value(&self.destination).await? == value
        {
            return Ok(Visited::Unchanged);
        }
        if self.job.dry_run {
            return self.plan(entry, &output, &attributes).await;
        }
        output.write_value(&entry.kind, value, &attributes).await.map(|()| Visited::Copied)
    }

    async fn copy_link(&self, entry: &Entry) -> Outcome {
        let (node, output) =
            tokio::try_join!(NodeInfo::fetch_exactly(&self.source, &entry.from), self.inspect_output(entry))?;
        let gone = || Error::failed("the link was removed during the copy");
        let (node, target) = node.and_then(|node| node.link_target().map(|target| (node, target))).ok_or_else(gone)?;
        let inside = [self.input.path.clone(), self.input.resolved_path()];
        let moved = inside.iter().find_map(|root| target.moved(root, &self.spec.output_table_path.path));
        let (target, attributes) = (moved.unwrap_or(target), self.attributes(&self.source, &node).await?);
        if self.unchanged_but_for_content(&output, &attributes).await?.and_then(NodeInfo::link_target).as_ref()
            == Some(&target)
        {
            return Ok(Visited::Unchanged);
        }
        if self.job.dry_run {
            return self.plan(entry, &output, &attributes).await;
        }
        output.write_link(&target, &attributes).await.map(|()| Visited::Copied)
    }

    async fn unchanged_but_for_content<'a>(
        &self,
        output: &'a Destination,
        attributes: &NodeAttributes,
    ) -> Result<Option<&'a NodeInfo>> {
        match &output.existing {
            Some(existing) if self.spec.skips_unchanged() && attributes.are_on(&self.destination, existing).await? => {
                Ok(Some(existing))
            }
            _ => Ok(None),
        }
    }

    async fn plan(&self, entry: &Entry, output: &Destination, attributes: &NodeAttributes) -> Outcome {
        let content = format!("the {} {}", entry.kind, entry.from);
        self.job.plan_write(output, PlannedWrite { content, append: false, staged: false, attributes }).await?;
        Ok(Visited::UNCOUNTED)
    }
}

/// The user attributes of `node` that `attribute_keys` chooses. In a tree, not every node need have all of them.
pub async fn chosen_attributes(spec: &CopySpec, source: &Client, node: &NodeInfo, in_tree: bool) -> Result<Map> {
    let mut attributes = node.user_attributes(source).await?;
    let Some(keys) = &spec.attribute_keys else { return Ok(attributes) };
    if let Some(missing) = keys.iter().find(|key| !in_tree && !attributes.contains_key(key)) {
        return Err(Error::failed(format!(
            "{} has no user attribute `{missing}`, which `attribute_keys` names",
            node.path
        )));
    }
    attributes.retain(|key, _| keys.iter().any(|chosen| key == chosen));
    Ok(attributes)
}

#[async_trait]
impl Visitor for Copier {
    type Node = Entry;

    fn name(&self, entry: &Entry) -> String {
        entry.from.to_string()
    }

    fn may_have_children(&self, entry: &Entry) -> bool {
        entry.kind == NodeKind::Directory
    }

    fn expected_children(&self, entry: &Entry) -> usize {
        entry.children
    }

    async fn visit(&self, entry: &Entry) -> Outcome {
        match &entry.kind {
            NodeKind::Table | NodeKind::File => self.copy_content(entry).await,
            NodeKind::Directory => self.copy_directory(entry).await,
            NodeKind::Link => self.copy_link(entry).await,
            NodeKind::Other(name) if !SCALAR_TYPES.contains(&name.as_str()) => {
                Err(Error::failed(format!("a node of type {name} cannot be copied"))
                    .with_hint("leave it out with `exclude`"))
            }
            NodeKind::Document | NodeKind::Other(_) => self.copy_value(entry).await,
        }
    }
}
