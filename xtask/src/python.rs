//! The virtual environment in `target/interop`, beside which the tests install the servers that they start.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::process::{command, run, target_directory};
use crate::root;

pub struct Python {
    tools: PathBuf,
}

impl Python {
    /// Makes the environment, unless it was last installed from the same requirements.
    pub fn install() -> Result<Self> {
        let python = Self { tools: target_directory().join("interop") };
        let (environment, requirements) = (python.tools.join("venv"), root().join("tests/interop/requirements.txt"));
        let installed = environment.join("installed.txt");
        if fs::read(&installed).ok() != Some(fs::read(&requirements)?) {
            run(command("python3").args(["-m", "venv"]).arg(&environment))?;
            run(python
                .module("pip")
                .args(["install", "--quiet", "--disable-pip-version-check", "-r"])
                .arg(&requirements))?;
            fs::copy(requirements, installed)?;
        }
        Ok(python)
    }

    pub fn command(&self) -> Command {
        let mut python = command(self.tools.join("venv/bin/python"));
        python.env("PYTHONPATH", root().join("tests/interop")).env("YTFERRY_TOOLS", &self.tools);
        python
    }

    pub fn module(&self, name: &str) -> Command {
        let mut python = self.command();
        python.args(["-m", name]);
        python
    }
}
