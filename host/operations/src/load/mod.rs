//! `static_load` and `dynamic_load`: tables from files, clusters and databases into YTsaurus.
//!
//! A source gives [`LoadTable`]s. The [`Loader`] plans a `Task` for each, which refuses what cannot work before
//! anything is written, and then carries the tasks out:
//!
//! ```text
//! static, unsorted    rows ─► the table, in one transaction
//! static, sorted      rows ─► workspace ─► sort ─► last of each key ─► the table, in one transaction
//! dynamic, direct     rows ─► upserts into the kept table, or into a new one in the workspace ─► swap
//! dynamic, via_static rows ─► workspace ─► sort ─► last of each key ─► upserts, or convert and swap
//! split by label      rows ─► workspace ─► sort by label ─► one of the above for each label
//! ```

mod direct;
mod dry_run;
mod dynamic;
mod encoder;
mod layout;
mod limits;
mod loader;
mod shaped;
mod sorting;
mod sources;
mod spec;
mod split;
mod statics;
mod task;
mod writer;

use ytferry_engine::{Error, Result};
use ytferry_model::yson::ShapeError;

pub use limits::Limits;
pub use loader::Loader;
pub(crate) use shaped::Shaped;
pub use sources::{LoadTable, SourceSpec};
pub use spec::{Cleanup, Kind, LoadSpec, Output};
pub use writer::DynamicWriter;

use crate::Job;

pub async fn run(job: &Job, spec: &LoadSpec) -> Result<()> {
    let progress = &job.run.progress;
    let loader = progress.timed("plan", Loader::new(job, spec)).await?;
    let tables = progress.timed("plan", spec.source.tables(&loader)).await?;
    let is_unknown = |name: &&String| !tables.iter().any(|table| table.name == **name || table.full == **name);
    if let Some(name) = spec.key_columns.by_table.keys().find(is_unknown) {
        let known: Vec<_> = tables.iter().map(|table| table.name.as_str()).collect();
        return Err(Error::spec(ShapeError::unknown("table", name, &known)).context("in `key_columns`"));
    }
    loader.load(tables).await
}
