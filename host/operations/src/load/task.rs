//! The plan for one table: where its rows go, what becomes of the rows that are there, and the way in.

use std::sync::Arc;

use ytferry_connectors::cypress::{Destination, LoadMark, NodeInfo, NodeKind, Workspace, fingerprint};
use ytferry_connectors::dynamic::{DynamicTable, key_names};
use ytferry_engine::pipeline::Batches;
use ytferry_engine::tree::Visited;
use ytferry_engine::{Context, Error, Result, Route, Run, Source};
use ytferry_model::batch::Kind as CellKind;
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::Node;
use ytferry_yt::TabletState;

use super::dynamic::DynamicLoad;
use super::shaped::{Shape, Shaped};
use super::statics::StaticLoad;
use super::{Cleanup, Kind, Limits, LoadTable, Loader, dry_run, layout, split};
use crate::transforms::TablePlan;

pub enum Way {
    Static(Box<StaticLoad>),
    Dynamic(Box<DynamicLoad>),
    /// The destination is a directory, with a table for each label.
    Split,
    /// An interrupted run has loaded the table.
    Done,
}

pub struct Task<'a> {
    pub situation: Situation<'a>,
    pub way: Way,
}

/// What is known of a table's load before the way in is chosen.
pub struct Situation<'a> {
    pub loader: &'a Loader,
    pub table: &'a LoadTable,
    pub destination: Destination,
    /// As they come out of the transforms.
    pub rows: Schema,
    /// From the spec, the source or the destination. It may be empty.
    pub key: Vec<String>,
    pub has_unique_keys: bool,
    pub holds_rows: bool,
    /// With the progress of the run that this one resumes, if it does.
    pub mark: LoadMark,
}

impl<'a> Task<'a> {
    /// It changes nothing, but for mounting a table that a crash has left in the middle of a swap.
    pub async fn plan(loader: &'a Loader, table: &'a LoadTable, will_run: bool) -> Result<Self> {
        let (plan, key) = loader.plan(table).await.context(&table.full)?;
        loader.job.run.check_reach(&*table.source).await?;
        if plan.labels_rows() {
            loader.path_of(&table.name, Some(&[]))?;
        }
        let path = loader.path_of(&table.name, table.label.as_deref())?;
        let is_claimed = will_run && !loader.job.dry_run && loader.spec.dynamic().is_none();
        let destination = Destination::inspect_ahead_of(&loader.cluster, &path, is_claimed).await?;
        Self::plan_for(loader, table, &plan, key, destination).await.context(path)
    }

    async fn plan_for(
        loader: &'a Loader,
        table: &'a LoadTable,
        plan: &TablePlan,
        mut key: Vec<String>,
        destination: Destination,
    ) -> Result<Self> {
        let (spec, rows) = (&loader.spec, layout::plain(plan.output_schema()));
        let is_given = !spec.key_columns.of(&table.name, &table.full).is_empty();
        if matches!(&spec.kind, Kind::Static(keys) if !keys.sorted && !is_given) {
            key.clear();
        }
        let old = destination.existing.as_ref();
        let old_schema = old.map(|old| &old.schema.schema).filter(|schema| schema.unique_keys);
        let wants_key = spec.dynamic().is_some() || spec.cleanup_policy != Some(Cleanup::Drop);
        if let Some(schema) = old_schema.filter(|_| key.is_empty() && wants_key) {
            key = key_names(schema);
        }
        refuse_guessed_float_key(table, &rows, &key, old)?;

        let mark = LoadMark::new(work(loader, table, plan, &key), spec.cleanup_policy == Some(Cleanup::Drop));
        let has_unique_keys = table.keeps_unique_keys(plan, &key);
        let mut situation =
            Situation { loader, table, destination, rows, key, has_unique_keys, holds_rows: false, mark };
        let way = if plan.labels_rows() { split::plan(&situation)? } else { situation.choose_way().await? };
        Ok(Self { situation, way })
    }

