//! One run of a load: what its tables share, and the order of its phases.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use ytferry_connectors::cypress::{Destination, LOAD_ATTRIBUTE};
use ytferry_engine::tree::{self, Visited, Visitor};
use ytferry_engine::{Context, Cuts, Error, Result, lock};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_yt::Client;

use super::spec::LoadMode;
use super::task::Task;
use super::writer::Pace;
use super::{Cleanup, DynamicWriter, LoadSpec, LoadTable, Output, direct, dynamic};
use crate::Job;
use crate::transforms::{LoadedFormat, Surroundings, Table, TablePlan, Transforms};

/// From this size on, a cluster sorts rows sooner than its tablets can take and compact them.
const VIA_STATIC_BYTES: u64 = 16 << 30;
const PLANNED_AT_ONCE: usize = 16;

/// It is cheap to clone.
#[derive(Clone)]
pub struct Loader {
    pub job: Job,
    pub spec: Arc<LoadSpec>,
    pub cluster: Client,
    pub transforms: Transforms,
    pub(super) source_cluster: Option<Client>,
    pub(super) table_yson: LoadedFormat,
    pub(super) pace: Arc<Pace>,
    /// The tables whose marks go when the whole load has ended well.
    marked: Arc<Mutex<Vec<Path>>>,
}

impl Loader {
    /// Connects, and loads the plugins. It writes nothing.
    pub async fn new(job: &Job, spec: &LoadSpec) -> Result<Self> {
        if job.settings.executor.is_cluster() && spec.dynamic().is_some_and(|keys| keys.load_mode == LoadMode::Direct) {
            return Err(Error::spec("jobs on the cluster cannot keep upserts in the order of the source")
                .with_hint("remove `load_mode = direct`, or `executor`"));
        }
        let cluster = job.destination_cluster()?;
        let source_cluster = spec.source.cluster(job, &cluster)?;
        let around = Surroundings {
            directory: &job.directory,
            cluster: Some(&cluster),
            source_cluster: source_cluster.as_ref(),
            progress: &job.run.progress,
        };
        let transforms = Transforms::load(&spec.transforms, around).await?;
        let writes = spec.dynamic().map_or(1, |keys| keys.parallel_writes()).min(job.run.budget.max_streams());
        Ok(Self {
            job: job.clone(),
            spec: spec.clone().into(),
            table_yson: LoadedFormat::table_yson().await?,
            pace: Pace::new(writes).into(),
            marked: Arc::default(),
            cluster,
            transforms,
            source_cluster,
        })
    }

    /// The same load under another policy.
    #[must_use]
    pub fn with_cleanup(&self, policy: Cleanup, allow_empty: bool) -> Self {
        let spec = LoadSpec { cleanup_policy: Some(policy), allow_empty, ..(*self.spec).clone() };
        Self { spec: spec.into(), marked: Arc::default(), ..self.clone() }
    }

    /// The size of the ranges into which a table of `total_bytes` is to be cut.
    pub fn range_bytes(&self, total_bytes: u64) -> u64 {
        let is_direct = self.spec.dynamic().is_some() && !self.goes_via_static(total_bytes).0;
        let default = if is_direct { direct::RANGE_BYTES } else { Cuts::default_range_bytes(total_bytes) };
        self.job.range_bytes().unwrap_or(default)
    }

    /// The way into a dynamic table, and the reason for it.
    pub(super) fn goes_via_static(&self, total_bytes: u64) -> (bool, &'static str) {
        match self.spec.dynamic().map(|keys| keys.load_mode) {
            Some(LoadMode::Direct) => (false, "`load_mode` says so"),
            Some(LoadMode::ViaStatic) => (true, "`load_mode` says so"),
            _ if self.job.settings.executor.is_cluster() => (true, "jobs on the cluster write static tables"),
            _ if self.spec.cleanup_policy == Some(Cleanup::Disabled) => (false, "the table is kept"),
            _ if total_bytes >= VIA_STATIC_BYTES => (true, "the source has 16 GiB or more"),
            _ => (false, "the source is under 16 GiB"),
        }
    }

