//! Accepts connections and gives each a thread.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Body, Request, Responder};

const IDLE_LIMIT: Duration = Duration::from_secs(300);
const READ_BUFFER_BYTES: usize = 128 << 10;
/// Values nest up to 256 levels deep and are walked recursively, in unoptimised builds too.
const STACK_BYTES: usize = 8 << 20;

/// Serves a port until dropped, and then cuts its connections and waits for their threads.
pub(crate) struct Listener {
    address: SocketAddr,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start<H>(address: SocketAddr, handler: H) -> io::Result<Self>
    where
        H: Fn(&Request, &mut dyn Read, &mut Responder) -> io::Result<()> + Send + Sync + 'static,
    {
        let listener = TcpListener::bind(address)?;
        let address = listener.local_addr()?;
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = stopping.clone();
        let acceptor = thread::Builder::new().name("cluster-accept".into());
        let acceptor = acceptor.spawn(move || accept(&listener, &stop, &handler))?;
        Ok(Self { address, stopping, acceptor: Some(acceptor) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address at which this machine reaches the port.
    pub fn reachable_address(&self) -> SocketAddr {
        match self.address {
            address if !address.ip().is_unspecified() => address,
            SocketAddr::V4(address) => (Ipv4Addr::LOCALHOST, address.port()).into(),
            SocketAddr::V6(address) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // A connection is what wakes a blocked `accept`.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.reachable_address()), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}

fn accept<H>(listener: &TcpListener, stopping: &AtomicBool, handler: &H)
where
    H: Fn(&Request, &mut dyn Read, &mut Responder) -> io::Result<()> + Sync,
{
    thread::scope(|scope| {
        let mut sockets: Vec<Weak<TcpStream>> = Vec::new();
        for socket in listener.incoming().take_while(|_| !stopping.load(Ordering::SeqCst)) {
            let spawned = socket.map(Arc::new).and_then(|socket| {
                sockets.retain(|socket| socket.strong_count() > 0);
                sockets.push(Arc::downgrade(&socket));
                let builder = thread::Builder::new().name("cluster-request".into()).stack_size(STACK_BYTES);
                builder.spawn_scoped(scope, move || {
                    if let Err(error) = converse(&socket, handler) {
                        tracing::debug!(%error, "the embedded cluster lost a connection");
                    }
                })
            });
            if let Err(error) = spawned {
                tracing::warn!(%error, "the embedded cluster cannot take a connection");
                thread::sleep(Duration::from_millis(50));
            }
        }
        for socket in sockets.iter().filter_map(Weak::upgrade) {
            let _ = socket.shutdown(Shutdown::Both);
        }
    });
}

fn converse<H>(mut socket: &TcpStream, handler: &H) -> io::Result<()>
where
    H: Fn(&Request, &mut dyn Read, &mut Responder) -> io::Result<()>,
{
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(IDLE_LIMIT))?;
    socket.set_write_timeout(Some(IDLE_LIMIT))?;
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, socket);
    while let Some(request) = Request::read(&mut reader)? {
        let says = |name, value| request.header(name).is_some_and(|text| text.eq_ignore_ascii_case(value));
        if says("expect", "100-continue") {
            socket.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut body = Body::new(&mut reader, &request.headers)?;
        let mut responder = Responder { socket, headers: Vec::new(), close: says("connection", "close") };
        handler(&request, &mut body, &mut responder)?;
        // Closing over unread bytes would reset the connection, and the client would lose the response.
        io::copy(&mut body, &mut io::sink())?;
        if responder.close {
            break;
        }
    }
    Ok(())
}
