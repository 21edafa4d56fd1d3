//! Blocking HTTP/1.1 messages over `httparse`.
//!
//! hyper is not used because it drops trailers unless the request says `TE: trailers`. The official clients do not
//! say so, and a real proxy reports a failed read in trailers all the same.

mod body;
mod listener;
mod response;

use std::io::{self, BufRead, Read};

pub(crate) use body::Body;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
pub(crate) use listener::Listener;
pub(crate) use response::{Headers, Responder};

/// Room for the 1,000 parts of a split `X-YT-Parameters` header.
const MAX_HEADERS: usize = 1100;
const MAX_HEAD_BYTES: u64 = 16 << 20;

pub(crate) struct Request {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
}

impl Request {
    /// Reads a request's head; `None` when the peer has closed the connection between requests.
    fn read(reader: &mut impl BufRead) -> io::Result<Option<Self>> {
        let Some(head) = read_head(reader)? else { return Ok(None) };
        let mut slots = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut slots);
        parsed.parse(&head).map_err(malformed)?;
        let (method, target) = parsed.method.zip(parsed.path).ok_or_else(|| malformed("no request line"))?;
        Ok(Some(Self { method: method.into(), target: target.into(), headers: header_map(parsed.headers)? }))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).and_then(|value| std::str::from_utf8(value.as_bytes()).ok())
    }

    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    pub fn query(&self) -> &str {
        self.target.split_once('?').map_or("", |(_, query)| query)
    }
}

/// Reads the head of another server's response.
pub(crate) fn read_response(reader: &mut impl BufRead) -> io::Result<(StatusCode, HeaderMap)> {
    let head = read_head(reader)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let mut slots = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Response::new(&mut slots);
    parsed.parse(&head).map_err(malformed)?;
    Ok((StatusCode::from_u16(parsed.code.unwrap_or(0)).map_err(malformed)?, header_map(parsed.headers)?))
}

fn read_head(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut head = Vec::with_capacity(1024);
    let mut reader = reader.take(MAX_HEAD_BYTES);
    while !head.ends_with(b"\r\n\r\n") {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return if head.is_empty() { Ok(None) } else { Err(malformed("the head is cut short or too long")) };
        }
    }
    Ok(Some(head))
}

fn header_map(headers: &[httparse::Header]) -> io::Result<HeaderMap> {
    let convert = |header: &httparse::Header| {
        let name = HeaderName::from_bytes(header.name.as_bytes()).map_err(malformed)?;
        Ok((name, HeaderValue::from_bytes(header.value).map_err(malformed)?))
    };
    headers.iter().map(convert).collect()
}

fn malformed(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed HTTP message: {cause}"))
}
