//! Loading a component.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;
use ytferry_model::batch::{Description, Fault};

use crate::instance::{Instance, State, printable};
use crate::runtime::codec_world::CodecPre;
use crate::runtime::transform_world::TransformPre;
use crate::{BuiltIn, Limits, Policy, cache, imports, runtime};

pub(crate) const CONTRACT: &str = "ytferry:plugin";
pub const CONTRACT_VERSION: &str = "0.1.0";

/// A larger file is refused unread.
pub const MAX_COMPONENT_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PluginKind {
    Codec,
    Transform,
}

impl std::fmt::Display for PluginKind {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.pad(if *self == Self::Codec { "codec" } else { "transform" })
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    #[error("it is not WebAssembly; name the .wasm file that `ytferry plugin build` makes")]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component; `ytferry plugin build` makes a component of it")]
    CoreModule,
    #[error("it is a component but not a ytferry plugin; `ytferry plugin new` starts one")]
    NotAPlugin,
    #[error(
        "it was built for version {0} of the plugin contract, and this ytferry has {CONTRACT_VERSION}; \
         rebuild it with the SDK that this ytferry's `plugin new` writes"
    )]
    Version(String),
    #[error("it cannot be loaded: {0}")]
    Invalid(String),
}

impl From<wasmtime::Error> for LoadError {
    fn from(error: wasmtime::Error) -> Self {
        Self::Invalid(printable(&format!("{error:#}")))
    }
}

#[derive(Clone)]
pub(crate) enum World {
    Codec(CodecPre<State>),
    Transform(TransformPre<State>),
}

/// A compiled component, cheap to clone.
#[derive(Clone)]
pub struct Plugin {
    pub(crate) world: World,
    digest: Arc<str>,
    built_in_since: Option<&'static str>,
    component: Option<Arc<[u8]>>,
    pub(crate) peak_memory: Arc<AtomicU64>,
}

/// The SHA-256 that identifies a component, in hex.
pub fn digest(component: &[u8]) -> String {
    hex::encode(Sha256::digest(component))
}

impl Plugin {
    /// Blocks while the component is compiled, if it is not in the cache.
    pub fn load(bytes: &[u8]) -> Result<Self, LoadError> {
        match bytes {
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => Err(LoadError::CoreModule),
            [0, b'a', b's', b'm', ..] => {
                let plugin = Self::new(&digest(bytes), None, |engine| Component::from_binary(engine, bytes))?;
                Ok(Self { component: Some(bytes.into()), ..plugin })
            }
            _ => Err(LoadError::NotWasm),
        }
    }

    pub(crate) fn from_built_in(built_in: &BuiltIn) -> Result<Self, LoadError> {
        let compile = |engine: &Engine| Component::from_binary(engine, &zstd::decode_all(built_in.compressed)?);
        Self::new(built_in.digest(), Some(built_in.since), compile)
    }

    fn new(
        digest: &str,
        built_in_since: Option<&'static str>,
        compile: impl FnOnce(&Engine) -> wasmtime::Result<Component>,
    ) -> Result<Self, LoadError> {
        let engine = runtime::engine().map_err(LoadError::Invalid)?;
        let component = cache::load(engine, digest, || compile(engine))?;
        let kind = kind_of(&component)?;
        let linked = imports::linker(&component)?.instantiate_pre(&component)?;
        let world = match kind {
            PluginKind::Codec => World::Codec(CodecPre::new(linked)?),
            PluginKind::Transform => World::Transform(TransformPre::new(linked)?),
        };
        Ok(Self { world, digest: digest.into(), built_in_since, component: None, peak_memory: Arc::default() })
    }

    pub fn kind(&self) -> PluginKind {
        match self.world {
            World::Codec(_) => PluginKind::Codec,
            World::Transform(_) => PluginKind::Transform,
        }
    }

    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Equal for two plugins only if they give the same rows.
    pub fn identity(&self) -> &str {
        self.built_in_since.unwrap_or(&self.digest)
    }

    /// The bytes that it was loaded from, to send to jobs. They have the built-in ones already.
    pub fn component(&self) -> Option<Arc<[u8]>> {
        self.component.clone()
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in_since.is_some()
    }

    /// The most memory that any of its instances has had, in bytes.
    pub fn peak_memory(&self) -> u64 {
        self.peak_memory.load(Relaxed)
    }

    pub(crate) fn engine(&self) -> &Engine {
        match &self.world {
            World::Codec(linked) => linked.engine(),
            World::Transform(linked) => linked.engine(),
        }
    }

    /// The formats or transforms that it offers.
    pub fn describe(&self, limits: Limits) -> Result<Vec<Description>, Fault> {
        let mut instance = Instance::new(self, "plugin", Policy::from(limits), Arc::new(Vec::new()));
        let descriptions = instance.call(|store| match &self.world {
            World::Codec(linked) => linked.instantiate(&mut *store)?.ytferry_plugin_formats().call_describe(store),
            World::Transform(linked) => {
                linked.instantiate(&mut *store)?.ytferry_plugin_transforms().call_describe(store)
            }
        })?;
        let tidy = |Description { name, summary, options, random_access }| Description {
            name: printable(&name),
            summary: printable(&summary),
            options: options.iter().map(|(name, summary)| (printable(name), printable(summary))).collect(),
            random_access,
        };
        Ok(descriptions.into_iter().map(Description::from).map(tidy).collect())
    }
}

fn kind_of(component: &Component) -> Result<PluginKind, LoadError> {
    for (export, _) in component.component_type().exports(component.engine()) {
        let (kind, version) = match export.strip_prefix(CONTRACT).and_then(|rest| rest.split_once('@')) {
            Some(("/formats", version)) => (PluginKind::Codec, version),
            Some(("/transforms", version)) => (PluginKind::Transform, version),
            _ => continue,
        };
        return if version == CONTRACT_VERSION { Ok(kind) } else { Err(LoadError::Version(version.into())) };
    }
    Err(LoadError::NotAPlugin)
}
