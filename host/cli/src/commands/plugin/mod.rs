mod build;
pub mod check;
mod list;
mod new;
mod push;

use std::io::Write;
use std::path::PathBuf;

use tokio::task::spawn_blocking;
use ytferry_engine::{Error, Result};

/// Write, try and publish your own transforms and codecs
#[derive(clap::Subcommand)]
pub enum Plugin {
    New(new::New),
    /// Build the project in this directory into DIRECTORY_NAME.wasm
    Build,
    Check(check::Check),
    Push(push::Push),
    List(list::List),
}

impl Plugin {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::New(command) => command.run(),
            Self::Build => spawn_blocking(build::run).await?,
            Self::Check(command) => command.run().await,
            Self::Push(command) => command.run().await,
            Self::List(command) => spawn_blocking(|| command.run()).await?,
        }
    }
}

/// Where `build` puts the component of the project in the current directory.
fn project_component() -> Result<PathBuf> {
    let directory = std::env::current_dir()?;
    let name = directory.file_name().ok_or_else(|| Error::spec("a plugin project cannot be the root directory"))?;
    Ok(PathBuf::from(name).with_added_extension("wasm"))
}

/// Prints a line of the command's result. A reader that has seen enough is no failure.
fn show(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
