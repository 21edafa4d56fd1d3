use ytferry_embedded::{Options, Tokens};
use ytferry_model::ypath::Path;

use super::Pair;
use crate::support::{Cluster, Gate, node};

const ONLY_ALICE: &str = "inherit_acl=%false; acl=[{action=allow; subjects=[alice]; permissions=[read; write]}]";

fn guarded(prefix: &str) -> Cluster {
    let tokens = ["root", "alice", "bob"]
        .into_iter()
        .fold(Tokens::default(), |tokens, user| tokens.with(format!("{prefix}-{user}"), user));
    Cluster::with(Options { tokens, ..Options::default() }, Some(&format!("{prefix}-root")))
}

fn grant(cluster: &Cluster, path: &str, permissions: &str) {
    cluster.set(&format!("{path}/@acl"), &format!("[{{action=allow; subjects=[users]; permissions=[{permissions}]}}]"));
}

#[test]
fn each_token_goes_only_to_its_own_cluster_and_is_never_shown() {
    let pair = Pair::of(guarded("east"), guarded("west"));
    pair.west.remove("//sys/clusters/east");
    let copy = |token| {
        pair.copy("//home/t", "//home/t", &format!("source_proxy={:?}", pair.east.url()))
            .arg("-vv")
            .env("YT_TOKEN", token)
    };
    let outcomes = [
        copy("west-root").fails(1, "none was sent").said("YT_SOURCE_TOKEN"),
        copy("west-wrong").env("YT_SOURCE_TOKEN", "east-root").fails(1, "the token was refused"),
        copy("west-root").env("YT_SOURCE_TOKEN", "east-root").succeeds().said("route relay"),
    ];
    for outcome in outcomes {
        let shown = outcome.stderr + &outcome.report.to_string();
        assert!(!shown.contains("west-") && !shown.contains("east-"), "{shown}");
    }
}

#[test]
fn staging_is_no_more_readable_than_the_destination() {
    let pair = Pair::of(Cluster::new(), guarded("west"));
    pair.west.create_table("//home/t", ONLY_ALICE, "{old=1}");
    let before = (pair.west.get("//home/t/@id"), pair.west.get("//home/t/@acl"));
    let gate = Gate::new(&pair.west.url(), "/write_table", 3);
    let copy = || {
        pair.copy("//home/t", "//home/t", "route=relay; range_size=2000; max_streams=1").env("YT_TOKEN", "west-alice")
    };

    grant(&pair.west, "//home", "read; write; remove");
    copy().arg("--dry-run").fails(1, "alice lacks permission to write //home/t: administer on //home");
    copy().fails(1, "cannot stage the data beside its destination");

    grant(&pair.west, "//home", "read; write; remove; administer");
    let running =
        copy().arg("--set").arg(&format!("proxy={}", gate.url)).arg("--set").arg("proxy_discovery=%false").start();
    gate.wait_until_holding();
    let part = Path::new("//home").child(&pair.west.list("//home")[0]).child("000000000").child("000000000000");
    let may_read = |user| pair.west.wait(pair.west.client.check_permission(user, &part, "read"));
    assert!(may_read("alice") && !may_read("bob"));
    gate.open();
    gate.cut_held();
    running.wait().exited(0);
    assert_eq!((pair.west.get("//home/t/@id"), pair.west.get("//home/t/@acl")), before);
    pair.assert_copied("//home/t", "//home/t");
}

#[test]
fn access_is_carried_over_only_on_request() {
    let pair = Pair::of(guarded("same"), guarded("same"));
    pair.east.create_table("//home/dir/t", &format!("{ONLY_ALICE}; account=tmp"), "{a=1}");
    pair.east.set("//home/dir/t/@owner", "bob");
    let copy = |output, keys| pair.copy("//home/dir", output, keys).env("YT_TOKEN", "same-root").succeeds();
    copy("//home/old", "");
    assert_eq!(pair.west.get("//home/old/t/@acl"), node("[]"));
    for output in ["//home/old", "//home/new"] {
        copy(output, "preserve=[acl; owner; account]");
        for key in ["acl", "inherit_acl", "owner", "account"] {
            assert_eq!(
                pair.west.get(&format!("{output}/t/@{key}")),
                pair.east.get(&format!("//home/dir/t/@{key}")),
                "{key}"
            );
        }
    }
}
