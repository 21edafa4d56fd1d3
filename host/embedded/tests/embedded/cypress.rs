//! Nodes, attributes, links and expiration.

use std::time::Duration;

use crate::harness::*;

#[test]
fn create_follows_its_flags() {
    let cluster = Cluster::new();
    let create = |parameters: &str| cluster.post("create", &format!("path=\"//tmp/a/t\";{parameters}"));
    create("type=table").fails_with(500);
    let id = create("type=table;recursive=%true;schema=[{name=a;type=int64}]").field("node_id");
    assert_eq!(cluster.text("//tmp/a/t/@schema_mode"), "weak");
    create("type=table").fails_with(501);
    assert_eq!(create("type=table;ignore_existing=%true;attributes={x=1}").field("node_id"), id);
    assert!(!cluster.exists("//tmp/a/t/@x"));
    create("type=file;ignore_existing=%true").fails_with(501);
    create("type=table;ignore_existing=%true;force=%true").fails_saying("cannot be specified");
    create("type=table;force=%true;attributes={compression_codec=gzip}").fails_saying("not a valid value");
    assert_eq!(cluster.get("//tmp/a/t/@id"), id);
    assert_ne!(create("type=file;force=%true").field("node_id"), id);
    cluster.create("table", "//tmp/bad", "schema=[{name=\"$x\";type=int64}]").fails_with(314);
}

#[test]
fn values_become_trees_and_documents_keep_them_whole() {
    let cluster = Cluster::new();
    cluster.set("//tmp/tree", "{a=<x=1>{b=2u};c=[1;2]}").ok();
    assert_eq!(cluster.text("//tmp/tree/a/b/@type"), "uint64_node");
    assert_eq!((cluster.get("//tmp/tree/a/@x"), cluster.get("//tmp/tree/c/-1")), (y("1"), y("2")));
    cluster.set("//tmp/tree", "{}").fails_saying("without \"force\"");
    cluster.set("//tmp/tree/a/b", "text").fails_saying("Cannot set");
    cluster.set("//tmp/long", &format!("\"{}\"", "x".repeat(65_537))).fails_with(503);
    cluster.set("//tmp/@deep", &format!("{}{}", "[".repeat(129), "]".repeat(129))).fails_saying("Depth limit");

    cluster.create("document", "//tmp/tree/d", "value=<top=1>{k=#}").ok();
    cluster.set("//tmp/tree/d/n", "<a=%nan>[]").ok();
    cluster.remove("//tmp/tree/d/k").ok();
    assert_eq!(cluster.get("//tmp/tree/d/@value"), y("<top=1>{n=<a=%nan>[]}"));
    assert_eq!(cluster.get("//tmp/tree"), y("{a={b=2u};c=[1;2];d=#}"));
}

