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

use futures::FutureExt;
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::Result;

pub use limits::Limits;
pub use loader::Loader;
pub(crate) use shaped::{Shaped, key_cell};
pub use sources::{FilesSource, LoadTable, SourceSpec, database};
pub use spec::{Cleanup, Kind, LoadSpec, Output};
pub use writer::{Change, DynamicWriter, Request};

/// Loads all that the source has now.
pub async fn run(loader: &Loader) -> Result<()> {
    let tables = match &loader.spec.source {
        SourceSpec::Database(source) => return source.load(loader).boxed_local().await,
        SourceSpec::Files(source) => {
            async { source.tables(loader, &source.files.open(&loader.job).await?).await }.boxed_local()
        }
        SourceSpec::Cluster(source) => source.tables(loader).boxed_local(),
    };
    // The first write would have to wait for this answer. If there is none, it asks again.
    let _probe = AbortOnDropHandle::new(tokio::spawn({
        let cluster = loader.cluster.clone();
        async move { cluster.zstd_support().await }
    }));
    let tables = loader.job.run.progress.timed("plan", tables).await?;
    loader.spec.key_columns.check(tables.iter().map(|table| (table.name.as_str(), table.full.clone())))?;
    loader.load(tables).await
}
