//! Which proxy carries a heavy command.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::Method;
use reqwest::{RequestBuilder, Response};
use tokio::sync::Mutex;
use ytferry_engine::{Error, Fault, Result};

use crate::connection::{Connection, transport_error};
use crate::{Address, Command};

const REFRESH_AFTER: Duration = Duration::from_secs(60);
const SHUN_FOR: Duration = Duration::from_secs(120);
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// The list starts with the least loaded, so streams are spread over this many from its head.
const SPREAD: usize = 16;

pub(crate) const TRUST_HINT: &str = "if it belongs to the cluster, name its domain in YTFERRY_PROXY_DOMAINS";

#[derive(Default)]
pub(crate) struct Hosts(Mutex<State>);

#[derive(Default)]
struct State {
    listed: Vec<Address>,
    listed_at: Option<Instant>,
    failed_at: HashMap<Address, Instant>,
    turn: usize,
}

impl Hosts {
    /// A data proxy, or the configured address if discovery is off or leaves none.
    pub async fn pick(&self, connection: &Connection) -> Address {
        let options = &connection.options;
        let state = &mut *self.0.lock().await;
        if options.discover_proxies && state.listed_at.is_none_or(|time| time.elapsed() > REFRESH_AFTER) {
            match discover(connection, state.listed_at.is_none()).await {
                Ok(listed) => state.listed = listed,
                Err(error) => tracing::debug!("cannot list the data proxies of {}: {error}", options.name),
            }
            state.listed_at = Some(Instant::now());
        }
        state.failed_at.retain(|_, time| time.elapsed() < SHUN_FOR);
        state.turn += 1;
        let usable: Vec<_> =
            state.listed.iter().filter(|host| !state.failed_at.contains_key(host)).take(SPREAD).collect();
        usable.get(state.turn % usable.len().max(1)).map_or(&options.address, |host| *host).clone()
    }

    /// Sends `request` to `host`, which is left alone for a while if the fault is its own.
    pub async fn send(&self, host: &Address, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await;
        if response.as_ref().map_or_else(reqwest::Error::is_connect, |response| response.status() == 503) {
            self.0.lock().await.failed_at.insert(host.clone(), Instant::now());
        }
        response.map_err(transport_error)
    }
}

pub(crate) fn heavy_request(connection: &Connection, host: &Address, command: &Command) -> RequestBuilder {
    let request = connection.request(host, command);
    if *host == connection.options.address { request.header("x-yt-suppress-redirect", "1") } else { request }
}

async fn discover(connection: &Connection, first_time: bool) -> Result<Vec<Address>> {
    let options = &connection.options;
    let mut url = options.address.url("/hosts");
    if let Some(role) = &options.proxy_role {
        url.query_pairs_mut().append_pair("role", role);
    }
    let body = tokio::time::timeout(DISCOVERY_TIMEOUT, connection.fetch(connection.plain(Method::GET, url))).await;
    let names: Vec<String> = serde_json::from_slice(&body.map_err(Error::transient)??)
        .map_err(|error| Error::from_cause(Fault::Final, &error))?;
    let (related, unrelated): (Vec<_>, Vec<_>) = names
        .iter()
        .filter_map(|name| options.address.sibling(name))
        .partition(|host| options.address.vouches_for(host, &options.trusted_domains));
    if let Some(host) = unrelated.first().filter(|_| first_time) {
        tracing::warn!(
            "{} lists the data proxy {host}, which is in another domain and is not used; {TRUST_HINT}",
            options.name
        );
    }
    Ok(related)
}