#[test]
fn user_and_system_attributes_are_told_apart() {
    let cluster = Cluster::new();
    cluster.create("map_node", "//tmp/d", "compression_codec=zstd_5").ok();
    cluster.create("table", "//tmp/d/t", "a=1;optimize_for=scan").ok();
    cluster.put("multiset_attributes", "path=\"//tmp/d/t/@\"", r#"{"b\\/c"={d=1}}"#).ok();
    assert_eq!(cluster.get("//tmp/d/t/@user_attribute_keys"), y("[a;\"b/c\"]"));
    cluster.set("//tmp/d/t/@", "{e=2}").ok();
    let wanted = "attributes=[e;a;compression_codec;optimize_for;account]";
    let attributes = cluster.query("get", &format!("path=\"//tmp/d/t/@\";{wanted}")).field("value");
    assert_eq!(attributes, y("{e=2;compression_codec=zstd_5;optimize_for=scan;account=tmp}"));
    cluster.set("//tmp/d/t/@schema", "[]").fails_saying("cannot be set");
    assert!(cluster.get("//tmp/d/t/@").get("schema").unwrap().is_entity());
}

#[test]
fn list_has_no_order_and_is_cut_without_an_error() {
    let cluster = Cluster::new();
    cluster.set("//tmp/d", &format!("{{{}}}", (10..60).map(|n| format!("n{n}=1;")).collect::<String>())).ok();
    let names = cluster.query("list", "path=\"//tmp/d\";attributes=[type]").field("value").into_list().unwrap();
    assert!(names.len() == 50 && !names.is_sorted_by_key(|name| name.as_str()));
    assert_eq!(names[0].attribute("type"), Some(&y("int64_node")));
    let cut = cluster.query("list", "path=\"//tmp/d\";max_size=3").field("value");
    assert_eq!((cut.as_list().unwrap().len(), cut.attribute("incomplete")), (3, Some(&y("%true"))));
    cluster.post("remove", "path=\"//tmp/d\";recursive=%false").fails_saying("non-empty");
    cluster.remove("//tmp/d/*").ok();
    assert_eq!(cluster.get("//tmp/d/@count"), y("0"));
    cluster.remove("//tmp/d/none").fails_with(500);
    cluster.post("remove", "path=\"//tmp/d/none\";force=%true").ok();
}

#[test]
fn names_are_bytes() {
    let cluster = Cluster::new();
    cluster.create("file", r"//tmp/a\/b\@\xff é", "").ok();
    assert_eq!(cluster.query("list", "path=\"//tmp\"").field("value"), y(r#"["a/b@\xff é"]"#));
    cluster.create("file", &format!("//tmp/{}", "n".repeat(4097)), "").fails_with(505);
}

#[test]
fn links_are_transparent_unless_told_otherwise() {
    let cluster = Cluster::new();
    cluster.table("//tmp/d/t", "", "{a=1}");
    cluster.post("link", "target_path=\"//tmp/d\";link_path=\"//tmp/l\"").ok();
    assert_eq!(cluster.read("//tmp/l/t"), rows("{a=1}"));
    assert_eq!((cluster.text("//tmp/l/@type"), cluster.text("//tmp/l&/@type")), ("map_node".into(), "link".into()));
    assert!(!cluster.exists("//tmp/l&/t"));
    cluster.post("link", "target_path=\"//tmp/loop\";link_path=\"//tmp/loop\"").fails_with(500);
    cluster.post("link", "target_path=\"//tmp/loop\";link_path=\"//tmp/loop\";force=%true").ok();
    assert!(!cluster.exists("//tmp/loop") && cluster.exists("//tmp/loop&"));
    cluster.remove("//tmp/l").ok();
    assert!(cluster.exists("//tmp/d/t"));
}

#[test]
fn copy_shares_chunks_and_move_makes_new_ids() {
    let cluster = Cluster::new();
    cluster.table("//tmp/d/t", "", "{a=1}");
    cluster.set("//tmp/d/@expiration_timeout", "600000").ok();
    let (id, created) = (cluster.get("//tmp/d/t/@id"), cluster.get("//tmp/d/t/@creation_time"));
    cluster.post("copy", "source_path=\"//tmp/d\";destination_path=\"//tmp/d/inside\"").fails_saying("descendant");
    cluster.post("copy", "source_path=\"//tmp/d\";destination_path=\"//home/c\"").ok();
    assert_eq!(cluster.get("//home/c/t/@chunk_ids"), cluster.get("//tmp/d/t/@chunk_ids"));
    assert!(cluster.text("//home/c/t/@account") == "sys" && !cluster.exists("//home/c/@expiration_timeout"));

    cluster.post("move", "source_path=\"//tmp/d\";destination_path=\"//home/c\"").fails_with(501);
    cluster.post("move", "source_path=\"//tmp/d\";destination_path=\"//home/c\";force=%true").ok();
    assert!(!cluster.exists("//tmp/d") && cluster.get("//home/c/t/@id") != id);
    assert_eq!((cluster.get("//home/c/t/@creation_time"), cluster.read("//home/c/t")), (created, rows("{a=1}")));
    cluster.remove("//home/c").ok();
    eventually("the chunk file is deleted", || cluster.chunk_files().is_empty());
}

#[test]
fn only_access_to_the_node_itself_or_a_lock_puts_off_expiration() {
    let cluster = Cluster::new();
    let holder = cluster.begin();
    cluster.create("map_node", "//tmp/locked", "").ok();
    holder.lock("//tmp/locked", "mode=shared").ok();
    cluster.set("//tmp/locked/@expiration_time", "\"2001-01-01T00:00:00Z\"").ok();
    for name in ["touched", "parent"] {
        cluster.set(&format!("//tmp/{name}"), "<expiration_timeout=1500>{child=1}").ok();
    }
    eventually("the directory expires", || {
        assert!(cluster.exists("//tmp/touched/@id"));
        !cluster.exists("//tmp/parent/child")
    });
    std::thread::sleep(Duration::from_millis(100));
    assert!(cluster.exists("//tmp/touched") && cluster.exists("//tmp/locked"));
    holder.abort();
    eventually("the unlocked directory expires", || !cluster.exists("//tmp/locked"));
}
