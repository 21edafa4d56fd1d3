//! Dynamic tables.
//!
//! Each commit adds one immutable chunk, a *run*, stamped with the time and the kind of its change, so it is as
//! durable as any other write. A sorted table's runs are in key order and overlap. Readers merge them, and
//! `compaction` keeps them few. A flush moves no data: it only lets `read_table` see the newer runs.

mod batch;
mod compaction;
mod mounting;
mod runs;
pub(crate) mod schema;
mod sharding;
mod transactions;
mod view;

use std::time::{Duration, SystemTime};

pub(crate) use batch::{Batch, Purpose};
pub(crate) use compaction::compact;
pub(crate) use mounting::{TabletState, Transition};
pub(crate) use runs::{Change, Merge, RunWriter, Stamp, Version};
use serde::{Deserialize, Serialize};
pub(crate) use transactions::{TabletTransaction, Write};
pub(crate) use view::View;
use ytferry_model::map;
use ytferry_model::yson::{Node, to_node};

use crate::fields::count;

/// What a dynamic table has beside its schema and its chunks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Tablets {
    pub list: Vec<Tablet>,
    pub settings: MountSettings,
    /// The first commit that is not flushed.
    pub unflushed: Option<u64>,
    /// Reads at earlier timestamps could miss versions.
    pub retained: u64,
    /// When the table became dynamic, from which the age of its static chunks counts.
    created: u64,
    compacted: u64,
    last_command: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tablet {
    pivot_key: Vec<Node>,
    state: TabletState,
    /// In an ordered table, the rows that are no longer served, and those of them whose chunks are gone.
    trimmed_rows: u64,
    dropped_rows: u64,
}

/// The table's attributes as of its last mount or remount. Times are in milliseconds.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct MountSettings {
    pub atomicity: Atomicity,
    pub enable_dynamic_store_read: bool,
    min_data_versions: u64,
    max_data_versions: u64,
    min_data_ttl: u64,
    max_data_ttl: u64,
    auto_compaction_period: Option<u64>,
    forced_compaction_revision: u64,
    dynamic_store_auto_flush_period: Option<u64>,
    max_unversioned_block_size: u64,
}

impl Default for MountSettings {
    fn default() -> Self {
        Self {
            atomicity: Atomicity::Full,
            enable_dynamic_store_read: false,
            min_data_versions: 1,
            max_data_versions: 1,
            min_data_ttl: 1_800_000,
            max_data_ttl: 1_800_000,
            auto_compaction_period: None,
            forced_compaction_revision: 0,
            dynamic_store_auto_flush_period: Some(900_000),
            max_unversioned_block_size: 512 << 10,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Atomicity {
    #[default]
    Full,
    None,
}

/// The timestamp of `milliseconds` ago: Unix seconds, and the nanoseconds in the low 30 bits.
pub(crate) fn timestamp_before(milliseconds: u64) -> u64 {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(Duration::from_millis(milliseconds));
    time.as_secs() << 30 | u64::from(time.subsec_nanos())
}

pub(crate) fn now() -> u64 {
    timestamp_before(0)
}

impl Tablets {
    pub const ATTRIBUTES: &[&str] = &[
        "tablet_count",
        "tablets",
        "pivot_keys",
        "expected_tablet_state",
        "preload_state",
        "tablet_error_count",
        "unflushed_timestamp",
        "retained_timestamp",
    ];

    /// One unmounted tablet.
    pub fn new() -> Self {
        let (list, settings) = (vec![Tablet::default()], MountSettings::default());
        Self { list, settings, unflushed: None, retained: 1, created: now(), compacted: now(), last_command: 0 }
    }

    /// Those of a copy of the table, or of the table at its new path.
    pub fn unmounted(mut self) -> Self {
        self.list.iter_mut().for_each(|tablet| tablet.state = TabletState::Unmounted);
        Self { unflushed: None, ..self }
    }

    pub fn attribute(&self, key: &str, is_sorted: bool) -> Option<Node> {
        let describe = |(index, tablet): (usize, &Tablet)| {
            let mut description = map! { "index" => count(index), "state" => to_node(&tablet.state).ok() };
            match is_sorted {
                true => description.insert("pivot_key", tablet.pivot_key.clone()),
                false => description.insert("trimmed_row_count", count(tablet.trimmed_rows)),
            };
            description
        };
        Some(match key {
            "tablet_state" => self.state_name(),
            "expected_tablet_state" => to_node(&self.list.iter().map(|tablet| tablet.state.goal()).max()).ok()?,
            "tablet_count" => count(self.list.len()),
            "tablets" => Node::list(self.list.iter().enumerate().map(describe)),
            "pivot_keys" if is_sorted => Node::list(self.list.iter().map(|tablet| tablet.pivot_key.clone())),
            "preload_state" => "complete".into(),
            "tablet_error_count" => 0.into(),
            "unflushed_timestamp" if is_sorted => self.unflushed.unwrap_or_else(now).into(),
            "retained_timestamp" if is_sorted => self.retained.into(),
            _ => return None,
        })
    }
}