    pub async fn run(self) -> Result<Visited<LoadTable>> {
        let Self { situation, way } = &self;
        let (loader, path) = (situation.loader, &situation.destination.path);
        if loader.job.dry_run {
            return dry_run::show(&self).await.map(|()| Visited::UNCOUNTED);
        }
        let visited = match way {
            Way::Split => return split::load(situation).await.map(|()| Visited::UNCOUNTED),
            Way::Done => Workspace::discard(&situation.destination).await.map(|()| Visited::Unchanged)?,
            Way::Static(load) => load.run(situation).await?,
            Way::Dynamic(load) => load.run(situation).await.map(|()| Visited::Copied)?,
        };
        // Rows that are sorted into a table leave no other trace, so the mark keeps them from being added again.
        let schema = match way {
            Way::Static(load) => Some(&load.target.schema.schema),
            _ => situation.destination.existing.as_ref().map(|old| &old.schema.schema),
        };
        let is_sorted_append = schema.is_some_and(|schema| schema.is_sorted() && !schema.unique_keys);
        if !(is_sorted_append && loader.spec.cleanup_policy == Some(Cleanup::Disabled)) {
            loader.unmark_at_the_end(path);
        }
        Ok(visited)
    }
}

impl Situation<'_> {
    async fn choose_way(&mut self) -> Result<Way> {
        let (spec, client) = (&self.loader.spec, &self.destination.client);
        if let Some(old) = &self.destination.existing {
            if old.kind != NodeKind::Table {
                return Err(Error::failed(format!("it is a {}, so a table cannot replace it", old.kind))
                    .with_hint("choose another path; a directory for tables goes in `output_directory`"));
            }
            let mark = LoadMark::of(old)?;
            let is_complete = mark.as_ref().is_some_and(|mark| mark.is_complete);
            if is_complete && old.is_dynamic() && !self.loader.job.dry_run {
                self.finish_swap(old).await?;
            }
            let resumed =
                mark.filter(|mark| mark.fingerprint == self.mark.fingerprint && (mark.drops || !self.mark.drops));
            if resumed.is_some() && is_complete {
                return Ok(Way::Done);
            }
            self.holds_rows =
                if old.is_dynamic() { DynamicTable::holds_rows(client, old).await? } else { old.length()? > 0 };
            match resumed {
                Some(resumed) => self.mark = resumed,
                None if self.holds_rows && spec.cleanup_policy.is_none() => return Err(needs_policy()),
                None => {}
            }
        }
        Ok(match &spec.kind {
            Kind::Static(keys) => Way::Static(StaticLoad::plan(self, keys)?.into()),
            Kind::Dynamic(_) => Way::Dynamic(DynamicLoad::plan(self).await?.into()),
        })
    }

    async fn finish_swap(&self, table: &NodeInfo) -> Result<()> {
        let (client, address) = (&self.destination.client, table.address());
        if client.settled_tablet_state(&address).await? == TabletState::Unmounted {
            tracing::info!("mounting {}, which an interrupted load has swapped in", table.path);
            client.mount_table(&address).await?;
        }
        Ok(())
    }

    /// The table whose rows stay, if there is one.
    pub fn kept(&self) -> Option<&NodeInfo> {
        self.destination.existing.as_ref().filter(|_| !self.mark.drops)
    }

    /// Whether a source without rows must fail.
    pub fn needs_rows(&self) -> bool {
        self.holds_rows && self.mark.drops && !self.loader.spec.allow_empty
    }

    /// Rows that come back from a workspace are not counted again.
    pub fn run(&self) -> Run {
        let run = &self.loader.job.run;
        if self.table.label.is_some() { run.uncounted() } else { run.clone() }
    }

    /// Tells the route once for a run, with the reason of its first table.
    pub fn announce(&self, route: Route, reason: String) {
        let progress = &self.loader.job.run.progress;
        if progress.update(|report| report.route.replace(report.route.unwrap_or(route)).is_none()) {
            progress.set_route(route, reason);
        }
    }

    /// The transformed rows that are within the limits.
    pub async fn batches(&self, limits: &Limits) -> Result<Batches> {
        let (mut plan, _) = self.loader.plan(self.table).await?;
        plan.push_step(limits.step()?);
        Ok(plan.into_batches(self.table.source.clone()))
    }

    /// The same rows for a static table that has `schema`, by the cheapest route, which is given too.
    pub async fn encoded(&self, schema: &Schema, mut shape: Shape) -> Result<(Arc<dyn Source>, Route)> {
        let Self { loader, table, rows, key, .. } = self;
        shape.limits = Some(Limits::new(&loader.spec, rows, key).within(schema)).filter(Limits::can_be_broken);
        let ((plan, _), source) = (loader.plan(table).await?, table.source.clone());
        Ok(if !shape.changes_nothing() {
            (Arc::new(Shaped::new(loader, [plan, loader.plan(table).await?.0], source, shape)?), Route::Transcode)
        } else if plan.steps().is_empty() && table.is_verbatim {
            (source, Route::Relay)
        } else {
            (plan.wrap(source), Route::Transcode)
        })
    }
}

