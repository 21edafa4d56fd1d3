//! Runs codecs and transforms as WebAssembly components.
