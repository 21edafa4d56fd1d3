//! Restores the tables of an export with `layout = files`.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use ytferry_archive::sha256;
use ytferry_archive::store::{self, Location};
use ytferry_connectors::cypress::{Destination, NodeAttributes, NodeInfo, NodeKind, TableSchema, Target, write_node};
use ytferry_connectors::dynamic::TabletSettings;
use ytferry_connectors::files::{FileSink, FileSource, InputFile, Manifest, Reading};
use ytferry_engine::tree::{self, Visited, Visitor};
use ytferry_engine::{Context, Error, Fault, Result, Route};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Map, Node};
use ytferry_yt::{Client, ZstdSupport};

use super::marker::{self, Standing};
use super::node::keep_dynamic;
use crate::backup::attributes::{self, MARKER};
use crate::backup::files_spec::check_format;
use crate::backup::rows::{RowPath, TableName};
use crate::backup::{RestoreSpec, reader};
use crate::files::FileFormat;
use crate::transforms::LoadedFormat;
use crate::{Job, PlannedWrite};

/// The objects below an export's root, by their keys there.
pub struct Listing {
    root: Location,
    objects: HashMap<String, store::Entry>,
    /// The directories that have a manifest or a receipt.
    tables: Vec<String>,
}

impl Listing {
    /// `None` if no table is kept as files there.
    pub async fn take(root: &Location) -> Result<Option<Self>> {
        let keyed = |entry: store::Entry| (root.name_of(&entry).to_owned(), entry);
        let objects: HashMap<_, _> = root.store.list(&root.key).map_ok(keyed).try_collect().await?;
        let mut tables: Vec<_> = objects.keys().filter_map(|key| table_of(key)).map(str::to_owned).collect();
        tables.sort();
        tables.dedup();
        Ok((!tables.is_empty()).then(|| Self { root: root.clone(), objects, tables }))
    }

    fn files(&self, table: &str, manifest: &Manifest) -> Result<Vec<InputFile>> {
        let files = manifest.files.iter().map(|file| {
            let key = if table.is_empty() { file.name.clone() } else { format!("{table}/{}", file.name) };
            let entry = self.objects.get(&key).filter(|entry| entry.size == file.bytes).ok_or_else(|| {
                Error::failed(format!("{} is missing, or has the wrong size", self.root.join(&key).url()))
            })?;
            let mut input = InputFile::stored(&self.root, entry.clone(), file.name.clone());
            (input.compression, input.sha256) = (Some(manifest.compression), Some(file.sha256.clone()));
            Ok(input)
        });
        files.collect()
    }
}

/// The table whose manifest or receipt has this key.
///
/// A table whose first export stopped has receipts and no manifest, and must not go unnoticed.
fn table_of(key: &str) -> Option<&str> {
    let (directory, name) = key.rsplit_once('/').unwrap_or(("", key));
    if name == Manifest::NAME {
        return Some(directory);
    }
    let (table, last_step) = directory.rsplit_once('/').unwrap_or(("", directory));
    let is_numbered = name.starts_with(|first: char| first.is_ascii_digit());
    (last_step == FileSink::RECEIPTS && is_numbered).then_some(table)
}

struct Restorer {
    job: Job,
    spec: RestoreSpec,
    client: Client,
    listing: Listing,
    rows: RowPath,
}

pub async fn run(job: &Job, spec: &RestoreSpec, listing: Listing) -> Result<()> {
    if spec.as_of.is_some() || !spec.preserve.is_empty() || spec.archive.has_password() {
        return Err(Error::spec("an export with `layout = files` has no history, ACLs or encryption")
            .with_hint("leave out `as_of`, `preserve` and `encryption`"));
    }
    let client = job.destination_cluster()?;
    let rows = RowPath::load(job, &spec.transforms, &spec.copy_unchanged, Some(&client)).await?;
    job.run.progress.set_route(Route::Transcode, "the tables are kept as plain files");
    let tables = listing.tables.clone();
    let restorer = Restorer { job: job.clone(), spec: spec.clone(), client, listing, rows };
    tree::walk(&job.run, Arc::new(restorer), tables).await
}

/// What a manifest says in YSON.
fn unpack(manifest: &Manifest) -> Result<(FileFormat, TableSchema, Map, Option<TabletSettings>)> {
    let format = manifest.format.parse()?;
    check_format(&format)?;
    let schema =
        TableSchema { schema: Schema::from_node(&yson::parse(&manifest.schema)?)?, strong: !manifest.weak_schema };
    let attributes = attributes::without_placement(yson::from_node(&yson::parse(&manifest.attributes)?)?)?;
    let tablets = manifest.tablets.as_ref().map(yson::parse).transpose()?.and_then(Node::into_map);
    Ok((format, schema, attributes, tablets.map(TabletSettings::new)))
}

