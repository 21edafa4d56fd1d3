//! Rebuilds the committed components in `host/sandbox/built`.
//!
//! Every crate in `plugins/` with a `component` feature becomes `NAME.wasm.zst`, and `NAME.stamp` beside it holds the
//! component's SHA-256 and then the hash of its sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use crate::root;

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(clap::Args)]
pub struct Arguments {
    /// Directories in plugins/ to rebuild [default: those whose sources have changed]
    names: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let plugins = Plugin::all()?;
    for name in &arguments.names {
        ensure!(plugins.iter().any(|plugin| plugin.name == *name), "plugins/{name} has no `component` feature");
    }
    for plugin in plugins {
        if arguments.names.contains(&plugin.name) || (arguments.names.is_empty() && plugin.is_stale()?) {
            plugin.build().with_context(|| format!("cannot build plugins/{}", plugin.name))?;
        }
    }
    Ok(())
}

fn manifest(directory: &Path) -> Result<toml::Table> {
    let path = directory.join("Cargo.toml");
    fs::read_to_string(&path)?.parse().with_context(|| path.display().to_string())
}

struct Plugin {
    name: String,
    package: String,
    directory: PathBuf,
}

impl Plugin {
    fn all() -> Result<Vec<Self>> {
        let mut plugins = Vec::new();
        for entry in fs::read_dir(root().join("plugins"))? {
            let entry = entry?;
            let manifest = manifest(&entry.path())?;
            if manifest.get("features").is_some_and(|features| features.get("component").is_some()) {
                plugins.push(Self {
                    name: entry.file_name().to_string_lossy().into_owned(),
                    package: manifest["package"]["name"].as_str().context("a package has a name")?.to_owned(),
                    directory: entry.path(),
                });
            }
        }
        Ok(plugins)
    }

    fn built(&self, extension: &str) -> PathBuf {
        root().join(format!("host/sandbox/built/{}.{extension}", self.name))
    }

    fn is_stale(&self) -> Result<bool> {
        let stamp = fs::read_to_string(self.built("stamp")).unwrap_or_default();
        Ok(stamp.lines().nth(1) != Some(&self.source_hash()?))
    }

    /// Covers the contract, the crate and the workspace's crates that it depends on.
    fn source_hash(&self) -> Result<String> {
        let workspace = manifest(root())?;
        let mut files = BTreeSet::new();
        list_files(&root().join("wit"), &mut files)?;
        let mut crates = vec![self.directory.clone()];
        while let Some(directory) = crates.pop() {
            files.insert(directory.join("Cargo.toml"));
            list_files(&directory.join("src"), &mut files)?;
            let manifest = manifest(&directory)?;
            let names = manifest["dependencies"].as_table().into_iter().flat_map(toml::Table::keys);
            let paths =
                names.filter_map(|name| workspace["workspace"]["dependencies"].get(name)?.get("path")?.as_str());
            crates.extend(paths.map(|path| root().join(path)));
        }
        let mut hash = Sha256::new();
        for file in files {
            hash.update(Sha256::digest(file.strip_prefix(root())?.to_string_lossy().as_bytes()));
            hash.update(Sha256::digest(fs::read(&file)?));
        }
        Ok(hex::encode(hash.finalize()))
    }

    fn build(&self) -> Result<()> {
        let source_hash = self.source_hash()?;
        let target_directory = root().join("target/plugins");
        let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home = cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).unwrap_or_default();
        // Panic messages name source files, and must not name the machine that built them.
        let registries = fs::read_dir(cargo_home.join("registry/src")).into_iter().flatten().flatten();
        let mut flags = vec!["-Ctarget-feature=+simd128".to_owned()];
        flags.extend(registries.map(|registry| format!("--remap-path-prefix={}=crates", registry.path().display())));
        let status = Command::new("cargo")
            .current_dir(root())
            .args(["rustc", "--profile", "plugin", "--lib", "--crate-type", "cdylib", "--features", "component"])
            .args(["--target", TARGET, "--package", &self.package, "--target-dir"])
            .arg(&target_directory)
            // In WebAssembly even a choice of three becomes a table, whose indirect jump is dearer than comparing.
            .args(["--", "-Cjump-tables=no"])
            // Sinking merges copies of different fixed sizes into one `memory.copy`, which is a call into the host.
            .arg("-Cllvm-args=-simplifycfg-sink-common=false")
            .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
            .env("AR_wasm32_unknown_unknown", "ar")
            .status()?;
        if !status.success() {
            bail!("cargo failed; components need `rustup target add {TARGET}`, and those with C code need clang");
        }
        let module = target_directory.join(format!("{TARGET}/plugin/{}.wasm", self.package.replace('-', "_")));
        let component =
            wit_component::ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
        let compressed = zstd::bulk::compress(&component, 19)?;
        fs::write(self.built("wasm.zst"), &compressed)?;
        fs::write(self.built("stamp"), format!("{}\n{source_hash}\n", hex::encode(Sha256::digest(&component))))?;
        eprintln!("{}: {} bytes, {} compressed", self.name, component.len(), compressed.len());
        Ok(())
    }
}

fn list_files(directory: &Path, files: &mut BTreeSet<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() {
            list_files(&path, files)?;
        } else {
            files.insert(path);
        }
    }
    Ok(())
}

#[test]
fn committed_components_match_their_sources() {
    let plugins = Plugin::all().unwrap();
    let stale: Vec<_> = plugins.iter().filter(|plugin| plugin.is_stale().unwrap()).map(|plugin| &plugin.name).collect();
    assert!(!plugins.is_empty() && stale.is_empty(), "run `cargo xtask plugins` to rebuild {stale:?}");
}
