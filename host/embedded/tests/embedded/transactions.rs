//! Transactions and locks.

use std::io::Write;
use std::time::Duration;

use ytferry_embedded::Options;

use crate::harness::*;

#[test]
fn changes_show_level_by_level_and_a_commit_aborts_live_children() {
    let cluster = Cluster::new();
    let outer = cluster.begin();
    let (inner, forgotten) = (outer.begin(), outer.begin());
    inner.table("//tmp/t", "", "{a=1}");
    forgotten.table("//tmp/lost", "", "{a=1}");
    assert!(!outer.exists("//tmp/t"));
    inner.commit();
    assert!(outer.exists("//tmp/t") && !cluster.exists("//tmp/t"));
    let inside = outer.get("//tmp/t/@content_revision").as_u64();
    outer.commit();
    assert!(cluster.get("//tmp/t/@content_revision").as_u64() > inside);
    assert_eq!((cluster.read("//tmp/t"), cluster.exists("//tmp/lost")), (rows("{a=1}"), false));
    outer.post("commit_transaction", "").fails_with(11000);
    forgotten.post("ping_transaction", "").fails_with(11000);
    outer.abort();
    eventually("the aborted write's chunk is deleted", || cluster.chunk_files().len() == 1);
}

#[test]
fn a_transaction_expires_unless_pinged_and_lasts_an_hour_at_most() {
    let cluster = Cluster::new();
    let long = cluster.begin_with("timeout=86400000;attributes={title=long}");
    assert_eq!(cluster.get(&format!("#{}/@timeout", long.transaction_id())), y("3600000"));
    let listed = cluster.query("list", "path=\"//sys/transactions\";attributes=[title]").field("value");
    assert_eq!(listed, y(&format!("[<title=long>{:?}]", long.transaction_id())));

    let (pinged, idle) = (cluster.begin_with("timeout=1500"), cluster.begin_with("timeout=1500"));
    eventually("the idle transaction expires", || {
        pinged.post("ping_transaction", "").ok();
        !cluster.exists(&format!("#{}", idle.transaction_id()))
    });
    idle.query("get", "path=\"//tmp\"").fails_with(11000);
    pinged.commit();
}

#[test]
fn locks_conflict_when_taken_and_by_key() {
    let cluster = Cluster::new();
    let (a, b) = (cluster.begin(), cluster.begin());
    a.create("file", "//tmp/f", "").ok();
    b.create("file", "//tmp/f", "").fails_with(402);
    b.create("file", "//tmp/g", "").ok();
    b.lock("//tmp", "mode=exclusive").fails_with(402);
    b.lock("//tmp", "mode=shared;child_key=f").fails_with(402);
    a.lock("//tmp", "mode=shared;attribute_key=x").ok();
    cluster.set("//tmp/@x", "1").fails_with(402);
    cluster.set("//tmp/@y", "1").ok();
    a.begin().set("//tmp/@x", "1").ok();
    a.lock("//home", "mode=shared").ok();
    a.lock("//home", "mode=snapshot").fails_with(400);
    cluster.remove("//home").fails_with(402);
    a.commit();
    b.commit();
    assert_eq!(cluster.get("//tmp"), y("{f=#;g=#}"));
}

#[test]
fn a_waitable_lock_is_pending_until_the_holder_ends() {
    let cluster = Cluster::new();
    let (holder, waiter) = (cluster.begin(), cluster.begin());
    holder.lock("//home", "mode=shared").ok();
    let state = format!("#{}/@state", waiter.lock("//home", "waitable=%true").field("lock_id").as_str().unwrap());
    assert_eq!(cluster.text(&state), "pending");
    cluster.begin().lock("//home", "mode=shared").fails_with(403);
    holder.commit();
    assert_eq!(cluster.text(&state), "acquired");
}

