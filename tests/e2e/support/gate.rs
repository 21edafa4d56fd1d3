use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use ytferry_model::ByteSlice;

/// Stands in front of a server, lets some requests of one kind through, and leaves the later ones hanging. That
/// stops a run at a known point, however fast the machine is.
pub struct Gate {
    pub url: String,
    state: Arc<State>,
}

struct State {
    marker: &'static str,
    allowed: AtomicUsize,
    held: Mutex<Vec<TcpStream>>,
}

impl Gate {
    /// `marker` is text that only those requests hold, such as `/write_table`.
    pub fn new(server_url: &str, marker: &'static str, allowed: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(State { marker, allowed: allowed.into(), held: Mutex::default() });
        let (server, shared) = (server_url.trim_start_matches("http://").to_owned(), state.clone());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(&server) else { return };
                let (requests, replies) =
                    ((client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client));
                let state = shared.clone();
                std::thread::spawn(move || forward(requests, |client, piece| state.admits(client, piece)));
                std::thread::spawn(move || forward(replies, |_, _| true));
            }
        });
        Self { url, state }
    }

    pub fn held(&self) -> usize {
        self.state.held.lock().unwrap().len()
    }

    pub fn wait_until_holding(&self) {
        super::wait_until("a request reaches the gate", || self.held() > 0);
    }

    /// Signals `run` once the gate holds it up, opens the gate, and gives the exit code.
    pub fn stop(&self, run: super::Invocation, signal: &str) -> Option<i32> {
        let running = run.start();
        self.wait_until_holding();
        let code = running.signal(signal).code;
        self.open();
        code
    }

    /// Those already held stay so.
    pub fn open(&self) {
        self.state.allowed.store(usize::MAX, SeqCst);
    }

    /// Answers the requests that are held with an error of the cluster's, given as JSON.
    pub fn refuse_held(&self, error: &str) {
        let head = format!("HTTP/1.1 400 Bad Request\r\nConnection: close\r\nX-YT-Error: {error}\r\n");
        for mut client in self.state.held.lock().unwrap().drain(..) {
            write!(client, "{head}Content-Length: {}\r\n\r\n{error}", error.len()).unwrap();
        }
    }

    /// Breaks the connections of the requests that are held.
    pub fn cut_held(&self) {
        self.state.held.lock().unwrap().drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }
}

impl State {
    fn admits(&self, client: &TcpStream, piece: &[u8]) -> bool {
        let take_one = || self.allowed.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        let admitted = !piece.contains_str(self.marker) || take_one();
        self.held.lock().unwrap().extend((!admitted).then(|| client.try_clone().unwrap()));
        admitted
    }
}

fn forward((mut from, mut to): (TcpStream, TcpStream), admits: impl Fn(&TcpStream, &[u8]) -> bool) {
    let (mut buffer, mut holding) = (vec![0; 1 << 16], false);
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        holding = holding || !admits(&from, &buffer[..length]);
        if !holding && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}
