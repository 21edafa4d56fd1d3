//! Stands in front of a cluster or a store, and does to each request what a [`Saboteur`] says.

use std::io::{self, BufReader, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::message::Message;

/// Longer than the `idle_timeout` of the runs.
pub const STALL: Duration = Duration::from_millis(2500);

/// The record that ends a `z-zstd_1` stream.
const TERMINATOR: &[u8] = b"\xeb\xd6\x11\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x28\xb5\x2f\xfd\x20\0\x01\0\0";
const CHUNK_ERROR: &str =
    r#"{"code":1,"message":"Error reading","inner_errors":[{"code":716,"message":"Chunk is unavailable"}]}"#;
const QUEUE_FULL: &str =
    r#"{"code":1,"message":"Error","inner_errors":[{"code":904,"message":"Request queue size limit exceeded"}]}"#;
const OVER_QUOTA: &str = r#"{"code":902,"message":"Account \"home\" is over disk space limit"}"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Cluster,
    Store,
}

/// Positions are in thousandths of the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    CutRequest(usize),
    /// At 0, the reply is lost after the request was applied.
    CutReply(usize),
    StallReply(usize),
    /// The request reaches the server only after its sender has given up on it.
    DelayRequest,
    Status(u16),
    Redirect(&'static str),
    /// A cluster's error 904, which comes as status 400.
    QueueFull,
    /// A clean and empty stream, with an error in its trailers.
    ErrorInTrailers,
    /// A clean and empty stream, with no sign of an error.
    SilentlyEmpty,
    /// The store's status 200 with an error in the body.
    ErrorInSuccess,
    /// The store's 409, without applying the write.
    Conflict,
    OneKeyPage,
    /// A cluster's quota is used up, or a store has no room.
    DiskFull,
    FlipBit(usize),
}

pub trait Saboteur: Send + Sync {
    fn before(&self, service: Service, request: &Message) -> Option<Fault>;

    /// The server has answered, and the client does not know yet.
    fn after(&self, service: Service, request: &Message, reply: &Message);

    /// What `/hosts` lists.
    fn hosts(&self, own: SocketAddr) -> Vec<String>;
}

pub struct Proxy {
    address: SocketAddr,
    alive: Option<Arc<()>>,
}

impl Proxy {
    pub fn new(service: Service, server_url: &str, saboteur: Arc<dyn Saboteur>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, alive) = (listener.local_addr().unwrap(), Arc::new(()));
        let server = server_url.trim_start_matches("http://").parse().unwrap();
        let link = Link { service, own: address, server, saboteur, alive: Arc::downgrade(&alive) };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| link.alive.strong_count() > 0) {
                let link = link.clone();
                std::thread::spawn(move || {
                    let _ = link.serve(&client);
                    let _ = client.shutdown(Shutdown::Both);
                });
            }
        });
        Self { address, alive: Some(alive) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.alive = None;
        let _wakes_the_listener = TcpStream::connect(self.address);
    }
}

#[derive(Clone)]
struct Link {
    service: Service,
    own: SocketAddr,
    server: SocketAddr,
    saboteur: Arc<dyn Saboteur>,
    alive: Weak<()>,
}

fn part(bytes: &[u8], thousandths: usize) -> &[u8] {
    &bytes[..bytes.len() * thousandths / 1000]
}

impl Link {
    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let mut requests = BufReader::new(client);
        loop {
            let mut request = Message::read(&mut requests, |_| true)?;
            let fault = self.saboteur.before(self.service, &request);
            let mut reply = match fault {
                Some(Fault::CutRequest(at)) => {
                    return TcpStream::connect(self.server)?.write_all(part(&request.bytes(), at));
                }
                _ if request.first_line().contains("/hosts ") => {
                    Message::reply(200, "", &format!("{:?}", self.saboteur.hosts(self.own)))
                }
                _ => match fault.and_then(|fault| self.forged_reply(fault, &request)) {
                    Some(forged) => forged,
                    None => self.forward(&mut request, fault)?,
                },
            };
            match fault {
                Some(Fault::CutReply(at)) => return client.write_all(part(&reply.bytes(), at)),
                Some(Fault::StallReply(at)) => {
                    client.write_all(part(&reply.bytes(), at))?;
                    std::thread::sleep(STALL);
                    return Ok(());
                }
                Some(Fault::FlipBit(at)) if !reply.body.is_empty() => {
                    let position = part(&reply.body, at).len();
                    reply.body[position] ^= 1 << (at % 8);
                }
                _ => {}
            }
            client.write_all(&reply.bytes())?;
            if reply.header("connection") == Some("close") {
                return Ok(());
            }
        }
    }

    fn forward(&self, request: &mut Message, fault: Option<Fault>) -> io::Result<Message> {
        match fault {
            Some(Fault::DelayRequest) => std::thread::sleep(STALL),
            Some(Fault::OneKeyPage) => request.head = request.head.replacen("\r\n", "\r\nOne-Key-Page: yes\r\n", 1),
            _ => {}
        }
        // A client names the whole address when it takes this for its HTTP proxy.
        if request.first_line().contains(" http://") {
            let host = request.header("host").unwrap_or_default().to_owned();
            request.head = request.head.replacen(&format!("http://{host}"), "", 1).replace(&host, "localhost");
        }
        // After its test has ended, the port may belong to another test's server.
        let _in_use = self.alive.upgrade().ok_or(io::ErrorKind::ConnectionAborted)?;
        let mut server = TcpStream::connect(self.server)?;
        server.set_nodelay(true)?;
        server.write_all(&request.bytes())?;
        let reply = Message::read(&mut BufReader::new(&server), |_| !request.head.starts_with("HEAD"))?;
        self.saboteur.after(self.service, request, &reply);
        Ok(reply)
    }

    fn forged_reply(&self, fault: Fault, request: &Message) -> Option<Message> {
        let store_error = |status, code: &str| {
            let body = format!("<?xml version=\"1.0\"?><Error><Code>{code}</Code><Message>injected</Message></Error>");
            Message::reply(status, "", if request.head.starts_with("HEAD") { "" } else { &body })
        };
        let cluster_error =
            |error: &str| Message::reply(400, &format!("X-YT-Response-Code: 1\r\nX-YT-Error: {error}\r\n"), error);
        let empty_stream = |trailers: &str| match request.header("accept-encoding") {
            Some(encoding) if encoding.starts_with("z-") => {
                Message::streamed("Content-Encoding: z-zstd_1\r\n", TERMINATOR, trailers)
            }
            _ => Message::streamed("", b"", trailers),
        };
        Some(match fault {
            Fault::Status(status) if self.service == Service::Store => store_error(status, "SlowDown"),
            Fault::Status(status) => Message::reply(status, "Retry-After: 60\r\n", ""),
            Fault::Redirect(to) => Message::reply(307, &format!("Location: {to}\r\n"), ""),
            Fault::QueueFull => cluster_error(QUEUE_FULL),
            Fault::DiskFull if self.service == Service::Store => store_error(507, "XMinioStorageFull"),
            Fault::DiskFull => cluster_error(OVER_QUOTA),
            Fault::ErrorInTrailers => empty_stream(&format!("X-YT-Response-Code: 1\r\nX-YT-Error: {CHUNK_ERROR}\r\n")),
            Fault::SilentlyEmpty => empty_stream(""),
            Fault::ErrorInSuccess => store_error(200, "InternalError"),
            Fault::Conflict => store_error(409, "ConditionalRequestConflict"),
            _ => return None,
        })
    }
}
