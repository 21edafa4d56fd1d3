//! `s3_export` and `s3_restore` on ytclone's archives or on plain files, and the commands that look after archives.

mod attributes;
pub mod export;
pub mod export_files;
mod files_spec;
mod inventory;
mod prune;
mod reader;
pub mod restore;
mod rows;
mod spec;
mod time;
mod verify;

pub use files_spec::{FilesExportSpec, Layout};
pub use inventory::{Inventory, ListedNode, ListedVersion, inventory};
pub use prune::{Pruned, prune};
pub use spec::{ArchiveKeys, ExportSpec, RestoreSpec, RetentionSpec};
pub use time::Moment;
pub use verify::verify;

/// One of the report's `counts`.
pub const DYNAMIC_TABLES_SKIPPED: &str = "dynamic tables skipped";

/// Requests to a store that only wait for its answer.
const REQUESTS_AT_ONCE: usize = 32;
