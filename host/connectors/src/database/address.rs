//! Where a database is, and how to be let in.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::{Host, Url};
use ytferry_engine::remote::{Kit, Secret};
use ytferry_engine::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tls {
    /// Encrypts, and checks the server's certificate and name.
    Verify,
    /// Encrypts, and trusts whoever answers.
    Unverified,
    Disabled,
}

/// It has no `Debug`, because it holds the password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    scheme: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub database: String,
    #[serde(skip)]
    pub password: Vec<u8>,
    pub tls: Tls,
    pub ca_file: Option<PathBuf>,
}

/// How one kind of server is addressed, and the variables that its own client reads.
pub(super) struct Conventions {
    pub schemes: &'static [&'static str],
    pub port: u16,
    pub user_variables: &'static [&'static str],
    pub password_variable: &'static str,
}

/// An [`Address`] on its way to a job, with its password.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedAddress(Address, Secret);

impl PackedAddress {
    pub fn unpack(self, kit: &Kit) -> Result<Address> {
        Ok(Address { password: kit.reveal(self.1)?, ..self.0 })
    }
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}

impl Address {
    pub(super) fn pack(&self, kit: &Kit) -> Result<PackedAddress> {
        kit.check_server(self, is_loopback(&self.host))?;
        let ca_file = self.ca_file.as_ref().map(|file| kit.pack_local_file(file)).transpose()?.map(PathBuf::from);
        Ok(PackedAddress(Self { ca_file, ..self.clone() }, kit.pack_secret(&self.password)))
    }

    /// Messages never quote the URL, which may hold a password.
    pub(super) fn parse(text: &str, conventions: &Conventions) -> Result<Self> {
        let Conventions { schemes, port, user_variables, password_variable } = *conventions;
        let refuse = |why: &str| {
            Error::spec(format!("`url` {why}"))
                .with_hint(format!("write it as {}://USER@HOST:{port}/DATABASE", schemes[0]))
        };
        let url = Url::parse(text.trim()).map_err(|error| refuse(&format!("is not a URL: {error}")))?;
        if !schemes.contains(&url.scheme()) {
            return Err(refuse("has the wrong scheme"));
        }
        if url.fragment().is_some() || url.path().contains('@') {
            return Err(refuse("has a `#` or a `/` that needs percent-encoding"));
        }
        let host = match url.host().ok_or_else(|| refuse("has no host"))? {
            Host::Ipv6(address) => address.to_string(),
            other => other.to_string(),
        };
        let (mut tls, mut ca_file) = (if is_loopback(&host) { Tls::Disabled } else { Tls::Verify }, None);
        for (name, value) in url.query_pairs() {
            match (&*name, &*value.to_lowercase()) {
                ("sslmode" | "ssl-mode", "disable" | "disabled") => tls = Tls::Disabled,
                ("sslmode" | "ssl-mode", "require" | "required") => tls = Tls::Unverified,
                ("sslmode" | "ssl-mode", "verify-full" | "verify_identity") => tls = Tls::Verify,
                _ if name == "sslrootcert" || name == "ssl-ca" => ca_file = Some(PathBuf::from(&*value)),
                _ => {
                    return Err(refuse(
                        "has a parameter other than sslrootcert and sslmode=disable|require|verify-full",
                    ));
                }
            }
        }
        let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let database = decode(url.path().trim_matches('/'));
        if database.is_empty() {
            return Err(refuse("names no database"));
        }
        let user = match url.username() {
            "" => user_variables.iter().find_map(|name| std::env::var(name).ok()).unwrap_or_default(),
            user => decode(user),
        };
        let password = match url.password() {
            Some(password) => percent_decode_str(password).collect(),
            None => std::env::var_os(password_variable).unwrap_or_default().into_encoded_bytes(),
        };
        let (scheme, port) = (url.scheme().to_owned(), url.port().unwrap_or(port));
        Ok(Self { scheme, host, port, user, database, password, tls, ca_file })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}@{}:{}/{}", self.scheme, self.user, self.host, self.port, self.database)
    }
}
