//! Dynamic tables, and what the tests of them share.

mod model;
mod mounting;
mod reading;
mod schemas;
mod writing;

use ytferry_model::yson::Node;

use crate::harness::*;

const T: &str = "//tmp/t";
const KEYED: &str = "[{name=k;type=int64;sort_order=ascending};{name=a;type=string};{name=b;type=int64}]";

impl Client {
    #[track_caller]
    pub fn mounted(&self, path: &str, schema: &str, attributes: &str) {
        self.create("table", path, &format!("dynamic=%true;schema={schema};{attributes}")).ok();
        self.switch("mount_table", path, "mounted");
    }

    /// Runs a command of the mount family, and waits for its outcome.
    #[track_caller]
    pub fn switch(&self, command: &str, path: &str, state: &str) {
        self.post(command, &format!("path={path:?}")).ok();
        eventually(state, || self.text(&format!("{path}/@tablet_state")) == state);
    }

    /// A row command on [`T`].
    fn send(&self, command: &str, parameters: &str, rows: impl AsRef<[u8]>) -> Reply {
        self.put(command, &format!("path={T:?};{parameters}"), rows)
    }

    fn insert(&self, rows: impl AsRef<[u8]>) -> Reply {
        self.send("insert_rows", "", rows)
    }

    #[track_caller]
    fn lookup(&self, keys: &str) -> Vec<Node> {
        rows(self.send("lookup_rows", "", keys).ok().body)
    }

    fn select(&self, query: &str, parameters: &str) -> Reply {
        self.query("select_rows", &format!("query={query:?};{parameters}"))
    }

    #[track_caller]
    fn all(&self) -> Vec<Node> {
        rows(self.select("* from [//tmp/t]", "").ok().body)
    }

    fn alter(&self, parameters: &str) -> Reply {
        self.post("alter_table", &format!("path={T:?};{parameters}"))
    }

    fn timestamp(&self) -> u64 {
        self.query("generate_timestamp", "").field("timestamp").as_u64().unwrap()
    }
}

/// A cluster with the mounted table [`T`] of [`KEYED`].
fn keyed(attributes: &str) -> Cluster {
    let cluster = Cluster::new();
    cluster.mounted(T, KEYED, attributes);
    cluster
}
