//! `concatenate`.

use crate::harness::*;

fn concatenate(client: &Client, sources: &str, destination: &str) -> Reply {
    let sources: String = sources.chars().map(|name| format!("\"//tmp/{name}\";")).collect();
    client.post("concatenate", &format!("source_paths=[{sources}];destination_path={destination:?}"))
}

fn keys(client: &Client, path: &str) -> String {
    client.read(path).iter().map(|row| row.get("k").unwrap().to_string()).collect()
}

#[test]
fn a_sorted_destination_reorders_chunks_and_refuses_overlap() {
    let cluster = Cluster::new();
    for (name, rows) in [("a", "{k=1};{k=2}"), ("b", "{k=2};{k=5}"), ("c", "{k=3}"), ("d", "")] {
        cluster.table(&format!("//tmp/{name}"), NUMBERED, rows);
    }
    let outer = cluster.begin();
    let inner = outer.begin();
    concatenate(&inner, "ba", "//tmp/d").ok();
    inner.commit();
    assert_eq!((keys(&outer, "//tmp/d"), keys(&cluster, "//tmp/d")), ("1225".into(), String::new()));
    outer.commit();
    concatenate(&cluster, "bc", "//tmp/d").fails_with(301);
    concatenate(&cluster, "c", "<append=%true>//tmp/d").fails_with(301);

    cluster.table("//tmp/u", &format!("<unique_keys=%true>{NUMBERED}"), "{k=1}");
    concatenate(&cluster, "c", "//tmp/u").fails_with(307);
    concatenate(&cluster, "uu", "//tmp/u").fails_with(306);
    cluster.table("//tmp/n", "[{name=k;type=int64};{name=v;type=string}]", "{k=0}");
    concatenate(&cluster, "n", "//tmp/d").fails_with(307);
    concatenate(&cluster, "ca", "<append=%true>//tmp/n").ok();
    assert_eq!(keys(&cluster, "//tmp/n"), "0312");
}

#[test]
fn a_weak_destination_is_never_sorted_and_a_weak_source_enters_no_strict_table() {
    let cluster = Cluster::new();
    cluster.table("//tmp/a", "[{name=k;type=int64;sort_order=ascending};{name=b;type=string;group=g}]", "{k=1}");
    cluster.table("//tmp/w", "", "");
    cluster.table("//tmp/x", "", "");
    concatenate(&cluster, "aa", "//tmp/w").ok();
    assert_eq!(
        (cluster.text("//tmp/w/@schema_mode"), cluster.text("//tmp/w/@schema/0/name")),
        ("strong".into(), "b".into())
    );
    assert!(cluster.get("//tmp/w/@sorted") == y("%false") && !cluster.exists("//tmp/w/@schema/0/group"));
    concatenate(&cluster, "a", "<append=%true>//tmp/x").ok();
    assert_eq!(cluster.text("//tmp/x/@schema_mode"), "weak");
    concatenate(&cluster, "x", "//tmp/w").fails_with(316);
}

#[test]
fn files_are_joined_but_not_with_tables_and_never_on_a_retry() {
    let cluster = Cluster::new();
    for name in ["a", "b"] {
        cluster.create("file", &format!("//tmp/{name}"), "").ok();
        cluster.put("write_file", &format!("path=\"//tmp/{name}\";compute_md5=%true"), name).ok();
    }
    concatenate(&cluster, "ba", "<append=%true>//tmp/a").ok();
    assert!(cluster.query("read_file", "path=\"//tmp/a\"").text() == "aba" && !cluster.exists("//tmp/a/@md5"));
    cluster.table("//tmp/t", "", "");
    concatenate(&cluster, "t", "//tmp/a").fails_saying("Invalid type");
    concatenate(&cluster, "a", "//tmp/missing").fails_with(500);
    cluster
        .post("concatenate", "source_paths=[];destination_path=\"//tmp/a\";retry=%true")
        .fails_saying("not retriable");
}
