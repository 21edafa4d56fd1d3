//! A run that is held up, and keeps its transactions, while a later one copies a newer source.

use std::time::Duration;

use crate::support::{Cluster, Gate, Scratch};

#[test]
fn an_overtaken_copy_does_not_publish_the_older_version() {
    let (scratch, east, west) = (Scratch::new(), Cluster::new(), Cluster::new());
    east.create_table("//home/source", "", "{version=1}");
    let gate = Gate::new(&west.url(), "//home/output", 0);
    let keys = |proxy: String| {
        let paths = "input_paths=[\"//home/source\"]; output_path=\"//home/output\"";
        format!("type=remote_copy; proxy={proxy:?}; source_proxy={:?}; {paths}", east.url())
    };

    let earlier = scratch.spec(&keys(gate.url.clone())).start();
    gate.wait_until_holding();
    // Time for it to take a snapshot, if it does so too soon.
    std::thread::sleep(Duration::from_millis(300));
    east.write_table("//home/source", "{version=2}");
    Scratch::new().spec(&keys(west.url())).succeeds();
    gate.open();
    gate.cut_held();

    earlier.wait().exited(0);
    assert_eq!(west.read_table("//home/output"), east.read_table("//home/source"));
}
