//! A connection, in MySQL's text protocol.

use async_trait::async_trait;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, IoError, OptsBuilder, SslOpts, Value};
use ytferry_engine::{Error, Fault, Result};

use crate::database::connection::in_pieces;
use crate::database::network::{KEEPALIVE, TLS_HINT, authorities, broken, log_in};
use crate::database::{Address, Connection, Row, Tls, Tuples};

/// They fix the text of values, and keep the server from cutting an answer short or giving up on a slow reader.
const SETTINGS: &str = "SET NAMES utf8mb4, time_zone = '+00:00', sql_mode = '', \
    sql_select_limit = 18446744073709551615, max_execution_time = 0, net_write_timeout = 3600, wait_timeout = 86400, \
    autocommit = 1, information_schema_stats_expiry = 0, transaction_isolation = 'REPEATABLE-READ'";
const MAX_PACKET_BYTES: usize = 1 << 30;
/// Too many connections, shutting down, a lock timeout, a deadlock, interrupted, a table altered under a snapshot,
/// killed, idle for too long.
const PASSING_ERRORS: [u16; 8] = [1040, 1053, 1205, 1213, 1317, 1412, 3169, 4031];

pub struct Session(pub Conn);

impl Session {
    pub async fn open(address: &Address) -> Result<Self> {
        let tls = match address.tls {
            Tls::Disabled => None,
            Tls::Unverified => Some(SslOpts::default().with_danger_accept_invalid_certs(true)),
            Tls::Verify => {
                let roots = authorities(address)?.iter().map(|root| root.to_vec().into()).collect();
                Some(SslOpts::default().with_disable_built_in_roots(true).with_root_certs(roots))
            }
        };
        let options = OptsBuilder::default()
            .ip_or_hostname(&address.host)
            .tcp_port(address.port)
            .user(Some(&address.user))
            .pass(Some(String::from_utf8_lossy(&address.password)))
            .db_name(Some(&address.database))
            .prefer_socket(false)
            .tcp_keepalive(Some(KEEPALIVE))
            .max_allowed_packet(Some(MAX_PACKET_BYTES))
            .init(vec![SETTINGS])
            .ssl_opts(tls);
        log_in(address, async { Conn::new(options).await.map(Self).map_err(explain) }).await
    }
}

pub fn explain(error: mysql_async::Error) -> Error {
    use mysql_async::Error::{Driver, Io, Server};
    match error {
        Server(refusal) => {
            let fault = if PASSING_ERRORS.contains(&refusal.code) { Fault::Transient } else { Fault::Final };
            Error::new(fault, format!("{} (MySQL error {})", refusal.message, refusal.code))
        }
        Io(IoError::Io(failure)) => broken(failure),
        // A server that is going down breaks the sequence of packets to say so.
        Driver(DriverError::ConnectionClosed | DriverError::PacketOutOfOrder) => Error::transient(error),
        Io(_) | Driver(DriverError::NoClientSslFlagFromServer) => Error::failed(error).with_hint(TLS_HINT),
        other => Error::failed(other),
    }
}

fn fields(row: &mysql_async::Row) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
    (0..row.len()).map(|index| if let Some(Value::Bytes(text)) = row.as_ref(index) { Some(&text[..]) } else { None })
}

#[async_trait]
impl Connection for Session {
    async fn query(&mut self, query: &str) -> Result<Vec<Row>> {
        self.0.query_map(query, |row: mysql_async::Row| fields(&row).collect()).await.map_err(explain)
    }

    async fn stream<'a>(&'a mut self, select: &str) -> Result<BoxStream<'a, Result<Tuples>>> {
        let rows = self.0.query_stream::<mysql_async::Row, _>(select.to_owned()).await.map_err(explain)?;
        Ok(in_pieces(rows.map_err(explain), |row, out| out.push(fields(&row))))
    }
}
