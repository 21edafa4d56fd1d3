//! Exports one node.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use ytferry_archive::{
    Extension, Generation, Identity, Kind, Layout, Manifest, ObjectRef, Origin, RowFormat, Settings, TableFormat,
    canonical, history, sha256,
};
use ytferry_connectors::archive::{GenerationSink, Replacement};
use ytferry_connectors::cypress::{NodeInfo, NodeSource, Reading, Selection, Snapshot};
use ytferry_connectors::dynamic::TabletSettings;
use ytferry_engine::tree::{Visited, Visitor};
use ytferry_engine::{Count, Cuts, Error, Extent, Fault, Payload, Result, Sink, Source, block, transfer};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;
use ytferry_yt::Client;

use super::comparison::Comparison;
use super::snapshot::TreeSnapshot;
use super::survey::{Found, State};
use super::{Export, Subtree};
use crate::backup::rows::TableName;
use crate::backup::spec::{DynamicTables, Preserve};
use crate::backup::{attributes, reader, spec};
use crate::transforms::TablePlan;

pub struct Exporter {
    pub export: Arc<Export>,
    pub subtrees: Vec<Subtree>,
    pub comparison: Comparison,
    pub snapshot: TreeSnapshot,
    /// Whether a node has found the snapshot gone.
    pub has_expired: AtomicBool,
}

/// Everything about a new generation but its objects.
struct Draft {
    node: NodeInfo,
    manifest: Manifest,
    extension: Extension,
    attributes: Vec<u8>,
    plan: Option<TablePlan>,
}

type Outcome = Result<Visited<usize>>;

/// A manifest lists every part, and is read whole.
const MOST_PARTS: u64 = 100_000;

#[async_trait]
impl Visitor for Exporter {
    type Node = usize;

    fn name(&self, index: &usize) -> String {
        self.snapshot.survey.found(*index).path.to_string()
    }

    fn may_have_children(&self, _: &usize) -> bool {
        false
    }

    async fn visit(&self, index: &usize) -> Outcome {
        if self.snapshot.survey.nodes[*index].is_current {
            return Ok(Visited::Unchanged);
        }
        // The snapshot belongs to the whole tree, so one node cannot start again.
        self.export_node(*index, &self.snapshot.survey.found(*index)).await.map_err(|error| match error.fault {
            Fault::Restart => {
                self.has_expired.store(true, Ordering::Relaxed);
                error.context("the snapshot has expired").with_fault(Fault::Exhausted)
            }
            _ => error,
        })
    }
}

impl Exporter {
    async fn export_node(&self, index: usize, found: &Found) -> Outcome {
        let Export { job, spec, client, .. } = &*self.export;
        let state = found.state.as_ref().map_err(Error::clone)?;
        let Some(kind) = self.kind(found, state)? else { return Ok(Visited::UNCOUNTED) };
        let cut = if state.dynamic { Some(self.cut(found).await?) } else { None };
        let transaction = match &cut {
            Some(cut) => Some(cut.transaction.clone()),
            None => self.snapshot.transaction(index)?,
        };
        let subtree = &self.subtrees[found.place.0];
        let (folder, contents) = (subtree.folder.below(&found.place.1), subtree.catalog.contents(&found.place.1));
        let reading = transaction.as_deref().map_or(client, |transaction| transaction);
        let (archived, mut draft) =
            tokio::try_join!(folder.manifests(contents), self.draft(reading, found, state, kind, cut.as_ref()))?;
        let replacement =
            Replacement { folder, contents: contents.clone(), found: archived, keep_history: spec.keeps_history() };

        if let Some(current) = replacement.found.last() {
            let last_change = contents.deletions.iter().copied().fold(current.time, i64::max);
            draft.extension.time = draft.extension.time.max(last_change.saturating_add(1));
            draft.extension.since = current.since();
            if current.manifest.fingerprint == draft.manifest.fingerprint && contents.lacks(&current.manifest).is_none()
            {
                return self.refresh(&replacement, draft).await.map(|()| Visited::Unchanged);
            }
        }
        if matches!(kind, Kind::Table | Kind::File) {
            self.export.require_frames().await?;
        }
        let (Some(transaction), false) = (transaction, job.dry_run) else {
            let verb = if replacement.found.is_empty() { "create" } else { "replace" };
            let (url, size) = (replacement.folder.location.url(), bytesize::ByteSize(draft.node.weight()));
            job.run.progress.plan(format!("{verb} {url} from the {} {} ({size})", draft.node.kind, found.path));
            return Ok(Visited::UNCOUNTED);
        };
        let replaced = replacement.found.last().filter(|_| spec.keeps_history()).map(|old| old.manifest.clone());
        let snapshot = Snapshot { transaction, node: draft.node.clone() };
        self.write(subtree, replacement, draft, snapshot).await?;
        if let Some(old) = replaced {
            self.comparison.add_history(contents.size_of(&old.generation));
            let stays_readable = old.encryption.is_none() && self.export.settings.encryption.is_some();
            job.run.progress.count("unencrypted versions left in the history", stays_readable.into());
        }
        Ok(Visited::Copied)
    }

