//! PostgreSQL and MySQL as sources.
//!
//! A [`Database`] lists its [`Table`]s, opens a [`Snapshot`] whose ranges are engine sources, and gives its change log
//! to a [`Feed`] of [`Chunk`]s. Both kinds of server hand over rows as [`Tuples`], which one decoder turns into batches.

mod address;
mod changes;
mod connection;
mod convert;
mod decoder;
mod feed;
mod mysql;
mod network;
mod postgres;
mod reader;
mod snapshot;
mod table;
mod tuples;

use std::sync::Arc;

pub use address::{Address, Tls};
use async_trait::async_trait;
pub use changes::{Chunk, Followed, TableChanges};
pub use connection::{Connection, Row};
pub use decoder::{TupleCodec, decode_old_rows};
pub use feed::{Feed, Log};
pub use mysql::MySql;
pub use postgres::{Postgres, SharedRange};
pub use snapshot::{Condition, Snapshot};
pub use table::{Column, Selection, Shape, Table};
pub use tuples::Tuples;
use ytferry_engine::remote::out_of_reach;
use ytferry_engine::{Error, Result};

/// What differs between kinds of server. Methods make one attempt.
///
/// A `log_name` is what a transfer calls the things that it keeps in the database. A position is a place between two
/// transactions of the log, as text.
#[async_trait]
pub trait Database: Send + Sync {
    fn address(&self) -> &Address;

    async fn connect(&self) -> Result<Box<dyn Connection>>;

    /// Tells this database from any other whose log has the same positions.
    async fn identity(&self, connection: &mut dyn Connection) -> Result<String>;

    /// The selected tables, in the order of their names.
    async fn tables(&self, connection: &mut dyn Connection) -> Result<Vec<Arc<Table>>>;

    /// The settings and grants that reading the log lacks, each as its remedy.
    async fn log_obstacles(&self, connection: &mut dyn Connection) -> Result<Vec<String>>;

    /// A name for each transaction that others have open.
    async fn open_transactions(&self, connection: &mut dyn Connection) -> Result<Vec<String>>;

    /// The SQL for a value of `column`, which is given as its text.
    fn literal(&self, column: &Column, value: &[u8]) -> String;

    /// The SQL for 16 hex digits that tell rows apart by these columns.
    fn digest(&self, columns: &[&Column]) -> String;

    /// Up to `count` connections that see one moment, and that moment's position if it is asked for.
    async fn open_snapshot(&self, tables: &[Arc<Table>], count: usize, with_position: bool) -> Result<Moment>;

    /// A name by which other processes can see the moment of `connection`, for as long as that stays open.
    async fn export_snapshot(&self, _connection: &mut dyn Connection) -> Result<String> {
        Err(out_of_reach(format_args!("a snapshot of {}, which only its own connections can see", self.address())))
    }

    /// About `ranges` conditions, exactly one of which holds for each row.
    async fn cut(&self, connection: &mut dyn Connection, table: &Table, ranges: u64) -> Result<Vec<String>>;

    /// The fastest query for the rows that meet `condition`, and the codec for its answer.
    fn bulk_query(&self, table: &Arc<Table>, condition: &str) -> (String, TupleCodec) {
        (table.select(condition), TupleCodec::text(table.clone()))
    }

    /// Makes the log carry just these tables, in every transaction that starts from now on.
    async fn publish(&self, _connection: &mut dyn Connection, _log_name: &str, _tables: &[Arc<Table>]) -> Result<()> {
        Ok(())
    }

    /// Has the log kept from now on, and gives that position. The tables must have been published.
    async fn create_log(&self, connection: &mut dyn Connection, log_name: &str) -> Result<String>;

    async fn open_log(&self, log_name: &str, position: &str, tables: &[Followed]) -> Result<Box<dyn Log>>;

    /// The bytes of the log after `position`. It fails if the log no longer reaches back that far.
    async fn backlog(&self, connection: &mut dyn Connection, log_name: &str, position: &str) -> Result<u64>;

    /// Removes whatever is kept under `log_name`, if anything is.
    async fn remove_log(&self, _connection: &mut dyn Connection, _log_name: &str) -> Result<()> {
        Ok(())
    }
}

pub struct Moment {
    pub connections: Vec<Box<dyn Connection>>,
    pub position: Option<String>,
}

/// The error for a log that no longer reaches back to the stored position.
pub fn log_gap(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("changes are lost, so the transfer needs a new snapshot: {cause}")).with_hint(
        "run `ytferry remove-transfer SPEC`, then the spec with `transfer_type = snapshot_and_increment` and \
         `cleanup_policy = drop`",
    )
}