/// Equal for two loads only if each of their ranges ends up as the same rows.
fn work(loader: &Loader, table: &LoadTable, plan: &TablePlan, key: &[String]) -> String {
    let spec = &loader.spec;
    // A rerun takes the types from the table that the first run made, which may list them in another order.
    let types = table.schema.columns.iter().map(|column| (column.name.clone(), column.ty.non_null().to_node()));
    let sort_by = if let Kind::Static(keys) = &spec.kind { keys.sort_by.0.clone() } else { Vec::new() };
    fingerprint(map! {
        "source" => table.identity.clone().unwrap_or_else(|| Node::list([fastrand::u64(..), fastrand::u64(..)])),
        "ranges" => table.source.range_count(),
        "types" => types.collect::<ytferry_model::yson::Map>(),
        "rows" => plan.identity(),
        "key" => Node::list(key.iter().chain(&sort_by).map(String::as_str)),
        "stubs" => spec.discard_large_values,
        "longest" => spec.max_value_bytes,
    })
}

fn refuse_guessed_float_key(table: &LoadTable, rows: &Schema, key: &[String], old: Option<&NodeInfo>) -> Result<()> {
    let is_float =
        |schema: &Schema, name: &str| schema.column(name).is_some_and(|key| CellKind::of(&key.ty) == CellKind::Double);
    let is_guess = |name: &&String| is_float(rows, name) && !old.is_some_and(|old| is_float(&old.schema.schema, name));
    match key.iter().filter(|_| table.is_inferred).find(is_guess) {
        None => Ok(()),
        Some(name) => Err(Error::spec(format!(
            "the key column `{name}` of {} looks like floating point, in which different ids can be one number",
            table.full
        ))
        .with_hint(
            "a spreadsheet writes a long id as 1.23E+15 and loses its digits, so export that column as text; \
             for a key that really is a double, give the source's `schema`",
        )),
    }
}

fn needs_policy() -> Error {
    Error::spec("the table already holds rows, and the spec does not say what becomes of them").with_hint(
        "add `cleanup_policy = drop` to replace them, or `cleanup_policy = disabled` to keep them and add the new ones",
    )
}

/// The refusal of a change to a table's schema that the spec has ruled out.
pub fn refuse_migration(loader: &Loader, steps: &[String]) -> Result<()> {
    if loader.spec.schema_migration || steps.is_empty() {
        return Ok(());
    }
    Err(Error::failed(format!("`schema_migration` is off, and the rows need ytferry to {}", steps.join(", and ")))
        .with_hint("remove `schema_migration = %false`, or make the rows fit with a transform"))
}
