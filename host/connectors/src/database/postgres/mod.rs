//! PostgreSQL 14 and later: snapshots by binary `COPY`, and changes by a logical slot with `pgoutput`.

mod catalog;
mod connection;
mod log;
mod replication;
mod shared;

use std::sync::Arc;

use async_trait::async_trait;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use ytferry_engine::Result;

use self::connection::Session;
use self::replication::Replication;
pub(super) use self::shared::RangePlan;
pub use self::shared::SharedRange;
use super::address::Conventions;
use super::{Address, Column, Connection, Database, Followed, Log, Moment, Selection, Table, TupleCodec, log_gap};

const CONVENTIONS: Conventions = Conventions {
    schemes: &["postgres", "postgresql"],
    port: 5432,
    user_variables: &["PGUSER", "USER"],
    password_variable: "PGPASSWORD",
};

pub struct Postgres {
    pub address: Address,
    pub selection: Selection,
}

impl Postgres {
    pub fn parse_address(url: &str) -> Result<Address> {
        Address::parse(url, &CONVENTIONS)
    }
}

fn names<'a>(tables: impl IntoIterator<Item = &'a Arc<Table>>) -> String {
    tables.into_iter().map(|table| table.sql_name.as_str()).collect::<Vec<_>>().join(", ")
}

/// Without the locks, a table that is truncated or rewritten later would look empty in the snapshot.
fn begin_reading(tables: &str) -> String {
    format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = '30s'; \
         LOCK TABLE {tables} IN ACCESS SHARE MODE"
    )
}

async fn drop_slot(connection: &mut dyn Connection, log_name: &str) -> Result<()> {
    let name = escape_literal(log_name);
    let query =
        format!("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {name}");
    connection.query(&query).await.map(drop)
}

