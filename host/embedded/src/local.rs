//! `local://DIR`: one private server for each directory in a process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::directory::{Claim, Directory};
use crate::{Endpoint, OpenError, Server};

struct Private {
    server: Server,
    leases: usize,
}

static SERVERS: Mutex<BTreeMap<PathBuf, Private>> = Mutex::new(BTreeMap::new());

fn servers() -> MutexGuard<'static, BTreeMap<PathBuf, Private>> {
    SERVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The endpoint of the cluster in `directory`, which is created if the directory is missing or empty.
///
/// It is the `cluster serve` that already has the directory, or else a private loopback server that lasts until
/// [`disconnect_all`]. Blocks for a few seconds at most while another process has the directory to itself.
pub fn connect(directory: &Path) -> Result<Endpoint, OpenError> {
    let mut lease = Lease::take(directory)?;
    lease.private = None;
    Ok(lease.endpoint.clone())
}

/// Closes every private server. Nothing is lost without this, but the next open has to check the metadata store.
pub fn disconnect_all() {
    let closing = std::mem::take(&mut *servers());
    drop(closing);
}

/// Keeps a directory's private server running while it lives.
pub(crate) struct Lease {
    pub endpoint: Endpoint,
    private: Option<PathBuf>,
}

impl Lease {
    pub fn take(directory: &Path) -> Result<Self, OpenError> {
        let path = Directory::prepare(directory)?;
        let mut servers = servers();
        let private = match servers.get_mut(&path) {
            Some(private) => private,
            None => match Directory::claim(&path)? {
                Claim::Served(endpoint) => return Ok(Self { endpoint, private: None }),
                Claim::Held(held) => {
                    servers.entry(path.clone()).or_insert(Private { server: Server::private(held)?, leases: 0 })
                }
            },
        };
        private.leases += 1;
        Ok(Self { endpoint: private.server.endpoint().clone(), private: Some(path) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some(path) = &self.private else { return };
        let mut servers = servers();
        let ours = |private: &&mut Private| private.server.endpoint().token == self.endpoint.token;
        let Some(private) = servers.get_mut(path).filter(ours) else { return };
        private.leases -= 1;
        if private.leases == 0 {
            let closing = servers.remove(path);
            // Closing waits for the server's operations, which may hold leases of their own.
            drop(servers);
            drop(closing);
        }
    }
}
