//! A module for each command: its arguments, its help and what it does.

mod cluster;
mod plugin;
mod read;
mod remote_copy;
mod run;

use ytferry_engine::Result;

use crate::interrupt::interruptible;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    RemoteCopy(remote_copy::RemoteCopy),
    Read(read::Read),
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    #[command(subcommand)]
    Plugin(plugin::Plugin),
}

impl Command {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Run(command) => command.run().await,
            Self::RemoteCopy(command) => command.run().await,
            Self::Read(command) => interruptible(command.run()).await,
            Self::Plugin(command) => interruptible(command.run()).await,
            Self::Cluster(command) => command.run().await,
        }
    }
}
