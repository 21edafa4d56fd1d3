//! The servers of one schedule, each behind a proxy, and what they hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use ytferry_engine::block;
use ytferry_model::yson::{self, Node};
use ytferry_yt::Command;

use super::proxy::{Proxy, Service};
use super::saboteur::Seeded;
use crate::executor::{TOKEN, cluster_with_jobs, write_stand_in};
use crate::support::{Cluster, Invocation, S3, Scratch, node};

pub const SOURCE: &str = "//home/source";
pub const OUTPUT: &str = "//home/output";
pub const MAX_STREAMS: u64 = 2;

/// What is published atomically, by name: the nodes of a tree, or the rows of a live table.
pub type Contents = BTreeMap<String, Node>;

pub struct World {
    pub east: Cluster,
    pub west: Cluster,
    pub store: S3,
    pub scratch: Scratch,
    pub saboteur: Arc<Seeded>,
    pub to_east: Proxy,
    pub to_west: Proxy,
    pub to_store: Proxy,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (east, west, saboteur) = (Cluster::new(), cluster_with_jobs(), Arc::new(Seeded::new(seed)));
        west.set("//sys/clusters/east", &format!("{{proxy={:?}}}", east.url()));
        let before = |cluster: &Cluster| Proxy::new(Service::Cluster, &cluster.url(), saboteur.clone());
        let (to_east, to_west, store) = (before(&east), before(&west), S3::new());
        let to_store = Proxy::new(Service::Store, &store.url(), saboteur.clone());
        let scratch = Scratch::new();
        write_stand_in(&scratch, "");
        Self { east, west, store, scratch, saboteur, to_east, to_west, to_store }
    }

    /// A run with small ranges and short timeouts.
    pub fn run(&self, keys: &str) -> Invocation {
        let ranges = if keys.contains("range_size") { "" } else { "range_size=2500;" };
        let limits = format!("max_streams={MAX_STREAMS}; transaction_timeout=\"3s\"; idle_timeout=\"2s\"");
        self.scratch.spec(&format!("{keys}; {ranges} {limits}")).env("MASK_KEY", "key").env("YT_TOKEN", TOKEN)
    }

    /// As if every transaction had expired.
    pub fn abort_transactions(&self) {
        for cluster in [&self.east, &self.west] {
            for id in cluster.list("//sys/transactions") {
                cluster.wait(
                    cluster
                        .client
                        .inside_transaction(&id)
                        .call(Command::mutation("abort_transaction", Default::default())),
                );
            }
        }
    }

    /// Transactions, operations and uploads that are still open.
    pub fn leftovers(&self) -> Vec<String> {
        let listing = self.west.wait(self.west.client.call(Command::query("list_operations", Default::default())));
        let operations = listing.get("operations").and_then(Node::as_list).unwrap().iter();
        let running =
            operations.filter(|operation| operation.get("state") == Some(&"running".into())).map(Node::to_string);
        let uploads: Vec<_> = self.store.state().uploads.values().map(|(key, _)| key.clone()).collect();
        let transactions = [&self.east, &self.west].map(|cluster| cluster.list("//sys/transactions")).concat();
        transactions.into_iter().chain(running).chain(uploads).collect()
    }
}

/// A single table.
pub fn table(rows: Vec<Node>) -> Contents {
    Contents::from([(String::new(), rows.into())])
}

pub fn rows(table: &Contents) -> Vec<Node> {
    table.get("").and_then(Node::as_list).unwrap_or_default().to_vec()
}

fn rows_as_archived(cluster: &Cluster, path: &str) -> Vec<Node> {
    let format = node("<complex_type_mode=positional>yson");
    let download = cluster.wait(cluster.client.read_table(&path.parse().unwrap(), &format, None));
    yson::parse_list_fragment(cluster.wait(block::collect(download.blocks))).unwrap()
}

/// The rows, bytes or value of every node at or below `root`, by its path below `root`.
pub fn contents(cluster: &Cluster, root: &str) -> Contents {
    let (mut found, mut unread) = (Contents::new(), vec![String::new()]);
    while let Some(name) = unread.pop() {
        let path = format!("{root}{name}");
        let content = match cluster.get(&format!("{path}/@type")).as_str().unwrap() {
            "table" => rows_as_archived(cluster, &path).into(),
            "file" => Node::bytes(cluster.read_file(&path)),
            "document" => cluster.get(&path),
            _ => {
                let children = cluster.list(&path).into_iter().filter(|child| !child.starts_with(".ytferry"));
                unread.extend(children.map(|child| format!("{name}/{child}")));
                continue;
            }
        };
        found.insert(name, content);
    }
    found
}
