//! A module for each command: its arguments, its help and what it does.

mod archive;
mod bench;
mod clone;
mod cluster;
mod convert;
mod generate;
mod in_memory;
mod init;
mod plugin;
mod read;
mod remote_copy;
mod run;
mod transfer;
mod verify;
mod without_spec;

use ytferry_engine::Result;

use crate::console::Log;
use crate::interrupt::interruptible;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    RemoteCopy(remote_copy::RemoteCopy),
    Clone(Box<clone::CloneTree>),
    Read(read::Read),
    Convert(convert::Convert),
    Bench(bench::Bench),
    Verify(verify::Verify),
    Status(transfer::Status),
    RemoveTransfer(transfer::RemoveTransfer),
    #[command(subcommand)]
    Archive(archive::Archive),
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    #[command(subcommand)]
    Plugin(plugin::Plugin),
    /// What a job of the cluster executor runs
    #[command(hide = true)]
    Job,
    Init(init::Init),
    Generate(generate::Generate),
}

impl Command {
    /// What the command's own flags say about logging.
    pub fn log(&self) -> Log {
        if let Self::Clone(command) = self { command.log() } else { Log::default() }
    }

    pub async fn run(self) -> Result<()> {
        match self {
            Self::Run(command) => command.run().await,
            Self::RemoteCopy(command) => command.run().await,
            Self::Clone(command) => command.run().await,
            Self::Verify(command) => command.run().await,
            Self::Status(command) => interruptible(command.run()).await,
            Self::RemoveTransfer(command) => interruptible(command.run()).await,
            Self::Archive(command) => interruptible(command.run()).await,
            Self::Convert(command) => interruptible(command.run()).await,
            Self::Bench(command) => interruptible(command.run()).await,
            Self::Read(command) => interruptible(command.run()).await,
            Self::Plugin(command) => interruptible(command.run()).await,
            Self::Job => interruptible(ytferry_operations::run_job()).await,
            Self::Cluster(command) => command.run().await,
            Self::Init(command) => command.run(),
            Self::Generate(command) => command.run(),
        }
    }
}