    /// Where the rows of the source's table `name` go, or those of them that have this label.
    pub fn path_of(&self, name: &str, label: Option<&[u8]>) -> Result<Path> {
        match (&self.spec.output, label) {
            (Output::Table(path), None) => Ok(path.clone()),
            (Output::Table(_), Some(_)) => {
                Err(Error::spec("a transform splits the rows among several tables, and `output_table_path` is one")
                    .with_hint("give `output_directory` instead"))
            }
            (Output::Directory(directory), label) => {
                let names = name.split('/').map(str::as_bytes).chain(label).filter(|name| !name.is_empty());
                Ok(names.fold(directory.clone(), |parent, name| parent.child(name)))
            }
        }
    }

    /// What happens to a table's rows, and their primary key afterwards if the spec or the source gives one.
    pub async fn plan(&self, table: &LoadTable) -> Result<(TablePlan, Vec<String>)> {
        let LoadTable { name, full, schema, format, .. } = table;
        let rows = Table { relative: name, full, schema, input: format, output: &self.table_yson };
        let plan = match table.label {
            Some(_) => self.transforms.none().plan(rows).await?,
            None => {
                if !self.spec.transforms.is_empty() {
                    self.transforms.covers(name, full, &self.spec.copy_unchanged)?;
                }
                self.transforms.plan_labelled(rows).await?
            }
        };
        let key = match self.spec.key_columns.of(name, full) {
            [] => table.key_after(&plan),
            given => given.to_vec(),
        };
        Ok((plan, key))
    }

    /// A mounted table at `path` that takes these rows. It is created or migrated, and loses nothing.
    pub async fn open_dynamic(&self, path: &Path, rows: &Schema, key: &[String]) -> Result<DynamicWriter> {
        let destination = Destination::inspect(&self.cluster, path).await?;
        let table = Box::pin(dynamic::keep_or_create(self, &destination, rows, key)).await.context(path)?;
        Ok(DynamicWriter::new(self, table, rows))
    }

    /// Fails if a load of the table would be refused. It writes nothing.
    pub async fn check(&self, table: &LoadTable) -> Result<()> {
        Box::pin(Task::plan(self, table, false)).await.map(drop)
    }

    /// Loads the tables. What any of them can be seen to refuse is refused before a row is written.
    pub async fn load(&self, tables: Vec<LoadTable>) -> Result<()> {
        self.check_names(&tables)?;
        self.load_all(tables).await?;
        let marked = std::mem::take(&mut *lock(&self.marked));
        let unmark = |table: Path| {
            let cluster = self.cluster.clone();
            async move { cluster.remove(&table.attribute(LOAD_ATTRIBUTE)).await }
        };
        stream::iter(marked).map(unmark).buffer_unordered(PLANNED_AT_ONCE).try_collect().await
    }

    pub(super) async fn load_all(&self, tables: Vec<LoadTable>) -> Result<()> {
        let check = |table: LoadTable| {
            let loader = self.clone();
            async move { loader.check(&table).await }
        };
        if tables.len() > 1 {
            let checks = stream::iter(tables.clone()).map(check).buffered(PLANNED_AT_ONCE);
            self.job.run.progress.timed("plan", checks.try_collect::<()>()).await?;
        }
        tree::walk(&self.job.run, Arc::new(self.clone()), tables).await
    }

    pub(super) fn unmark_at_the_end(&self, table: &Path) {
        lock(&self.marked).push(table.clone());
    }

    fn check_names(&self, tables: &[LoadTable]) -> Result<()> {
        let mut taken = HashMap::new();
        for table in tables {
            let path = self.path_of(&table.name, None)?;
            if let Some(other) = taken.insert(path.to_string(), &table.full) {
                return Err(Error::spec(format!("both {other} and {} would be loaded into {path}", table.full))
                    .with_hint("with `output_directory` each table goes under its own name; or load them one by one"));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Visitor for Loader {
    type Node = LoadTable;

    fn name(&self, table: &LoadTable) -> String {
        self.path_of(&table.name, table.label.as_deref()).map_or_else(|_| table.full.clone(), |path| path.to_string())
    }

    fn may_have_children(&self, _: &LoadTable) -> bool {
        false
    }

    async fn visit(&self, table: &LoadTable) -> Result<Visited<LoadTable>> {
        self.job.run.progress.timed("plan", Task::plan(self, table, true)).await?.run().await
    }
}
