use super::{KEYED, MODES, TABLE, World, last_of_each, numbered_csv};
use crate::support::{Gate, node, rows};

#[test]
fn the_last_row_of_a_key_wins_across_batches_and_ranges() {
    let world = World::new();
    world.scratch.write("in.csv", numbered_csv(6000, 700));
    for mode in MODES {
        let keys = format!(
            "{mode}; key_columns=[id]; cleanup_policy=drop; range_size=9000; batch_rows=100; parallel_writes=32"
        );
        let report = world.load("dynamic", "in.csv", &keys).succeeds().report;
        assert_eq!(world.served(), last_of_each(6000, 700));
        assert_eq!((&report["rows"], world.cluster.list("//home")), (&6000.into(), vec!["t".into()]));
        assert!(mode == MODES[0] || report["counts"]["superseded_rows"] == 5300);
    }
}

#[test]
fn a_request_waits_for_a_stalled_one_that_shares_its_key() {
    let world = World::new();
    let gate = Gate::new(&world.cluster.url(), "/insert_rows", 0);
    let keys = "key_columns=[id]; batch_rows=1; proxy_discovery=%false; cleanup_policy=disabled";
    world.dynamic_table(&format!("schema={KEYED}"), "");
    let running =
        world.load_csv("dynamic", "id,v\n1,old\n1,new\n", keys).arg(&format!("--set=proxy={}", gate.url)).start();
    gate.wait_until_holding();
    gate.open();
    gate.cut_held();
    assert_eq!(running.wait().exited(0).report["retries"], 1);
    assert_eq!(world.served(), rows("{id=1;v=new}"));
}

