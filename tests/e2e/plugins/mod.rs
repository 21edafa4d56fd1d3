//! Users' plugins in a remote_copy: the sandbox, bad rows, locations and the `plugin` commands.

mod bad_rows;
mod commands;
mod loading;
mod sandbox;

use crate::support::{Cluster, Invocation, Scratch};

const SECRET: &str = "hunter2-hunter2";
const WITH_SECRET: &str = "secrets = {key = {env = KEY}}";

fn hostile_component() -> Vec<u8> {
    zstd::decode_all(&include_bytes!("../../../host/sandbox/built/hostile.wasm.zst")[..]).unwrap()
}

/// `//tmp/in` on one cluster, with `n` from 0 to 199, and hostile.wasm to copy it with.
struct Setting {
    scratch: Scratch,
    source: Cluster,
    destination: Cluster,
}

impl Setting {
    fn new() -> Self {
        let (scratch, source) = (Scratch::new(), Cluster::new());
        let rows: String = (0..200).map(|n| format!("{{n={n};private=\"canary-canary\"}};")).collect();
        source.create_table("//tmp/in", "schema=[{name=n;type=int64};{name=private;type=string}]", &rows);
        scratch.write("hostile.wasm", hostile_component());
        Self { scratch, source, destination: Cluster::new() }
    }

    /// `entry` is one transform without its braces.
    fn copy(&self, entry: &str, more_keys: &str) -> Invocation {
        let (source, destination) = (self.source.url(), self.destination.url());
        let keys = format!(
            r#"type = remote_copy; source_proxy = "{source}"; proxy = "{destination}"; input_table_paths = ["//tmp/in"];
               output_table_path = "//tmp/out"; transforms = [{{{entry}}}]; {more_keys}"#
        );
        self.scratch.spec(&keys).env("KEY", SECRET)
    }

    fn hostile(&self, does: &str, entry_keys: &str, more_keys: &str) -> Invocation {
        self.copy(&format!(r#"plugin = "./hostile.wasm"; options = {{does = {does}}}; {entry_keys}"#), more_keys)
    }

    fn first_text(&self) -> String {
        self.destination.read_table("//tmp/out")[0].get("text").unwrap().as_str().unwrap().to_owned()
    }
}
