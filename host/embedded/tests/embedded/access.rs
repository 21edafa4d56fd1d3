//! Tokens and permissions.

use ytferry_embedded::{Options, Tokens};

use crate::harness::*;

pub fn cluster() -> Cluster {
    let tokens = Tokens::default().with("secret", "root").with("a", "alice").with("b", "bob");
    Cluster::with(Options { tokens, ..Options::default() })
}

fn entry(action: &str, subject: &str, permissions: &str, mode: &str) -> String {
    format!("{{action={action};subjects=[{subject}];permissions=[{permissions}];inheritance_mode={mode}}}")
}

#[test]
fn a_token_is_needed_and_names_the_user() {
    let cluster = cluster();
    assert_eq!(cluster.with_token("wrong").query("get", "path=\"//tmp\"").status, 401);
    assert_eq!(cluster.with_token("").query("get", "path=\"//tmp\"").status, 401);
    let alice = cluster.with_token("a");
    assert_eq!(alice.query("get_current_user", "").field("user"), y("alice"));
    assert_eq!(alice.http("POST", "/auth/whoami", &[], b"").text(), r#"{"login":"alice"}"#);
    assert_eq!(alice.command("GET", "get_current_user", "", &[("X-YT-User-Name", "root")], b"").status, 403);
    cluster.set("//sys/users/alice/@banned", "%true").ok();
    assert_eq!(alice.query("get_current_user", "").status, 403);
}

#[test]
fn a_cluster_without_a_token_does_not_answer_web_pages() {
    let cluster = Cluster::new();
    let status = |header| cluster.command("GET", "exists", "path=\"//tmp\"", &[header], b"").status;
    assert_eq!(
        [("Origin", "http://site.test"), ("Host", "site.test:80"), ("Host", "localhost:80")].map(status),
        [403, 403, 200]
    );
}

#[test]
fn entries_reach_as_far_as_their_mode_and_a_denial_wins() {
    let cluster = cluster();
    cluster.create("file", "//home/d/child/grandchild", "").ok();
    let allowed = || {
        ["//home/d", "//home/d/child", "//home/d/child/grandchild"].map(|path| {
            cluster.query("check_permission", &format!("user=alice;permission=write;path={path:?}")).field("action")
                == y("allow")
        })
    };
    for (mode, expected) in [
        ("object_only", [true, false, false]),
        ("immediate_descendants_only", [false, true, false]),
        ("descendants_only", [false, true, true]),
        ("object_and_descendants", [true, true, true]),
    ] {
        cluster.set("//home/d/@acl", &format!("[{}]", entry("allow", "alice", "write", mode))).ok();
        assert_eq!(allowed(), expected, "{mode}");
    }
    cluster.post("create", "type=group;attributes={name=interns}").ok();
    cluster.set("//home/@acl/end", &entry("deny", "interns", "write", "descendants_only")).ok();
    cluster.post("add_member", "group=interns;member=alice").ok();
    assert_eq!(allowed(), [false; 3]);
    assert_eq!(
        cluster.get("//home/d/@effective_acl/1"),
        y(&entry("deny", "interns", "write", "object_and_descendants"))
    );
    cluster.set("//home/d/@inherit_acl", "%false").ok();
    assert_eq!((allowed(), cluster.get("//home/d/@effective_acl")), ([true; 3], cluster.get("//home/d/@acl")));
    cluster.set("//home/@acl/end", &entry("allow", "nobody", "read", "object_only")).fails_saying("No such subject");
}

#[test]
fn commands_demand_their_permissions() {
    let cluster = cluster();
    let (alice, bob) = (cluster.with_token("a"), cluster.with_token("b"));
    let private =
        format!("inherit_acl=%false;acl=[{}]", entry("allow", "alice", "read;write;remove", "object_and_descendants"));
    alice.create("table", "//home/t", "").fails_with(901);
    alice.create("table", "//tmp/t", "inherit_acl=%true").fails_with(901);
    let transaction = cluster.begin();
    transaction.create("table", "//tmp/t", &private).ok();
    transaction.set("//tmp/t/@acl", "[]").fails_saying("in transaction");
    alice.post("abort_transaction", &format!("transaction_id={:?}", transaction.transaction_id())).fails_with(901);
    transaction.commit();

    alice.write("//tmp/t", "{a=1}").ok();
    alice.set("//tmp/t/@acl", "[]").fails_with(901);
    let copy = "source_path=\"//tmp/t\";destination_path=\"//tmp/u\"";
    for denied in [
        bob.read_as("//tmp/t", "yson"),
        bob.query("get", "path=\"//tmp/t/@id\""),
        bob.query("embedded_read_chunk", "path=\"//tmp/t\";index=0"),
        bob.write("//tmp/t", ""),
        bob.remove("//tmp/t"),
        bob.post("copy", copy),
        bob.post("create", "type=file;path=\"//tmp/t\";force=%true"),
        alice.post("copy", &format!("{copy};preserve_acl=%true")),
    ] {
        denied.fails_with(901);
    }
    assert_eq!(bob.query("list", "path=\"//tmp\";attributes=[id]").field("value"), y("[t]"));
    alice.post("move", copy).ok();
    bob.read_as("//tmp/u", "yson").fails_with(901);
    alice.post("copy", "source_path=\"//tmp/u\";destination_path=\"//tmp/v\"").ok();
    assert_eq!((bob.read("//tmp/v"), bob.text("//tmp/v/@owner")), (rows("{a=1}"), "alice".into()));
}
