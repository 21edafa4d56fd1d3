//! What a transfer remembers. It is one attribute of the directory that holds its tables.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use ytferry_connectors::cypress::fingerprint;
use ytferry_engine::{Error, Result};
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Node, from_node};
use ytferry_yt::Client;

use super::Transfer;
use crate::load::Output;

const VERSION: i64 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    version: i64,
    /// Tells this transfer from a removed one with its id.
    pub created_at: String,
    /// The last step of the output's path, if that is a table.
    output_table: Option<String>,
    /// See [`Database::identity`](ytferry_connectors::database::Database::identity).
    pub database: Option<String>,
    pub log_name: Option<String>,
    pub progress: Progress,
    /// For replication, by the source table's full name.
    pub tables: BTreeMap<String, TableState>,
    /// For increments, by the source table's full name. For a static table, its own attribute counts instead.
    pub cursors: BTreeMap<String, Cursor>,
    /// For increments, a hash of each loaded file's name and a hash of its version.
    pub files: BTreeMap<String, String>,
    /// The files of a run that has not ended. They are loaded as the same set again, which is then recognised.
    pub files_under_way: BTreeSet<String>,
}

/// The small part that changes all the time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub phase: Phase,
    /// Every change before this place in the log has been applied.
    pub position: Option<String>,
    /// From the source's commit to the destination's, for the latest changes.
    pub lag_seconds: Option<f64>,
    pub updated_at: String,
    pub last_success_at: Option<String>,
    pub next_run_at: Option<String>,
    pub last_error: Option<String>,
    pub last_error_at: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Starting,
    Snapshot,
    Increment,
    Replicating,
    Reconnecting,
    Waiting,
    Completed,
    Stopped,
    Failed,
}

impl Phase {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableState {
    /// A hash of whatever decides the destination's rows, apart from the columns.
    pub version: String,
    /// A hash for each column, in their order.
    pub columns: Vec<String>,
    pub rewrite_marks: Vec<String>,
    /// The position of the table's snapshot, from which its changes count.
    pub since: Option<String>,
    pub copy: CopyState,
}

impl TableState {
    pub fn outdate(&mut self) {
        (self.copy, self.since) = (CopyState::Stale, None);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopyState {
    /// To be loaded beside the rows that the destination has.
    #[default]
    Missing,
    /// To be replaced.
    Stale,
    Current,
}

/// Every row below `floor` has been loaded, and none can appear there any more.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    pub column: String,
    pub floor: Option<String>,
    /// What the floor rises to once these transactions, which may hold smaller values, have ended.
    pub next_floor: Option<(String, Vec<String>)>,
    /// For appends, the digests of the loaded rows from the floor up.
    pub loaded: Vec<String>,
    /// For appends, the number of rows at the floor if they are too many for `loaded`.
    pub crowd: Option<u64>,
}

/// Where a transfer's state is.
#[derive(Clone)]
pub struct Home {
    pub id: String,
    pub directory: Path,
    output_table: Option<String>,
}

impl Home {
    pub fn of(transfer: &Transfer) -> Result<Self> {
        let (Output::Table(output) | Output::Directory(output)) = &transfer.load.output;
        let split = output.split_last().map(|(parent, name)| (parent, name.to_string()));
        let (parent, name) = split.ok_or_else(|| Error::spec("a transfer's output must be named by its path"))?;
        let id = transfer.keys.transfer_id.clone().unwrap_or(name.clone());
        Ok(match transfer.load.output {
            Output::Directory(_) => Self { id, directory: output.clone(), output_table: None },
            Output::Table(_) => Self { id, directory: parent, output_table: Some(name) },
        })
    }

    pub fn attribute_name(&self) -> String {
        format!("ytferry_transfer_{}", self.id)
    }

    pub fn attribute(&self) -> Path {
        self.directory.attribute(self.attribute_name())
    }

    /// What a runner locks. The attribute itself never exists.
    pub fn lock_name(&self) -> String {
        format!("ytferry_runner_{}", self.id)
    }

    /// A name that PostgreSQL takes for a slot, and that no other transfer has.
    pub fn log_name(&self, cluster: &Client) -> String {
        let readable = self.id.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' });
        let unique = fingerprint(Node::list([cluster.name(), self.attribute().as_str()]));
        format!("ytferry_{}_{}", readable.take(32).collect::<String>().to_lowercase(), &unique[..12])
    }

    pub fn new_state(&self) -> State {
        State {
            version: VERSION,
            created_at: jiff::Timestamp::now().to_string(),
            output_table: self.output_table.clone(),
            database: None,
            log_name: None,
            progress: Progress::default(),
            tables: BTreeMap::new(),
            cursors: BTreeMap::new(),
            files: BTreeMap::new(),
            files_under_way: BTreeSet::new(),
        }
    }

    pub async fn read(&self, cluster: &Client) -> Result<Option<State>> {
        let Some(stored) = cluster.get_optional(&self.attribute()).await? else { return Ok(None) };
        let state = from_node(&stored).ok().filter(|state: &State| state.version == VERSION).ok_or_else(|| {
            Error::failed(format!("{} is damaged, or was written by a newer ytferry", self.attribute()))
        })?;
        if state.output_table != self.output_table {
            return Err(Error::spec(format!("the transfer `{}` in {} has another output", self.id, self.directory))
                .with_hint("give this one a `transfer_id` of its own"));
        }
        Ok(Some(state))
    }
}

impl State {
    /// Positions and cursors mean nothing in another database.
    pub fn bind_to(&mut self, database: String) -> Result<()> {
        if *self.database.get_or_insert(database.clone()) == database {
            return Ok(());
        }
        Err(Error::failed("the transfer was started on another database, so it needs a new snapshot")
            .with_hint("check `url`; `ytferry remove-transfer SPEC` lets the transfer start over"))
    }
}

/// Short, for things that are many.
pub fn short_hash(parts: &[&str]) -> String {
    fingerprint(Node::list(parts.iter().copied()))[..16].to_owned()
}
