//! `s3_export` and `s3_restore` on ytclone's archives, and the commands that look after those.

pub mod export;
mod inventory;
mod portable;
mod prune;
mod reader;
pub mod restore;
mod rows;
mod spec;
mod time;
mod verify;

pub use inventory::{Inventory, ListedNode, ListedVersion, inventory};
pub use prune::{Pruned, prune};
pub use spec::{ArchiveKeys, ExportSpec, RestoreSpec, RetentionSpec};
pub use time::Moment;
pub use verify::verify;

/// One of the report's `counts`.
pub const DYNAMIC_TABLES_SKIPPED: &str = "dynamic tables skipped";

/// Requests to a store that only wait for its answer.
const REQUESTS_AT_ONCE: usize = 32;
