//! The components embedded in the binary. `cargo xtask plugins` builds them.

use std::sync::OnceLock;

use crate::{LoadError, Plugin, PluginKind};

pub struct BuiltIn {
    pub kind: PluginKind,
    /// The formats or transforms that it offers.
    pub names: &'static [&'static str],
    pub(crate) compressed: &'static [u8],
    stamp: &'static str,
    loaded: OnceLock<Result<Plugin, LoadError>>,
}

macro_rules! built_ins {
    ($($kind:ident $file:literal: $($name:literal),+;)+) => {
        pub static BUILT_INS: [BuiltIn; [$($file),+].len()] = [$(BuiltIn {
            kind: PluginKind::$kind,
            names: &[$($name),+],
            compressed: include_bytes!(concat!("../built/", $file, ".wasm.zst")),
            stamp: include_str!(concat!("../built/", $file, ".stamp")),
            loaded: OnceLock::new(),
        }),+];
    };
}

built_ins! {
    Transform "transforms": "select", "drop", "rename", "filter", "cast", "add", "mask", "extract", "explode", "split";
    Transform "regex": "regex_replace";
    Codec "yson": "yson";
    Codec "skiff": "skiff";
    Codec "json": "json";
    Codec "dsv": "dsv", "schemaful_dsv";
    Codec "csv": "csv", "tsv";
    Codec "arrow": "arrow";
    Codec "parquet": "parquet";
}

impl BuiltIn {
    pub fn find(kind: PluginKind, name: &str) -> Option<&'static Self> {
        BUILT_INS.iter().find(|built_in| built_in.kind == kind && built_in.names.contains(&name))
    }

    pub fn names(kind: PluginKind) -> impl Iterator<Item = &'static str> {
        BUILT_INS.iter().filter(move |built_in| built_in.kind == kind).flat_map(|built_in| built_in.names).copied()
    }

    /// The component's SHA-256, in hex.
    pub fn digest(&self) -> &'static str {
        &self.stamp[..64]
    }

    /// Blocks while the component is compiled, if it is not in the cache.
    pub fn load(&self) -> Result<Plugin, LoadError> {
        self.loaded.get_or_init(|| Plugin::from_built_in(self)).clone()
    }
}
