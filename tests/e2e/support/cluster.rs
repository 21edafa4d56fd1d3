use std::sync::LazyLock;

use tokio::runtime::Runtime;
use ytferry_embedded::{Options, Server};
use ytferry_engine::{Result, block};
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{self, Node};
use ytferry_yt::{Client, Placement, Token};

use super::node;

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A served embedded cluster, with blocking calls that panic on any error. Values are given as text YSON.
pub struct Cluster {
    pub client: Client,
    server: Server,
    _directory: tempfile::TempDir,
}

impl Cluster {
    pub fn new() -> Self {
        Self::with(Options::default(), None)
    }

    /// `token` is the one that the test's own calls use.
    pub fn with(options: Options, token: Option<&str>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let server = Server::start(directory.path(), ([127, 0, 0, 1], 0).into(), options).unwrap();
        let token = token.and_then(|token| Token::parse(token).unwrap());
        let client =
            Client::new(ytferry_yt::Options { token, ..ytferry_yt::Options::new(server.url().parse().unwrap()) });
        Self { client: client.unwrap(), server, _directory: directory }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    #[track_caller]
    pub fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> T {
        RUNTIME.block_on(call).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Node {
        self.wait(self.client.get(&Path::new(path)))
    }

    #[track_caller]
    pub fn set(&self, path: &str, value: &str) {
        self.wait(self.client.set(&Path::new(path), node(value)));
    }

    pub fn exists(&self, path: &str) -> bool {
        self.wait(self.client.exists(&Path::new(path)))
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<String> {
        self.wait(self.client.list(&Path::new(path), &[])).iter().map(|(name, _)| name.to_string()).collect()
    }

    #[track_caller]
    pub fn remove(&self, path: &str) {
        self.wait(self.client.remove(&Path::new(path)));
    }

    /// `attributes` is a map without its braces.
    #[track_caller]
    pub fn create(&self, kind: &str, path: &str, attributes: &str) {
        let attributes = yson::parse_map_fragment(attributes).unwrap();
        self.wait(self.client.create(kind, &Path::new(path), attributes, Placement::NEW.with_parents()));
    }

    #[track_caller]
    pub fn link(&self, target: &str, link: &str) {
        self.wait(self.client.link(&Path::new(target), &Path::new(link), Default::default(), Placement::REPLACE));
    }

    #[track_caller]
    pub fn create_table(&self, path: &str, attributes: &str, rows: &str) {
        self.create("table", path, attributes);
        self.write_table(path, rows);
    }

    #[track_caller]
    pub fn write_table(&self, rich_path: &str, rows: &str) {
        self.wait(self.client.write_table(&rich_path.parse().unwrap(), &"yson".into(), block::once(rows.to_owned())));
    }

    #[track_caller]
    pub fn read_table(&self, rich_path: &str) -> Vec<Node> {
        let download = self.wait(self.client.read_table(&rich_path.parse().unwrap(), &"yson".into(), None));
        yson::parse_list_fragment(self.wait(block::collect(download.blocks))).unwrap()
    }

    #[track_caller]
    pub fn create_file(&self, path: &str, bytes: &[u8]) {
        self.create("file", path, "");
        self.wait(self.client.write_file(&RichPath::from(Path::new(path)), block::once(bytes.to_vec())));
    }

    #[track_caller]
    pub fn read_file(&self, path: &str) -> Vec<u8> {
        self.wait(block::collect(self.wait(self.client.read_file(&Path::new(path), None, None)).blocks))
    }
}
