//! Builds the binary that jobs can run on any node: for Linux, against a glibc as old as Rust supports.
//!
//! A static build would need musl, with its slow allocator, or would bypass the node's own way of resolving names.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{command, run, target_directory};

const OLDEST_GLIBC: [u32; 2] = [2, 17];

#[derive(clap::Args)]
pub struct Arguments {
    /// The nodes' architecture
    #[arg(long, default_value = "x86_64", value_parser = ["x86_64", "aarch64"])]
    arch: String,
}

pub fn build(arguments: &Arguments) -> Result<()> {
    let (target, [major, minor]) = (format!("{}-unknown-linux-gnu", arguments.arch), OLDEST_GLIBC);
    run(command("cargo").args(["zigbuild", "--release", "--locked", "--target", &format!("{target}.{major}.{minor}")]))
        .with_context(|| format!("the build needs `pip install cargo-zigbuild` and `rustup target add {target}`"))?;

    let binary = target_directory().join(target).join("release/ytferry");
    let headers = Command::new("objdump").arg("-p").arg(&binary).output().context("cannot start objdump")?;
    let newest = newest_glibc(&String::from_utf8_lossy(&headers.stdout)).context("objdump names no glibc version")?;
    ensure!(newest[..] <= OLDEST_GLIBC[..], "{} needs glibc {newest:?}", binary.display());
    println!("{}", binary.display());
    Ok(())
}

/// A requirement that is not a number, such as `GLIBC_ABI_DT_RELR`, is newer than any that is.
fn newest_glibc(headers: &str) -> Option<Vec<u32>> {
    let versions = headers.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_"));
    versions.map(|version| version.split('.').map(|part| part.parse().unwrap_or(u32::MAX)).collect()).max()
}

#[test]
fn versions_are_compared_as_numbers() {
    assert_eq!(newest_glibc("0x1 02 GLIBC_2.2.5\n0x2 03 GLIBC_2.17\n0x3 04 GLIBC_2.9 GCC_3.0"), Some(vec![2, 17]));
    assert_eq!(newest_glibc("GLIBC_2.17 GLIBC_ABI_DT_RELR"), Some(vec![u32::MAX]));
    assert_eq!(newest_glibc("not an executable"), None);
}
