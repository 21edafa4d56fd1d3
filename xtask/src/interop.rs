//! Runs the Python side of the project: the interop tests, and the comparisons with peers.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::process::{command, run, target_directory};
use crate::python::Python;
use crate::{package, root};

const BINARY: &str = "YTFERRY_BINARY";

#[derive(clap::Args)]
pub struct Tests {
    /// Test this binary [default: a debug build, which is also packaged]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Run only the tests that match this pytest `-k` expression
    filter: Option<String>,
    /// Further arguments for pytest
    #[arg(last = true)]
    pytest: Vec<String>,
}

#[derive(clap::Args)]
pub struct Comparison {
    /// Measure this binary, with the data generators beside it [default: a fresh release build]
    #[arg(long)]
    binary: Option<PathBuf>,
    /// A script in benches/peers, without `.py`
    name: String,
    /// Arguments for the script; try `-- --help`
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn test(arguments: Tests) -> Result<()> {
    let python = Python::install()?;
    run(python.module("ruff").args(["format", "--check", "--quiet"]))?;
    run(python.module("ruff").args(["check", "--quiet"]))?;
    run(&mut python.module("mypy"))?;
    if arguments.binary.is_none() {
        package::write(&package::Arguments { debug: true })?;
    }
    let filter = arguments.filter.iter().flat_map(|filter| ["-k", filter]);
    run(python.module("pytest").env(BINARY, binary(arguments.binary, "debug")?).args(filter).args(arguments.pytest))
}

pub fn compare(arguments: Comparison) -> Result<()> {
    let script = format!("benches/peers/{}.py", arguments.name);
    ensure!(root().join(&script).is_file(), "there is no {script}");
    if arguments.binary.is_none() {
        run(command("cargo").args(["build", "--release", "--workspace", "--bins"]))?;
    }
    run(Python::install()?
        .command()
        .env(BINARY, binary(arguments.binary, "release")?)
        .arg(script)
        .args(arguments.arguments))
}

fn binary(given: Option<PathBuf>, profile: &str) -> Result<PathBuf> {
    let path = given.unwrap_or_else(|| target_directory().join(profile).join("ytferry"));
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}
