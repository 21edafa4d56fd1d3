//! Runs the Python side of the project: the interop tests, and the comparisons with peers.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::package;
use crate::process::{command, run, target_directory};
use crate::python::Python;

const BINARY: &str = "YTFERRY_BINARY";
#[rustfmt::skip]
const COMPARISONS: [&str; 13] = [
    "relay", "transcode", "archive", "archive_tree", "convert", "dynamic_load", "postgres", "jobs", "planning",
    "matrix", "plugins", "commands", "scale",
];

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
    /// Scripts in benches/peers [default: all of them]
    #[arg(value_parser = COMPARISONS)]
    names: Vec<String>,
    /// Arguments for each script; try `-- --help`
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
    if arguments.binary.is_none() {
        run(command("cargo").args(["build", "--release", "--workspace", "--bins"]))?;
    }
    let (python, binary) = (Python::install()?, binary(arguments.binary, "release")?);
    let is_wanted = |name: &&str| arguments.names.is_empty() || arguments.names.iter().any(|wanted| wanted == name);
    COMPARISONS.into_iter().filter(is_wanted).try_for_each(|name| {
        run(python.command().env(BINARY, &binary).arg(format!("benches/peers/{name}.py")).args(&arguments.arguments))
    })
}

fn binary(given: Option<PathBuf>, profile: &str) -> Result<PathBuf> {
    let path = given.unwrap_or_else(|| target_directory().join(profile).join("ytferry"));
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}