#[test]
fn back_pressure_slows_the_load_down_and_loses_nothing() {
    let world = World::new();
    let gate = Gate::new(&world.cluster.url(), "/insert_rows", 2);
    let keys = "key_columns=[id]; batch_rows=10; proxy_discovery=%false";
    let running =
        world.load_csv("dynamic", &numbered_csv(300, 300), keys).arg(&format!("--set=proxy={}", gate.url)).start();
    gate.wait_until_holding();
    gate.open();
    gate.refuse_held(r#"{"code": 1703, "message": "Too many stores in tablet, all writes disabled"}"#);
    let report = running.wait().exited(0).report;
    assert!(report["counts"]["writes_slowed_down"].as_u64().unwrap() > 0);
    assert_eq!(world.served(), last_of_each(300, 300));
}

#[test]
fn a_proxy_that_has_the_old_schema_in_its_cache_is_waited_for() {
    let world = World::new();
    world.load_csv("dynamic", "id,v\n1,a\n", "key_columns=[id]").succeeds();
    let gate = Gate::new(&world.cluster.url(), "/insert_rows", 0);
    let keys = "key_columns=[id]; cleanup_policy=disabled; proxy_discovery=%false";
    let running = world.load_csv("dynamic", "id,v,w\n1,b,c\n", keys).arg(&format!("--set=proxy={}", gate.url)).start();
    gate.wait_until_holding();
    gate.open();
    gate.refuse_held(r#"{"code": 307, "message": "No column w in table schema"}"#);
    running.wait().exited(0);
    assert_eq!(world.served(), rows("{id=1;v=b;w=c}"));
}

#[test]
fn settings_and_sharding_reach_the_table() {
    let world = World::new();
    for mode in MODES {
        let settings = "ttl=\"30d\"; atomicity=none; in_memory_mode=compressed; optimize_for=scan; attributes={note=1}";
        let keys =
            format!("{mode}; cleanup_policy=drop; key_columns=[id; v]; hash_columns=[id]; tablet_count=4; {settings}");
        world.load_csv("dynamic", &numbered_csv(40, 40), &keys).succeeds();
        for (key, value) in [
            ("max_data_ttl", "2592000000"),
            ("min_data_versions", "0"),
            ("atomicity", "none"),
            ("in_memory_mode", "compressed"),
            ("optimize_for", "scan"),
            ("note", "1"),
            ("tablet_count", "4"),
            ("key_columns", "[__hash; id; v]"),
            ("schema/3/name", "__dummy"),
        ] {
            assert_eq!(world.cluster.get(&format!("//home/t/@{key}")), node(value), "{key} with {mode}");
        }
        assert_eq!(world.served().len(), 40);
        world.cluster.remove(TABLE);
    }
}

#[test]
fn a_kept_table_is_migrated_and_loses_nothing() {
    let world = World::new();
    let schema = "schema=[{name=id; type=int32; sort_order=ascending}; {name=v; type=utf8}; {name=theirs; type=int64}]";
    let source = "source={type=files; url=\"in.csv\"; schema=[{name=id; type=int64}; {name=v; type=utf8}; {name=new; type=double}]}";
    world.scratch.write("in.csv", "id,v,new\n1,b,0.5\n5000000000,c,1\n");
    for mode in MODES {
        world.dynamic_table(schema, "{id=1;v=a;theirs=7};{id=2;v=a}");
        let load = |keys| world.spec("dynamic", &format!("{source}; output_table_path={TABLE:?}; {mode}; {keys}"));
        load("").fails(2, "already holds rows");
        load("cleanup_policy=disabled; schema_migration=%false").fails(1, "add the column `new`");
        load("cleanup_policy=disabled; key_columns=[v]").fails(1, "its key is [id]");
        load("cleanup_policy=disabled")
            .arg("--dry-run")
            .succeeds()
            .said("would widen the column `id`")
            .said("would add the column `new`");
        assert_eq!(world.served(), rows("{id=1;v=a;theirs=7};{id=2;v=a;theirs=#}"));

        load("cleanup_policy=disabled; ttl=\"1h\"").succeeds();
        let expected = "{id=1;v=b;theirs=7;new=0.5};{id=2;v=a;theirs=#;new=#};{id=5000000000;v=c;theirs=#;new=1.0}";
        assert_eq!((world.served(), world.cluster.get("//home/t/@max_data_ttl")), (rows(expected), node("3600000")));
    }
}

#[test]
fn rows_that_others_write_during_a_load_via_static_stay() {
    let world = World::new();
    world.dynamic_table(&format!("schema={KEYED}"), "{id=1;v=old}");
    let gate = Gate::new(&world.cluster.url(), "/read_table", 0);
    let keys = "load_mode=via_static; cleanup_policy=disabled; proxy_discovery=%false";
    let running = world.load_csv("dynamic", "id,v\n1,new\n", keys).arg(&format!("--set=proxy={}", gate.url)).start();
    gate.wait_until_holding();
    world.insert("{id=2;v=theirs}");
    gate.open();
    gate.cut_held();
    running.wait().exited(0);
    assert_eq!(world.served(), rows("{id=1;v=new};{id=2;v=theirs}"));
}

#[test]
fn a_variant_gains_alternatives_and_an_incompatible_type_is_refused() {
    let world = World::new();
    let schema = |members| {
        format!(
            "[{{name=id; type=int64; sort_order=ascending}}; {{name=v; type_v3={{type_name=variant; members=[{members}]}}}}]"
        )
    };
    world.dynamic_table(&format!("schema={}", schema("{name=red; type=void}")), "{id=1;v=[red;#]}");
    world.scratch.write("in.yson", "{id=2;v=[blue;#]}");
    let load = |schema: String| {
        let source = format!("source={{type=files; url=\"in.yson\"; schema={schema}}}");
        world.spec("dynamic", &format!("{source}; output_table_path={TABLE:?}; cleanup_policy=disabled"))
    };
    load(schema("{name=blue; type=void}")).fails(1, "its column `v` is");
    load(schema("{name=red; type=void}; {name=blue; type=void}")).succeeds();
    assert_eq!(world.served(), rows("{id=1;v=[0;#]};{id=2;v=[1;#]}"));
}
