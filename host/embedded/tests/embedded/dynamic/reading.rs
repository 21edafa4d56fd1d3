//! Lookups, queries, `read_table` and retention.

use super::*;

#[test]
fn a_lookup_is_a_put_that_skips_absent_keys_unless_asked() {
    let cluster = keyed("");
    cluster.insert("{k=1;a=x};{k=2;a=y}").ok();
    assert_eq!(cluster.query("lookup_rows", "path=\"//tmp/t\"").status, 405);
    let lookup = |parameters| rows(cluster.send("lookup_rows", parameters, "{k=2};{k=7};{k=1};{k=2}").ok().body);
    assert_eq!(lookup("column_names=[a]"), rows("{a=y};{a=x};{a=y}"));
    assert_eq!(lookup("column_names=[a];keep_missing_rows=%true"), rows("{a=y};#;{a=x};{a=y}"));
    cluster.put("lookup_rows", "path=\"//tmp/t{a}\"", "{k=1}").fails_saying("Columns and ranges");
}

#[test]
fn read_table_misses_unflushed_rows_and_refuses_row_indexes() {
    let cluster = keyed("");
    cluster.insert("{k=1};{k=2};{k=3}").ok();
    assert_eq!((cluster.read(T), cluster.get("//tmp/t/@chunk_row_count")), (vec![], y("0")));
    assert!(!cluster.exists("//tmp/t/@row_count"));
    let at = cluster.timestamp();
    cluster.read_as(&format!("<timestamp={at}u>{T}"), "yson").fails_with(313);
    cluster.switch("freeze_table", T, "frozen");
    assert_eq!(cluster.read("//tmp/t{k}[2:]"), rows("{k=2};{k=3}"));
    assert_eq!(cluster.read("//tmp/t{k}[:2,3]"), rows("{k=1};{k=3}"));
    cluster.read_as("//tmp/t[#1:]", "yson").fails_saying("not supported for sorted dynamic tables");
    cluster.switch("unfreeze_table", T, "mounted");
    cluster.send("delete_rows", "", "{k=1}").ok();
    assert_eq!(cluster.read(T).len(), 3);
    assert!(cluster.get("//tmp/t/@unflushed_timestamp").as_u64().unwrap() > at);
}

#[test]
fn with_readable_stores_only_a_timestamp_holds_the_content_still() {
    let cluster = keyed("enable_dynamic_store_read=%true");
    cluster.insert("{k=1}").ok();
    let (at, reader) = (cluster.timestamp(), cluster.begin());
    reader.lock(T, "mode=snapshot").ok();
    cluster.insert("{k=2}").ok();
    assert_eq!(reader.read(T).len(), 2);
    assert_eq!(reader.read(&format!("<timestamp={at}u>{T}")).len(), 1);
}

#[test]
fn queries_filter_order_and_fail_rather_than_stop_short() {
    let cluster = keyed("");
    cluster.insert(r#"{k=1;a=x};{k=2;a="y'\"z"};{k=3;a=x;b=1};{k=4}"#).ok();
    for (clause, keys) in [
        ("where (k, a) > (1, \"x\") order by k limit 2", "{k=2};{k=3}"),
        ("WHERE k >= {low} AND k < 4u and `a` = 'x'", "{k=3}"),
        (r#"where a = 'y\'"z'"#, "{k=2}"),
        ("where k in (4, 1, 9)", "{k=1};{k=4}"),
        ("where b != null", "{k=3}"),
    ] {
        let reply = cluster.select(&format!("k from [//tmp/t] {clause}"), "placeholder_values={low=2}");
        assert_eq!(rows(reply.ok().body), rows(keys), "{clause}");
    }
    cluster.select("* from [//tmp/t] order by k", "").fails_saying("without LIMIT");
    cluster.select("* from [//tmp/t] where k = \"1\"", "").fails_saying("Type mismatch");
    cluster.select("sum(k) from [//tmp/t]", "").fails_saying("does not implement");
    cluster.select("* from [//tmp/t] where a = 'q'", "input_row_limit=3").fails_with(1709);
    cluster.select("* from [//tmp/t] where k > 1", "input_row_limit=4;output_row_limit=2").fails_with(1710);
}

#[test]
fn keys_order_by_raw_bytes_with_nulls_first() {
    let cluster = Cluster::new();
    cluster.mounted(T, "[{name=k;type=string;sort_order=ascending};{name=v;type=any}]", "");
    cluster.insert(r#"{k=a};{k="\xc3\xa9"};{k=B};{k=#};{k=""};{k=ab}"#).ok();
    let keys = cluster.all().into_iter().map(|row| row.get("k").unwrap().clone());
    assert_eq!(Node::list(keys), y(r#"[#;"";B;a;ab;"\xc3\xa9"]"#));
}

#[test]
fn only_the_full_ttl_recipe_expires_cells_and_only_at_compaction() {
    let cluster = keyed("min_data_ttl=0;max_data_ttl=0");
    let compact = || {
        let before = cluster.get("//tmp/t/@retained_timestamp");
        cluster.set("//tmp/t/@forced_compaction_revision", "1").ok();
        cluster.post("remount_table", "path=\"//tmp/t\"").ok();
        eventually("it compacts", || cluster.get("//tmp/t/@retained_timestamp") != before);
    };
    cluster.insert("{k=1;a=old};{k=2;a=old}").ok();
    let (written, at) = (std::time::Instant::now(), cluster.timestamp());
    compact();
    assert_eq!(cluster.all().len(), 2);
    cluster.send("lookup_rows", &format!("timestamp={at}u"), "{k=1}").fails_with(313);

    std::thread::sleep(std::time::Duration::from_secs(3));
    cluster.set("//tmp/t/@min_data_versions", "0").ok();
    cluster.post("remount_table", "path=\"//tmp/t\"").ok();
    assert_eq!(cluster.all().len(), 2);
    cluster.set("//tmp/t/@max_data_ttl", &written.elapsed().as_millis().to_string()).ok();
    cluster.send("insert_rows", "update=%true", "{k=1;b=1}").ok();
    compact();
    assert_eq!(cluster.all(), rows("{k=1;a=#;b=1}"));
}
