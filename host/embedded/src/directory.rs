//! A cluster's directory: recognising one, locking it, and telling other processes where it is served.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{Endpoint, OpenError};

/// Marks the directory as a cluster, holds the format version, and carries the lock.
const MARKER: &str = "ytferry-cluster";
const FORMAT: &str = "ytferry embedded cluster, format 1\n";
const ENDPOINT: &str = "endpoint";
const PATIENCE: Duration = Duration::from_secs(5);

/// A cluster's directory, locked against other processes while this value lives.
pub(crate) struct Directory {
    path: PathBuf,
    _lock: File,
}

pub(crate) enum Claim {
    Held(Directory),
    Served(Endpoint),
}

impl Directory {
    pub fn is_cluster(path: &Path) -> bool {
        path.join(MARKER).is_file()
    }

    /// Creates the directory if it is missing, for its owner only, and returns its canonical path.
    pub fn prepare(path: &Path) -> Result<PathBuf, OpenError> {
        let prepare = || {
            let path = std::path::absolute(path)?;
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            path.canonicalize()
        };
        prepare().map_err(|cause| OpenError::storage(path, cause))
    }

    /// Takes the lock, or finds the server that holds it. Waits briefly for a holder that serves no one else.
    pub fn claim(path: &Path) -> Result<Claim, OpenError> {
        let failed = |cause: io::Error| OpenError::storage(path, cause);
        // The marker is a cluster's first file, so it is looked for last: another process may be creating it.
        if fs::read_dir(path).map_err(failed)?.next().is_some() && !Self::is_cluster(path) {
            return Err(OpenError::NotACluster(path.to_owned()));
        }
        let mut marker = owner_only().read(true).open(path.join(MARKER)).map_err(failed)?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            match marker.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) => match published_endpoint(path) {
                    Some(endpoint) => return Ok(Claim::Served(endpoint)),
                    None if Instant::now() > deadline => return Err(OpenError::Busy(path.to_owned())),
                    None => std::thread::sleep(Duration::from_millis(20)),
                },
            }
        }
        // A killed server leaves its address behind.
        let _ = fs::remove_file(path.join(ENDPOINT));
        let mut found = String::new();
        marker.read_to_string(&mut found).map_err(failed)?;
        if found.is_empty() {
            marker.write_all(FORMAT.as_bytes()).and_then(|()| marker.sync_all()).map_err(failed)?;
        } else if found != FORMAT {
            return Err(OpenError::UnknownFormat { path: path.to_owned(), found: found.trim().to_owned() });
        }
        Ok(Claim::Held(Self { path: path.to_owned(), _lock: marker }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Lets the owner's other processes reach this server through `local://`.
    pub fn publish(&self, endpoint: &Endpoint) -> io::Result<()> {
        let draft = self.path.join("endpoint.new");
        owner_only()
            .truncate(true)
            .open(&draft)?
            .write_all(format!("{} {}", endpoint.url, endpoint.token).as_bytes())?;
        fs::rename(draft, self.path.join(ENDPOINT))
    }

    pub fn withdraw(&self) {
        let _ = fs::remove_file(self.path.join(ENDPOINT));
    }
}

fn published_endpoint(path: &Path) -> Option<Endpoint> {
    let text = fs::read_to_string(path.join(ENDPOINT)).ok()?;
    let (url, token) = text.split_once(' ')?;
    Some(Endpoint { url: url.into(), token: token.into() })
}

/// Options that create a file which only its owner can read.
pub(crate) fn owner_only() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).create(true).mode(0o600);
    options
}
