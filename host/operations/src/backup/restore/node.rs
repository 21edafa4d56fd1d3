//! Restores one node.

use std::sync::Arc;

use ytferry_archive::{Archived, Kind, TableFormat, sha256};
use ytferry_connectors::archive::ArchiveSource;
use ytferry_connectors::cypress::{Destination, NodeAttributes, NodeInfo, NodeKind, TableSchema, Target, write_node};
use ytferry_connectors::dynamic::{TabletSettings, check_replaceable, finish_swap};
use ytferry_engine::tree::Visited;
use ytferry_engine::{Error, Result, Source};
use ytferry_model::BString;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{self, Map, Node};
use ytferry_yt::code;

use super::marker::{self, Standing};
use super::{Entry, Restorer};
use crate::backup::attributes::{self, MARKER};
use crate::backup::reader;
use crate::backup::rows::TableName;
use crate::backup::spec::Preserve;
use crate::transforms::TablePlan;
use crate::{Job, PlannedWrite};

pub struct NodeRestore<'a> {
    restorer: &'a Restorer,
    source: Arc<ArchiveSource>,
    kind: NodeKind,
    schema: TableSchema,
    attributes: NodeAttributes,
    /// The manifest's, unless transforms make the node something else.
    fingerprint: String,
    content: Content,
    /// Of a table that comes back dynamic.
    tablets: Option<TabletSettings>,
}

enum Content {
    Nothing,
    Parts(Option<Box<TablePlan>>),
    Value(Node),
    Target(Path),
}

impl<'a> NodeRestore<'a> {
    pub async fn prepare(restorer: &'a Restorer, node: &str, names: &[BString], archived: Archived) -> Result<Self> {
        let Restorer { job, spec, reader, rows, .. } = restorer;
        let (folder, manifest) = (reader.root.below(node), &archived.manifest);
        let (mut schema, plain) =
            attributes::unpack(&archived, folder.read_attributes(manifest, &job.run.retry).await?)?;
        let attributes = NodeAttributes {
            plain,
            remove_others: true,
            access: attributes::saved_placement(&archived, &spec.preserve)?,
        };
        let (source, mut fingerprint) =
            (ArchiveSource { folder, manifest: manifest.clone() }, manifest.fingerprint.clone());
        let relative = reader::joined(names);
        let name = TableName::new(&relative, &manifest.source.path);
        let content = match manifest.kind {
            Kind::Table if rows.changes(name)? => {
                let plan = rows.plan(name, &schema.schema, &manifest.row_format(), &TableFormat::yson()).await?;
                schema = schema.changed_to(plan.output_schema().clone());
                fingerprint = sha256(format!("{fingerprint} {}", plan.identity()));
                Content::Parts(Some(plan.into()))
            }
            Kind::Table | Kind::File => Content::Parts(None),
            Kind::Document => Content::Value(source.value(&job.run.retry).await?),
            Kind::Link => Content::Target(link_target(&archived, names.len(), &spec.output_path.path)),
            Kind::MapNode => Content::Nothing,
        };
        let kind = NodeKind::from_type(manifest.kind.name());
        let tablets = archived.extension.as_ref().and_then(|extension| extension.tablets.as_ref());
        let tablets = tablets.map(yson::parse).transpose()?.and_then(Node::into_map).map(TabletSettings::new);
        let is_transformed = matches!(&content, Content::Parts(Some(plan)) if !plan.steps().is_empty());
        let tablets = tablets.map(|tablets| tablets.for_copy(is_transformed));
        Ok(Self { restorer, source: source.into(), kind, schema, attributes, fingerprint, content, tablets })
    }

