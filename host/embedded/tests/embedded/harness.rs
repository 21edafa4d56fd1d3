//! A served cluster, and a client that hides nothing of HTTP.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use ytferry_embedded::{Options, Server};
use ytferry_model::yson::{self, Node};

pub const STORED: &str = "<format=binary;complex_type_mode=positional>yson";
pub const ZSTD_3: u16 = 23308;

pub struct Cluster {
    pub server: Server,
    pub client: Client,
    pub directory: PathBuf,
    _root: TempDir,
}

impl Cluster {
    pub fn new() -> Self {
        Self::with(Options::default())
    }

    pub fn with(options: Options) -> Self {
        let root = TempDir::new().unwrap();
        let directory = root.path().join("cluster");
        let server = Server::start(&directory, any_port(), options).unwrap();
        Self { client: Client::new(&server.url(), "secret"), server, directory, _root: root }
    }

    pub fn chunk_files(&self) -> Vec<PathBuf> {
        self.directory.join("chunks").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

impl std::ops::Deref for Cluster {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

pub fn any_port() -> SocketAddr {
    "127.0.0.1:0".parse().unwrap()
}

pub fn y(text: &str) -> Node {
    yson::parse(text).unwrap()
}

pub fn rows(text: impl AsRef<[u8]>) -> Vec<Node> {
    yson::parse_list_fragment(text).unwrap()
}

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[derive(Clone)]
pub struct Client {
    address: String,
    token: String,
    /// Sent with every command.
    common: String,
}

impl Client {
    pub fn new(url: &str, token: &str) -> Self {
        Self { address: url.trim_start_matches("http://").into(), token: token.into(), common: String::new() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// A client inside a new transaction.
    pub fn begin(&self) -> Self {
        self.begin_with("timeout=60000")
    }

    pub fn begin_with(&self, parameters: &str) -> Self {
        let id = self.post("start_transaction", parameters).field("transaction_id");
        Self { common: format!("transaction_id={id};"), ..self.clone() }
    }

    pub fn transaction_id(&self) -> &str {
        self.common.split('"').nth(1).unwrap()
    }

    pub fn commit(&self) {
        self.post("commit_transaction", "").ok();
    }

    pub fn abort(&self) {
        self.post("abort_transaction", "").ok();
    }

    /// Sends a request's head and the start of its body.
    pub fn open(&self, method: &str, target: &str, headers: &[(&str, &str)], length: usize) -> TcpStream {
        let mut head = format!("{method} {target} HTTP/1.1\r\nConnection: close\r\nContent-Length: {length}\r\n");
        let authorization = format!("OAuth {}", self.token);
        let defaults = [("Host", self.address.as_str()), ("Authorization", &authorization)];
        let defaults = defaults.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        defaults.chain(headers).for_each(|(name, value)| head += &format!("{name}: {value}\r\n"));
        let mut socket = TcpStream::connect(&self.address).unwrap();
        socket.write_all(format!("{head}\r\n").as_bytes()).unwrap();
        socket
    }

    pub fn http(&self, method: &str, target: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let mut socket = self.open(method, target, headers, body.len());
        socket.write_all(body).unwrap();
        Reply::read(socket)
    }

    pub fn open_command(
        &self,
        method: &str,
        name: &str,
        parameters: &str,
        headers: &[(&str, &str)],
        length: usize,
    ) -> TcpStream {
        let parameters = y(&format!("{{{}{parameters}}}", self.common)).to_string();
        let mut all = vec![
            ("X-YT-Header-Format", "<format=text>yson"),
            ("X-YT-Input-Format", "yson"),
            ("X-YT-Output-Format", "yson"),
            ("X-YT-Parameters", &parameters),
        ];
        all.extend(headers);
        self.open(method, &format!("/api/v4/{name}"), &all, length)
    }

    /// `parameters` is a YSON map fragment.
    pub fn command(&self, method: &str, name: &str, parameters: &str, headers: &[(&str, &str)], body: &[u8]) -> Reply {
        let mut socket = self.open_command(method, name, parameters, headers, body.len());
        socket.write_all(body).unwrap();
        Reply::read(socket)
    }

    pub fn query(&self, name: &str, parameters: &str) -> Reply {
        self.command("GET", name, parameters, &[], b"")
    }

    pub fn post(&self, name: &str, parameters: &str) -> Reply {
        self.command("POST", name, parameters, &[], b"")
    }

    pub fn put(&self, name: &str, parameters: &str, body: impl AsRef<[u8]>) -> Reply {
        self.command("PUT", name, parameters, &[], body.as_ref())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Node {
        self.query("get", &format!("path={path:?}")).field("value")
    }

    #[track_caller]
    pub fn text(&self, path: &str) -> String {
        self.get(path).as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        self.query("exists", &format!("path={path:?}")).field("value").as_bool().unwrap()
    }

    pub fn set(&self, path: &str, value: &str) -> Reply {
        self.put("set", &format!("path={path:?}"), value)
    }

    pub fn remove(&self, path: &str) -> Reply {
        self.post("remove", &format!("path={path:?}"))
    }

    pub fn create(&self, kind: &str, path: &str, attributes: &str) -> Reply {
        self.post("create", &format!("type={kind};path={path:?};recursive=%true;attributes={{{attributes}}}"))
    }

    pub fn lock(&self, path: &str, parameters: &str) -> Reply {
        self.post("lock", &format!("path={path:?};{parameters}"))
    }

    /// Creates a table, without a schema if `schema` is empty, and writes rows to it.
    #[track_caller]
    pub fn table(&self, path: &str, schema: &str, rows: &str) {
        self.create("table", path, &if schema.is_empty() { String::new() } else { format!("schema={schema}") }).ok();
        self.write(path, rows).ok();
    }

    pub fn write(&self, path: &str, rows: impl AsRef<[u8]>) -> Reply {
        self.put("write_table", &format!("path={path:?}"), rows)
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> Vec<Node> {
        rows(self.read_as(path, "yson").ok().body)
    }

    pub fn read_as(&self, path: &str, format: &str) -> Reply {
        self.query("read_table", &format!("path={path:?};output_format={format}"))
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
    pub trailers: HashMap<String, String>,
}

impl Reply {
    pub fn read(socket: TcpStream) -> Self {
        let mut reader = BufReader::new(socket);
        let status = line(&mut reader)[9..12].parse().unwrap();
        let mut reply = Self { status, headers: fields(&mut reader), body: Vec::new(), trailers: HashMap::new() };
        if let Some(length) = reply.headers.get("content-length") {
            reader.take(length.parse().unwrap()).read_to_end(&mut reply.body).unwrap();
            return reply;
        }
        while let size @ 1.. = u64::from_str_radix(&line(&mut reader), 16).unwrap() {
            (&mut reader).take(size).read_to_end(&mut reply.body).unwrap();
            assert_eq!(line(&mut reader), "");
        }
        reply.trailers = fields(&mut reader);
        reply
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, 200, "{}", self.text());
        assert!(self.trailers.is_empty(), "{:?}", self.trailers);
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn field(self, key: &str) -> Node {
        yson::parse(self.ok().body).unwrap().get(key).unwrap().clone()
    }

    #[track_caller]
    pub fn fails_with(self, code: i64) {
        assert!(self.status == 400 && self.text().contains(&format!("\"code\":{code},")), "{}", self.text());
    }

    #[track_caller]
    pub fn fails_saying(self, words: &str) {
        assert!(self.status == 400 && self.text().replace("\\\"", "\"").contains(words), "{}", self.text());
    }
}

fn line(reader: &mut impl BufRead) -> String {
    reader.lines().next().unwrap().unwrap()
}

fn fields(reader: &mut impl BufRead) -> HashMap<String, String> {
    let field = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    std::iter::from_fn(|| field(line(reader))).collect()
}

/// One record of the `z-` container.
pub fn record(codec: u16, frame: &[u8], decoded: usize) -> Vec<u8> {
    [&codec.to_le_bytes()[..], &(frame.len() as u64 + 8).to_le_bytes(), &(decoded as u64).to_le_bytes(), frame].concat()
}

/// A whole `z-zstd_3` body, with the bare terminator that the Python client sends.
pub fn container(data: &[u8], frame_bytes: usize) -> Vec<u8> {
    let records =
        data.chunks(frame_bytes).map(|part| record(ZSTD_3, &zstd::bulk::compress(part, 1).unwrap(), part.len()));
    records.flatten().chain(ZSTD_3.to_le_bytes()).chain([0; 8]).collect()
}

/// The codec id, the frame and the decoded bytes of each record.
pub fn records(mut body: &[u8]) -> Vec<(u16, Vec<u8>, Vec<u8>)> {
    let mut records = Vec::new();
    while !body.is_empty() {
        let number = |at: usize| u64::from_le_bytes(body[at..at + 8].try_into().unwrap()) as usize;
        let frame = &body[18..10 + number(2)];
        let decoded = zstd::decode_all(frame).unwrap();
        assert_eq!(decoded.len(), number(10));
        records.push((u16::from_le_bytes([body[0], body[1]]), frame.to_vec(), decoded));
        body = &body[10 + number(2)..];
    }
    records
}

pub const NUMBERED: &str = "[{name=k;type=int64;sort_order=ascending};{name=v;type=string}]";

/// Canonical rows of [`NUMBERED`] that do not compress to nothing.
pub fn numbered_rows(keys: std::ops::Range<i64>) -> Vec<u8> {
    let row = |key: i64| {
        let value = format!("{:x}", fastrand::Rng::with_seed(key as u64).u128(..));
        [Node::from(ytferry_model::map! { "k" => key, "v" => value }).to_bytes(yson::Format::Binary), vec![b';']]
    };
    keys.flat_map(row).flatten().collect()
}