#[async_trait]
impl Database for Postgres {
    fn address(&self) -> &Address {
        &self.address
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::open(&self.address).await?))
    }

    async fn identity(&self, connection: &mut dyn Connection) -> Result<String> {
        let query = "SELECT system_identifier || '/' || current_database() FROM pg_control_system()";
        Ok(connection.query_one(query).await?.text(0))
    }

    async fn tables(&self, connection: &mut dyn Connection) -> Result<Vec<Arc<Table>>> {
        catalog::tables(connection, &self.selection).await
    }

    async fn log_obstacles(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        let query = "SELECT obstacle FROM (VALUES
            (current_setting('wal_level') <> 'logical', 'set wal_level = logical, and restart the server'),
            (current_setting('max_replication_slots')::int < 2, 'raise max_replication_slots, and restart the server'),
            (pg_is_in_recovery(), 'it is a standby, which cannot make a publication: connect to the primary'),
            (NOT has_database_privilege(current_database(), 'CREATE'),
                format('to make a publication: GRANT CREATE ON DATABASE %I TO %I', current_database(), current_user))
            ) checks (applies, obstacle) WHERE applies";
        let mut obstacles = connection.query_texts(query).await?;
        // Managed services grant replication in ways of their own, so only trying tells.
        if let Err(error) = Replication::open(&self.address).await {
            if error.fault == ytferry_engine::Fault::Transient {
                return Err(error);
            }
            obstacles.push(format!("ALTER ROLE {} REPLICATION ({error})", escape_identifier(&self.address.user)));
        }
        Ok(obstacles)
    }

    async fn open_transactions(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        let query = "SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
                WHERE locktype = 'virtualxid' AND datname = current_database() AND usesysid IS NOT NULL
                AND pid <> pg_backend_pid() AND application_name <> 'ytferry'
            UNION SELECT 'prepared' FROM pg_prepared_xacts WHERE database = current_database()";
        connection.query_texts(query).await
    }

    fn literal(&self, _column: &Column, value: &[u8]) -> String {
        escape_literal(&String::from_utf8_lossy(value))
    }

    fn digest(&self, columns: &[&Column]) -> String {
        let names: Vec<_> = columns.iter().map(|column| column.sql_name.as_str()).collect();
        format!("left(md5(ROW({})::text), 16)", names.join(", "))
    }

    async fn open_snapshot(&self, tables: &[Arc<Table>], count: usize, with_position: bool) -> Result<Moment> {
        let mut moment = Moment { connections: Vec::new(), position: None };
        // Only a new slot ties a snapshot to a position. It lasts while its session stays open.
        let (mut exporter, mut exported) = (None, None);
        if with_position {
            let session = exporter.insert(Replication::open(&self.address).await?);
            let process = session.query_one("SELECT pg_backend_pid()").await?.number::<u32>(0);
            let create = format!("CREATE_REPLICATION_SLOT ytferry_snapshot_{process} TEMPORARY LOGICAL pgoutput");
            let slot = session.query_one(&format!("{create} EXPORT_SNAPSHOT")).await?;
            (moment.position, exported) = (Some(slot.text(1)), Some(slot.text(2)));
        }
        for _ in 0..count {
            let mut connection = self.connect().await?;
            connection.query(&begin_reading(&names(tables))).await?;
            match &exported {
                Some(name) => {
                    drop(connection.query(&format!("SET TRANSACTION SNAPSHOT {}", escape_literal(name))).await?)
                }
                None => exported = Some(self.export_snapshot(&mut *connection).await?),
            }
            moment.connections.push(connection);
        }
        Ok(moment)
    }

    async fn export_snapshot(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(connection.query_one("SELECT pg_export_snapshot()").await?.text(0))
    }

    async fn cut(&self, connection: &mut dyn Connection, table: &Table, ranges: u64) -> Result<Vec<String>> {
        let oid = catalog::oid(table);
        let query = format!(
            "SELECT max(pg_relation_size(relid)) / current_setting('block_size')::int8
            FROM (SELECT {oid}::oid::regclass AS relid UNION SELECT relid FROM pg_partition_tree({oid})) leaves"
        );
        let pages: u64 = connection.query_one(&query).await?.number(0);
        let bounds = (0..pages).step_by(pages.div_ceil(ranges).max(1) as usize).skip(1);
        Ok(super::snapshot::between("ctid", bounds.map(|page| format!("'({page},0)'")).collect()))
    }

    fn bulk_query(&self, table: &Arc<Table>, condition: &str) -> (String, TupleCodec) {
        let value =
            |column: &Column| if column.shape.has_binary_form() { &column.sql_name } else { &column.sql_value }.clone();
        let values = table.columns.iter().map(value).collect::<Vec<_>>().join(", ");
        (format!("SELECT {values} FROM {} WHERE {condition}", table.sql_name), TupleCodec::binary(table.clone()))
    }

    async fn publish(&self, connection: &mut dyn Connection, log_name: &str, tables: &[Arc<Table>]) -> Result<()> {
        let (name, literal) = (escape_identifier(log_name), escape_literal(log_name));
        let query = format!(
            "SELECT prrelid, prrelid::regclass FROM pg_publication p LEFT JOIN pg_publication_rel ON prpubid = p.oid
            WHERE pubname = {literal}"
        );
        let published = connection.query(&query).await?;
        let mut statements = vec!["SET LOCAL lock_timeout = '2s'".to_owned()];
        let is_same = |table: &Table, row: &super::Row| row.text(0) == catalog::oid(table);
        let added = names(tables.iter().filter(|table| !published.iter().any(|row| is_same(table, row))));
        if published.is_empty() {
            statements.push(format!("CREATE PUBLICATION {name} WITH (publish_via_partition_root = true)"));
        }
        statements.extend((!added.is_empty()).then(|| format!("ALTER PUBLICATION {name} ADD TABLE {added}")));
        let left =
            published.iter().filter(|row| row.bytes(0).is_some() && !tables.iter().any(|table| is_same(table, row)));
        statements.extend(left.map(|row| format!("ALTER PUBLICATION {name} DROP TABLE ONLY {}", row.text(1))));
        if statements.len() > 1 {
            connection.query(&statements.join("; ")).await?;
        }
        Ok(())
    }

    async fn create_log(&self, connection: &mut dyn Connection, log_name: &str) -> Result<String> {
        drop_slot(connection, log_name).await?;
        let create =
            format!("SELECT lsn FROM pg_create_logical_replication_slot({}, 'pgoutput')", escape_literal(log_name));
        Ok(connection.query_one(&create).await?.text(0))
    }

    async fn open_log(&self, log_name: &str, position: &str, tables: &[Followed]) -> Result<Box<dyn Log>> {
        let session = Replication::open(&self.address).await?;
        Ok(Box::new(log::SlotReader::start(session, log_name, position, tables).await?))
    }

    async fn backlog(&self, connection: &mut dyn Connection, log_name: &str, position: &str) -> Result<u64> {
        let (name, stored) = (escape_literal(log_name), escape_literal(position));
        let query = format!(
            "SELECT wal_status = 'lost', confirmed_flush_lsn > {stored},
                NOT EXISTS (SELECT FROM pg_publication WHERE pubname = {name}), pg_current_wal_lsn() - {stored}::pg_lsn
            FROM pg_replication_slots WHERE slot_name = {name}"
        );
        match connection.query(&query).await?.first() {
            None => Err(log_gap(format!("the replication slot {log_name} is gone"))),
            Some(slot) if slot.is_true(0) => {
                Err(log_gap(format!("the server has dropped the log of the slot {log_name}")))
            }
            Some(slot) if slot.is_true(1) => Err(log_gap(format!("the slot {log_name} has moved past {position}"))),
            Some(slot) if slot.is_true(2) => Err(log_gap(format!("the publication {log_name} is gone"))),
            Some(slot) => Ok(slot.number(3)),
        }
    }

    async fn remove_log(&self, connection: &mut dyn Connection, log_name: &str) -> Result<()> {
        drop_slot(connection, log_name).await?;
        connection.query(&format!("DROP PUBLICATION IF EXISTS {}", escape_identifier(log_name))).await.map(drop)
    }
}