    pub async fn apply(mut self, destination: Destination) -> Result<Visited<Entry>> {
        let job = &self.restorer.job;
        self.tablets = job.tablets_for(self.tablets.take(), &self.schema.schema, &destination.path);
        if self.tablets.is_some() {
            if self.keeps_instead_of_dynamic(&destination).await? {
                return Ok(Visited::Unchanged);
            }
        } else if let Some(existing) = &destination.existing {
            let is_replaceable =
                |kind: &NodeKind| matches!(kind, NodeKind::Table | NodeKind::File | NodeKind::Document);
            if existing.is_dynamic() || !(is_replaceable(&existing.kind) && is_replaceable(&self.kind)) {
                destination.check_kind(&self.kind)?;
            }
            let user = existing.user_attributes(&destination.client).await?;
            let standing = marker::standing_by_value(&destination.client, existing, &user).await?;
            if self.is_there(&destination, existing, &standing).await? {
                return self.touch_up(&destination, existing, &standing).await.map(|()| Visited::Unchanged);
            }
            self.check_permitted(existing, &user, &standing)?;
        }
        if job.dry_run {
            let (url, size) = (self.source.name(), bytesize::ByteSize(self.source.manifest.data_size));
            let (content, staged) = (
                format!("the {} {url} ({size})", self.kind),
                job.run.executor.is_some() || self.source.range_count() > 1,
            );
            job.plan_write(&destination, PlannedWrite { content, append: false, staged, attributes: &self.attributes })
                .await?;
            return Ok(Visited::UNCOUNTED);
        }
        match destination.existing.as_ref().filter(|existing| existing.kind != self.kind) {
            Some(other) => self.replace_other_kind(&destination, other).await?,
            None => self.write(destination.clone()).await?,
        }
        self.confirm(&destination).await.map(|()| Visited::Copied)
    }

    /// Nothing shows whether rows were written to a dynamic table since, so only `overwrite` replaces one.
    async fn keeps_instead_of_dynamic(&self, destination: &Destination) -> Result<bool> {
        let Restorer { job, spec, .. } = self.restorer;
        check_replaceable(destination)?;
        let Some(existing) = destination.existing.as_ref().filter(|_| !spec.overwrite) else { return Ok(false) };
        if !existing.is_dynamic() {
            let user = existing.user_attributes(&destination.client).await?;
            return self.check_permitted(existing, &user, &marker::standing(existing, &user)).map(|()| false);
        }
        keep_dynamic(job, destination, existing, &self.fingerprint).await.map(|()| true)
    }

    /// Whether `node` holds what the archive does. Small nodes are compared, and the others believed by their note.
    async fn is_there(&self, destination: &Destination, node: &NodeInfo, standing: &Standing) -> Result<bool> {
        let same_content = match &self.content {
            _ if node.kind != self.kind => false,
            Content::Parts(_) => {
                return Ok(
                    matches!(standing, Standing::Untouched { fingerprint, .. } if *fingerprint == self.fingerprint),
                );
            }
            Content::Value(value) => node.value(&destination.client).await? == *value,
            Content::Target(target) => node.link_target().as_ref() == Some(target),
            Content::Nothing => true,
        };
        let plain = NodeAttributes { access: Map::new(), ..self.attributes.clone() };
        Ok(same_content && plain.are_on(&destination.client, node).await?)
    }

    fn check_permitted(&self, existing: &NodeInfo, user: &Map, standing: &Standing) -> Result<()> {
        let loses_nothing = self.kind == NodeKind::Directory
            && user.iter().all(|(key, value)| self.attributes.plain.get(key) == Some(value));
        if self.restorer.spec.overwrite || loses_nothing {
            return Ok(());
        }
        standing.check_replaceable(existing, if self.kind == NodeKind::Directory { "its attributes" } else { "it" })
    }

    /// An unchanged node may still lack its final note, or what `preserve` asks for.
    async fn touch_up(&self, destination: &Destination, node: &NodeInfo, standing: &Standing) -> Result<()> {
        if self.restorer.job.dry_run {
            return Ok(());
        }
        self.attributes.restrict(destination).await?;
        if *standing != (Standing::Untouched { fingerprint: self.fingerprint.clone(), provisional: false }) {
            self.set_marker(destination, node).await?;
        }
        self.attributes.hand_over(destination, &node.address()).await
    }

