//! Writes what users install to `target/dist`: a wheel, and a tarball with man pages and shell completions.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::process::{run, target_directory};
use crate::python::Python;
use crate::root;

#[derive(clap::Args)]
pub struct Arguments {
    /// Package an unoptimised build, which is enough to test the packages
    #[arg(long)]
    pub debug: bool,
}

pub fn write(arguments: &Arguments) -> Result<()> {
    let (profile, built) = if arguments.debug { ("dev", "debug") } else { ("release", "release") };
    let (dist, binary) = (target_directory().join("dist"), target_directory().join(built).join("ytferry"));
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    run(Python::install()?.module("maturin").args(["build", "--locked", "--profile", profile, "--out"]).arg(&dist))?;

    let name = format!("ytferry-{}-{}-{}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH, std::env::consts::OS);
    let contents = dist.join(&name);
    run(Command::new(&binary).arg("generate").arg(&contents))?;
    fs::copy(binary, contents.join("ytferry"))?;
    let mut tar = Command::new("tar");
    run(Command::new("cp")
        .current_dir(root())
        .args(["-R", "README.md", "CHANGELOG.md", "LICENSE", "docs"])
        .arg(&contents))?;
    run(tar.current_dir(&dist).args(["-czf", &format!("{name}.tar.gz"), &name]))?;
    fs::remove_dir_all(contents)?;
    eprintln!("the wheel and the tarball are in {}", dist.display());
    Ok(())
}
