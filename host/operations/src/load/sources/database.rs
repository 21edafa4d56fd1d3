//! PostgreSQL and MySQL.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;
use ytferry_connectors::database::{
    Address, Condition, Connection, Database, MySql, Postgres, Selection, Snapshot, Table, Tls, TupleCodec,
};
use ytferry_engine::{Context, Error, Fault, Result, Source};
use ytferry_model::yson::{Map, ShapeError, from_node};

use super::LoadTable;
use crate::Job;
use crate::load::{Cleanup, LoadSpec, Loader};
use crate::spec::Patterns;
use crate::transforms::{LoadedFormat, SecretSource};

/// Each is a process or a thread of a server that has other work too.
const DEFAULT_CONNECTIONS: usize = 4;
/// Less is not worth another connection.
const BYTES_A_CONNECTION: u64 = 8 << 20;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatabaseSource {
    #[serde(skip)]
    is_mysql: bool,
    url: String,
    user: Option<String>,
    password: Option<SecretSource>,
    tls: Option<Tls>,
    ca_file: Option<PathBuf>,
    tables: Option<Patterns>,
    #[serde(default, alias = "exclude_tables")]
    exclude: Patterns,
    #[serde(default)]
    text_columns: Patterns,
    connections: Option<std::num::NonZeroUsize>,
}

impl DatabaseSource {
    pub(super) fn read(kind: &str, keys: Map) -> Result<Self, ShapeError> {
        let source = Self { is_mysql: kind == "mysql", ..from_node(&keys.into())? };
        match source.parse_url() {
            Ok(_) => Ok(source),
            Err(error) => Err(ShapeError::new(format!("{error}; {}", error.hint.as_deref().unwrap_or_default()))),
        }
    }

    fn parse_url(&self) -> Result<Address> {
        if self.is_mysql { MySql::parse_address(&self.url) } else { Postgres::parse_address(&self.url) }
    }

    /// The most streams of all jobs together, each of which opens a connection.
    pub fn connections_for(&self, job_count: usize) -> usize {
        self.connections.map_or(job_count.max(DEFAULT_CONNECTIONS), usize::from)
    }

    /// Reads the password, and does not connect yet.
    pub fn open(&self, job: &Job) -> Result<Arc<dyn Database>> {
        let mut address = self.parse_url()?;
        address.user = self.user.clone().unwrap_or(address.user);
        if address.user.is_empty() {
            return Err(Error::spec("the source names no user, in `url` or in `user`"));
        }
        if let Some(password) = &self.password {
            address.password = password.resolve(&job.directory).context("the source's `password`")?;
        }
        address.ca_file = self.ca_file.clone().or(address.ca_file).map(|file| job.directory.join(file));
        address.tls = self.tls.or(address.ca_file.as_ref().map(|_| Tls::Verify)).unwrap_or(address.tls);
        let Self { tables, exclude, text_columns, .. } = self.clone();
        let selection = Selection {
            takes_table: Box::new(move |short, full| {
                tables.as_ref().is_none_or(|tables| tables.matches(short, full)) && !exclude.matches(short, full)
            }),
            takes_as_text: Box::new(move |short, full| text_columns.matches(short, full)),
        };
        Ok(if self.is_mysql {
            Arc::new(MySql { address, selection })
        } else {
            Arc::new(Postgres { address, selection })
        })
    }

    /// Loads one snapshot of all tables, and takes a new one if that is lost.
    pub(in crate::load) async fn load(&self, loader: &Loader) -> Result<()> {
        let (database, run) = (self.open(&loader.job)?, &loader.job.run);
        let published = || run.progress.update(|report| report.copied_nodes);
        let (appends, published_before) =
            (loader.spec.dynamic().is_none() && loader.spec.cleanup_policy == Some(Cleanup::Disabled), published());
        let database = &database;
        let attempt = |number| async move {
            // A server that has never answered is more likely misnamed than restarting.
            let unreachable = |error: Error| if number == 0 { error.with_fault(Fault::Final) } else { error };
            let mut connection = database.connect().await.map_err(unreachable)?;
            let tables = readable_tables(&loader.spec, &**database, &mut *connection, false).await?;
            let snapshot = open_snapshot(loader, database, &tables, false).await?;
            let load = async {
                let mut loads = Vec::new();
                for table in &tables {
                    loads.push(load_table(loader, &snapshot, table, &Condition::default()).await?);
                }
                loader.load(loads).await
            };
            // Another attempt would append the finished tables again.
            let may_restart = || !appends || published() == published_before;
            load.await.map_err(|error| if may_restart() { snapshot.explain(error) } else { error })
        };
        run.retry.run_restarting(attempt).await
    }
}

/// The selected tables. The error lists all that keeps any of them from being read, or with `for_log` followed.
pub async fn readable_tables(
    spec: &LoadSpec,
    database: &dyn Database,
    connection: &mut dyn Connection,
    for_log: bool,
) -> Result<Vec<Arc<Table>>> {
    let tables = database.tables(connection).await?;
    if tables.is_empty() {
        return Err(Error::failed(format!("{} has no table that the source selects", database.address()))
            .with_hint("check `tables` and `exclude`, whose case matters, and the user's grants"));
    }
    spec.key_columns.check(tables.iter().map(|table| (table.short_name.as_str(), table.full_name())))?;
    let mut obstacles = if for_log { database.log_obstacles(connection).await? } else { Vec::new() };
    for table in &tables {
        let own = table.read_obstacle.iter().chain(table.log_obstacle.iter().filter(|_| for_log));
        obstacles.extend(own.map(|obstacle| format!("{}: {obstacle}", table.full_name())));
    }
    if obstacles.is_empty() {
        return Ok(tables);
    }
    let listed = obstacles.iter().map(|obstacle| format!("\n  - {obstacle}")).collect::<String>();
    Err(Error::failed(format!("{} is not ready:{listed}", database.address())))
}

pub async fn open_snapshot(
    loader: &Loader,
    database: &Arc<dyn Database>,
    tables: &[Arc<Table>],
    with_position: bool,
) -> Result<Snapshot> {
    let given = loader.spec.source.database().and_then(|source| source.connections);
    let piece = loader.job.range_bytes().unwrap_or(BYTES_A_CONNECTION);
    let useful = tables.iter().map(|table| 1 + table.bytes / piece).sum::<u64>() as usize;
    let connections =
        given.map_or(DEFAULT_CONNECTIONS, usize::from).min(useful).min(loader.job.run.budget.max_streams());
    // One connection needs no lock on the database, which a dry run must not take.
    // Jobs open their own.
    let connections = if loader.job.dry_run || loader.job.run.executor.is_some() { 1 } else { connections };
    Snapshot::open(database.clone(), tables, connections, with_position).await
}

pub async fn load_table(
    loader: &Loader,
    snapshot: &Snapshot,
    table: &Arc<Table>,
    condition: &Condition,
) -> Result<LoadTable> {
    let (source, codec) = snapshot.source(table, condition, loader.range_bytes(table.bytes)).await?;
    Ok(describe_table(table, codec, source))
}

pub fn describe_table(table: &Table, codec: TupleCodec, source: Arc<dyn Source>) -> LoadTable {
    let format = LoadedFormat::native("the database's row", codec);
    let described = LoadTable::new(table.short_name.clone(), table.full_name(), table.schema(), format, source);
    LoadTable { key: table.key_names(), has_unique_keys: !table.key.is_empty(), ..described }
}
