//! The typed specs, and a module for each operation.
//!
//! A [`Spec`] is checked without any I/O. Its [`Operation`] then runs in a [`Job`], which connects to clusters and
//! holds the run's budget and progress. An operation picks sources and sinks, and leaves the rest to the engine.

pub mod backup;
pub mod convert;
mod dynamic_sources;
mod executor;
pub mod files;
mod job;
pub mod load;
pub mod paths;
mod planned_write;
mod remote_copy;
mod scheduler;
pub mod schemas;
pub mod spec;
pub mod transfer;
pub mod transforms;

use ytferry_engine::Result;
use ytferry_model::yson::ShapeError;

pub use executor::run_job;
pub use job::{Job, LocalCluster};
pub use planned_write::PlannedWrite;
pub use spec::Spec;

use crate::spec::Keys;

pub enum Operation {
    RemoteCopy(Box<remote_copy::CopySpec>),
    Export(Box<backup::ExportSpec>),
    ExportFiles(Box<backup::FilesExportSpec>),
    Restore(Box<backup::RestoreSpec>),
    Load(Box<transfer::Transfer>),
}

impl Operation {
    const NAMES: &[&str] = &["remote_copy", "s3_export", "s3_restore", "static_load", "dynamic_load"];

    fn new(name: &str, mut keys: Keys) -> Result<Self> {
        Ok(match name {
            "remote_copy" => Self::RemoteCopy(remote_copy::CopySpec::new(keys)?.into()),
            "s3_export" => match backup::Layout::take(&mut keys)? {
                Some(backup::Layout::Files) => Self::ExportFiles(backup::FilesExportSpec::new(keys)?.into()),
                _ => Self::Export(backup::ExportSpec::new(keys)?.into()),
            },
            "s3_restore" => Self::Restore(backup::RestoreSpec::new(keys)?.into()),
            "static_load" | "dynamic_load" => Self::Load(transfer::Transfer::new(name, keys)?.into()),
            _ => return Err(ShapeError::unknown("type", name, Self::NAMES).into()),
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::RemoteCopy(_) => "remote_copy",
            Self::Export(_) | Self::ExportFiles(_) => "s3_export",
            Self::Restore(_) => "s3_restore",
            Self::Load(transfer) => transfer.load.name(),
        }
    }

    /// Dropping the future stops the work and aborts what it had open.
    pub async fn run(&self, job: &Job) -> Result<()> {
        match self {
            Self::RemoteCopy(spec) => remote_copy::run(job, spec).await,
            Self::Export(spec) => backup::export::run(job, spec).await,
            Self::ExportFiles(spec) => backup::export_files::run(job, spec).await,
            Self::Restore(spec) => backup::restore::run(job, spec).await,
            Self::Load(transfer) => Box::pin(transfer.run(job)).await,
        }
    }
}
