use ytferry_embedded::{Options, Tokens};

use super::Pair;
use crate::support::{Cluster, rows, wait_until};

#[test]
fn the_example_in_the_ytsaurus_manual_runs_with_flags_for_the_rest() {
    let pair = Pair::new();
    let example = r#"{pool="my_cool_pool"; network_name="fastbone"; input_table_paths=["//home/t"];
        output_table_paths="//tmp/output_table"; copy_attributes=%true}"#;
    pair.scratch.write("example.yson", example);
    let run = ["run", "example.yson", "--type", "remote_copy", "--set", "cluster_name=east"];
    for arguments in [&run[..], &["remote-copy", "--cluster", "east", "--spec", example]] {
        pair.west.remove("//tmp/output_table");
        pair.scratch.ytferry(arguments).env("YT_PROXY", &pair.west.url()).succeeds().said("route native");
        pair.assert_copied("//home/t", "//tmp/output_table");
        assert_eq!(pair.west.get("//tmp/output_table/@other"), 1.into());
    }
    let (east, west) = (pair.east.url(), pair.west.url());
    pair.scratch
        .ytferry(&["remote-copy", "--src", "//home/t", "--dst", "//home/t", "--cluster", &east, "--proxy", &west])
        .succeeds();
    pair.assert_copied("//home/t", "//home/t");
}

#[test]
fn native_needs_no_way_from_here_to_the_source() {
    let guarded = || {
        Cluster::with(Options { tokens: Tokens::default().with("mine", "root"), ..Options::default() }, Some("mine"))
    };
    let pair = Pair::of(guarded(), guarded());
    // Another spelling of the address is not trusted with the token, so only the operation can read the source.
    let keys = format!("source_proxy={:?}", pair.east.url().replace("127.0.0.1", "localhost"));
    pair.copy("//home/t", "//home/a/t", &keys).env("YT_TOKEN", "mine").succeeds().said("route native");
    pair.assert_copied("//home/t", "//home/a/t");
    pair.copy("//home/missing", "//home/b/t", &keys).env("YT_TOKEN", "mine").fails(1, "//home/missing");
    assert_eq!(pair.west.list("//home"), ["a"]);
}

#[test]
fn a_pool_without_the_demanded_limit_is_explained() {
    let pair = Pair::new();
    pair.west.set("//sys/pool_trees/default/@config", "{fail_remote_copy_on_missing_resource_limits=%true}");
    let pool = ytferry_model::map! { "type" => "scheduler_pool", "attributes" => crate::support::node("{name=copies; pool_tree=default}") };
    pair.west.wait(pair.west.client.call(ytferry_yt::Command::mutation("create", pool)));
    pair.copy("//home/t", "//home/t", "pool=copies")
        .fails(1, "//sys/pools/copies/@resource_limits '{user_slots=1000}'");
    assert!(!pair.west.exists("//home/t"));
    pair.west.set("//sys/pool_trees/default/copies/@resource_limits", "{user_slots=1000}");
    pair.copy("//home/t", "//home/t", "pool=copies").succeeds();
}

#[test]
fn an_option_that_the_cluster_ignores_is_reported() {
    let pair = Pair::new();
    pair.copy("//home/t", "//home/t", "operation_spec={job_cuont=2}")
        .succeeds()
        .said("does not know the operation option `job_cuont`");
}

#[test]
fn ctrl_c_aborts_the_operation() {
    let pair = Pair::new();
    pair.west.create_table("//home/t", "", "{old=1}");
    let running = pair.copy("//home/t", "//home/t", "delay_in_copy_chunk=60000").start();
    let states = || {
        let listing =
            pair.west.wait(pair.west.client.call(ytferry_yt::Command::query("list_operations", Default::default())));
        let operations = listing.get("operations").and_then(|all| all.as_list()).unwrap();
        operations.iter().map(|operation| operation.get("state").unwrap().clone()).collect::<Vec<_>>()
    };
    wait_until("the operation runs", || states() == ["running".into()]);
    assert_eq!(running.signal("INT").exited(130).report["status"], "interrupted");
    wait_until("the operation is aborted", || states() == ["aborted".into()]);
    assert_eq!(pair.west.read_table("//home/t"), rows("{old=1}"));
}
