//! Which schemas are allowed, how they change, and static tables that become dynamic.

use super::*;

const KEY: &str = "{name=k;type=int64;sort_order=ascending}";

#[test]
fn create_refuses_what_tablets_cannot_hold() {
    let cluster = Cluster::new();
    for schema in [
        format!("[{KEY}]"),
        format!("<strict=%false>{KEYED}"),
        "[{name=k;type_v3={type_name=decimal;precision=5;scale=2};sort_order=ascending};{name=v;type=any}]".into(),
        "[{name=k;type=any;sort_order=ascending};{name=v;type=any}]".into(),
        "[{name=k;type=int64;sort_order=descending};{name=v;type=any}]".into(),
        format!("[{KEY};{{name=v;type=uint64;expression=\"farm_hash(k)\"}}]"),
        format!("[{{name=h;type=int64;sort_order=ascending;expression=\"farm_hash(k)\"}};{KEY};{{name=v;type=any}}]"),
    ] {
        cluster.create("table", T, &format!("dynamic=%true;schema={schema}")).fails_with(314);
    }
    cluster.create("table", T, "dynamic=%true").fails_saying("mandatory");
    cluster.create("table", T, &format!("dynamic=%true;schema=[{KEY};{{name=v;type=null}}]")).ok();
    assert_eq!(cluster.get("//tmp/t/@schema").attribute("unique_keys"), Some(&y("%true")));
    cluster.post("mount_table", "path=\"//tmp/t\"").fails_saying("null");
}

#[test]
fn a_schema_changes_only_unmounted_and_only_by_widening_even_when_empty() {
    let cluster = keyed("");
    cluster.alter(&format!("schema={KEYED}")).fails_with(1706);
    cluster.switch("unmount_table", T, "unmounted");
    for values in [
        "{name=a;type=string}",
        "{name=a;type=string};{name=b;type=int32}",
        "{name=a;type=string};{name=b;type=double}",
        "{name=a;type=string;required=%true};{name=b;type=int64}",
        "{name=a;type=string;sort_order=ascending};{name=b;type=int64}",
        "{name=a;type=string};{name=b;type=int64};{name=c;type=int64;required=%true}",
    ] {
        cluster.alter(&format!("schema=[{KEY};{values}]")).fails_with(316);
    }
    cluster.alter("dynamic=%false").fails_saying("table is sorted");
}

#[test]
fn old_rows_follow_a_new_schema() {
    let cluster = keyed("");
    cluster.insert("{k=1;a=x;b=1};{k=2;a=y};{k=3}").ok();
    cluster.send("insert_rows", "update=%true", "{k=2;b=2}").ok();
    cluster.send("delete_rows", "", "{k=3}").ok();
    cluster.switch("unmount_table", T, "unmounted");
    let added = "{name=l;type=int64;sort_order=ascending};{name=c;type=boolean}";
    cluster.alter(&format!("schema=[{KEY};{added};{{name=b;type=any}};{{name=a;type=string}}]")).ok();
    cluster.switch("mount_table", T, "mounted");
    cluster.insert("{k=1;l=5;b=[]}").ok();
    assert_eq!(cluster.all(), rows("{k=1;l=#;c=#;b=1;a=x};{k=1;l=5;c=#;b=[];a=#};{k=2;l=#;c=#;b=2;a=y}"));
    assert_eq!(cluster.lookup("{k=2;l=#};{k=2;l=1};{k=3}").len(), 1);
}

#[test]
fn conversion_needs_unique_keys_and_no_transaction_and_large_blocks_fail_later() {
    let cluster = Cluster::new();
    cluster.table(T, NUMBERED, "{k=1}");
    cluster.alter("dynamic=%true").fails_with(314);
    cluster.alter(&format!("schema=<unique_keys=%true>{NUMBERED}")).fails_with(316);
    for (writer, fits) in [("{block_size=262144}", true), ("{}", false)] {
        cluster.remove(T).ok();
        cluster.create("table", T, &format!("schema=<unique_keys=%true>{NUMBERED}")).ok();
        cluster.send("write_table", &format!("table_writer={writer}"), numbered_rows(0..20_000)).ok();
        cluster.begin().alter("dynamic=%true").fails_saying("in transaction");
        cluster.alter("dynamic=%true").ok();
        assert_eq!(cluster.text("//tmp/t/@tablet_state"), "unmounted");
        cluster.switch("mount_table", T, "mounted");
        if !fits {
            cluster.send("lookup_rows", "", "{k=7}").fails_saying("block size");
            cluster.set("//tmp/t/@max_unversioned_block_size", "33554432").ok();
            cluster.post("remount_table", "path=\"//tmp/t\"").ok();
        }
        cluster.insert("{k=7;v=new}").ok();
        assert_eq!(cluster.lookup("{k=7};{k=12345}")[0], y("{k=7;v=new}"));
    }
}
