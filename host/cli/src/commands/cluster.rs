use std::net::SocketAddr;
use std::path::PathBuf;

use ytferry_embedded::{Options, Server, Tokens};
use ytferry_engine::{Error, Fault, Result};

use crate::interrupt;

/// Work with an embedded cluster: one machine's stand-in for YTsaurus, for first runs and tests
#[derive(clap::Subcommand)]
pub enum Cluster {
    Serve(Serve),
}

/// Put the embedded cluster stored in a directory on a port, until interrupted
///
/// The address goes to standard output once the cluster answers. It is not production storage.
#[derive(clap::Args)]
pub struct Serve {
    /// Where the cluster is stored; created if missing
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Port 0 takes any free one. An address other than loopback needs --token-file
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8000")]
    listen: SocketAddr,
    /// Accept only the tokens in this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Run vanilla operations, with which anyone who has a token can run any command as you
    #[arg(long, requires = "token_file")]
    allow_jobs: bool,
}

impl Cluster {
    pub async fn run(self) -> Result<()> {
        let Self::Serve(Serve { directory, listen, token_file, allow_jobs }) = self;
        if token_file.is_none() && !listen.ip().is_loopback() {
            let refusal = Error::spec(format!("{listen} would open the cluster to anyone on the network"));
            return Err(refusal.with_hint("add --token-file, or listen on 127.0.0.1"));
        }
        let tokens = token_file.as_deref().map(Tokens::read).transpose();
        let tokens = tokens.map_err(|error| Error::from_cause(Fault::Spec, &error))?.unwrap_or_default();
        let server = Server::start(&directory, listen, Options { tokens, allow_jobs, ..Options::default() })
            .map_err(|error| Error::from_cause(Fault::Final, &error))?;
        println!("{}", server.url());
        tracing::info!("serving {} at {}; Ctrl-C stops it", directory.display(), server.url());
        interrupt::requested().await
    }
}
