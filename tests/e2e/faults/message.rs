//! HTTP/1.1 messages, kept byte for byte so that they can be cut and altered anywhere.

use std::io::{self, BufRead, Read};

pub struct Message {
    /// The first line and the headers, with the empty line after them.
    pub head: String,
    /// As it travelled, with any chunk sizes and trailers.
    pub body: Vec<u8>,
}

impl Message {
    /// Fails unless a whole message arrives.
    pub fn read(from: &mut impl BufRead, has_body: impl FnOnce(&Self) -> bool) -> io::Result<Self> {
        let mut head = Vec::new();
        while read_line(from, &mut head)? != "\r\n" {}
        let mut message = Self { head: String::from_utf8_lossy(&head).into_owned(), body: Vec::new() };
        if !has_body(&message) {
            return Ok(message);
        }
        if message.header("transfer-encoding").is_some() {
            loop {
                let size =
                    u64::from_str_radix(read_line(from, &mut message.body)?.trim(), 16).map_err(io::Error::other)?;
                if size == 0 {
                    break;
                }
                read_exactly(from, size + 2, &mut message.body)?;
            }
            while read_line(from, &mut message.body)? != "\r\n" {}
        } else if let Some(length) = message.header("content-length") {
            read_exactly(from, length.parse().map_err(io::Error::other)?, &mut message.body)?;
        }
        Ok(message)
    }

    pub fn reply(status: u16, headers: &str, body: &str) -> Self {
        Self {
            head: format!("HTTP/1.1 {status} Fault\r\n{headers}Content-Length: {}\r\n\r\n", body.len()),
            body: body.into(),
        }
    }

    /// A successful reply that holds `data` and ends cleanly, with `trailers`.
    pub fn streamed(headers: &str, data: &[u8], trailers: &str) -> Self {
        let chunk = if data.is_empty() {
            Vec::new()
        } else {
            [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
        };
        let body = [&chunk, format!("0\r\n{trailers}\r\n").as_bytes()].concat();
        Self { head: format!("HTTP/1.1 200 OK\r\n{headers}Transfer-Encoding: chunked\r\n\r\n"), body }
    }

    pub fn first_line(&self) -> &str {
        self.head.lines().next().unwrap_or_default()
    }

    pub fn is_success(&self) -> bool {
        self.head.starts_with("HTTP/1.1 2")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub fn bytes(&self) -> Vec<u8> {
        [self.head.as_bytes(), &self.body].concat()
    }
}

fn read_line(from: &mut impl BufRead, raw: &mut Vec<u8>) -> io::Result<String> {
    let start = raw.len();
    from.read_until(b'\n', raw)?;
    let line = String::from_utf8_lossy(&raw[start..]).into_owned();
    if line.ends_with('\n') { Ok(line) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

fn read_exactly(from: &mut impl BufRead, length: u64, raw: &mut Vec<u8>) -> io::Result<()> {
    let read = from.take(length).read_to_end(raw)?;
    if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
