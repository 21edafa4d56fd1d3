//! A replication connection, which `tokio-postgres` cannot open.
//!
//! The crates that can bring a second cryptography library along, so this is built on the driver's protocol crate.

use bytes::BytesMut;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use ytferry_engine::{Error, Result};

use super::connection::{READ_BYTES, SETTINGS, dial, server_error};
use crate::database::network::{TLS_HINT, broken, log_in, tls_config};
use crate::database::reader::{Reader, malformed};
use crate::database::{Address, Row, Tls, Tuples};

pub const HEADER_BYTES: usize = 5;

pub struct Replication {
    stream: Either<TcpStream, TlsStream<TcpStream>>,
    /// What has come and is not yet consumed.
    pub input: BytesMut,
}

impl Replication {
    pub async fn open(address: &Address) -> Result<Self> {
        let parameters = [
            ("user", address.user.as_str()),
            ("database", &address.database),
            ("application_name", "ytferry"),
            ("client_encoding", "UTF8"),
            ("replication", "database"),
        ];
        log_in(address, async {
            let stream = match dial(address).await? {
                plain if address.tls == Tls::Disabled => Either::Left(plain),
                plain => Either::Right(encrypt(plain, address).await?),
            };
            let mut session = Self { stream, input: BytesMut::new() };
            session.send(|out| frontend::startup_message(parameters, out)).await?;
            session.authenticate(address).await?;
            session.expect(b'Z').await?;
            session.command(SETTINGS, b'Z').await?;
            Ok(session)
        })
        .await
    }

    async fn authenticate(&mut self, address: &Address) -> Result<()> {
        let password = &address.password;
        let mut scram = ScramSha256::new(password, ChannelBinding::unsupported());
        let mut awaits_proof = false;
        loop {
            let request = self.expect(b'R').await?;
            let mut request = Reader(&request);
            match request.big_endian(4)? {
                0 if !awaits_proof => return Ok(()),
                3 => self.send(|out| frontend::password_message(password, out)).await?,
                5 => {
                    let salt = request.0.try_into().map_err(|_| malformed())?;
                    let hash = md5_hash(address.user.as_bytes(), password, salt);
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                10 => {
                    awaits_proof = true;
                    self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, scram.message(), out)).await?;
                }
                11 => {
                    scram.update(request.0)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                12 => awaits_proof = scram.finish(request.0).map(|()| false)?,
                _ => return Err(Error::failed("the server asks for a login method other than a password")),
            }
        }
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message)?;
        self.stream.write_all(&message).await.map_err(broken)?;
        self.stream.flush().await.map_err(broken)
    }

    /// Adds to `input`. Dropping the future loses nothing.
    pub async fn receive(&mut self) -> Result<()> {
        self.input.reserve(READ_BYTES);
        match self.stream.read_buf(&mut self.input).await.map_err(broken)? {
            0 => Err(Error::transient("the database closed the connection")),
            _ => Ok(()),
        }
    }

    /// Gives the body of the answer's first message with the `wanted` tag.
    pub async fn command(&mut self, command: &str, wanted: u8) -> Result<BytesMut> {
        self.send(|out| frontend::query(command, out)).await?;
        self.expect(wanted).await
    }

    pub async fn query_one(&mut self, command: &str) -> Result<Row> {
        let row = Tuples { bytes: self.command(command, b'D').await?.into(), rows: 1 };
        self.expect(b'Z').await?;
        row.iter().next().map(Row::from_iter).ok_or_else(malformed)
    }

    async fn expect(&mut self, wanted: u8) -> Result<BytesMut> {
        loop {
            let Some((tag, body)) = peek(&self.input) else {
                self.receive().await?;
                continue;
            };
            if tag == b'E' {
                return Err(refusal(body));
            }
            let body = self.input.split_to(HEADER_BYTES + body.len()).split_off(HEADER_BYTES);
            if tag == wanted {
                return Ok(body);
            }
        }
    }
}

async fn encrypt(mut plain: TcpStream, address: &Address) -> Result<TlsStream<TcpStream>> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    plain.write_all(&request).await.map_err(broken)?;
    if plain.read_u8().await.map_err(broken)? != b'S' {
        return Err(Error::failed("the server does not offer TLS").with_hint(TLS_HINT));
    }
    let name = ServerName::try_from(address.host.clone()).map_err(Error::spec)?;
    TlsConnector::from(std::sync::Arc::new(tls_config(address)?)).connect(name, plain).await.map_err(broken)
}

/// The tag and the body of the first message, if all of it has come.
#[inline]
pub fn peek(input: &[u8]) -> Option<(u8, &[u8])> {
    let (&[tag, a, b, c, d], rest) = input.split_first_chunk()?;
    Some((tag, rest.get(..(u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(4))?))
}

pub fn refusal(body: &[u8]) -> Error {
    let field = |tag| {
        let found = body.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(&[tag]));
        String::from_utf8_lossy(found.unwrap_or_default())
    };
    server_error(&field(b'C'), &field(b'M'))
}
