//! One run of one spec: its limits, and its way to the clusters that it names.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ytferry_engine::{Budget, Context, Error, Result, Retry, Run};
use ytferry_yt::{Client, Defaults, Options, Token};

use crate::spec::{Patterns, Settings};

const LOCAL_SCHEME: &str = "local://";

/// The listener behind a `local://` address.
pub struct LocalCluster {
    pub url: String,
    pub token: String,
}

#[derive(Clone)]
pub struct Job {
    pub run: Run,
    pub settings: Settings,
    /// What local paths are relative to.
    pub directory: PathBuf,
    pub dry_run: bool,
    connect_local: fn(&Path) -> Result<LocalCluster>,
    /// Stands in, during a dry run, for an embedded cluster that a real run would create.
    scratch_cluster: Arc<OnceLock<tempfile::TempDir>>,
}

impl Job {
    pub fn new(
        settings: Settings,
        directory: PathBuf,
        dry_run: bool,
        connect_local: fn(&Path) -> Result<LocalCluster>,
    ) -> Self {
        let memory_limit = settings.memory_limit.map_or(Budget::DEFAULT_MEMORY_LIMIT, |size| size.0);
        let max_streams = settings.max_streams.map_or(Budget::DEFAULT_MAX_STREAMS, usize::from);
        let mut retry = settings.retry_for.map_or_else(Retry::default, |period| Retry::new(period.0));
        retry.idle_timeout = settings.idle_timeout.map_or(retry.idle_timeout, |period| period.0);
        let budget = Budget::new(memory_limit, max_streams).throttled(settings.max_bytes_per_second.map(|rate| rate.0));
        let run = Run { budget: budget.into(), retry, ..Run::default() };
        Self { run, settings, directory, dry_run, connect_local, scratch_cluster: Arc::default() }
    }

    pub fn range_bytes(&self) -> Option<u64> {
        self.settings.range_size.map(|size| size.0)
    }

    /// Whether a pattern of `exclude` leaves a node out, which the report then counts.
    pub(crate) fn excludes(&self, exclude: &Patterns, relative: &str, full: &str) -> bool {
        let is_excluded = exclude.matches(relative, full);
        if is_excluded {
            self.run.progress.count("nodes excluded", 1);
        }
        is_excluded
    }

    /// The spec's `proxy` as the user spelled it, and what it is relative to.
    pub fn proxy(&self) -> Result<(String, &Path)> {
        match (&self.settings.proxy, Defaults::from_environment()?.proxy) {
            (Some(proxy), _) => Ok((proxy.clone(), &self.directory)),
            (None, Some(proxy)) => Ok((proxy, Path::new(""))),
            (None, None) => Err(Error::spec("no cluster is named").with_hint(
                "set `proxy` or YT_PROXY to its address; local://DIRECTORY is an embedded cluster for trying things out",
            )),
        }
    }

    /// The spec's `proxy`, to be read from.
    pub fn cluster(&self) -> Result<Client> {
        let (proxy, directory) = self.proxy()?;
        self.connect(&proxy, directory, self.token()?)
    }

    /// The spec's `proxy`, to be written to. An embedded cluster is created if it is missing.
    pub fn destination_cluster(&self) -> Result<Client> {
        let (proxy, directory) = self.proxy()?;
        match local_directory(&proxy, directory)? {
            Some(missing) if self.dry_run && !missing.exists() => {
                let scratch = tempfile::tempdir()?;
                self.embedded(&proxy, self.scratch_cluster.get_or_init(|| scratch).path())
            }
            Some(stored) => self.embedded(&proxy, &stored),
            None => self.cluster(),
        }
    }

    /// The token for the spec's `proxy`.
    pub fn token(&self) -> Result<Option<Token>> {
        match &self.settings.token_file {
            Some(file) => self.read_token(file).map(Some),
            None => Ok(Defaults::from_environment()?.token),
        }
    }

    pub fn read_token(&self, file: &Path) -> Result<Token> {
        let file = self.directory.join(file);
        Token::read(&file)?.ok_or_else(|| Error::spec(format!("the token file {} is empty", file.display())))
    }

    /// Any cluster that exists already. `directory` is what a `local://` address is relative to.
    pub fn connect(&self, proxy: &str, directory: &Path, token: Option<Token>) -> Result<Client> {
        match local_directory(proxy, directory)? {
            Some(missing) if !missing.exists() => {
                Err(Error::failed(format!("there is no embedded cluster in {}", missing.display()))
                    .with_hint("check the directory; it is relative to the spec's file"))
            }
            Some(stored) => self.embedded(proxy, &stored),
            None => self.client(Options { token, ..Defaults::from_environment()?.options(proxy)? }),
        }
    }

    fn embedded(&self, name: &str, directory: &Path) -> Result<Client> {
        let LocalCluster { url, token } = (self.connect_local)(directory).context(name)?;
        let options = Options::new(url.parse()?);
        self.client(Options { name: name.to_owned(), token: Token::parse(&token)?, discover_proxies: false, ..options })
    }

    fn client(&self, options: Options) -> Result<Client> {
        let Settings { ca_file, proxy_discovery, idle_timeout, transaction_timeout, .. } = &self.settings;
        Client::new(Options {
            ca_file: ca_file.as_ref().map(|file| self.directory.join(file)).or(options.ca_file.clone()),
            discover_proxies: proxy_discovery.unwrap_or(options.discover_proxies),
            transaction_timeout: transaction_timeout.map_or(options.transaction_timeout, |period| period.0),
            idle_timeout: idle_timeout.map_or(options.idle_timeout, |period| period.0),
            retry: self.run.retry.clone(),
            ..options
        })
    }
}

/// The absolute directory of a `local://` address, or `None` for any other address.
pub fn local_directory(proxy: &str, relative_to: &Path) -> Result<Option<PathBuf>> {
    match proxy.trim().strip_prefix(LOCAL_SCHEME) {
        Some("") => Err(Error::spec("local:// needs a directory, as in local://clusters/east")),
        Some(directory) => Ok(Some(std::path::absolute(relative_to.join(directory))?)),
        None => Ok(None),
    }
}
