//! The commands that look at a transfer from outside, or remove it.

use ytferry_engine::{Error, Result};
use ytferry_operations::transfer::{self, Transfer};
use ytferry_operations::{Job, Operation, Spec};

use super::run::SpecFiles;
use crate::local;

/// Show a transfer's phase, position, lag and last error
///
/// It reads the state that is stored in the cluster, so it works on any machine.
#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    specs: SpecFiles,
    /// Print a line of JSON for each spec
    #[arg(long)]
    json: bool,
}

/// Remove a transfer's state, and its replication slot and publication
///
/// The tables stay. The transfer must not be running, and its next run starts over.
#[derive(clap::Args)]
pub struct RemoveTransfer {
    #[command(flatten)]
    specs: SpecFiles,
}

fn open(spec: &Spec) -> Result<(&Transfer, Job)> {
    let Operation::Load(transfer) = &spec.operation else {
        return Err(Error::spec(format!("{}: only loads are transfers, and keep a state", spec.origin)));
    };
    Ok((transfer, Job::new(spec.settings.clone(), spec.directory.clone(), false, local::connect)))
}

impl Status {
    pub async fn run(self) -> Result<()> {
        for spec in self.specs.load_all()? {
            let (transfer, job) = open(&spec)?;
            let status = transfer.status(&job).await?;
            let text =
                if self.json { serde_json::to_string(&status).map_err(Error::failed)? } else { describe(status) };
            crate::console::print([text])?;
        }
        Ok(())
    }
}

fn describe(status: transfer::Status) -> String {
    let seconds = status.lag_seconds.map(|seconds| format!("{seconds} s"));
    let bytes = status.lag_bytes.map(|bytes| format!("{} of the log", bytesize::ByteSize(bytes)));
    let lines = [
        ("transfer", Some(status.transfer_id)),
        ("phase", Some(status.phase)),
        ("position", status.position),
        ("lag", seconds.into_iter().chain(bytes).reduce(|seconds, bytes| format!("{seconds}, {bytes}"))),
        ("updated", status.updated_at),
        ("last success", status.last_success_at),
        ("next run", status.next_run_at),
        ("last error", status.last_error_at.zip(status.last_error).map(|(at, error)| format!("{at} {error}"))),
    ];
    lines.map(|(name, value)| format!("{name:<14}{}", value.as_deref().unwrap_or("none"))).join("\n")
}

impl RemoveTransfer {
    pub async fn run(self) -> Result<()> {
        for spec in self.specs.load_all()? {
            let (transfer, job) = open(&spec)?;
            transfer.remove(&job).await?;
        }
        Ok(())
    }
}
