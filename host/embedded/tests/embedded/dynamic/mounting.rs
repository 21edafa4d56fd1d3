//! Tablet states, resharding, and dynamic tables as Cypress nodes.

use std::time::Duration;

use ytferry_embedded::{Options, Server};

use super::*;

#[test]
fn a_mount_takes_time_and_rows_are_refused_meanwhile() {
    let cluster = Cluster::with(Options { tablet_delay: Duration::from_secs(3600), ..Options::default() });
    cluster.create("table", T, &format!("dynamic=%true;schema={KEYED}")).ok();
    assert_eq!(cluster.text("//tmp/t/@tablet_state"), "unmounted");
    cluster.insert("{k=1}").fails_with(1702);
    cluster.post("mount_table", "path=\"//tmp/t\"").ok();
    assert_eq!(cluster.text("//tmp/t/@tablet_state"), "transient");
    assert_eq!(cluster.text("//tmp/t/@tablets/0/state"), "mounting");
    cluster.insert("{k=1}").fails_with(1702);
    cluster.send("lookup_rows", "", "{k=1}").fails_with(1702);
    cluster.post("unmount_table", "path=\"//tmp/t\"").fails_with(1706);
    cluster.begin().lock(T, "mode=snapshot").fails_with(1706);
}

#[test]
fn a_frozen_table_reads_but_does_not_write() {
    let cluster = keyed("");
    cluster.insert("{k=1}").ok();
    cluster.switch("freeze_table", T, "frozen");
    cluster.insert("{k=2}").fails_with(1702);
    cluster.post("mount_table", "path=\"//tmp/t\"").fails_with(1706);
    assert_eq!(cluster.all().len(), 1);
    cluster.switch("unfreeze_table", T, "mounted");
    cluster.insert("{k=2}").ok();
}

#[test]
fn a_lock_blocks_a_mount_and_some_settings_need_an_unmount() {
    let cluster = keyed("");
    for (name, value) in [("atomicity", "none"), ("in_memory_mode", "compressed"), ("primary_medium", "default")] {
        cluster.set(&format!("{T}/@{name}"), value).fails_with(1706);
    }
    let holder = cluster.begin();
    holder.lock(T, "mode=shared").ok();
    holder.post("unmount_table", "path=\"//tmp/t\"").fails_with(402);
    holder.abort();
    cluster.switch("unmount_table", T, "unmounted");
    cluster.begin().set("//tmp/t/@atomicity", "none").fails_saying("in transaction");
    cluster.set("//tmp/t/@tablet_cell_bundle", "absent").fails_saying("No such tablet cell bundle");
    cluster.set("//tmp/t/@atomicity", "none").ok();
}

#[test]
fn move_needs_an_unmount_copy_a_freeze_and_remove_nothing() {
    let cluster = keyed("");
    cluster.insert("{k=1}").ok();
    let paths = r#"source_path="//tmp/t";destination_path="//tmp/u";force=%true"#;
    cluster.post("copy", paths).fails_with(1706);
    cluster.switch("freeze_table", T, "frozen");
    cluster.post("move", paths).fails_with(1706);
    cluster.post("copy", paths).ok();
    assert_eq!(cluster.text("//tmp/u/@tablet_state"), "unmounted");
    cluster.switch("mount_table", "//tmp/u", "mounted");
    cluster.switch("unmount_table", T, "unmounted");
    cluster.post("move", paths).ok();
    assert_eq!(cluster.text("//tmp/u/@tablet_state"), "unmounted");
    cluster.switch("mount_table", "//tmp/u", "mounted");
    cluster.post("link", r#"target_path="//tmp/u";link_path="//tmp/t""#).ok();
    assert_eq!(cluster.lookup("{k=1}").len(), 1);
    cluster.remove("//tmp/u").ok();
    eventually("the chunks go", || cluster.chunk_files().is_empty());
}

#[test]
fn resharding_checks_its_keys_and_tablets_can_disagree() {
    let cluster = keyed("");
    let reshard = |how: &str| cluster.post("reshard_table", &format!("path={T:?};{how}"));
    reshard("tablet_count=2").fails_with(1706);
    cluster.switch("unmount_table", T, "unmounted");
    reshard("pivot_keys=[[1]]").fails_saying("must be empty");
    reshard("pivot_keys=[[];[2];[2]]").fails_saying("strictly increasing");
    reshard("pivot_keys=[[];[2u]]").fails_with(307);
    reshard("pivot_keys=[[]];tablet_count=1").fails_saying("exactly one");
    reshard("tablet_count=5").ok();
    assert_eq!(cluster.get("//tmp/t/@tablet_count"), y("1"));
    reshard("tablet_count=2;uniform=%true").ok();
    assert_eq!(cluster.get("//tmp/t/@pivot_keys"), y("[[];[0]]"));
    cluster.post("mount_table", "path=\"//tmp/t\";first_tablet_index=1").ok();
    eventually("one tablet mounts", || cluster.text("//tmp/t/@tablet_state") == "mixed");
}

#[test]
fn mounting_and_rows_need_their_permissions() {
    let cluster = crate::access::cluster();
    let alice = cluster.with_token("a");
    alice.create("table", T, &format!("dynamic=%true;schema={KEYED}")).ok();
    alice.post("mount_table", "path=\"//tmp/t\"").fails_with(901);
    cluster.set("//tmp/t/@acl", "[{action=allow;subjects=[alice];permissions=[mount]}]").ok();
    alice.switch("mount_table", T, "mounted");
    alice.post("unmount_table", "path=\"//tmp/t\";force=%true").fails_with(901);
    cluster.set("//tmp/t/@inherit_acl", "%false").ok();
    alice.insert("{k=1}").fails_with(901);
    alice.select("* from [//tmp/t]", "").fails_with(901);
    cluster.set("//sys/tablet_cell_bundles/default/@acl", "[]").ok();
    alice.post("unmount_table", "path=\"//tmp/t\"").fails_with(901);
    alice.create("table", "//tmp/u", &format!("dynamic=%true;schema={KEYED}")).fails_with(901);
}

#[test]
fn acknowledged_rows_are_in_a_copy_of_the_directory_taken_while_it_is_served() {
    let cluster = keyed("pivot_keys=[[];[5]]");
    cluster.insert("{k=1;a=x};{k=2}").ok();
    cluster.send("delete_rows", "", "{k=2}").ok();
    cluster.begin_with("type=tablet;sticky=%true").insert("{k=3}").ok();
    let copy = tempfile::tempdir().unwrap();
    let status = std::process::Command::new("cp").arg("-r").arg(cluster.directory.join(".")).arg(copy.path()).status();
    assert!(status.unwrap().success());

    let server = Server::start(copy.path(), any_port(), Options::default()).unwrap();
    let revived = Client::new(&server.url(), "secret");
    assert_eq!(revived.all(), rows("{k=1;a=x;b=#}"));
    assert_eq!(revived.get("//tmp/t/@pivot_keys"), y("[[];[5]]"));
}
