//! The cache of compiled components.
//!
//! An entry is machine code that runs unchecked, so it is read only from a directory and a file that nobody else can
//! write. Both are checked through the descriptors that are then used, which leaves no moment to swap them.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use wasmtime::Engine;
use wasmtime::component::Component;

/// `YTFERRY_CACHE_DIR`, or `ytferry` in the user's cache directory.
pub fn cache_directory() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("YTFERRY_CACHE_DIR")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("ytferry")))
        .or_else(|| Some(variable("HOME")?.join(".cache/ytferry")))
}

/// Takes a component from the cache, or compiles it and leaves it there. A cache that cannot be used is bypassed.
pub(crate) fn load(
    engine: &Engine,
    digest: &str,
    compile: impl FnOnce() -> wasmtime::Result<Component>,
) -> wasmtime::Result<Component> {
    let Some(path) = cache_directory() else { return compile() };
    let entry = match Entry::open(&path, engine, digest) {
        Ok(entry) => entry,
        Err(error) => {
            tracing::warn!("plugins start slowly without their cache in {}: {error}", path.display());
            return compile();
        }
    };
    if let Ok(component) = entry.read(engine) {
        return Ok(component);
    }
    // Of several processes that start together, one compiles and the others find its work.
    let lock = entry.file(".lock", OFlags::CREATE | OFlags::WRONLY).and_then(|file| file.lock().map(|()| file));
    if let Ok(component) = entry.read(engine) {
        return Ok(component);
    }
    let component = compile()?;
    let compiled = component.serialize()?;
    if let Err(error) = lock.and_then(|_held| entry.write(&compiled)) {
        tracing::debug!("cannot write to the plugin cache in {}: {error}", path.display());
    }
    Ok(component)
}

struct Entry {
    directory: File,
    name: String,
}

impl Entry {
    fn open(path: &Path, engine: &Engine, digest: &str) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        // This covers wasmtime's version, its settings and the CPU's features, and wasmtime checks them again on load.
        let mut engine_hash = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut engine_hash);
        Ok(Self { directory: private(File::open(path)?)?, name: format!("{digest}-{:016x}", engine_hash.finish()) })
    }

    fn file(&self, suffix: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        private(rustix::fs::openat(&self.directory, self.name.clone() + suffix, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    #[allow(unsafe_code, reason = "wasmtime cannot check compiled code")]
    fn read(&self, engine: &Engine) -> wasmtime::Result<Component> {
        let file = self.file(".cwasm", OFlags::RDONLY)?;
        // SAFETY: only this user can write the file, and `write` puts it in place whole and never changes it after.
        unsafe { Component::deserialize_file(engine, format!("/dev/fd/{}", file.as_raw_fd())) }
    }

    /// The caller holds the lock.
    fn write(&self, compiled: &[u8]) -> io::Result<()> {
        let mut file = self.file(".partial", OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC)?;
        file.write_all(compiled)?;
        file.sync_data()?;
        let (partial, whole) = (self.name.clone() + ".partial", self.name.clone() + ".cwasm");
        Ok(rustix::fs::renameat(&self.directory, partial, &self.directory, whole)?)
    }
}

fn private(file: File) -> io::Result<File> {
    let metadata = file.metadata()?;
    if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("other users can write to it"));
    }
    Ok(file)
}
