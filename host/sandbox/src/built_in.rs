//! The components embedded in the binary. `cargo xtask plugins` builds them.

use std::sync::OnceLock;

use crate::{LoadError, Plugin, PluginKind};

pub struct BuiltIn {
    pub kind: PluginKind,
    /// The formats or transforms that it offers.
    pub names: &'static [&'static str],
    /// The digest of the first build that gave the rows that this one gives. Finished work is recognised by it, so that
    /// an upgrade repeats no append. Set it to the new digest when a change alters any row.
    pub(crate) since: &'static str,
    pub(crate) compressed: &'static [u8],
    stamp: &'static str,
    loaded: OnceLock<Result<Plugin, LoadError>>,
}

macro_rules! built_ins {
    ($($kind:ident $file:literal since $since:literal: $($name:literal),+;)+) => {
        pub static BUILT_INS: [BuiltIn; [$($file),+].len()] = [$(BuiltIn {
            kind: PluginKind::$kind,
            names: &[$($name),+],
            since: $since,
            compressed: include_bytes!(concat!("../built/", $file, ".wasm.zst")),
            stamp: include_str!(concat!("../built/", $file, ".stamp")),
            loaded: OnceLock::new(),
        }),+];
    };
}

built_ins! {
    Transform "transforms" since "40e08939fadf18187a3bb59f14ee23bdf733e10371842ad649687b8634cafce8":
        "select", "drop", "rename", "filter", "cast", "add", "mask", "extract", "explode", "split";
    Transform "regex" since "206076a9cbbc98b72050dfddd629d2508936d6f3c2c0c470148f3e480345c9fc":
        "regex_replace";
    Codec "yson" since "a7d68388cdd9a3cf2734273db2d64688097f15e3488cc7b474bc9a69fccb180e":
        "yson";
    Codec "skiff" since "61021878f912b7c2f78c9e7a1c7a6764faaf809e10bbe1cb2ee6fb1c234ebdde":
        "skiff";
    Codec "json" since "b5ca03782439331d7e9c0a37c0a4b309012500979dbf5195eff2c587d54ad719":
        "json";
    Codec "dsv" since "4f55526077bca1e4b2fe4d3735e3a88eba2f4a6132f63906d7091810984cdca0":
        "dsv", "schemaful_dsv";
    Codec "csv" since "c3b57229f1afaf508d979604c20d0998b1f186158759dc20e82084a1d1656204":
        "csv", "tsv";
    Codec "arrow" since "b54de394f0024876041f2fc8f46eaeaf497292ec8443c5239c217ff073bfb31f":
        "arrow";
    Codec "parquet" since "2accf94bb842b3b1636493c6a667384217a742980e59c0d0121e7ab9cfa17297":
        "parquet";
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
