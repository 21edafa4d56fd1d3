//! Opening a cluster and putting it on a port.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use crate::Tokens;
use crate::cluster::Cluster;
use crate::directory::{Claim, Directory};
use crate::guid::random_bits;
use crate::http::Listener;
use crate::proxy::{Gate, Proxy};
use crate::tablets::compact;

const HOUSEKEEPING_PERIOD: Duration = Duration::from_millis(50);

/// How a cluster is served. Everything but `tokens` and `allow_jobs` exists to test clients.
#[derive(Clone, Debug)]
pub struct Options {
    pub tokens: Tokens,
    /// Runs the commands of vanilla operations, with this process's rights. It needs tokens.
    pub allow_jobs: bool,
    /// Answers 415 to every `z-` encoding.
    pub refuse_block_codecs: bool,
    /// Turns heavy commands away with 307 and 503, to a second listener that `/hosts` names.
    pub control_proxy: bool,
    /// How long a failed write keeps its lock.
    pub failed_write_lock_hold: Duration,
    /// The least time that tablets take to mount, unmount or freeze.
    pub tablet_delay: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tokens: Tokens::default(),
            allow_jobs: false,
            refuse_block_codecs: false,
            control_proxy: false,
            failed_write_lock_hold: Duration::from_millis(200),
            tablet_delay: Duration::from_millis(10),
        }
    }
}

/// Where a cluster answers, and a token that it accepts as `root`.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub token: String,
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Endpoint").field("url", &self.url).finish_non_exhaustive()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0} is not empty and is not an embedded cluster; name a new or empty directory")]
    NotACluster(PathBuf),
    #[error("the embedded cluster in {path} is stored as {found:?}, which this version of ytferry cannot read")]
    UnknownFormat { path: PathBuf, found: String },
    #[error(
        "another ytferry run is using the embedded cluster in {0}; wait for it, \
         or start `ytferry cluster serve` on the directory so that runs can share it"
    )]
    Busy(PathBuf),
    #[error("the embedded cluster in {path} is already served at {url}")]
    AlreadyServed { path: PathBuf, url: String },
    #[error("{0} is not a loopback address, and anyone who reaches it would be root; give a token with --token-file")]
    NeedsToken(SocketAddr),
    #[error("without a token any user of this machine could run commands as you; give one with --token-file")]
    JobsNeedToken,
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot use the token file {path}: {reason}")]
    TokenFile { path: PathBuf, reason: String },
    #[error("cannot open the embedded cluster in {path}: {reason}")]
    Storage { path: PathBuf, reason: String },
}

impl OpenError {
    pub(crate) fn storage(path: &Path, cause: impl fmt::Display) -> Self {
        Self::Storage { path: path.to_owned(), reason: cause.to_string() }
    }
}

/// A cluster that is being served, on threads of its own.
///
/// Dropping it cuts connections, aborts operations and open transactions, and releases the directory.
pub struct Server {
    // Dropped in this order.
    listener: Listener,
    _data_listener: Option<Listener>,
    housekeeper: Housekeeper,
    endpoint: Endpoint,
}

impl Server {
    /// Opens the cluster in `directory`, or creates one there if it is missing or empty. Port 0 picks a free port.
    pub fn start(directory: &Path, listen: SocketAddr, options: Options) -> Result<Self, OpenError> {
        if options.tokens.is_empty() && !listen.ip().is_loopback() {
            return Err(OpenError::NeedsToken(listen));
        }
        if options.tokens.is_empty() && options.allow_jobs {
            return Err(OpenError::JobsNeedToken);
        }
        let path = Directory::prepare(directory)?;
        let server = match Directory::claim(&path)? {
            Claim::Held(directory) => Self::launch(directory, listen, options.tokens.is_empty(), options)?,
            Claim::Served(endpoint) => return Err(OpenError::AlreadyServed { path, url: endpoint.url }),
        };
        server.directory().publish(&server.endpoint).map_err(|cause| OpenError::storage(&path, cause))?;
        Ok(server)
    }

    /// A server that answers only to the token in its endpoint, which only its own jobs may learn.
    pub(crate) fn private(directory: Directory) -> Result<Self, OpenError> {
        Self::launch(
            directory,
            (Ipv4Addr::LOCALHOST, 0).into(),
            false,
            Options { allow_jobs: true, ..Options::default() },
        )
    }

    fn launch(directory: Directory, listen: SocketAddr, open: bool, options: Options) -> Result<Self, OpenError> {
        let path = directory.path().to_owned();
        let token = format!("{:032x}", random_bits());
        let control_proxy = options.control_proxy;
        let cluster = Cluster::open(directory, options).map_err(|cause| OpenError::storage(&path, cause))?;
        let housekeeper = Housekeeper::start(cluster.clone()).map_err(|cause| OpenError::storage(&path, cause))?;
        let serve = |address, data_proxy| {
            let proxy = Proxy::new(cluster.clone(), Gate { open, owner_token: token.clone() }, data_proxy);
            Listener::start(address, move |request, body, responder| proxy.handle(request, body, responder))
                .map_err(|cause| OpenError::Listen { address, cause })
        };
        let data_listener = control_proxy.then(|| serve((listen.ip(), 0).into(), None)).transpose()?;
        let listener = serve(listen, data_listener.as_ref().map(Listener::reachable_address))?;
        let endpoint = Endpoint { url: format!("http://{}", listener.reachable_address()), token };
        Ok(Self { listener, _data_listener: data_listener, housekeeper, endpoint })
    }

    /// The address that is listened on.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// The proxy's address for clients on this machine, such as `http://127.0.0.1:8000`.
    pub fn url(&self) -> String {
        self.endpoint.url.clone()
    }

    pub(crate) fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn directory(&self) -> &Directory {
        &self.housekeeper.cluster.directory
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.directory().withdraw();
    }
}

/// The threads that expire transactions and nodes, and compact dynamic tables. Dropping it closes the cluster.
struct Housekeeper {
    cluster: Arc<Cluster>,
    running: Vec<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Housekeeper {
    fn start(cluster: Arc<Cluster>) -> io::Result<Self> {
        let mut housekeeper = Self { cluster, running: Vec::new() };
        housekeeper.repeat("cluster-housekeeping", Cluster::keep_house)?;
        housekeeper.repeat("cluster-compaction", compact)?;
        Ok(housekeeper)
    }

    fn repeat(&mut self, name: &'static str, chore: fn(&Cluster) -> crate::error::Result<()>) -> io::Result<()> {
        let ((stop, stopped), cluster) = (mpsc::channel(), self.cluster.clone());
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            while stopped.recv_timeout(HOUSEKEEPING_PERIOD) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = chore(&cluster) {
                    return tracing::error!(%error, "the embedded cluster's thread {name} has stopped");
                }
            }
        })?;
        self.running.push((stop, thread));
        Ok(())
    }
}

impl Drop for Housekeeper {
    fn drop(&mut self) {
        for (stop, thread) in self.running.drain(..) {
            drop(stop);
            let _ = thread.join();
        }
        if let Err(error) = self.cluster.close() {
            tracing::error!(%error, "the embedded cluster did not close cleanly");
        }
    }
}
