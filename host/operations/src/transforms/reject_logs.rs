//! The table or file that `reject_to` names. It is created with its first row, and only ever appended to.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use async_trait::async_trait;
use tokio::sync::Mutex;
use ytferry_engine::pipeline::{RejectLog, Rejects};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Context, Error, Fault, Result, Retry, block};
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Format, Kind, Node, Writer};
use ytferry_yt::{Client, PackedClient, Placement, code};

use super::Surroundings;
use super::location::local_path;
use super::spec::{RejectSpec, Side};

/// Checks the place without writing to it. Rejected rows are unmasked, so with secrets they must not travel.
pub(super) async fn open(spec: &RejectSpec, around: &Surroundings<'_>, has_secrets: bool) -> Result<Rejects> {
    let log: Box<dyn RejectLog> = if spec.reject_to.starts_with("//") {
        let cluster = match (spec.cluster, around.source_cluster) {
            (Some(Side::Source), source) => {
                source.ok_or_else(|| Error::spec("this operation has no source cluster"))?
            }
            _ if has_secrets => {
                let message = "rejected rows hold data from before masking, so they cannot go to the destination";
                return Err(
                    Error::spec(message).with_hint("add `cluster = source` to `on_error`, or name a local file")
                );
            }
            _ => around.cluster.ok_or_else(|| Error::spec("a table needs a cluster, and here there is none"))?,
        };
        Box::new(TableLog::new(cluster.clone(), Path::new(&spec.reject_to)).await?)
    } else if spec.cluster.is_some() || spec.reject_to.contains("://") && !spec.reject_to.starts_with("file://") {
        return Err(Error::spec("expected a table, whose path starts with //, or a local file without `cluster`"));
    } else {
        Box::new(FileLog::new(local_path(&spec.reject_to, around.directory), has_secrets)?)
    };
    Ok(Rejects::new(log, spec.max_rejected))
}

fn rows(records: &[Node], format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, format, Kind::ListFragment);
    records.iter().for_each(|record| writer.node(record));
    bytes
}

pub(super) struct TableLog {
    cluster: Client,
    path: Path,
    /// Appends take turns, since the first creates the table.
    turn: Mutex<()>,
}

impl TableLog {
    pub(super) async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let (cluster, path): (PackedClient, _) = recipe.fields()?;
        Ok(Self { cluster: cluster.unpack(kit, retry).await?, path, turn: Mutex::new(()) })
    }

    async fn new(cluster: Client, path: Path) -> Result<Self> {
        if let Some(attributes) = cluster.attributes_optional(&path, &["schema"]).await? {
            let schema = attributes.get("schema").map(Schema::from_node).transpose()?;
            if schema != Some(Rejects::schema()) {
                return Err(Error::spec("it exists and is not a table of rejected rows").with_hint("name a new table"));
            }
        }
        Ok(Self { cluster, path, turn: Mutex::new(()) })
    }
}

#[async_trait]
impl RejectLog for TableLog {
    fn recipe(&self, kit: &Kit) -> Result<Recipe> {
        Recipe::new("table of rejected rows", 0, &(self.cluster.pack(kit)?, &self.path))
    }

    async fn append(&self, records: Vec<Node>) -> Result<()> {
        let _turn = self.turn.lock().await;
        let table = RichPath { path: self.path.clone(), attributes: map! { "append" => true } };
        let attempt = |_| async {
            let transaction = self.cluster.start_transaction("rejected rows").await?;
            let write = async {
                let attributes = map! { "schema" => Rejects::schema().to_node() };
                transaction.create("table", &self.path, attributes, Placement::KEEP_EXISTING.with_parents()).await?;
                transaction.write_table(&table, &"yson".into(), block::once(rows(&records, Format::Binary))).await
            };
            // Another job may be creating the table just now.
            transaction.finish(write.await).await.map_err(|error| {
                if error.has_code(code::LOCK_CONFLICT) { error.with_fault(Fault::Transient) } else { error }
            })
        };
        self.cluster
            .options()
            .retry
            .run(attempt)
            .await
            .with_context(|| format!("writing rejected rows to {}", self.path))
    }
}

#[derive(Clone)]
struct FileLog {
    path: PathBuf,
    must_be_private: bool,
}

impl FileLog {
    fn new(path: PathBuf, must_be_private: bool) -> Result<Self> {
        let log = Self { path, must_be_private };
        match std::fs::metadata(&log.path) {
            Ok(metadata) => log.check(&metadata)?,
            Err(_) if std::path::absolute(&log.path)?.parent().is_some_and(|parent| parent.is_dir()) => {}
            Err(_) => return Err(Error::spec("its directory does not exist")),
        }
        Ok(log)
    }

    fn check(&self, metadata: &std::fs::Metadata) -> Result<()> {
        if !metadata.is_file() {
            return Err(Error::spec("it is not a regular file"));
        }
        if self.must_be_private && metadata.mode() & 0o077 != 0 {
            let message = "rejected rows hold data from before masking, and other users can read this file";
            return Err(Error::spec(message).with_hint("`chmod 600` it, or name a new file"));
        }
        Ok(())
    }

    fn write(&self, rows: &[u8]) -> Result<()> {
        let mut file = OpenOptions::new().create(true).append(true).mode(0o600).open(&self.path)?;
        self.check(&file.metadata()?)?;
        file.lock()?;
        file.write_all(rows)?;
        Ok(file.sync_data()?)
    }
}

#[async_trait]
impl RejectLog for FileLog {
    async fn append(&self, records: Vec<Node>) -> Result<()> {
        let log = self.clone();
        let written = tokio::task::spawn_blocking(move || log.write(&rows(&records, Format::Text))).await?;
        written.with_context(|| format!("writing rejected rows to {}", self.path.display()))
    }
}

pub(super) struct Nowhere;

#[async_trait]
impl RejectLog for Nowhere {
    async fn append(&self, _: Vec<Node>) -> Result<()> {
        Ok(())
    }
}
