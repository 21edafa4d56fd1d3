use std::fmt;
use std::str::FromStr;

use url::{Host, Url};
use ytferry_engine::{Error, Result};

/// Where a proxy listens. Spellings of one address, such as `HOST` and `http://host:80/`, are equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Address(Url);

impl Address {
    pub fn is_secure(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            _ => self.0.domain() == Some("localhost"),
        }
    }

    pub(crate) fn url(&self, route: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(route);
        url
    }

    /// A host that this proxy listed. The scheme is ours, and so is the port unless the name has one.
    pub(crate) fn sibling(&self, host: &str) -> Option<Self> {
        let mut sibling: Self = format!("{}://{host}", self.0.scheme()).parse().ok()?;
        if host.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            sibling.0.set_port(self.0.port()).ok()?;
        }
        Some(sibling)
    }

    pub(crate) fn redirected(&self, location: &str) -> Option<Self> {
        self.0.join(location).ok()?.origin().ascii_serialization().parse().ok()
    }

    /// Whether a token meant for this address may go to `other`: the same machine, a host in the same domain or in
    /// one of `trusted_domains`, and never from TLS to plain HTTP.
    pub fn vouches_for<'a>(&'a self, other: &Self, trusted_domains: &[String]) -> bool {
        if self.is_secure() && !other.is_secure() {
            return false;
        }
        if self.0.host() == other.0.host() || self.is_loopback() && other.is_loopback() {
            return true;
        }
        let within = |domain: &str| {
            let rest = other.0.host_str().and_then(|host| host.strip_suffix(domain));
            !domain.is_empty() && rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        // A parent such as `com` or `co.uk` is shared with strangers.
        let parent = |name: &'a str| Some(name.split_once('.')?.1).filter(|parent| psl::domain_str(parent).is_some());
        let own = self.0.domain().map(|name| parent(name).unwrap_or(name));
        own.is_some_and(within) || trusted_domains.iter().any(|domain| within(domain))
    }
}

impl FromStr for Address {
    type Err = Error;

    /// Without a scheme it is `http`.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.contains('@') {
            return Err(Error::spec("a proxy's address cannot hold a user or a password")
                .with_hint("put the token in YT_TOKEN or in ~/.yt/token"));
        }
        let refuse = |reason: &dyn fmt::Display| {
            Error::spec(format!("`{text}` is not a proxy's address: {reason}"))
                .with_hint("write it as https://host, http://host:port or local://directory")
        };
        let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
        let url = url.map_err(|error| refuse(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(refuse(&"the scheme is neither http nor https"));
        }
        if !url.path().trim_matches('/').is_empty() || url.query().is_some() || url.fragment().is_some() {
            return Err(refuse(&"nothing can follow the host and the port"));
        }
        Ok(Self(Self(url).url("/")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str().trim_end_matches('/'))
    }
}
