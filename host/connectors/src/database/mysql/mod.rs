//! MySQL 8 and later: snapshots of InnoDB tables, and changes from the binary log.

mod catalog;
mod connection;
mod json;
mod log;
mod statement;
mod values;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use ytferry_engine::{Error, Fault, Result};

use self::connection::Session;
use self::log::Position;
use super::address::Conventions;
use super::{Address, Column, Connection, Database, Followed, Log, Moment, Selection, Shape, Table, log_gap};

/// Each with the value that it needs.
const LOG_VARIABLES: [(&str, &str); 4] =
    [("log_bin", "ON"), ("binlog_format", "ROW"), ("binlog_row_image", "FULL"), ("binlog_row_value_options", "")];
/// InnoDB's list of transactions is refreshed only when nobody has read it for 100 ms.
const TRANSACTION_CACHE: Duration = Duration::from_millis(120);

const CONVENTIONS: Conventions =
    Conventions { schemes: &["mysql"], port: 3306, user_variables: &["USER"], password_variable: "MYSQL_PWD" };

pub struct MySql {
    pub address: Address,
    pub selection: Selection,
}

impl MySql {
    pub fn parse_address(url: &str) -> Result<Address> {
        Address::parse(url, &CONVENTIONS)
    }
}

/// The files of the binary log, oldest first, each with its end.
async fn log_files(connection: &mut dyn Connection) -> Result<Vec<Position>> {
    let files = connection.query("SHOW BINARY LOGS").await?;
    Ok(files.iter().map(|row| Position { file: row.text(0), offset: row.number(1) }).collect())
}

#[async_trait]
impl Database for MySql {
    fn address(&self) -> &Address {
        &self.address
    }

    async fn connect(&self) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::open(&self.address).await?))
    }

    async fn identity(&self, connection: &mut dyn Connection) -> Result<String> {
        Ok(connection.query_one("SELECT CONCAT(@@server_uuid, '/', DATABASE())").await?.text(0))
    }

    async fn tables(&self, connection: &mut dyn Connection) -> Result<Vec<Arc<Table>>> {
        catalog::tables(connection, &self.selection).await
    }

    async fn log_obstacles(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        let mut obstacles = Vec::new();
        for (name, wanted) in LOG_VARIABLES {
            let found = connection.query(&format!("SHOW GLOBAL VARIABLES LIKE '{name}'")).await?;
            obstacles
                .extend(found.iter().filter(|row| row.text(1) != wanted).map(|_| format!("set {name} = '{wanted}'")));
        }
        let grants = connection.query_texts("SHOW GRANTS").await?;
        let user = connection.query_one("SELECT CURRENT_USER()").await?.text(0);
        for privilege in ["REPLICATION SLAVE", "REPLICATION CLIENT", "RELOAD", "PROCESS"] {
            let gives = |grant: &String| grant.contains(privilege) || grant.contains("ALL PRIVILEGES");
            if !grants.iter().filter(|grant| grant.contains(" ON *.* ")).any(gives) {
                obstacles.push(format!("GRANT {privilege} ON *.* TO {user}"));
            }
        }
        Ok(obstacles)
    }

    async fn open_transactions(&self, connection: &mut dyn Connection) -> Result<Vec<String>> {
        tokio::time::sleep(TRANSACTION_CACHE).await;
        let query = "SELECT CONCAT(trx_mysql_thread_id, ' ', trx_started) FROM information_schema.innodb_trx";
        connection.query_texts(query).await
    }

    fn literal(&self, column: &Column, value: &[u8]) -> String {
        let is_numeral = value.iter().all(|byte| b"0123456789+-.e".contains(byte));
        // Against a string, a number would be compared as a double.
        let is_number = matches!(column.shape, Shape::Integer(_) | Shape::Float | Shape::Double)
            || column.source_type.starts_with("decimal");
        match column.shape {
            _ if is_number && is_numeral => String::from_utf8_lossy(value).into_owned(),
            Shape::Bytes => format!("x'{}'", hex::encode(value)),
            _ => format!("_utf8mb4 x'{}'", hex::encode(value)),
        }
    }

    fn digest(&self, columns: &[&Column]) -> String {
        let values: Vec<_> =
            columns.iter().map(|column| format!("HEX(CAST({} AS BINARY))", column.sql_value)).collect();
        format!("LEFT(SHA2(CONCAT_WS(',', {}), 256), 16)", values.join(", "))
    }

    async fn open_snapshot(&self, _tables: &[Arc<Table>], count: usize, with_position: bool) -> Result<Moment> {
        let mut locker = self.connect().await?;
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(self.connect().await?);
        }
        // Commits wait while this is held, for the few milliseconds that the rest of this function takes.
        if with_position || connections.len() > 1 {
            locker.query("SET lock_wait_timeout = 2").await?;
            match locker.query("FLUSH TABLES WITH READ LOCK").await {
                // One connection needs no lock to see one moment.
                Err(error) if error.fault == Fault::Final && !with_position => connections.truncate(1),
                outcome => drop(outcome?),
            }
        }
        for connection in &mut connections {
            connection.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").await?;
        }
        let position =
            if with_position { log_files(&mut *locker).await?.last().map(Position::to_string) } else { None };
        locker.query("UNLOCK TABLES").await?;
        Ok(Moment { connections, position })
    }

    async fn cut(&self, connection: &mut dyn Connection, table: &Table, ranges: u64) -> Result<Vec<String>> {
        let Some(key) = table.key.first().map(|&key| &table.columns[key]) else { return Ok(vec!["TRUE".into()]) };
        let (Column { sql_name: name, sql_value: value, .. }, from) = (key, &table.sql_name);
        let rows: u64 = connection.query_one(&format!("SELECT COUNT(*) FROM {from}")).await?.number(0);
        let (step, mut bounds) = (rows.div_ceil(ranges), Vec::new());
        loop {
            let after = bounds.last().map_or("TRUE".to_owned(), |bound| format!("{name} > {bound}"));
            let query = format!("SELECT {value} FROM {from} WHERE {after} ORDER BY {name} LIMIT 1 OFFSET {step}");
            match connection.query(&query).await?.first().and_then(|row| row.bytes(0)) {
                Some(bound) if (bounds.len() as u64) < ranges => bounds.push(self.literal(key, bound)),
                _ => return Ok(super::snapshot::between(name, bounds)),
            }
        }
    }

    async fn create_log(&self, _connection: &mut dyn Connection, _log_name: &str) -> Result<String> {
        self.open_snapshot(&[], 0, true).await?.position.ok_or_else(|| Error::failed("the server has no binary log"))
    }

    async fn open_log(&self, _log_name: &str, position: &str, tables: &[Followed]) -> Result<Box<dyn Log>> {
        let session = Session::open(&self.address).await?;
        Ok(Box::new(log::BinlogReader::start(session, position.parse()?, tables).await?))
    }

    async fn backlog(&self, connection: &mut dyn Connection, _log_name: &str, position: &str) -> Result<u64> {
        let (position, files) = (position.parse::<Position>()?, log_files(connection).await?);
        let first = files.iter().position(|end| end.file == position.file && end.offset >= position.offset);
        let first = first.ok_or_else(|| log_gap(format!("the binary log at {position} has expired")))?;
        Ok(files[first..].iter().map(|end| end.offset).sum::<u64>() - position.offset)
    }
}
