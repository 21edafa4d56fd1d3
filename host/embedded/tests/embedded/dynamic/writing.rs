//! Inserts, deletes and tablet transactions.

use ytferry_embedded::Options;

use super::*;

const TABLET: &str = "type=tablet;sticky=%true;timeout=60000";

#[test]
fn an_insert_nulls_what_it_omits_and_equal_keys_merge() {
    let cluster = keyed("");
    cluster.insert("{k=2;a=x;b=1};{k=1;a=first};{k=1;b=2};{a=keyless}").ok();
    assert_eq!(cluster.all(), rows("{k=#;a=keyless;b=#};{k=1;a=#;b=2};{k=2;a=x;b=1}"));
    cluster.send("insert_rows", "update=%true", "{k=2;b=5};{k=3;a=y};{k=3;b=6}").ok();
    cluster.send("insert_rows", "update=%true", "{k=2}").fails_saying("non-key column");
    cluster.send("delete_rows", "", "{k=#};{k=1};{k=99}").ok();
    cluster.send("delete_rows", "", "{k=2;a=x}").fails_with(307);
    assert_eq!(cluster.all(), rows("{k=2;a=x;b=5};{k=3;a=y;b=6}"));
    cluster.write(T, "{k=4}").fails_saying("dynamic table");
}

