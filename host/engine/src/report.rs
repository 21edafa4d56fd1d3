use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// How the data travels, from the cheapest way to the dearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// Chunks, by the cluster's own operation.
    Native,
    /// Compressed frames, untouched.
    Relay,
    /// Rows, through the sandbox.
    Transcode,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Native => "native",
            Self::Relay => "relay",
            Self::Transcode => "transcode",
        })
    }
}

/// What one operation has done so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Report {
    pub route: Option<Route>,
    pub route_reason: Option<String>,
    /// Rows that this run wrote; those of resumed ranges are not among them.
    pub rows: u64,
    /// Their decoded size, with that of files.
    pub bytes: u64,
    /// The same data as it travelled to the destination.
    pub compressed_bytes: u64,
    pub ranges: u64,
    /// Ranges kept from an interrupted run.
    pub resumed_ranges: u64,
    pub copied_nodes: u64,
    pub unchanged_nodes: u64,
    pub failed_nodes: u64,
    pub retries: u64,
    pub seconds: f64,
    /// Stages that run in parallel add up, so these can exceed `seconds`.
    pub stage_seconds: BTreeMap<Cow<'static, str>, f64>,
    /// Whatever the spec asked to alter or leave out, by name.
    pub counts: BTreeMap<String, u64>,
    /// The first few things that the user should know, such as nodes that failed.
    pub notes: Vec<String>,
    /// The first steps that a dry run would take.
    pub plan: Vec<String>,
}
