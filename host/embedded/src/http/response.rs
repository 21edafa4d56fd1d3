//! Writing a response, whole or as a chunked stream with trailers.

use std::io::{self, Write};
use std::net::TcpStream;

use http::StatusCode;

/// Output is held back until there is this much, so an early error still gets its own status.
const SEND_BYTES: usize = 64 << 10;

pub(crate) type Headers = Vec<(&'static str, String)>;

/// The writing side of one exchange.
pub(crate) struct Responder<'a> {
    pub(super) socket: &'a TcpStream,
    /// Sent with whichever response is given.
    pub headers: Headers,
    /// Closes the connection after this response.
    pub close: bool,
}

impl Responder<'_> {
    pub fn send(&mut self, status: StatusCode, headers: &Headers, body: &[u8]) -> io::Result<()> {
        let mut message = self.head(status, headers);
        write!(message, "Content-Length: {}\r\n\r\n", body.len())?;
        message.extend_from_slice(body);
        self.socket.write_all(&message)
    }

    /// Begins a 200 response, of which nothing is sent yet.
    pub fn stream(&self, headers: &Headers) -> Stream<'_> {
        let mut head = self.head(StatusCode::OK, headers);
        head.extend_from_slice(b"Transfer-Encoding: chunked\r\n\r\n");
        Stream { socket: self.socket, framing: head, held: Vec::new(), started: false }
    }

    fn head(&self, status: StatusCode, headers: &Headers) -> Vec<u8> {
        let mut head = format!("HTTP/1.1 {status}\r\n").into_bytes();
        write_fields(&mut head, &self.headers);
        write_fields(&mut head, headers);
        if self.close {
            head.extend_from_slice(b"Connection: close\r\n");
        }
        head
    }
}

pub(crate) struct Stream<'a> {
    socket: &'a TcpStream,
    /// Unsent protocol bytes that precede the next chunk's size.
    framing: Vec<u8>,
    held: Vec<u8>,
    started: bool,
}

impl Stream<'_> {
    /// Whether the status line has gone out.
    pub fn started(&self) -> bool {
        self.started
    }

    pub fn finish(mut self, trailers: &Headers) -> io::Result<()> {
        if !self.held.is_empty() {
            self.begin_chunk(0)?;
            self.framing.extend_from_slice(b"\r\n");
        }
        self.framing.extend_from_slice(b"0\r\n");
        write_fields(&mut self.framing, trailers);
        self.framing.extend_from_slice(b"\r\n");
        self.socket.write_all(&self.framing)
    }

    fn begin_chunk(&mut self, following: usize) -> io::Result<()> {
        write!(self.framing, "{:x}\r\n", self.held.len() + following)?;
        self.framing.append(&mut self.held);
        Ok(())
    }
}

impl Write for Stream<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.held.len() + data.len() < SEND_BYTES {
            self.held.extend_from_slice(data);
        } else {
            self.begin_chunk(data.len())?;
            self.started = true;
            self.socket.write_all(&self.framing)?;
            self.socket.write_all(data)?;
            self.framing.clear();
            self.framing.extend_from_slice(b"\r\n");
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_fields(out: &mut Vec<u8>, fields: &Headers) {
    for (name, value) in fields {
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b": ");
        // A value can quote a user's text, which must not end the line.
        out.extend(value.bytes().map(|byte| if byte.is_ascii_control() { b' ' } else { byte }));
        out.extend_from_slice(b"\r\n");
    }
}
