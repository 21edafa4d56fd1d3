//! `ytferry read` cannot take back what it has printed, so it has faults of its own.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use ytferry_model::yson::{self, Node};

use super::message::Message;
use super::proxy::{Fault, Proxy, Saboteur, Service};
use crate::support::{Cluster, Invocation, Scratch};

/// One passes the cluster's bytes on, and the other is decoded.
const FORMATS: [&str; 2] = ["yson", "<format=text>yson"];

/// A fault for each read in turn.
struct OnReads(Mutex<std::vec::IntoIter<Fault>>);

impl Saboteur for OnReads {
    fn before(&self, _: Service, request: &Message) -> Option<Fault> {
        request.first_line().contains("/read_table").then(|| self.0.lock().unwrap().next())?
    }

    fn after(&self, _: Service, _: &Message, _: &Message) {}

    fn hosts(&self, own: SocketAddr) -> Vec<String> {
        vec![own.to_string()]
    }
}

/// Its rows do not compress, so that a reply is many blocks.
fn cluster_with_rows() -> (Cluster, Vec<Node>) {
    let (cluster, mut draw) = (Cluster::new(), fastrand::Rng::with_seed(1));
    let mut text = || std::iter::repeat_with(|| draw.alphanumeric()).take(1000).collect::<String>();
    let rows: String = (0..4000).map(|id| format!("{{id={id}; text={:?}}};", text())).collect();
    cluster.create_table("//home/t", "schema=[{name=id; type=int64}; {name=text; type=string}]", &rows);
    (cluster, yson::parse_list_fragment(rows).unwrap())
}

fn read(scratch: &Scratch, cluster: &Cluster, format: &str, faults: Vec<Fault>) -> (Invocation, Proxy) {
    let proxy = Proxy::new(Service::Cluster, &cluster.url(), Arc::new(OnReads(faults.into_iter().into())));
    (scratch.ytferry(&["read", "//home/t", "--proxy", &proxy.url(), "--format", format]), proxy)
}

#[test]
fn a_read_that_is_cut_prints_each_row_once() {
    let (scratch, (cluster, rows)) = (Scratch::new(), cluster_with_rows());
    for format in FORMATS {
        let faults = vec![Fault::CutReply(600), Fault::CutReply(300), Fault::ErrorInTrailers, Fault::CutReply(950)];
        let (command, _proxy) = read(&scratch, &cluster, format, faults);
        assert!(yson::parse_list_fragment(command.succeeds().stdout).unwrap() == rows, "{format}");
    }
}

#[test]
fn a_read_that_is_cleanly_but_wrongly_empty_fails() {
    let (scratch, (cluster, _)) = (Scratch::new(), cluster_with_rows());
    for format in FORMATS {
        let (command, _proxy) = read(&scratch, &cluster, format, vec![Fault::SilentlyEmpty]);
        command.fails(1, "0 rows were read, but the source has 4000");
    }
}
