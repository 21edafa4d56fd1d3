//! `ytferry verify`: reads an archive through, and writes nothing.

mod digest;

use std::sync::Arc;

use async_trait::async_trait;
use ytferry_archive::{Archived, Kind, RowFormat, TableFormat, names};
use ytferry_connectors::archive::ArchiveSource;
use ytferry_connectors::cypress::{NodeSource, Selection, Snapshot, TableSchema};
use ytferry_engine::tree::{self, Visited, Visitor};
use ytferry_engine::{Error, Fault, Result, Source};
use ytferry_model::BString;
use ytferry_model::ypath::Path;
use ytferry_yt::Client;

use self::digest::Digest;
use super::reader::{self, Reader};
use super::rows::{RowPath, TableName};
use super::{attributes, spec};
use crate::spec::Patterns;
use crate::transforms::{OnError, TransformKeys};
use crate::{Job, Operation};

struct Verifier {
    job: Job,
    /// Each with the path on the cluster that it corresponds to.
    archives: Vec<(Reader, Path)>,
    exclude: Patterns,
    /// `None` if rows are not compared.
    cluster: Option<Client>,
    /// Whether the cluster is the archive's source, and so the side that the transforms apply to.
    is_export: bool,
    transforms: RowPath,
    unchanged: RowPath,
}

struct Entry {
    archive: usize,
    node: String,
    /// A node's children are found apart from its own check, so that a damaged directory does not hide them.
    is_listing: bool,
}

/// Checks the archive that `operation` writes or reads, and with `compare` its content against the cluster.
pub async fn verify(job: &Job, operation: &Operation, compare: bool) -> Result<()> {
    let (directory, retry, mut archives) = (&job.directory, &job.run.retry, Vec::new());
    let (keys, copy_unchanged, exclude) = match operation {
        Operation::Export(export) => {
            let prefix = export.archive.open(&export.output_url, directory, retry).await?;
            for input in export.inputs() {
                let root = prefix.below(&names::encode_path(&spec::names(input)?));
                archives.push((Reader::open(root, None).await?, input.clone()));
            }
            (&export.transforms, &export.copy_unchanged, &export.exclude)
        }
        Operation::Restore(restore) => {
            let root = restore.archive.open(&restore.input_url, directory, retry).await?;
            archives.push((Reader::open(root, restore.as_of).await?, restore.output_path.path.clone()));
            (&restore.transforms, &restore.copy_unchanged, &restore.exclude)
        }
        _ => return Err(Error::spec("only the archive of an s3_export or an s3_restore can be verified")),
    };
    let cluster = compare.then(|| job.cluster()).transpose()?;
    // A log of rejected rows would be a write.
    let keys = TransformKeys {
        transforms: if compare { keys.transforms.clone() } else { Vec::new() },
        on_error: OnError::Fail,
    };
    let roots = (0..archives.len()).map(|archive| Entry { archive, node: String::new(), is_listing: true }).collect();
    let verifier = Verifier {
        transforms: RowPath::load(job, &keys, copy_unchanged, cluster.as_ref()).await?,
        unchanged: RowPath::load(job, &TransformKeys::default(), copy_unchanged, None).await?,
        is_export: matches!(operation, Operation::Export(_)),
        job: job.clone(),
        exclude: exclude.clone(),
        archives,
        cluster,
    };
    tree::walk(&job.run, Arc::new(verifier), roots).await.map_err(|error| match error.hint {
        Some(_) if error.message.ends_with("nodes failed") => {
            error.with_hint("each is named above; the others are sound")
        }
        _ => error,
    })
}

#[async_trait]
impl Visitor for Verifier {
    type Node = Entry;

    fn name(&self, entry: &Entry) -> String {
        self.archives[entry.archive].0.url(&entry.node)
    }

    fn may_have_children(&self, entry: &Entry) -> bool {
        entry.is_listing && self.archives[entry.archive].0.has_children(&entry.node)
    }