#[test]
fn a_snapshot_pins_a_node_and_not_its_path() {
    let cluster = Cluster::new();
    cluster.table("//tmp/t", "", "{a=1}");
    let reader = cluster.begin();
    let pinned = format!("#{}", reader.lock("//tmp/t", "mode=snapshot").field("node_id").as_str().unwrap());
    cluster.write("//tmp/t", "{a=2}").ok();
    assert_eq!(reader.read("//tmp/t"), rows("{a=1}"));
    reader.begin().write("//tmp/t", "{a=0}").fails_with(400);

    cluster.remove("//tmp/t").ok();
    cluster.table("//tmp/t", "", "{a=3}");
    std::thread::sleep(Duration::from_millis(150));
    assert_eq!((reader.read("//tmp/t"), reader.begin().read(&pinned)), (rows("{a=3}"), rows("{a=1}")));
    reader.commit();
    assert!(!cluster.exists(&pinned));
    eventually("the old chunks are deleted", || cluster.chunk_files().len() == 1);
}

#[test]
fn a_commit_advances_both_revisions_and_a_plain_set_only_one() {
    let cluster = Cluster::new();
    let revisions = || ["content", "attribute"].map(|kind| cluster.get(&format!("//home/@{kind}_revision")).as_u64());
    let first = revisions();
    cluster.set("//home/@x", "1").ok();
    let second = revisions();
    assert!(second[0] == first[0] && second[1] > first[1]);
    let transaction = cluster.begin();
    transaction.lock("//home", "").ok();
    transaction.commit();
    assert!(revisions().iter().all(|revision| *revision > second[1]));
}

#[test]
fn unsorted_appends_share_a_table_and_land_in_commit_order_while_sorted_ones_conflict() {
    let cluster = Cluster::new();
    cluster.table("//tmp/unsorted", "", "");
    cluster.table("//tmp/sorted", NUMBERED, "");
    let (a, b) = (cluster.begin(), cluster.begin());
    a.write("<append=%true>//tmp/unsorted", "{k=1}").ok();
    b.write("<append=%true>//tmp/unsorted", "{k=2}").ok();
    a.write("<append=%true>//tmp/sorted", "{k=1}").ok();
    b.write("<append=%true>//tmp/sorted", "{k=2}").fails_with(402);
    b.commit();
    a.commit();
    assert_eq!(cluster.read("//tmp/unsorted"), rows("{k=2};{k=1}"));
}

#[test]
fn a_failed_write_changes_nothing_and_holds_its_lock_for_a_while() {
    let cluster = Cluster::with(Options { failed_write_lock_hold: Duration::from_secs(2), ..Options::default() });
    cluster.table("//tmp/t", "", "{a=1}");
    cluster.write("//tmp/t", "{a=2};{a=").fails_saying("row_index");
    cluster.write("//tmp/t", "{a=3}").fails_with(402);
    assert_eq!(cluster.read("//tmp/t"), rows("{a=1}"));
    eventually("the lock is released", || cluster.write("//tmp/t", "{a=3}").status == 200);
}

#[test]
fn a_write_whose_connection_or_transaction_ends_midway_is_lost_whole() {
    let cluster = Cluster::new();
    cluster.table("//tmp/t", "", "{a=1}");
    let is_locked = || cluster.get("//tmp/t/@lock_count") != y("0");
    let mut cut = cluster.open_command("PUT", "write_table", "path=\"//tmp/t\"", &[], 12);
    cut.write_all(b"{a=2};").unwrap();
    eventually("the write starts", is_locked);
    drop(cut);
    eventually("the write ends", || !is_locked());

    let transaction = cluster.begin();
    let mut orphan = transaction.open_command("PUT", "write_table", "path=\"//tmp/t\"", &[], 6);
    eventually("the write starts", is_locked);
    transaction.commit();
    orphan.write_all(b"{a=3};").unwrap();
    Reply::read(orphan).fails_with(11000);
    assert_eq!(cluster.read("//tmp/t"), rows("{a=1}"));
}
