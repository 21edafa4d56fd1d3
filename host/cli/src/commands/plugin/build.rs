//! Makes a component with the user's own toolchain.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ytferry_engine::{Context, Error, Result};
use ytferry_sandbox::{Limits, Plugin};

/// The first gives a module, which is made a component here; the second gives a component.
const TARGETS: [&str; 2] = ["wasm32-unknown-unknown", "wasm32-wasip2"];
const INSTALL_RUST: &str = "install Rust from https://rustup.rs, then run `rustup target add wasm32-unknown-unknown`";

pub fn run() -> Result<()> {
    let output = super::project_component()?;
    if Path::new("Cargo.toml").exists() {
        std::fs::write(&output, build_rust()?)?;
    } else if Path::new("plugin.py").exists() {
        build_python(&output)?;
    } else {
        return Err(Error::spec("this directory has no Cargo.toml or plugin.py")
            .with_hint("run it inside a project that `ytferry plugin new NAME` wrote"));
    }
    // Loading it finds a missing export now, and leaves it compiled for its first run.
    let component = std::fs::read(&output)?;
    let plugin = Plugin::load(&component).map_err(Error::failed).context(output.display())?;
    let offered = plugin.describe(Limits::TRANSFORM).map_err(Error::failed).context(output.display())?;
    let names: Vec<_> = offered.into_iter().map(|description| description.name).collect();
    let size = bytesize::ByteSize(component.len() as u64);
    tracing::info!("built {} ({size}): {} {}", output.display(), plugin.kind(), names.join(", "));
    Ok(())
}

/// Runs a tool, whose messages go to the user, and gives its standard output.
fn output_of(command: &mut Command, how_to_install: &str) -> Result<String> {
    let tool = command.get_program().display().to_string();
    match command.stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(_) => Err(Error::failed(format!("{tool} failed; its messages are above"))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Error::failed(format!("{tool} is not installed")).with_hint(how_to_install))
        }
        Err(error) => Err(error).context(tool),
    }
}

fn installed_target() -> Result<&'static str> {
    for target in TARGETS {
        let arguments = ["--print", "target-libdir", "--target", target];
        if Path::new(output_of(Command::new("rustc").args(arguments), INSTALL_RUST)?.trim_end()).exists() {
            return Ok(target);
        }
    }
    Err(Error::failed("this Rust toolchain cannot build WebAssembly").with_hint(
        "run `rustup target add wasm32-unknown-unknown`; with conda, install rust and rust-std-wasm32-unknown-unknown",
    ))
}

fn build_rust() -> Result<Vec<u8>> {
    let target = installed_target()?;
    let arguments = ["build", "--release", "--message-format=json-render-diagnostics", "--target", target];
    let messages = output_of(Command::new("cargo").args(arguments), INSTALL_RUST)?;
    let artifact = |line: &str| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(serde_json::Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(PathBuf::from)
    };
    let built = messages.lines().rev().find_map(artifact).ok_or_else(|| {
        Error::failed("cargo made no .wasm file").with_hint("Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
    })?;
    let built = std::fs::read(built)?;
    if target != TARGETS[0] {
        return Ok(built);
    }
    let component =
        wit_component::ComponentEncoder::default().validate(true).module(&built).and_then(|mut ready| ready.encode());
    component.map_err(|error| {
        Error::failed(format!("cannot make a component: {error:#}"))
            .with_hint("a dependency may call JavaScript or the system; a plugin can call neither")
    })
}

fn build_python(output: &Path) -> Result<()> {
    let (world, module) =
        if Path::new("sdk/formats.py").exists() { ("codec", "formats") } else { ("transform", "transforms") };
    let mut command = Command::new("componentize-py");
    command.args(["--quiet", "--wit-path", "sdk/wit", "--world", world, "componentize", module]);
    command.args(["--python-path", ".", "--python-path", "sdk", "--output"]).arg(output);
    output_of(&mut command, "run `pip install componentize-py==0.25.1`").map(drop)
}
