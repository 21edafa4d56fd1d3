//! An ordinary connection. Large answers come by binary `COPY`.

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::{Error, Fault, Result};

use crate::database::connection::in_pieces;
use crate::database::network::{KEEPALIVE, TLS_HINT, broken, log_in, tls_config};
use crate::database::{Address, Connection, Row, Tls, Tuples};

/// They fix the text of values and the order of rows, and keep the server from leaving any row out.
pub const SETTINGS: &str = "SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; \
    SET extra_float_digits = 3; SET bytea_output = hex; SET search_path = pg_catalog, public; SET row_security = off; \
    SET synchronize_seqscans = off; SET max_parallel_workers_per_gather = 0; SET jit = off; SET statement_timeout = 0; \
    SET idle_in_transaction_session_timeout = 0; SET lock_timeout = 0; SET standard_conforming_strings = on";
pub const READ_BYTES: usize = 256 << 10;
const COPY_SIGNATURE: &[u8] = b"PGCOPY\n\xFF\r\n\0";
const COPY_HEADER_BYTES: usize = COPY_SIGNATURE.len() + 8;
const COPY_TRAILER: &[u8] = &[0xFF, 0xFF];

pub struct Session {
    client: Client,
    _driver: AbortOnDropHandle<()>,
}

pub async fn dial(address: &Address) -> Result<TcpStream> {
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await.map_err(broken)?;
    stream.set_nodelay(true)?;
    let probes = socket2::TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
    socket2::SockRef::from(&stream).set_tcp_keepalive(&probes)?;
    Ok(stream)
}

impl Session {
    pub async fn open(address: &Address) -> Result<Self> {
        let mut config = Config::new();
        config.user(&address.user).dbname(&address.database).password(&address.password).application_name("ytferry");
        config.ssl_mode(if address.tls == Tls::Disabled { SslMode::Disable } else { SslMode::Require });
        log_in(address, async {
            let mut tls = MakeRustlsConnect::new(tls_config(address)?);
            let Ok(tls) = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls, &address.host);
            // The driver by itself reads 8 KiB at a time.
            let stream = BufReader::with_capacity(READ_BYTES, dial(address).await?);
            let (client, driver) = config.connect_raw(stream, tls).await.map_err(explain)?;
            // Its failure reaches the client as a closed connection.
            let _driver = AbortOnDropHandle::new(tokio::spawn(async { drop(driver.await) }));
            client.batch_execute(SETTINGS).await.map_err(explain)?;
            Ok(Self { client, _driver })
        })
        .await
    }
}

pub fn server_error(state: &str, message: &str) -> Error {
    // A broken connection, a conflict, a shutdown, too many connections, a slot in use, a lock that was not granted.
    let passes = ["08", "40", "57P", "53300", "55006", "55P03"].iter().any(|class| state.starts_with(class));
    Error::new(if passes { Fault::Transient } else { Fault::Final }, format!("{message} (SQLSTATE {state})"))
}

fn explain(error: tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error() {
        return server_error(refusal.code().code(), refusal.message());
    }
    if error.is_closed() {
        return Error::transient("the database closed the connection");
    }
    let plain = Error::from_cause(Fault::Final, &error);
    match error.into_source().map(|cause| cause.downcast::<std::io::Error>()) {
        Some(Ok(failure)) => broken(*failure),
        _ if plain.message.contains("TLS") => plain.with_hint(TLS_HINT),
        _ => plain,
    }
}

/// Each message of a `COPY` is one row. The first has the header before it, which no row can start like.
fn add_row(message: Bytes, out: &mut Tuples) {
    let row = if message.starts_with(COPY_SIGNATURE) { message.get(COPY_HEADER_BYTES..) } else { Some(&message[..]) };
    row.filter(|row| *row != COPY_TRAILER).into_iter().for_each(|row| out.push_encoded(row));
}

#[async_trait]
impl Connection for Session {
    async fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|index| row.try_get(index).ok().flatten().map(str::as_bytes)).collect())
            }
            _ => None,
        };
        Ok(self.client.simple_query(query).await.map_err(explain)?.into_iter().filter_map(row).collect())
    }

    async fn stream<'a>(&'a mut self, select: &str) -> Result<BoxStream<'a, Result<Tuples>>> {
        let copy = format!("COPY ({select}) TO STDOUT (FORMAT binary)");
        Ok(in_pieces(self.client.copy_out(&copy).await.map_err(explain)?.map_err(explain), add_row))
    }
}
