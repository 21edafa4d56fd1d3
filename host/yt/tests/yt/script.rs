//! A server on loopback that answers with whatever bytes a test gives it.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use ytferry_engine::Retry;
use ytferry_model::yson::{self, Node};
use ytferry_yt::{Client, Options, Token};

pub const TOKEN: &str = "s3cr3t-t0ken";

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The command's name, or the whole route outside the API.
    pub name: String,
    pub headers: HashMap<String, String>,
    pub parameters: Node,
    pub body: Vec<u8>,
    pub body_ended: bool,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn parameter(&self, name: &str) -> Node {
        self.parameters.get(name).cloned().unwrap_or_default()
    }
}

/// Empty bytes close the connection without an answer.
pub type Reply = Vec<u8>;

pub fn reply(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Reply {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let head = format!("HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    [head.as_bytes(), body.as_ref()].concat()
}

pub fn ok(body: impl AsRef<[u8]>) -> Reply {
    reply(200, &[], body)
}

pub fn error_header(code: i64, message: &str) -> String {
    format!(r#"X-YT-Error: {{"code":1,"message":"Outer","inner_errors":[{{"code":{code},"message":"{message}"}}]}}"#)
}

pub fn refusal(status: u16, code: i64, message: &str) -> Reply {
    reply(status, &[&error_header(code, message)], "")
}

pub fn chunked<'a>(encoding: &str, chunks: impl IntoIterator<Item = &'a [u8]>, trailer: &str) -> Reply {
    let mut bytes =
        format!("HTTP/1.1 200 OK\r\nContent-Encoding: {encoding}\r\nTransfer-Encoding: chunked\r\n\r\n").into_bytes();
    for chunk in chunks {
        bytes.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    bytes.extend(format!("0\r\n{trailer}{}\r\n", if trailer.is_empty() { "" } else { "\r\n" }).bytes());
    bytes
}

type Answer = dyn Fn(&Request, usize) -> Reply + Send + Sync;

#[derive(Default)]
pub struct Setup {
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub hosts: Vec<String>,
    pub refuses_zstd: bool,
    /// Answers a write without reading its body, and closes.
    pub hasty: bool,
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` gets each command with its number. The greeting, `/hosts` and the zstd probe are answered for it.
    pub fn new(answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static) -> Self {
        Self::with(Setup::default(), answer)
    }

    pub fn with(setup: Setup, answer: impl Fn(&Request, usize) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}", if setup.tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::new((setup, Box::new(answer) as Box<Answer>, seen.clone()));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                std::thread::spawn(move || {
                    let (setup, answer, seen) = &*shared;
                    let Some(tls) = &setup.tls else { return serve(socket, setup, answer, seen) };
                    serve(
                        rustls::StreamOwned::new(rustls::ServerConnection::new(tls.clone()).unwrap(), socket),
                        setup,
                        answer,
                        seen,
                    )
                });
            }
        });
        Self { url, seen }
    }

    pub fn options(&self) -> Options {
        let mut retry = Retry::new(Duration::from_secs(1));
        retry.first_pause = Duration::from_millis(1);
        Options { token: Token::parse(TOKEN).unwrap(), retry, ..Options::new(self.url.parse().unwrap()) }
    }

    pub fn client(&self) -> Client {
        Client::new(self.options()).unwrap()
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }

    pub async fn wait_for(&self, count: usize) -> Vec<Request> {
        let arrival = async {
            while self.seen().len() < count {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(20), arrival).await.expect("a request did not come");
        self.seen()
    }
}

fn serve(socket: impl Read + Write, setup: &Setup, answer: &Answer, seen: &Mutex<Vec<Request>>) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let mut request = read_head(&mut socket)?;
        let hasty = setup.hasty && request.name.starts_with("write_");
        request.body_ended = !hasty && read_body(&mut socket, &mut request).is_ok();
        request.parameters = parameters(&request);
        let bytes = match request.name.as_str() {
            "/api" => ok(r#"["v4"]"#),
            "/hosts" => ok(serde_json::to_vec(&setup.hosts)?),
            _ if setup.refuses_zstd && request.header("accept-encoding").starts_with("z-") => reply(415, &[], ""),
            "exists" if request.header("accept-encoding").starts_with("z-") => chunked("z-zstd_3", [], ""),
            _ => {
                let mut seen = seen.lock().unwrap();
                seen.push(request.clone());
                let number = seen.len() - 1;
                drop(seen);
                answer(&request, number)
            }
        };
        socket.get_mut().write_all(&bytes)?;
        if !request.body_ended || !bytes.starts_with(b"HTTP/1.1") || bytes.ends_with(b"<cut>") {
            return Ok(());
        }
    }
}

fn line(socket: &mut impl BufRead) -> io::Result<String> {
    socket.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}

fn read_head(socket: &mut impl BufRead) -> io::Result<Request> {
    let first = line(socket)?;
    let route = first.split([' ', '?']).nth(1).unwrap_or_default();
    let mut request = Request { name: route.trim_start_matches("/api/v4/").to_owned(), ..Request::default() };
    while let Some((name, value)) = line(socket)?.split_once(": ") {
        request.headers.insert(name.to_lowercase(), value.to_owned());
    }
    Ok(request)
}

fn read_body(socket: &mut impl BufRead, request: &mut Request) -> io::Result<()> {
    if request.header("transfer-encoding") != "chunked" {
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        return socket.read_exact(&mut request.body);
    }
    loop {
        let mut chunk = vec![0; usize::from_str_radix(&line(socket)?, 16).map_err(io::Error::other)?];
        socket.read_exact(&mut chunk)?;
        request.body.extend(&chunk);
        line(socket)?;
        if chunk.is_empty() {
            return Ok(());
        }
    }
}

fn parameters(request: &Request) -> Node {
    let pieces = (0..).map_while(|index| request.headers.get(&format!("x-yt-parameters-{index}")));
    let joined = base64::engine::general_purpose::STANDARD.decode(pieces.cloned().collect::<String>()).unwrap();
    let places = [request.header("x-yt-parameters").as_bytes(), &joined, &request.body];
    places.into_iter().find_map(|text| yson::parse(text).ok()).unwrap_or_default()
}
