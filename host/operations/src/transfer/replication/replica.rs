//! One source table, and the tables that its rows go to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use tokio::task::spawn_blocking;
use ytferry_connectors::database::{Followed, Table, TableChanges, TupleCodec, Tuples};
use ytferry_engine::pipeline::{Batches, Order};
use ytferry_engine::{Count, Error, Extent, Payload, Result, Source, Unit, block, chain, lock};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;

use super::locator::Locator;
use super::outcome::{Outcome, Side, settle};
use crate::load::database::describe_table;
use crate::load::{Cleanup, DynamicWriter, Limits, LoadTable, Loader};
use crate::transfer::state::{CopyState, TableState, short_hash};

pub struct Replica {
    pub table: Arc<Table>,
    /// The table without any rows.
    pub source: LoadTable,
    /// A table, or a directory if a transform splits the rows.
    pub path: Path,
    is_split: bool,
    /// As they come out of the transforms.
    rows: Schema,
    key: Vec<String>,
    /// Of the transforms and the key.
    identity: String,
    locator: Arc<Locator>,
    inbox: Arc<Inbox>,
    transformed: Batches,
    writers: HashMap<Option<Vec<u8>>, DynamicWriter>,
}

/// The label and the node id of a table that rows have been split into.
pub type Split = (Vec<u8>, Option<Node>);

impl Replica {
    pub async fn plan(loader: &Loader, table: &Arc<Table>) -> Result<Self> {
        if let Some(obstacle) = table.read_obstacle.as_ref().or(table.log_obstacle.as_ref()) {
            return Err(Error::failed(obstacle));
        }
        let source = describe_table(table, TupleCodec::text(table.clone()), chain(Vec::new()));
        let (plan, key) = loader.plan(&source).await?;
        let (own_table, own_key) = (table.clone(), key.clone());
        let are_built_in = loader.transforms.are_built_in(&source.name, &source.full);
        let (locator, mut plan) =
            spawn_blocking(move || (Locator::plan(&own_table, plan.steps(), &are_built_in, &own_key), plan)).await?;
        let (locator, rows) = (locator?.into(), plan.output_schema().clone());
        plan.push_step(Limits::new(&loader.spec, &rows, &key).step()?);
        let inbox = Arc::new(Inbox { name: format!("the changes of {}", source.full), rows: Mutex::default() });
        Ok(Self {
            table: table.clone(),
            path: loader.path_of(&source.name, None)?,
            is_split: plan.labels_rows(),
            identity: format!("{} {key:?}", loader.transforms.meaning(&source.name, &source.full)),
            transformed: plan.into_batches(inbox.clone()),
            writers: HashMap::new(),
            source,
            rows,
            key,
            locator,
            inbox,
        })
    }

    /// What to remember of the table as it is now. If it is new and `keeps_rows`, the destination may hold rows.
    pub async fn reconcile(&self, loader: &Loader, known: Option<&TableState>, keeps_rows: bool) -> Result<TableState> {
        let Table { columns, version, rewrite_marks, .. } = &*self.table;
        let hashes =
            columns.iter().map(|column| short_hash(&[&column.name, &column.version, &column.shape.ty().to_string()]));
        let mut now = TableState {
            version: short_hash(&[version, &self.identity, &self.table.key_names().join(" ")]),
            columns: hashes.collect(),
            rewrite_marks: rewrite_marks.iter().map(|mark| short_hash(&[mark])).collect(),
            ..known.cloned().unwrap_or_default()
        };
        let Some(known) = known else {
            let keeps_rows = keeps_rows || loader.spec.cleanup_policy == Some(Cleanup::Disabled);
            let loader = if keeps_rows { &loader.with_cleanup(Cleanup::Disabled, true) } else { loader };
            loader.check(&self.source).await?;
            if loader.spec.cleanup_policy.is_none() && !self.split_tables(loader).await?.is_empty() {
                return Err(Error::spec(format!(
                    "{} already holds tables, so the spec needs a `cleanup_policy`",
                    self.path
                )));
            }
            now.copy = if keeps_rows { CopyState::Missing } else { CopyState::Stale };
            return Ok(now);
        };
        // Old rows have nulls in the columns that were added at the end without a default.
        let has_same_rows = now.version == known.version
            && now.columns.starts_with(&known.columns)
            && columns.iter().skip(known.columns.len()).all(|column| !column.has_default)
            && now.rewrite_marks.iter().zip(&known.rewrite_marks).any(|(now, then)| now == then);
        if known.copy == CopyState::Current
            && !(has_same_rows && (self.is_split || loader.cluster.exists(&self.path).await?))
        {
            now.outdate();
        }
        Ok(now)
    }

