//! A run that is held up, and keeps its transactions, while a later one copies a newer source.

use std::net::SocketAddr;
use std::sync::{Arc, Barrier, Once};
use std::time::Duration;

use super::message::Message;
use super::proxy::{Fault, Proxy, Saboteur, Service};
use crate::support::{Cluster, Scratch};

/// Holds the requests that name the output until both sides have met twice.
struct Gate {
    first: Once,
    meeting: Barrier,
}

impl Saboteur for Gate {
    fn before(&self, _: Service, request: &Message) -> Option<Fault> {
        if String::from_utf8_lossy(&request.bytes()).contains("//home/output") {
            self.first.call_once(|| (0..2).for_each(|_| _ = self.meeting.wait()));
        }
        None
    }

    fn after(&self, _: Service, _: &Message, _: &Message) {}

    fn hosts(&self, own: SocketAddr) -> Vec<String> {
        vec![own.to_string()]
    }
}

#[test]
fn an_overtaken_copy_does_not_publish_the_older_version() {
    let (scratch, east, west) = (Scratch::new(), Cluster::new(), Cluster::new());
    east.create_table("//home/source", "", "{version=1}");
    let gate = Arc::new(Gate { first: Once::new(), meeting: Barrier::new(2) });
    let held = Proxy::new(Service::Cluster, &west.url(), gate.clone());
    let keys = |proxy: String| {
        let paths = "input_paths=[\"//home/source\"]; output_path=\"//home/output\"";
        format!("type=remote_copy; proxy={proxy:?}; source_proxy={:?}; {paths}", east.url())
    };

    let earlier = scratch.spec(&keys(held.url())).start();
    gate.meeting.wait();
    // Time for it to take a snapshot, if it does so too soon.
    std::thread::sleep(Duration::from_millis(300));
    east.write_table("//home/source", "{version=2}");
    Scratch::new().spec(&keys(west.url())).succeeds();
    gate.meeting.wait();

    earlier.wait().exited(0);
    assert_eq!(west.read_table("//home/output"), east.read_table("//home/source"));
}
