//! Runs codecs and transforms as WebAssembly components.
//!
//! A [`Plugin`] is a compiled component, either a [`BuiltIn`] or a user's. [`SandboxedCodec`] and
//! [`SandboxedTransform`] put one behind the traits that its own source implements, holding it to its [`Limits`] and
//! validating all that it returns. Every call blocks, so none belongs on an I/O thread.

mod built_in;
mod cache;
mod codec;
mod imports;
mod instance;
mod limits;
mod plugin;
mod runtime;
mod stream;
mod transform;

pub use built_in::{BUILT_INS, BuiltIn};
pub use cache::cache_directory;
pub use codec::SandboxedCodec;
pub use limits::{Limits, Policy};
pub use plugin::{CONTRACT_VERSION, LoadError, MAX_COMPONENT_BYTES, Plugin, PluginKind, digest};
pub use transform::SandboxedTransform;
