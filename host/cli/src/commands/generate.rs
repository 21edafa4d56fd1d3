use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;
use ytferry_engine::{Context, Error, Result};

use crate::Arguments;

/// Write the man pages, and completions for bash, zsh and fish
#[derive(clap::Args)]
pub struct Generate {
    /// They go into its man/ and completions/
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

impl Generate {
    pub fn run(self) -> Result<()> {
        write(&self.directory).map_err(Error::from).context(self.directory.display())
    }
}

fn write(directory: &Path) -> io::Result<()> {
    let (man, completions) = (directory.join("man"), directory.join("completions"));
    fs::create_dir_all(&man)?;
    clap_mangen::generate_to(Arguments::command(), man)?;
    fs::create_dir_all(&completions)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Arguments::command(), "ytferry", &completions)?;
    }
    Ok(())
}