    async fn write(&mut self, destination: Destination) -> Result<()> {
        let user = self.user_attributes();
        let plan = match &mut self.content {
            Content::Nothing => return destination.write_directory(&self.attributes).await,
            Content::Value(value) => {
                let mut attributes = self.attributes.clone();
                attributes.plain.insert(MARKER, marker::provisional_for_value(&self.fingerprint, &user, value));
                return destination.write_value(&self.kind, value.clone(), &attributes).await;
            }
            Content::Target(target) => {
                destination.create_parents(&destination.client).await?;
                return destination.write_link(target, &self.attributes).await;
            }
            Content::Parts(plan) => plan.take(),
        };
        let manifest = &self.source.manifest;
        // Two generations with one fingerprint can be cut differently.
        let parts: Vec<_> = manifest.parts.iter().map(|part| part.object.sha256.as_str()).collect();
        let work = sha256(format!("{} {}", self.fingerprint, parts.join(" ")));
        let target = Target {
            format: if plan.is_some() { TableFormat::yson() } else { manifest.row_format() }.to_node()?,
            attributes: self.attributes.clone(),
            expected_length: plan.is_none().then(|| self.source.length()),
            note: Some((MARKER.to_owned(), marker::provisional(&self.fingerprint, &user))),
            ..Target::new(self.kind.clone(), self.schema.clone(), work)
        };
        let source: Arc<dyn Source> = self.source.clone();
        let source = plan.map_or(source.clone(), |plan| plan.wrap(source));
        match self.tablets.clone() {
            Some(tablets) => tablets.write(&self.restorer.job.run, source, destination, target).await,
            None => write_node(&self.restorer.job.run, source, destination, target).await.map(drop),
        }
    }

    /// Removes and creates in one transaction. The new node gets the old one's ACL, so that access does not widen.
    async fn replace_other_kind(&mut self, destination: &Destination, old: &NodeInfo) -> Result<()> {
        let asked = self.attributes.clone();
        let acl = attributes::placement(old, &[Preserve::Acl]);
        let has_own_acl = acl != ytferry_model::map! { "acl" => Vec::new(), "inherit_acl" => true };
        if has_own_acl && !asked.access.contains_key("acl") {
            self.attributes.access.extend(acl);
        }
        self.attributes.access.remove("owner");
        let transaction = destination.client.start_transaction(&format!("replace {}", destination.path)).await?;
        let address = old.address();
        destination.waiting_for_locks(|| transaction.remove(&address)).await?;
        let vacated = Destination::vacant(&transaction, &old.resolved_path());
        transaction.finish(self.write(vacated.clone()).await).await?;
        asked.hand_over(&Destination::vacant(&destination.client, &vacated.path), &destination.path).await
    }

    /// Notes the node as restored, unless someone has already written it again.
    async fn confirm(&self, destination: &Destination) -> Result<()> {
        let node = match self.kind {
            NodeKind::Link => NodeInfo::fetch_exactly(&destination.client, &destination.path).await?,
            _ => NodeInfo::fetch(&destination.client, &destination.path).await?,
        };
        let Some(node) = node else { return Ok(()) };
        if self.is_there(destination, &node, &marker::standing(&node, &self.user_attributes())).await? {
            self.set_marker(destination, &node).await?;
        }
        Ok(())
    }

    /// The next run does without the note if a lock or a new owner keeps it out.
    async fn set_marker(&self, destination: &Destination, node: &NodeInfo) -> Result<()> {
        let note = marker::confirmed(node, &self.user_attributes(), &self.fingerprint);
        match destination.client.set(&node.address().attribute(MARKER), note).await {
            Err(error) if error.has_code(code::LOCK_CONFLICT) || error.has_code(code::ACCESS_DENIED) => Ok(()),
            set => set,
        }
    }

    fn user_attributes(&self) -> Map {
        attributes::only_user(&self.kind, self.attributes.plain.clone())
    }
}

/// Leaves a dynamic table that a restore of `fingerprint` made as it is, and fails for any other.
pub async fn keep_dynamic(job: &Job, destination: &Destination, existing: &NodeInfo, fingerprint: &str) -> Result<()> {
    let path = &destination.path;
    if !marker::is_from(existing, fingerprint) {
        return Err(Error::failed(format!("the dynamic table {path} may hold rows that the archive lacks"))
            .with_hint("restore to another path, or set `overwrite = %true` to replace it"));
    }
    job.run.progress.note(format!("{path} was restored from this version before; `overwrite = %true` does it again"));
    if !job.dry_run {
        finish_swap(destination, existing).await?;
    }
    Ok(())
}

/// A link into the restored tree, whose root is `depth` steps above it, moves with the tree.
fn link_target(link: &Archived, depth: usize, new_root: &Path) -> Path {
    let target =
        Path::new(link.extension.as_ref().and_then(|extension| extension.link_target.clone()).unwrap_or_default());
    let old_root = (0..depth).try_fold(Path::new(&link.manifest.source.path), |path, _| Some(path.split_last()?.0));
    old_root.and_then(|old_root| target.moved(&old_root, new_root)).unwrap_or(target)
}
