use super::{MASK, Pair, awkward_rows};
use crate::support::{Gate, Invocation, rows};

const SMALL_RANGES: &str = "range_size=2000; max_streams=1; transaction_timeout=\"2s\"; proxy_discovery=%false";

/// A pair with old rows in the destination, and a gate before it that lets three ranges through.
fn gated() -> (Pair, Gate) {
    let pair = Pair::new();
    pair.west.create_table(
        "//home/t",
        &format!("schema={}", super::SCHEMA.replace("sort_order=ascending", "").replace("%true", "%false")),
        &awkward_rows(900..901),
    );
    let gate = Gate::new(&pair.west.url(), "/write_table", 3);
    (pair, gate)
}

fn through(gate: &Gate, pair: &Pair, output: &str, keys: &str) -> Invocation {
    pair.copy("//home/t", output, &format!("{SMALL_RANGES}; {keys}")).arg("--set").arg(&format!("proxy={}", gate.url))
}

#[test]
fn a_killed_run_leaves_the_old_rows_and_is_resumed() {
    let (pair, gate) = gated();
    assert_eq!(gate.stop(through(&gate, &pair, "//home/t", "route=relay"), "KILL"), None);
    assert_eq!(pair.west.read_table("//home/t"), rows(&awkward_rows(900..901)));
    assert_eq!(through(&gate, &pair, "//home/t", "route=relay").succeeds().report["resumed_ranges"], 3);
    assert_eq!(
        (pair.west.read_table("//home/t"), pair.west.list("//home")),
        (pair.east.read_table("//home/t"), vec!["t".into()])
    );
}

#[test]
fn an_interrupted_append_leaves_no_transaction_and_is_applied_once() {
    for signal in ["INT", "TERM"] {
        let (pair, gate) = gated();
        let append = || through(&gate, &pair, "<append=%true>//home/t", "");
        assert_eq!(gate.stop(append(), signal), Some(130));
        assert_eq!((pair.east.list("//sys/transactions"), pair.west.list("//sys/transactions")), (vec![], vec![]));
        assert_eq!(append().succeeds().report["resumed_ranges"], 3);
        append().succeeds();
        assert_eq!(pair.west.read_table("//home/t"), rows(&(awkward_rows(900..901) + &awkward_rows(0..200))));
    }
}

#[test]
fn staged_ranges_are_dropped_when_the_source_has_changed() {
    let (pair, gate) = gated();
    gate.stop(through(&gate, &pair, "//home/t", "route=relay"), "INT");
    pair.east.write_table("//home/t", &awkward_rows(300..500));
    assert_eq!(through(&gate, &pair, "//home/t", "route=relay").succeeds().report["resumed_ranges"], 0);
    assert_eq!(pair.west.read_table("//home/t"), rows(&awkward_rows(300..500)));
}

#[test]
fn staged_ranges_are_kept_only_for_the_same_secret() {
    for (key, resumed) in [("key", 3), ("another", 0)] {
        let (pair, gate) = gated();
        gate.stop(through(&gate, &pair, "//home/t", MASK), "INT");
        assert_eq!(
            through(&gate, &pair, "//home/t", MASK).env("MASK_KEY", key).succeeds().report["resumed_ranges"],
            resumed
        );
    }
}

#[test]
fn a_second_run_is_refused_while_the_first_holds_the_destination() {
    let (pair, gate) = gated();
    let _first = through(&gate, &pair, "//home/t", "route=relay").start();
    gate.wait_until_holding();
    pair.copy("//home/t", "//home/t", "route=relay; transaction_timeout=\"1s\"")
        .fails(1, "another run or program is writing //home/t");
}

#[test]
fn a_table_replaced_in_mid_run_is_still_read_from_its_snapshot() {
    let pair = Pair::new();
    let gate = Gate::new(&pair.east.url(), "/read_table", 3);
    let running =
        pair.copy("//home/t", "//home/t", &format!("{SMALL_RANGES}; route=relay; source_proxy={:?}", gate.url)).start();
    gate.wait_until_holding();
    pair.east.remove("//home/t");
    pair.east.create_table("//home/t", "", "{replaced=1}");
    gate.open();
    gate.cut_held();
    assert_ne!(running.wait().exited(0).report["retries"], 0);
    assert_eq!(pair.west.read_table("//home/t"), rows(&awkward_rows(0..200)));
}

#[test]
fn a_lost_transaction_restarts_the_node_and_keeps_its_ranges() {
    let (pair, gate) = gated();
    let running = through(&gate, &pair, "//home/t", "route=relay").start();
    gate.wait_until_holding();
    for cluster in [&pair.east, &pair.west] {
        for id in cluster.list("//sys/transactions") {
            cluster.wait(
                cluster
                    .client
                    .inside_transaction(&id)
                    .call(ytferry_yt::Command::mutation("abort_transaction", Default::default())),
            );
        }
    }
    gate.open();
    gate.cut_held();
    assert_eq!(running.wait().exited(0).report["resumed_ranges"], 3);
    assert_eq!(pair.west.read_table("//home/t"), pair.east.read_table("//home/t"));
}