    async fn cut(&self, found: &Found) -> Result<Snapshot> {
        let Export { job, spec, client, .. } = &*self.export;
        let reading = client.start_transaction("snapshot for an export").await?;
        job.snapshot(reading.into(), &found.path, spec.allow_freeze).await
    }

    /// `None` for a node that the spec says to skip.
    fn kind(&self, found: &Found, state: &State) -> Result<Option<Kind>> {
        let progress = &self.export.job.run.progress;
        match (Kind::from_name(state.kind.type_name()), state.dynamic, self.export.spec.dynamic_tables) {
            (_, true, DynamicTables::Skip) => {
                progress.count(crate::backup::DYNAMIC_TABLES_SKIPPED, 1);
                progress.note(format!("{} is a dynamic table, and is skipped", found.path));
                Ok(None)
            }
            (None, ..) => Err(Error::failed(format!("a node of type {} cannot be archived", state.kind))
                .with_hint("leave it out with `exclude`")),
            (kind, ..) => Ok(kind),
        }
    }

    async fn draft(
        &self,
        client: &Client,
        found: &Found,
        state: &State,
        kind: Kind,
        cut: Option<&Snapshot>,
    ) -> Result<Draft> {
        let (node, tablets) = match cut {
            Some(cut) => (Some(cut.node.clone()), TabletSettings::of(cut).await?),
            None => (NodeInfo::fetch_exactly(client, &Path::object(&state.id)).await?, None),
        };
        let node = NodeInfo {
            path: found.path.clone(),
            ..node.ok_or_else(|| Error::failed("it was removed during the export"))?
        };
        let mut attributes = attributes::of_node(&node, node.user_attributes(client).await?);
        let (plan, mut schema) = (self.plan_rows(found, &node, kind).await?, node.schema.clone());
        if let Some(plan) = &plan {
            schema = schema.changed_to(plan.output_schema().clone());
            attributes.insert("schema", schema.schema.to_node());
        }
        let attributes = canonical(attributes);
        let table_format =
            (kind == Kind::Table).then(|| TableFormat::new(self.export.spec.table_format, &schema.schema));
        let mut settings: Settings = self.export.settings.clone();
        settings.transforms = plan.as_ref().map(|plan| plan.identity().to_owned()).or(settings.transforms);
        let content_revision = node.number("content_revision");
        let fingerprint = settings.fingerprint(Identity {
            kind,
            node_id: &node.id,
            content_revision,
            attributes_sha256: &sha256(&attributes),
            table_format: table_format.as_ref(),
        });

        let names = spec::names(&found.path)?;
        let layout = if kind == Kind::Link { Layout::Private } else { Layout::for_names(&names) };
        let run = self.subtrees[found.place.0].writer.as_ref().map_or("", |writer| &writer.run);
        let generation = Generation::begun_by(run, &fingerprint);
        let manifest = Manifest {
            kind,
            source: Origin {
                cluster: settings.cluster,
                path: if layout == Layout::Shared {
                    format!("//{}", reader::joined(&names))
                } else {
                    found.path.to_string()
                },
                node_id: node.id.clone(),
                content_revision,
                attribute_revision: node.attributes.get("attribute_revision").and_then(Node::as_u64),
                extension: None,
            },
            attributes: ObjectRef { key: layout.attributes(&generation, false), ..ObjectRef::default() },
            generation,
            fingerprint,
            parts: Vec::new(),
            row_count: 0,
            data_size: if kind == Kind::Table { node.number("uncompressed_data_size") } else { 0 },
            table_format,
            encryption: settings.encryption,
        };
        let extension = Extension {
            time: self.snapshot.time.0,
            since: self.snapshot.time.0,
            placement: Node::from(attributes::placement(&node, &Preserve::ALL)).to_string(),
            weak_schema: kind == Kind::Table && !schema.strong,
            transforms: settings.transforms,
            link_target: node.link_target().filter(|_| kind == Kind::Link).map(|target| target.to_string()),
            tablets: tablets.map(|tablets| tablets.for_copy(plan.is_some()).to_node().to_string()),
            ..Extension::default()
        };
        Ok(Draft { node, manifest, extension, attributes, plan })
    }

