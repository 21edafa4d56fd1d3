use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Period, Size};
use crate::executor::ExecutorSpec;

/// The keys that a spec of any type may have.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The cluster written to, or exported from.
    pub proxy: Option<String>,
    pub token_file: Option<PathBuf>,
    /// Certificates of a private authority, in PEM.
    pub ca_file: Option<PathBuf>,
    pub proxy_discovery: Option<bool>,
    pub memory_limit: Option<Size>,
    pub max_streams: Option<NonZeroUsize>,
    pub max_bytes_per_second: Option<Size>,
    pub executor: ExecutorSpec,
    /// How much of a table or file is one range.
    pub range_size: Option<Size>,
    /// How long transient failures are retried.
    pub retry_for: Option<Period>,
    /// How long a server may neither send nor take a byte.
    pub idle_timeout: Option<Period>,
    /// How long the locks of a killed run outlive it.
    pub transaction_timeout: Option<Period>,
}