#[async_trait]
impl Visitor for Restorer {
    type Node = String;

    fn name(&self, table: &String) -> String {
        self.listing.root.join(table).url()
    }

    fn may_have_children(&self, _: &String) -> bool {
        false
    }

    async fn visit(&self, table: &String) -> Result<Visited<String>> {
        let (job, names, directory) = (&self.job, reader::decode(table)?, self.listing.root.join(table));
        let (path, relative) = (reader::below(&self.spec.output_path.path, &names), reader::joined(&names));
        let is_excluded = |depth| {
            let above = reader::below(&self.spec.output_path.path, &names[..depth]);
            job.excludes(&self.spec.exclude, &reader::joined(&names[..depth]), above.as_str())
        };
        if (1..=names.len()).any(is_excluded) {
            return Ok(Visited::UNCOUNTED);
        }
        let (manifest, _) = Manifest::read(&directory).await?.ok_or_else(|| {
            Error::failed("it has files but no manifest, so its export never finished")
                .with_hint("run the export again")
        })?;
        let unpacked = unpack(&manifest).map_err(|error| error.with_fault(Fault::Final));
        let (format, mut schema, plain, tablets) = unpacked.context("its manifest")?;
        let name = TableName::new(&relative, &manifest.source);
        let ((loaded, text), output) = (format.load(&job.directory).await?, LoadedFormat::table_yson().await?);
        let mut plan = self.rows.plan_conversion(name, &schema.schema, &loaded, &output).await?;
        if !plan.steps().is_empty() {
            schema = schema.changed_to(plan.output_schema().clone());
        }
        let hashes: Vec<_> = manifest.files.iter().map(|file| file.sha256.as_str()).collect();
        let fingerprint = sha256(format!("{} {} {}", manifest.fingerprint, plan.identity(), hashes.join(" ")));

        let destination = Destination::inspect(&self.client, &path).await?;
        let tablets = tablets.map(|tablets| tablets.for_copy(!plan.steps().is_empty()));
        let tablets = job.tablets_for(tablets, &schema.schema, &path);
        let is_dynamic = destination.existing.as_ref().is_some_and(NodeInfo::is_dynamic);
        if tablets.is_none() || !is_dynamic {
            destination.check_kind(&NodeKind::Table)?;
        }
        if let Some(existing) = destination.existing.as_ref().filter(|_| is_dynamic && !self.spec.overwrite) {
            return keep_dynamic(job, &destination, existing, &fingerprint).await.map(|()| Visited::Unchanged);
        }
        if let Some(existing) = destination.existing.as_ref().filter(|_| !is_dynamic) {
            let standing = marker::standing(existing, &existing.user_attributes(&self.client).await?);
            if matches!(&standing, Standing::Untouched { fingerprint: found, .. } if *found == fingerprint) {
                return Ok(Visited::Unchanged);
            }
            if !self.spec.overwrite {
                standing.check_replaceable(existing, "it")?;
            }
        }
        let (files, user) =
            (self.listing.files(table, &manifest)?, attributes::only_user(&NodeKind::Table, plain.clone()));
        let attributes = NodeAttributes { plain, remove_others: true, access: Map::new() };
        if job.dry_run {
            let (content, staged) = (
                format!("{} ({} rows)", directory.url(), manifest.rows()),
                job.run.executor.is_some() || files.len() > 1,
            );
            job.plan_write(&destination, PlannedWrite { content, append: false, staged, attributes: &attributes })
                .await?;
            return Ok(Visited::UNCOUNTED);
        }

        let (random_access, retry) = (loaded.description().random_access, job.run.retry.clone());
        let reading = Reading { coding: loaded.coding(false), random_access, text, retry };
        let source = FileSource::new(directory.url(), files, reading, u64::MAX).await?;
        if self.client.zstd_support().await? != ZstdSupport::Works {
            plan = plan.uncompressed();
        }
        let target = Target {
            attributes,
            expected_length: plan.steps().is_empty().then(|| manifest.rows()),
            note: Some((MARKER.to_owned(), marker::provisional(&fingerprint, &user))),
            ..Target::new(NodeKind::Table, schema, fingerprint.clone())
        };
        let rows = plan.wrap(Arc::new(source));
        if let Some(tablets) = tablets {
            tablets.write(&job.run, rows, destination, target).await?;
        } else if let Some(published) = write_node(&job.run, rows, destination, target).await? {
            published.stamp(MARKER, |node| Ok(marker::confirmed(node, &user, &fingerprint).into())).await?;
        }
        Ok(Visited::Copied)
    }
}
