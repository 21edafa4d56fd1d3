//! Loads into a sorted dynamic table: into the one that is there, or into a new one that then takes its place.

use ytferry_connectors::cypress::{
    Destination, LOAD_ATTRIBUTE, LoadMark, NodeInfo, NodeKind, TableSchema, Target, Workspace, empty_source,
    fingerprint,
};
use ytferry_connectors::dynamic::{Design, DynamicTable, Migration, migrate_schema};
use ytferry_engine::{Error, Fault, Result, Route};
use ytferry_model::schema::Schema;
use ytferry_model::yson::Node;
use ytferry_yt::{LockMode, TabletState};

use super::sorting::Sorter;
use super::task::{Situation, refuse_migration};
use super::{DynamicWriter, Loader, direct, layout};

/// Locked on a table for as long as a load writes into it.
const LOCK_KEY: &str = "ytferry_load_lock";

pub struct DynamicLoad {
    pub table: Table,
    pub via_static: bool,
    reason: &'static str,
}

pub enum Table {
    Kept(DynamicTable, Migration),
    New(Design),
}

impl DynamicLoad {
    pub async fn plan(situation: &Situation<'_>) -> Result<Self> {
        let Situation { loader, destination, rows, key, .. } = situation;
        layout::check_dynamic(rows, key)?;
        let table = match situation.kept() {
            Some(node) => {
                plan_kept(loader, destination, node, rows, key).await.map(|(table, steps)| Table::Kept(table, steps))?
            }
            None => Table::New(design(loader, destination, rows, key).await?),
        };
        let (via_static, reason) = loader.goes_via_static(situation.table.source.estimated_bytes());
        Ok(Self { table, via_static, reason })
    }

    pub fn announce(&self, situation: &Situation) {
        let mode = if self.via_static { "via_static" } else { "direct" };
        situation.announce(Route::Transcode, format!("{mode}, since {}", self.reason));
    }

    pub async fn run(&self, situation: &Situation<'_>) -> Result<()> {
        self.announce(situation);
        match &self.table {
            Table::New(design) => self.replace(situation, design).await,
            Table::Kept(table, migration) if self.via_static => upsert_sorted(situation, table, migration).await,
            Table::Kept(table, migration) => upsert_kept(situation, table, migration).await,
        }
    }

    async fn replace(&self, situation: &Situation<'_>, design: &Design) -> Result<()> {
        let (destination, sharding) = (&situation.destination, format!("{:?}", design.sharding));
        let work = fingerprint(Node::list([
            situation.mark.fingerprint.as_str().into(),
            self.via_static.into(),
            situation.mark.drops.into(),
            design.schema.to_node(),
            design.attributes.at_creation().into(),
            sharding.into(),
        ]));
        let workspace = Workspace::open(destination, &design.attributes, &work).await?;
        let step = workspace.step("table").await?;
        let table = if self.via_static {
            convert(situation, &workspace, design).await?
        } else {
            fill(situation, &step, design).await?
        };
        let progress = &situation.loader.job.run.progress;
        progress.timed("flush", table.seal(design)).await?;

        workspace.confirm_lock().await?;
        let access = |node: &NodeInfo| node.pick(&["id", "acl", "inherit_acl"]);
        if NodeInfo::fetch(&destination.client, &destination.path).await?.as_ref().map(access)
            != destination.existing.as_ref().map(access)
        {
            return Err(Error::new(Fault::Restart, "the table or its ACL changed during the load"));
        }
        progress.timed("publish", DynamicTable::swap(&step.path, destination)).await?;
        workspace.remove().await
    }
}

/// Fills a new table at `step` by upserts.
async fn fill(situation: &Situation<'_>, step: &Destination, design: &Design) -> Result<DynamicTable> {
    let (table, earlier) = match &step.existing {
        Some(existing) => (DynamicTable::open(&step.client, &step.path).await?, LoadMark::of(existing)?),
        None => (DynamicTable::create(&step.client, &step.path, design).await?, None),
    };
    table.mount().await?;
    let mark = earlier.unwrap_or_else(|| LoadMark::new(situation.mark.fingerprint.clone(), situation.mark.drops));
    let mark = upsert(situation, table.clone(), mark).await?;
    if mark.rows == 0 && situation.needs_rows() { Err(empty_source()) } else { Ok(table) }
}

/// Has the rows sorted into a static table, and makes that dynamic.
async fn convert(situation: &Situation<'_>, workspace: &Workspace, design: &Design) -> Result<DynamicTable> {
    let sorted = sorted_table(situation, workspace, design).await?;
    let client = &situation.destination.client;
    let table = DynamicTable::convert(client, &sorted, design).await?;
    client.set(&table.address.attribute(LOAD_ATTRIBUTE), situation.mark.clone().completed().to_node()?).await?;
    // A table that cannot be mounted must not take the old one's place.
    table.mount().await.map(|()| table)
}

