//! Runs checked specs in order, with progress, a summary and a report.

use std::fs::File;
use std::path::PathBuf;

use serde::Serialize;
use ytferry_engine::{Context, Error, Fault, Report, Result};
use ytferry_operations::{Job, Operation, Spec};

use crate::interrupt::interruptible;
use crate::{console, local};

const REPORT_VERSION: u32 = 1;

/// The flags of every command that runs specs.
#[derive(clap::Args, Default)]
pub struct Execution {
    /// Show the route, the sizes, what would be replaced and missing permissions, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Write a JSON report, also after a failure: an object, or an array for several specs
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

#[derive(Serialize)]
struct SpecReport {
    version: u32,
    spec: String,
    #[serde(rename = "type")]
    operation: &'static str,
    status: &'static str,
    error: Option<String>,
    #[serde(flatten)]
    figures: Report,
}

impl Execution {
    /// Stops at the first spec that fails, since later ones may build on it.
    pub async fn run(&self, specs: &[Spec]) -> Result<()> {
        self.run_with(specs, async |job, operation| job.execute(operation).await).await
    }

    /// As [`Execution::run`], with `work` in place of each spec's operation.
    pub async fn run_with(&self, specs: &[Spec], work: impl AsyncFn(&Job, &Operation) -> Result<()>) -> Result<()> {
        // Opened first, so that a wrong path does not come to light after hours of work.
        let open = |path: &PathBuf| {
            File::create(path).map_err(|error| Error::spec(format!("--report {}: {error}", path.display())))
        };
        let report_file = self.report.as_ref().map(open).transpose()?;
        let (mut reports, mut outcome) = (Vec::new(), Ok(()));
        for spec in specs {
            let (report, result) = self.run_one(spec, &work).await;
            reports.push(report);
            outcome = result;
            if outcome.is_err() {
                break;
            }
        }
        let written = report_file.map_or(Ok(()), |file| match &reports[..] {
            [only] if specs.len() == 1 => serde_json::to_writer_pretty(file, only),
            several => serde_json::to_writer_pretty(file, several),
        });
        outcome.and(written.map_err(Error::failed).context("writing the report"))
    }

    async fn run_one(
        &self,
        spec: &Spec,
        work: impl AsyncFn(&Job, &Operation) -> Result<()>,
    ) -> (SpecReport, Result<()>) {
        tracing::info!("{}: {}", spec.origin, spec.operation.name());
        let job = Job::new(spec.settings.clone(), spec.directory.clone(), self.dry_run, local::connect);
        let work = async {
            if self.dry_run {
                spec.check_endpoints(&job).await?;
            }
            work(&job, &spec.operation).await
        };
        let outcome = console::with_progress(&job.run.progress, interruptible(work)).await;
        let figures = job.run.report();
        let status = match &outcome {
            Ok(()) if self.dry_run => {
                tracing::info!("dry run: nothing was written");
                "planned"
            }
            Ok(()) => {
                tracing::info!("{}", console::summary(&figures));
                "completed"
            }
            Err(Error { fault: Fault::Interrupted, .. }) => "interrupted",
            Err(_) => "failed",
        };
        let error = outcome.as_ref().err().map(Error::to_string);
        let (spec, operation) = (spec.origin.clone(), spec.operation.name());
        (SpecReport { version: REPORT_VERSION, spec, operation, status, error, figures }, outcome)
    }
}
