//! A client on its way to a job.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ytferry_engine::remote::{Kit, Secret};
use ytferry_engine::{Result, Retry};

use crate::{Client, Options, Token};

/// A [`Client`] with its transaction, which the launcher keeps alive.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PackedClient {
    cluster: PackedOptions,
    transaction: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct PackedOptions {
    address: String,
    name: String,
    token: Option<Secret>,
    ca_file: Option<PathBuf>,
    discover_proxies: bool,
    proxy_role: Option<String>,
    trusted_domains: Vec<String>,
    idle_timeout: Duration,
    transaction_timeout: Duration,
    tablet_timeout: Duration,
}

impl Client {
    pub fn pack(&self, kit: &Kit) -> Result<PackedClient> {
        let options = self.options().clone();
        kit.check_server(&options.name, options.address.is_loopback())?;
        let cluster = PackedOptions {
            address: options.address.to_string(),
            name: options.name,
            token: options.token.map(|token| kit.pack_secret(token.reveal())),
            ca_file: options.ca_file.map(|file| kit.pack_local_file(&file)).transpose()?.map(PathBuf::from),
            discover_proxies: options.discover_proxies,
            proxy_role: options.proxy_role,
            trusted_domains: options.trusted_domains,
            idle_timeout: options.idle_timeout,
            transaction_timeout: options.transaction_timeout,
            tablet_timeout: options.tablet_timeout,
        };
        Ok(PackedClient { cluster, transaction: self.transaction_id().map(str::to_owned) })
    }
}

impl PackedClient {
    pub async fn unpack(&self, kit: &Kit, retry: &Retry) -> Result<Client> {
        let connect = async {
            let packed = self.cluster.clone();
            let token = packed.token.map(|token| Token::parse(&kit.reveal_text(token)?)).transpose()?;
            Client::new(Options {
                address: packed.address.parse()?,
                name: packed.name,
                token: token.flatten(),
                ca_file: packed.ca_file,
                discover_proxies: packed.discover_proxies,
                proxy_role: packed.proxy_role,
                trusted_domains: packed.trusted_domains,
                retry: retry.clone(),
                idle_timeout: packed.idle_timeout,
                transaction_timeout: packed.transaction_timeout,
                tablet_timeout: packed.tablet_timeout,
            })
        };
        let client = kit.once(&self.cluster, connect).await?;
        Ok(self.transaction.as_ref().map_or(client.clone(), |id| client.inside_transaction(id)))
    }
}
