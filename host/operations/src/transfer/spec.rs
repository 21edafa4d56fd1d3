//! The keys that say when a load runs, and how much of its source it takes.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Deserialize;
use ytferry_engine::{Error, Result};

use super::schedule::Schedule;
use crate::load::{Cleanup, LoadSpec};

const LONGEST_ID: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TransferType {
    #[default]
    Snapshot,
    Incremental,
    Replication,
    SnapshotAndIncrement,
}

impl TransferType {
    pub fn follows_log(self) -> bool {
        matches!(self, Self::Replication | Self::SnapshotAndIncrement)
    }
}

/// One column for every table, or a column for each table by its name.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "a column's name, or a map from tables to columns")]
pub enum CursorColumn {
    Everywhere(String),
    ByTable(BTreeMap<String, String>),
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TransferKeys {
    pub transfer_type: TransferType,
    pub transfer_id: Option<String>,
    pub schedule: Option<Schedule>,
    pub cursor_column: Option<CursorColumn>,
    pub metrics_address: Option<SocketAddr>,
}

impl TransferKeys {
    /// A single snapshot has nothing to remember.
    pub fn has_state(&self) -> bool {
        self.transfer_type != TransferType::Snapshot || self.schedule.is_some() || self.transfer_id.is_some()
    }

    fn keeps_running(&self) -> bool {
        self.transfer_type.follows_log() || self.schedule.is_some()
    }

    pub fn check(&self, load: &LoadSpec) -> Result<()> {
        let (follows_log, is_incremental) =
            (self.transfer_type.follows_log(), self.transfer_type == TransferType::Incremental);
        let (is_database, drops) = (load.source.database().is_some(), load.cleanup_policy == Some(Cleanup::Drop));
        let is_usable = |id: &String| (1..=LONGEST_ID).contains(&id.len());
        let faults = [
            (!self.transfer_id.iter().all(is_usable), "`transfer_id` must be 1 to 100 bytes long"),
            (
                follows_log && !is_database,
                "only a database has a change log; `transfer_type = incremental` loads new files",
            ),
            (
                follows_log && load.dynamic().is_none(),
                "changes can be applied only to dynamic tables: use `type = dynamic_load`",
            ),
            (follows_log && self.schedule.is_some(), "replication runs all the time, so it takes no `schedule`"),
            (
                self.transfer_type == TransferType::Replication && drops,
                "`replication` copies no rows, so `cleanup_policy = drop` would lose them: use `snapshot_and_increment`",
            ),
            (
                self.transfer_type == TransferType::Snapshot
                    && self.schedule.is_some()
                    && load.cleanup_policy.is_none(),
                "a snapshot that repeats needs `cleanup_policy`: `drop` replaces the rows, and `disabled` adds to them",
            ),
            (is_incremental && drops, "`cleanup_policy = drop` would erase what earlier incremental runs have loaded"),
            (
                is_incremental && !is_database && load.source.files().is_none(),
                "`transfer_type = incremental` needs a database or files as its source",
            ),
            (
                is_incremental && is_database && self.cursor_column.is_none(),
                "`transfer_type = incremental` needs `cursor_column`, a column whose values only grow",
            ),
            (
                self.cursor_column.is_some() && !(is_incremental && is_database),
                "`cursor_column` is for `transfer_type = incremental` from a database",
            ),
            (
                self.metrics_address.is_some() && !self.keeps_running(),
                "`metrics_address` is for transfers that keep running; `--report` gives the figures of a single run",
            ),
        ];
        faults.iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, fault)| Err(Error::spec(fault)))
    }
}
