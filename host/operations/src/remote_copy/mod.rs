//! `remote_copy`: a table, a file or a directory, from one cluster to another.

mod content;
mod copier;
mod native;
mod route;
mod source;
mod spec;

use std::sync::Arc;

use ytferry_engine::{Result, tree};

pub use source::connect_source;
pub use spec::CopySpec;

use self::copier::Copier;
use self::route::Way;
use self::source::SourceCluster;
use crate::Job;
use crate::transforms::{Surroundings, Transforms};

pub async fn run(job: &Job, spec: &CopySpec) -> Result<()> {
    let progress = &job.run.progress;
    let destination = job.destination_cluster()?;
    let source = progress.timed("plan", SourceCluster::locate(job, spec, &destination)).await?;
    match progress.timed("plan", route::choose(job, spec, &source, &destination)).await? {
        Way::Native { source } => native::copy(job, spec, source.as_ref(), &destination).await,
        Way::Streamed { route, source, input } => {
            let around = Surroundings {
                directory: &job.directory,
                cluster: Some(&destination),
                source_cluster: Some(&source),
                progress,
            };
            let transforms = progress.timed("plan", Transforms::load(&spec.transforms, around)).await?;
            let (job, spec) = (job.clone(), spec.clone());
            let copier = Arc::new(Copier { job, spec, route, source, destination, transforms, input: *input });
            let root = copier.root().await?;
            tree::walk(&copier.job.run, copier.clone(), vec![root]).await
        }
    }
}