async fn sorted_table(situation: &Situation<'_>, workspace: &Workspace, design: &Design) -> Result<NodeInfo> {
    let step = workspace.step("table").await?;
    if step.existing.is_none() {
        let schema = TableSchema::strong(design.schema.clone());
        let target = Target::new(NodeKind::Table, schema, situation.mark.fingerprint.clone());
        let target = Target { attributes: design.static_attributes(), ..target };
        Sorter { situation, workspace }.write(step.clone(), target, None).await?;
    }
    NodeInfo::require(&step.client, &step.path).await
}

/// Others may write the table meanwhile, so it is not swapped: the sorted rows are upserted.
async fn upsert_sorted(situation: &Situation<'_>, table: &DynamicTable, migration: &Migration) -> Result<()> {
    let Situation { destination, rows, key, mark, .. } = situation;
    let design = Design { schema: layout::sorted_by(rows, key, true)?, attributes: Default::default(), sharding: None };
    let workspace = Workspace::open(destination, &design.attributes, &format!("upsert {}", mark.fingerprint)).await?;
    let sorter = Sorter { situation, workspace: &workspace };
    let sorted = sorter.snapshot(&sorted_table(situation, &workspace, &design).await?).await?;
    let sorted = sorter.as_table(sorter.read(sorted, rows, None).await?, Vec::new());
    let (destination, rows, key, mark) = (destination.clone(), sorted.schema.clone(), key.clone(), mark.clone());
    upsert_kept(&Situation { table: &sorted, destination, rows, key, mark, ..*situation }, table, migration).await?;
    workspace.remove().await
}

async fn upsert_kept(situation: &Situation<'_>, table: &DynamicTable, migration: &Migration) -> Result<()> {
    let destination = &situation.destination;
    let table = destination.waiting_for_locks(|| table.migrate(migration)).await?;
    let lock = destination.client.start_transaction(&format!("load {}", destination.path)).await?;
    destination.waiting_for_locks(|| lock.lock(&table.address, LockMode::Attribute(LOCK_KEY))).await?;
    let outcome = upsert(situation, table, situation.mark.clone()).await;
    lock.finish(outcome).await.map(drop)
}

async fn upsert(situation: &Situation<'_>, table: DynamicTable, mark: LoadMark) -> Result<LoadMark> {
    let writer = DynamicWriter::new(situation.loader, table, &situation.rows);
    let batches = situation.batches(writer.limits()).await?;
    direct::upsert(&situation.run(), &writer, batches, mark.over(fingerprint(situation.table.identity.clone()))).await
}

async fn design(loader: &Loader, destination: &Destination, rows: &Schema, key: &[String]) -> Result<Design> {
    let keys = loader.spec.dynamic().cloned().unwrap_or_default();
    let mut schema = layout::dynamic(rows, key, &keys.hash_columns.0)?;
    if let Some(old) = destination.existing.as_ref().filter(|old| old.is_dynamic() && !loader.spec.schema_migration) {
        schema = migration(loader, &old.schema.schema, rows, key)?.schema;
    }
    let design = Design { schema, attributes: loader.spec.attributes.clone(), sharding: keys.sharding() };
    design.completed_for(destination).await
}

fn migration(loader: &Loader, table: &Schema, rows: &Schema, key: &[String]) -> Result<Migration> {
    let migration = migrate_schema(table, &layout::dynamic(rows, key, &[])?, key, loader.spec.schema_migration)?;
    refuse_migration(loader, &migration.steps).map(|()| migration)
}

async fn plan_kept(
    loader: &Loader,
    destination: &Destination,
    node: &NodeInfo,
    rows: &Schema,
    key: &[String],
) -> Result<(DynamicTable, Migration)> {
    let (client, address) = (&destination.client, node.address());
    let table = DynamicTable::of_sorted(client, node.clone());
    let (table, state) = tokio::try_join!(biased; table, client.settled_tablet_state(&address))?;
    if state == TabletState::Frozen {
        return Err(Error::failed("the table is frozen, so it takes no rows").with_hint("unfreeze it first"));
    }
    let migration = migration(loader, &table.schema, rows, key)?;
    let settings = table.differing_settings(&loader.spec.attributes.at_creation()).await?;
    Ok((table, Migration { settings, ..migration }))
}

pub async fn keep_or_create(
    loader: &Loader,
    destination: &Destination,
    rows: &Schema,
    key: &[String],
) -> Result<DynamicTable> {
    layout::check_dynamic(rows, key)?;
    if let Some(node) = &destination.existing {
        let (table, migration) = plan_kept(loader, destination, node, rows, key).await?;
        migration.describe().for_each(|step| tracing::info!("{}: {step}", destination.path));
        return destination.waiting_for_locks(|| table.migrate(&migration)).await;
    }
    let design = design(loader, destination, rows, key).await?;
    let table = DynamicTable::create(&destination.client, &destination.path, &design).await?;
    table.mount().await.map(|()| table)
}