    async fn plan_rows(&self, found: &Found, node: &NodeInfo, kind: Kind) -> Result<Option<TablePlan>> {
        let (rows, format, relative) = (&self.export.rows, self.export.spec.table_format, reader::joined(&found.names));
        let (name, schema) = (TableName::new(&relative, found.path.as_str()), &node.schema.schema);
        if kind != Kind::Table || !rows.changes(name)? {
            return Ok(None);
        }
        let yson = &TableFormat::yson();
        let mut plan = rows.plan(name, schema, yson, yson).await?;
        if format != RowFormat::Yson {
            // Skiff's layout depends on the schema that the transforms produce.
            let output: &Schema = plan.output_schema();
            plan = rows.plan(name, schema, yson, &TableFormat::new(format, output)).await?;
        }
        Ok(Some(plan.uncompressed()))
    }

    /// The content is archived already, but what a manifest says beside it may be out of date.
    async fn refresh(&self, replacement: &Replacement, draft: Draft) -> Result<()> {
        let Some(current) = replacement.found.last().filter(|_| !self.export.job.dry_run) else { return Ok(()) };
        let is_back = history::is_deleted(&replacement.contents, current.time, i64::MAX);
        if is_back || current.manifest.source.attribute_revision != draft.manifest.source.attribute_revision {
            replacement
                .publish(Manifest { source: draft.manifest.source, ..current.manifest.clone() }, draft.extension)
                .await
        } else if current.extension.is_none() && replacement.keep_history {
            replacement.folder.annex(&current.manifest, Extension { time: current.time, ..draft.extension }).await
        } else {
            Ok(())
        }
    }

    async fn write(&self, subtree: &Subtree, replacement: Replacement, draft: Draft, snapshot: Snapshot) -> Result<()> {
        let Export { job, settings, .. } = &*self.export;
        let Draft { mut manifest, extension, attributes, plan, .. } = draft;
        let writer = subtree.writer.as_ref().ok_or_else(|| Error::failed("the archive is not open for writing"))?;
        let left = writer.earlier_runs().map(|run| Generation::begun_by(run, &manifest.fingerprint));
        let left =
            left.filter(|left| replacement.contents.objects_of(left).next().is_some() && !replacement.refers_to(left));
        let (mut source, mut value, mut extents) = (None, None, Vec::new());
        match manifest.kind {
            Kind::Table | Kind::File => {
                let content = self.open(snapshot, &manifest, plan).await?;
                extents.extend((0..content.range_count()).map(|index| content.extent(index)));
                source = Some(content);
            }
            Kind::Document => {
                value = Some(canonical(snapshot.node.value(&snapshot.transaction).await?));
                extents.push(Extent { span: None, bytes: 0 });
            }
            Kind::MapNode | Kind::Link => {}
        }
        if let Some(resumed) = left.filter(|_| extents.len() > 1).last() {
            manifest.generation = resumed;
        }
        let sink = Arc::new(GenerationSink {
            spare_generation: Generation::begun_by(&writer.run, &sha256(&manifest.fingerprint)),
            replacement,
            draft: manifest,
            extension,
            attributes,
            extents,
            compression_level: settings.compression_level,
            writer: writer.transaction.clone(),
            retry: job.run.retry.clone(),
            receipts: Default::default(),
            in_jobs: job.run.executor.is_some() && source.is_some(),
        });
        if let Some(value) = value {
            let payload = || Payload { blocks: block::once(value.clone()), count: Count::known(value.len() as u64) };
            job.run.retry.run(|_| sink.write(0, payload())).await?;
        }
        match source {
            Some(source) => transfer(&job.run, source, sink).await,
            None => sink.publish().await,
        }
    }

    async fn open(&self, snapshot: Snapshot, manifest: &Manifest, plan: Option<TablePlan>) -> Result<Arc<dyn Source>> {
        let Export { job, spec, settings, .. } = &*self.export;
        // Any cut is valid, so unless a size is asked for, a modest table still gets parts to move in parallel.
        let asked = job.range_bytes().or(spec.part_size.map(|size| size.0));
        let part_bytes = asked.unwrap_or_else(|| Cuts::default_range_bytes(snapshot.node.weight()));
        let part_bytes = part_bytes.max(snapshot.node.weight() / MOST_PARTS);
        let mut source = NodeSource::open(snapshot, &Selection::default(), Some(part_bytes)).await?;
        Ok(match plan {
            Some(plan) => plan.wrap(Arc::new(source)),
            None => {
                source.reading =
                    Reading { format: manifest.row_format().to_node()?, zstd_level: settings.compression_level };
                Arc::new(source)
            }
        })
    }
}
