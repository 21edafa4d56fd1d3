//! Calls to the embedded cluster that a remote copy reads from.

use std::io::{BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use http::{HeaderValue, StatusCode, Uri};
use ytferry_model::yson::{self, Map, Node};

use crate::directory::Directory;
use crate::error::{Error, Result, bail, error};
use crate::formats::Format;
use crate::http::{Body, read_response};
use crate::local::Lease;

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Peer {
    authority: String,
    credentials: String,
    _lease: Option<Lease>,
}

impl Peer {
    /// Acts under the same user name in a directory, and with the user's own token at an address.
    pub fn new(proxy: &str, user: &str, token: Option<&str>) -> Result<Self> {
        let (address, credentials, lease) = match proxy.strip_prefix("local://").map(Path::new) {
            Some(directory) if !directory.is_absolute() || !Directory::is_cluster(directory) => {
                bail!("{proxy:?} is not the absolute path of an embedded cluster")
            }
            Some(directory) => {
                let lease = Lease::take(directory).map_err(|cause| error!("{cause}"))?;
                HeaderValue::from_str(user).map_err(|_| error!("The user name {user:?} cannot be sent"))?;
                let credentials =
                    format!("Authorization: OAuth {}\r\nX-YT-User-Name: {user}\r\n", lease.endpoint.token);
                (lease.endpoint.url.clone(), credentials, Some(lease))
            }
            None => {
                let credentials = token.map(|token| format!("Authorization: OAuth {token}\r\n"));
                (proxy.to_owned(), credentials.unwrap_or_default(), None)
            }
        };
        let uri = address.parse::<Uri>().ok().filter(|uri| uri.scheme_str().is_none_or(|scheme| scheme == "http"));
        let authority = uri.and_then(|uri| Some(format!("{}:{}", uri.host()?, uri.port_u16().unwrap_or(80))));
        let authority = authority.ok_or_else(|| error!("{proxy:?} is neither local://DIR nor an http address"))?;
        Ok(Self { authority, credentials, _lease: lease })
    }

    pub fn call(&self, name: &str, parameters: Map) -> Result<Node> {
        let mut answer = Vec::new();
        self.open(name, parameters)?.read_to_end(&mut answer)?;
        Ok(yson::parse(answer)?)
    }

    /// Sends a command, and gives the body of its answer.
    pub fn open(&self, name: &str, mut parameters: Map) -> Result<impl Read> {
        parameters.insert("output_format", "yson");
        let method = crate::commands::find(name).map_or("GET", |command| command.method());
        let Self { authority, credentials, .. } = self;
        let request = format!(
            "{method} /api/v4/{name} HTTP/1.1\r\nHost: {authority}\r\n{credentials}Connection: close\r\n\
             X-YT-Header-Format: <format=text>yson\r\nX-YT-Parameters: {}\r\n\r\n",
            Node::from(parameters)
        );
        let exchange = || {
            let connect = |address| TcpStream::connect_timeout(&address, TIMEOUT);
            let mut socket = authority
                .to_socket_addrs()?
                .map(connect)
                .find_map(Result::ok)
                .ok_or_else(|| error!("No connection"))?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            socket.write_all(request.as_bytes())?;
            let mut reader = BufReader::with_capacity(256 << 10, socket);
            match read_response(&mut reader)? {
                (StatusCode::OK, headers) => Ok(Body::new(reader, &headers)?),
                (StatusCode::NOT_FOUND, _) => bail!("It is not an embedded cluster"),
                (status, headers) => match headers.get("x-yt-error") {
                    Some(error) => Err(Error::from_node(&Format::json().parse(error.as_bytes())?)),
                    None => bail!("It answered {status}"),
                },
            }
        };
        exchange().map_err(|cause| error!("Error calling the remote cluster at {authority}").caused_by(cause))
    }
}