    pub fn followed(&self, state: &TableState) -> Followed {
        let since = state.since.clone().unwrap_or_default();
        Followed { table: self.table.clone(), since, locates: self.locator.locates.clone() }
    }

    /// Creates or migrates the table, if there is just one.
    pub async fn open(&mut self, loader: &Loader) -> Result<()> {
        if self.is_split { Ok(()) } else { self.writer(loader, None).await.map(drop) }
    }

    pub async fn writer(&mut self, loader: &Loader, label: Option<Vec<u8>>) -> Result<DynamicWriter> {
        if let Some(writer) = self.writers.get(&label) {
            return Ok(writer.clone());
        }
        if label.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::failed("a transform gave a row an empty name for its table"));
        }
        let path = loader.path_of(&self.source.name, label.as_deref())?;
        let writer = loader.open_dynamic(&path, &self.rows, &self.key).await?;
        Ok(self.writers.entry(label).or_insert(writer).clone())
    }

    pub async fn translate(&self, loader: &Loader, changes: TableChanges) -> Result<Outcome> {
        let TableChanges { old, new, old_order, new_order, .. } = changes;
        let mut new_rows = Vec::new();
        if new.rows > 0 {
            *lock(&self.inbox.rows) = new;
            new_rows = self.transformed.read(0, Order::InTurn).await?.try_collect().await?;
            self.transformed.forget(0);
        }
        let position = |name: &String| self.rows.position(name).map(|at| (at, self.rows.columns[at].ty.is_nullable()));
        let (key, locator): (Vec<_>, _) = (self.key.iter().filter_map(position).collect(), self.locator.clone());
        let settled = spawn_blocking(move || {
            let old = Side { rows: locator.run(&old)?, order: &old_order };
            Ok(settle(old, Side { rows: new_rows, order: &new_order }, &key))
        });
        loader.job.run.progress.timed("settle", settled).await?
    }

    /// Puts empty tables in the place of the present ones.
    pub async fn truncate(&mut self, loader: &Loader) -> Result<()> {
        let loader = loader.with_cleanup(Cleanup::Drop, true);
        self.writers.clear();
        match self.is_split {
            true => self.empty_splits(&loader, self.split_tables(&loader).await?).await,
            false => loader.load(vec![self.source.clone()]).await,
        }
    }

    pub async fn split_tables(&self, loader: &Loader) -> Result<Vec<Split>> {
        if !self.is_split || !loader.cluster.exists(&self.path).await? {
            return Ok(Vec::new());
        }
        let mut children = loader.cluster.list(&self.path, &["id", "dynamic"]).await?;
        children.retain(|(_, attributes)| attributes.get("dynamic").and_then(Node::as_bool) == Some(true));
        Ok(children.into_iter().map(|(name, mut attributes)| (name.into(), attributes.remove("id"))).collect())
    }

    /// `loader` must drop.
    pub async fn empty_splits(&self, loader: &Loader, splits: Vec<Split>) -> Result<()> {
        for (label, _) in splits {
            let mut empty = self.source.clone();
            (empty.schema, empty.key, empty.label) = (self.rows.clone(), self.key.clone(), Some(label));
            loader.load(vec![empty]).await?;
        }
        Ok(())
    }
}

/// Hands each chunk's new rows to the pipeline, as its only range.
struct Inbox {
    name: String,
    rows: Mutex<Tuples>,
}

#[async_trait]
impl Source for Inbox {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        1
    }

    fn extent(&self, _: u64) -> Extent {
        Extent { span: None, bytes: 0 }
    }

    fn stream_memory(&self) -> u64 {
        0
    }

    async fn read(&self, _: u64) -> Result<Payload> {
        let Tuples { bytes, rows } = std::mem::take(&mut *lock(&self.rows));
        Ok(Payload { blocks: block::once(bytes), count: Count::known(rows as u64) })
    }
}
