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
    let binary = binary(arguments.binary, "release", &["build", "--release", "--workspace", "--bins"])?;
    run(Python::install(binary)?.command().arg(script).args(arguments.arguments))
}

pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // Build scripts watch the variables that `cargo run` set for this program, and would all run again.
    let describes_xtask = |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(describes_xtask) {
        cargo.env_remove(name);
    }
    cargo.current_dir(root());
    cargo
}

pub fn target_directory() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

fn binary(given: Option<PathBuf>, profile: &str, build: &[&str]) -> Result<PathBuf> {
    if given.is_none() {
        run(cargo().args(build))?;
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

struct Python {
    tools: PathBuf,
    binary: PathBuf,
}

impl Python {
    /// Makes the environment, unless it was last installed from the same requirements.
    fn install(binary: PathBuf) -> Result<Self> {
        let python = Self { tools: target_directory().join("interop"), binary };
        let (environment, requirements) = (python.tools.join("venv"), root().join("tests/interop/requirements.txt"));
        let installed = environment.join("installed.txt");
        if fs::read(&installed).ok() != Some(fs::read(&requirements)?) {
            run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
            run(python
                .module("pip")
                .args(["install", "--quiet", "--disable-pip-version-check", "-r"])
                .arg(&requirements))?;
            fs::copy(requirements, installed)?;
        }
        Ok(python)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.tools.join("venv/bin/python"));
        command.current_dir(root()).env("PYTHONPATH", root().join("tests/interop"));
        command.env("YTFERRY_BINARY", &self.binary).env("YTFERRY_TOOLS", &self.tools);
        command
    }

    fn module(&self, name: &str) -> Command {
        let mut command = self.command();
        command.args(["-m", name]);
        command
    }
}

pub fn run(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    ensure!(command.status().with_context(|| format!("cannot start `{line}`"))?.success(), "`{line}` failed");
    Ok(())
}