#[test]
fn a_bad_row_fails_its_whole_request() {
    let cluster = Cluster::new();
    let schema = "[{name=k;type=double;sort_order=ascending};{name=n;type=int8;required=%true};{name=s;type=utf8}]";
    cluster.mounted(T, schema, "");
    let long = |bytes| Node::from("x".repeat(bytes));
    for (row, code) in [
        ("{k=1;n=1}".to_owned(), 307),
        ("{k=1.;n=128}".to_owned(), 307),
        ("{k=1.;n=1;other=1}".to_owned(), 307),
        (r#"{k=1.;n=1;s="\xff"}"#.to_owned(), 307),
        ("{k=1.}".to_owned(), 323),
        ("{k=%nan;n=1}".to_owned(), 325),
        (format!("{{k=1.;n=1;s={}}}", long((16 << 20) + 1)), 326),
    ] {
        cluster.insert(format!("{{k=0.;n=0}};{row}")).fails_with(code);
    }
    assert_eq!(cluster.all(), []);
    cluster.insert(format!("{{k=-0.;n=1u;s={}}}", long(16 << 20))).ok();
    assert_eq!(rows(cluster.send("lookup_rows", "column_names=[n]", "{k=0.}").ok().body), rows("{n=1}"));
}

#[test]
fn a_transaction_takes_100_000_rows_and_sorted_rows_keep_their_frames() {
    let cluster = Cluster::new();
    cluster.mounted(T, NUMBERED, "");
    let (body, encoding) = (container(&numbered_rows(0..100_000), 1 << 20), [("Content-Encoding", "z-zstd_3")]);
    let insert =
        |client: &Client, body: &[u8]| client.command("PUT", "insert_rows", "path=\"//tmp/t\"", &encoding, body);
    insert(&cluster, &body).ok();
    let stored = std::fs::read(&cluster.chunk_files()[0]).unwrap();
    assert_eq!(stored[2..4096], body[2..4096]);
    assert_eq!(cluster.lookup("{k=99999};{k=100000};{k=54321};{k=0}").len(), 3);
    cluster.insert(numbered_rows(0..100_001)).fails_with(1717);
    let transaction = cluster.begin_with(TABLET);
    insert(&transaction, &body).ok();
    transaction.insert("{k=-1}").ok();
    transaction.post("commit_transaction", "").fails_with(1717);
}

#[test]
fn atomicity_must_match_the_table() {
    let cluster = keyed("atomicity=none");
    cluster.insert("{k=1}").fails_saying("atomicity");
    cluster.send("insert_rows", "atomicity=none", "{k=1}").ok();
    cluster.mounted("//tmp/full", KEYED, "");
    cluster.put("insert_rows", "path=\"//tmp/full\";atomicity=none", "{k=1}").fails_saying("atomicity");
}

#[test]
fn a_tablet_transaction_sees_its_start_and_conflicts_only_at_commit() {
    let cluster = keyed("");
    cluster.mounted("//tmp/other", KEYED, "");
    let [first, second, apart, dropped] = [(); 4].map(|()| cluster.begin_with(TABLET));
    first.insert("{k=1;a=old};{k=3}").ok();
    first.insert("{k=1;a=first}").ok();
    second.put("insert_rows", "path=\"//tmp/other\"", "{k=1}").ok();
    second.send("delete_rows", "", "{k=1}").ok();
    apart.insert("{k=2}").ok();
    dropped.insert("{k=4}").ok();
    assert_eq!((first.all(), cluster.all()), (vec![], vec![]));
    first.commit();
    assert_eq!(second.lookup("{k=1}"), []);
    second.post("commit_transaction", "").fails_with(1700);
    apart.commit();
    dropped.abort();
    dropped.post("commit_transaction", "").fails_with(11000);
    assert_eq!(cluster.all(), rows("{k=1;a=first;b=#};{k=2;a=#;b=#};{k=3;a=#;b=#}"));
    assert_eq!(cluster.select("* from [//tmp/other]", "").ok().body, b"");
}

#[test]
fn only_its_own_proxy_knows_a_tablet_transaction() {
    let cluster = Cluster::with(Options { control_proxy: true, ..Options::default() });
    let hosts: Vec<String> = serde_json::from_slice(&cluster.http("GET", "/hosts", &[], b"").ok().body).unwrap();
    let data_proxy = Client::new(&hosts[0], "secret");
    cluster.mounted(T, KEYED, "");
    let lapsed = data_proxy.begin_with("type=tablet;sticky=%true;timeout=0");
    for stranger in [cluster.begin_with(TABLET), data_proxy.begin(), lapsed] {
        data_proxy
            .send("insert_rows", &format!("transaction_id={:?}", stranger.transaction_id()), "{k=1}")
            .fails_with(11000);
    }
}

#[test]
fn the_cluster_computes_and_aggregates_columns() {
    let cluster = Cluster::new();
    let hash = r#"{name=h;type=uint64;sort_order=ascending;expression="farm_hash([k]) % 1000"}"#;
    let schema = format!("[{hash};{{name=k;type=string;sort_order=ascending}};{{name=n;type=int64;aggregate=sum}}]");
    cluster.mounted(T, &schema, "");
    cluster.insert("{h=1u;k=a}").fails_saying("computed automatically");
    cluster.insert("{k=a;n=1};{k=b;n=1}").ok();
    cluster.send("insert_rows", "aggregate=%true", "{k=a;n=2};{k=a;n=3};{k=a}").ok();
    cluster.send("delete_rows", "", "{k=b}").ok();
    cluster.table("//tmp/static", &schema, "{k=a;n=6}");
    assert_eq!(cluster.lookup("{k=a};{k=b}"), cluster.read("//tmp/static"));
    assert!(cluster.all()[0].get("h").unwrap().as_u64().unwrap() < 1000);
}

#[test]
fn a_keyless_schema_makes_queues() {
    let cluster = Cluster::new();
    cluster.mounted(T, "[{name=v;type=int64}]", "tablet_count=2;enable_dynamic_store_read=%true");
    cluster.insert(r#"{v=1;"$tablet_index"=1};{v=2;"$tablet_index"=0};{v=1;"$tablet_index"=1}"#).ok();
    cluster.insert(r#"{v=3;"$tablet_index"=1}"#).ok();
    cluster.insert(r#"{v=3;"$tablet_index"=2}"#).fails_saying("Invalid tablet index");
    for command in ["lookup_rows", "delete_rows"] {
        cluster.send(command, "", "{v=1}").fails_with(1716);
    }
    assert_eq!(cluster.read(T), rows("{v=2};{v=1};{v=1};{v=3}"));
    cluster.read_as("//tmp/t[#1:]", "yson").fails_saying("tablet_index");
    assert_eq!(cluster.read("<ranges=[{lower_limit={tablet_index=1;row_index=1}}]>//tmp/t"), rows("{v=1};{v=3}"));
    cluster.post("trim_rows", "path=\"//tmp/t\";tablet_index=1;trimmed_row_count=2").ok();
    let kept = cluster.select("[$row_index], v from [//tmp/t] where [$tablet_index] = 1", "").ok().body;
    assert_eq!(rows(kept), rows(r#"{"$row_index"=2;v=3}"#));
}
