use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::OnceCell;
use ytferry_engine::{Error, Result, Retry};
use ytferry_model::yson::Node;

use crate::connection::Connection;
use crate::hosts::Hosts;
use crate::pinger::Pinger;
use crate::{Address, Command, Token, ZstdSupport, batch};

#[derive(Debug, Clone)]
pub struct Options {
    pub address: Address,
    /// What messages call the cluster.
    pub name: String,
    pub token: Option<Token>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Whether data goes to the hosts that `/hosts` lists rather than to `address`.
    pub discover_proxies: bool,
    pub proxy_role: Option<String>,
    /// Domains besides that of `address` whose hosts may get the token, in lower case.
    pub trusted_domains: Vec<String>,
    pub retry: Retry,
    /// How long a proxy may neither send nor take a byte.
    pub idle_timeout: Duration,
    /// How long a transaction outlives this process, or a break in the network.
    pub transaction_timeout: Duration,
    /// How long tablets may take to mount, freeze or unmount.
    pub tablet_timeout: Duration,
}

impl Options {
    pub fn new(address: Address) -> Self {
        Self {
            name: address.to_string(),
            address,
            token: None,
            ca_file: None,
            discover_proxies: true,
            proxy_role: None,
            trusted_domains: Vec::new(),
            retry: Retry::default(),
            idle_timeout: Duration::from_secs(180),
            transaction_timeout: Duration::from_secs(30),
            tablet_timeout: Duration::from_secs(900),
        }
    }
}

/// A cluster, and perhaps a transaction on it in which every command runs. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    pub(crate) cluster: Arc<Cluster>,
    transaction: Option<Arc<str>>,
    /// The data proxy in which the transaction lives, if it is a tablet transaction.
    pinned: Option<Arc<Address>>,
}

pub(crate) struct Cluster {
    pub connection: Connection,
    pub queue: batch::Queue,
    pub hosts: Hosts,
    pub pinger: Pinger,
    pub zstd: std::sync::Mutex<Option<ZstdSupport>>,
    pub zstd_probe: tokio::sync::Mutex<()>,
    pub user: OnceCell<String>,
    greeting: OnceCell<Result<()>>,
    /// Then the address is right, whatever becomes of a greeting.
    has_answered: AtomicBool,
}

impl Cluster {
    /// Makes `attempt` while the proxy is greeted. A failed greeting takes the place of its error, and is not retried.
    pub async fn if_reachable<T>(&self, attempt: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = tokio::select! {
            biased;
            Err(unreachable) = self.greet() => return Err(unreachable),
            outcome = attempt => outcome,
        };
        match &outcome {
            Err(error) if error.codes.is_empty() => self.greet().await?,
            _ => self.has_answered.store(true, Relaxed),
        }
        outcome
    }

    async fn greet(&self) -> Result<()> {
        if self.has_answered.load(Relaxed) {
            return Ok(());
        }
        let greeting = self.greeting.get_or_init(|| self.connection.greet()).await;
        if self.has_answered.load(Relaxed) { Ok(()) } else { greeting.clone() }
    }
}

impl Client {
    /// Sends nothing until the first command.
    pub fn new(options: Options) -> Result<Self> {
        let cluster = Cluster {
            connection: Connection::new(options)?,
            queue: batch::Queue::default(),
            hosts: Hosts::default(),
            pinger: Pinger::default(),
            zstd: None.into(),
            zstd_probe: ().into(),
            user: OnceCell::new(),
            greeting: OnceCell::new(),
            has_answered: false.into(),
        };
        Ok(Self { cluster: Arc::new(cluster), transaction: None, pinned: None })
    }

    pub fn options(&self) -> &Options {
        &self.cluster.connection.options
    }

    pub fn name(&self) -> &str {
        &self.options().name
    }

    pub fn transaction_id(&self) -> Option<&str> {
        self.transaction.as_deref()
    }

    #[must_use]
    pub fn outside_transaction(&self) -> Self {
        Self { cluster: self.cluster.clone(), transaction: None, pinned: None }
    }

    /// Joins a transaction that something else keeps alive.
    #[must_use]
    pub fn inside_transaction(&self, id: &str) -> Self {
        Self { transaction: Some(id.into()), ..self.clone() }
    }

    pub(crate) fn pinned_to(self, proxy: Address) -> Self {
        Self { pinned: Some(proxy.into()), ..self }
    }

    /// Where the next heavy command goes.
    pub(crate) async fn data_proxy(&self) -> Address {
        match &self.pinned {
            Some(proxy) => Address::clone(proxy),
            None => self.cluster.hosts.pick(&self.cluster.connection).await,
        }
    }

    /// Runs any light command, with retries, and gives its whole answer.
    pub async fn call(&self, command: Command) -> Result<Node> {
        let title = command.title();
        match batch::call(&self.cluster, self.scoped(command)).await {
            Err(error) => self.reach().await.and(Err(self.blame(&title, error))),
            answer => answer,
        }
    }

    /// [`Client::call`] for an answer that comes wrapped under `key`.
    pub(crate) async fn call_for(&self, key: &str, command: Command) -> Result<Node> {
        let name = command.name;
        let value = self.call(command).await?.into_map().and_then(|mut answer| answer.remove(key));
        value.ok_or_else(|| self.unexpected(name, key))
    }

    pub(crate) async fn call_for_id(&self, key: &str, command: Command) -> Result<String> {
        let name = command.name;
        self.call_for(key, command).await?.as_str().map(str::to_owned).ok_or_else(|| self.unexpected(name, key))
    }

    /// One attempt in a request of its own, for a command that is slow or cannot be replayed.
    pub(crate) async fn call_once(&self, command: Command) -> Result<Node> {
        let command = self.scoped(command);
        self.connection().await?.call(&command).await.map_err(|error| self.blame(&command.title(), error))
    }

    /// Checks that the proxy answers, which needs no token.
    pub async fn reach(&self) -> Result<()> {
        self.cluster.greet().await
    }

    pub(crate) async fn connection(&self) -> Result<&Connection> {
        self.cluster.greet().await.map(|()| &self.cluster.connection)
    }

    pub(crate) fn scoped(&self, mut command: Command) -> Command {
        command.parameters.extend(self.transaction_id().map(|id| ("transaction_id", id)));
        command
    }

    pub(crate) fn blame(&self, title: &str, error: Error) -> Error {
        error.context(format_args!("{title} on {}", self.name()))
    }

    pub(crate) fn unexpected(&self, title: &str, lacking: &str) -> Error {
        self.blame(title, Error::failed(format!("the answer has no usable `{lacking}`")))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("name", &self.name()).field("transaction", &self.transaction).finish()
    }
}