    async fn visit(&self, entry: &Entry) -> Result<Visited<Entry>> {
        let ((reader, root), names) = (&self.archives[entry.archive], reader::decode(&entry.node)?);
        let (path, mut entries) = (reader::below(root, &names), Vec::new());
        if !names.is_empty() && self.exclude.matches(&reader::joined(&names), path.as_str()) {
            return Ok(Visited::Children(entries));
        }
        let version = reader.version(&entry.node).await;
        let checked = async {
            let Some(archived) = version.as_ref().map_err(Error::clone)? else { return Ok(()) };
            self.check(reader, &entry.node, &names, &path, archived).await?;
            self.job.run.progress.count("nodes verified", 1);
            Ok::<_, Error>(())
        };
        let checked = checked.await;
        if !self.may_have_children(entry)
            || !version.as_ref().map_or(true, |found| reader::may_hold_nodes(found.as_ref()))
        {
            return checked.map(|()| Visited::Children(entries));
        }
        let entry_for = |node, is_listing| Entry { archive: entry.archive, node, is_listing };
        match checked {
            Err(error) if error.fault != Fault::Final => return Err(error),
            checked => entries.extend(checked.is_err().then(|| entry_for(entry.node.clone(), false))),
        }
        entries.extend(reader.catalog.children(&entry.node).map(|child| entry_for(child, true)));
        Ok(Visited::Children(entries))
    }
}

impl Verifier {
    async fn check(
        &self,
        reader: &Reader,
        node: &str,
        names: &[BString],
        path: &Path,
        archived: &Archived,
    ) -> Result<()> {
        let (run, folder, manifest) = (&self.job.run, reader.root.below(node), &archived.manifest);
        let (schema, _) = attributes::unpack(archived, folder.read_attributes(manifest, &run.retry).await?)?;
        let cluster = self.cluster.as_ref().filter(|_| !(self.is_export && reader.is_deleted(node, archived)));
        let snapshot = match cluster.filter(|_| !matches!(manifest.kind, Kind::MapNode | Kind::Link)) {
            Some(client) => Some(Snapshot::take(client.start_transaction("verify").await?.into(), path).await?),
            None => None,
        };
        let source = Arc::new(ArchiveSource { folder, manifest: manifest.clone() });
        let relative = reader::joined(names);
        let name = TableName::new(&relative, if self.is_export { path.as_str() } else { &manifest.source.path });
        let is_same = match (manifest.kind, &snapshot) {
            (Kind::MapNode | Kind::Link, _) => true,
            (kind, Some(snapshot)) if snapshot.node.kind.type_name() != kind.name() => false,
            (Kind::Document, None) => source.value(&run.retry).await.map(|_| true)?,
            (Kind::Document, Some(Snapshot { transaction, node })) => {
                source.value(&run.retry).await? == node.value(transaction).await?
            }
            (Kind::Table | Kind::File, snapshot) => {
                let stored = self.as_yson(source, name, &schema, manifest.row_format(), !self.is_export).await?;
                let stored = Digest::of(run, stored, snapshot.is_some()).await?;
                let Some(snapshot) = snapshot else { return Ok(()) };
                let live =
                    Arc::new(NodeSource::open(snapshot.clone(), &Selection::default(), self.job.range_bytes()).await?);
                let live = self.as_yson(live, name, &snapshot.node.schema, TableFormat::yson(), self.is_export).await?;
                stored == Digest::of(run, live, true).await?
            }
        };
        let is_rewritten = |snapshot: Snapshot| {
            snapshot.node.id != manifest.source.node_id
                || snapshot.node.number("content_revision") != manifest.source.content_revision
        };
        match snapshot.is_some_and(is_rewritten) && self.is_export {
            _ if is_same => Ok(()),
            true => Err(Error::failed(format!("it differs from {path}, which has been written since the export"))),
            false => Err(Error::failed(format!("it differs from {path}"))),
        }
    }

    /// Rows as YSON, after the spec's transforms if this is their `input_side`.
    async fn as_yson(
        &self,
        source: Arc<dyn Source>,
        name: TableName<'_>,
        schema: &TableSchema,
        format: TableFormat,
        input_side: bool,
    ) -> Result<Arc<dyn Source>> {
        let rows = match source.unit() {
            ytferry_engine::Unit::Bytes => return Ok(source),
            _ if input_side && self.transforms.changes(name)? => &self.transforms,
            _ if format.name == RowFormat::Yson => return Ok(source),
            _ => &self.unchanged,
        };
        let plan = rows.plan(name, &schema.schema, &format, &TableFormat::yson()).await?;
        Ok(plan.uncompressed().wrap(source))
    }
}
