//! Who can reach the source cluster, and with which token.

use std::path::Path as LocalPath;

use ytferry_engine::{Context, Error, Result};
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;
use ytferry_yt::{Client, Defaults, Token, code};

use super::CopySpec;
use crate::Job;
use crate::job::local_directory;

/// A real cluster's connection config has no HTTP address; an embedded one's has it under this key.
pub const ADDRESS_KEY: &str = "proxy";

pub struct SourceCluster {
    /// `None` if nothing gives the address of its proxy.
    pub client: Option<Client>,
    /// Why the destination's own jobs cannot read it, if they cannot.
    pub unknown_to_destination: Option<String>,
    pub has_own_token: bool,
}

impl SourceCluster {
    pub async fn locate(job: &Job, spec: &CopySpec, destination: &Client) -> Result<Self> {
        let own_token = own_token(job, spec.source_token_file.as_deref())?;
        let entry = match &spec.cluster_name {
            Some(name) => directory_entry(destination, name).await?,
            None => None,
        };
        let unknown_to_destination = match (&spec.cluster_name, &entry) {
            _ if entry.is_some() || spec.cluster_connection.is_some() => None,
            (Some(name), _) => Some(format!("{} has no `{name}` in //sys/clusters", destination.name())),
            (None, _) => {
                Some("the spec has no `cluster_name` by which the destination would know the source".to_owned())
            }
        };

        // A cluster elsewhere has no business naming this machine's directories.
        let may_be_used =
            |address: &&str| !address.starts_with("local:") || destination.options().address.is_loopback();
        let listed = entry.as_ref().and_then(|entry| entry.get(ADDRESS_KEY)?.as_str()).filter(may_be_used);
        let connection = spec.cluster_connection.as_ref().and_then(|connection| connection.get(ADDRESS_KEY)?.as_str());
        let has_own_token = own_token.is_some();
        let client = spec.source_proxy.as_deref().or(connection).or(listed);
        let client = client.map(|address| connect(job, address, own_token, destination, listed));
        Ok(Self { client: client.transpose()?, unknown_to_destination, has_own_token })
    }

    pub fn require_client(&self, because: &str) -> Result<&Client> {
        self.client.as_ref().ok_or_else(|| {
            Error::failed(format!("{because}, so ytferry must read the source itself, but it has no address for it"))
                .with_hint("add `source_proxy` with the address of the source's HTTP proxy")
        })
    }
}

/// A source cluster that a spec names by its address.
pub fn connect_source(
    job: &Job,
    address: &str,
    token_file: Option<&LocalPath>,
    destination: &Client,
) -> Result<Client> {
    connect(job, address, own_token(job, token_file)?, destination, None)
}

fn own_token(job: &Job, file: Option<&LocalPath>) -> Result<Option<Token>> {
    match file {
        Some(file) => job.read_token(file).map(Some),
        None => Token::parse(&std::env::var("YT_SOURCE_TOKEN").unwrap_or_default()).context("YT_SOURCE_TOKEN"),
    }
}

fn connect(
    job: &Job,
    address: &str,
    own_token: Option<Token>,
    destination: &Client,
    listed: Option<&str>,
) -> Result<Client> {
    let token = match own_token {
        None if is_trusted(job, address, destination, listed)? => job.token()?,
        own => own,
    };
    job.connect(address, &job.directory, token)
}

async fn directory_entry(destination: &Client, name: &str) -> Result<Option<Node>> {
    match destination.get_optional(&Path::new("//sys/clusters").child(name)).await {
        Err(error) if error.has_code(code::ACCESS_DENIED) => Ok(None),
        entry => entry,
    }
}

/// Whether the user's usual token may go to `address`. A spec from someone else could name any host.
fn is_trusted(job: &Job, address: &str, destination: &Client, listed: Option<&str>) -> Result<bool> {
    if local_directory(address, LocalPath::new(""))?.is_some() {
        return Ok(false);
    }
    let defaults = Defaults::from_environment()?;
    let address = defaults.options(address)?.address;
    // A token file in the spec is for `proxy`, and says nothing about YT_PROXY.
    let usual = defaults.proxy.as_deref().filter(|_| job.settings.token_file.is_none());
    let is_named = |proxy: Option<&str>| {
        proxy.is_some_and(|proxy| defaults.options(proxy).is_ok_and(|named| named.address == address))
    };
    Ok(address == destination.options().address || is_named(usual) || is_named(listed))
}
