use std::path::PathBuf;

use ytferry_engine::Result;
use ytferry_operations::backup;

use super::run::SpecFiles;
use crate::execute::Execution;

/// Check the archive of an s3_export or s3_restore spec, without restoring it
///
/// Every object is read and hashed, and the rows of every part are counted. Nothing is written.
#[derive(clap::Args)]
pub struct Verify {
    #[command(flatten)]
    specs: SpecFiles,
    /// Also compare rows, files and documents with those on the cluster
    #[arg(long)]
    rows: bool,
    /// Write a JSON report, also after a failure
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Verify {
    pub async fn run(self) -> Result<()> {
        let execution = Execution { report: self.report, ..Execution::default() };
        execution
            .run_with(&self.specs.load_all()?, async |job, operation| backup::verify(job, operation, self.rows).await)
            .await
    }
}
