//! Dynamic tables in `remote_copy`, `s3_export` and `s3_restore`.

use ytferry_engine::block;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{self, Node};
use ytferry_yt::{Atomicity, Insert, TabletState};

use crate::remote_copy::{MASK, Pair, SCHEMA, awkward_rows};
use crate::support::{Cluster, Gate, Invocation, node, rows};

const D: &str = "//home/d";
const READABLE: &str = "enable_dynamic_store_read=%true";
const FREEZE: &str = "allow_freeze=%true";
const KEYED: &str = "[{name=k; type=string; sort_order=ascending}; {name=v; type=int64}]";

fn mounted(cluster: &Cluster, path: &str, schema: &str, attributes: &str, rows: &str) {
    cluster.create("table", path, &format!("dynamic=%true; schema={schema}; {attributes}"));
    bring(cluster, path, TabletState::Mounted);
    insert(cluster, path, rows);
}

fn bring(cluster: &Cluster, path: &str, state: TabletState) {
    cluster.wait(cluster.client.bring_tablets_to(&Path::new(path), state));
}

fn insert(cluster: &Cluster, path: &str, rows: &str) {
    let atomicity: Atomicity = yson::from_node(&cluster.get(&format!("{path}/@atomicity"))).unwrap();
    let (rows, how) = (block::once(rows.to_owned()), Insert { atomicity, update: false });
    cluster.wait(cluster.client.insert_rows(&Path::new(path), &"yson".into(), rows, how));
}

/// It works only on a dynamic table that is mounted or frozen.
#[track_caller]
fn select(cluster: &Cluster, path: &str) -> Vec<Node> {
    let query = format!("* from [{path}]");
    cluster.wait(cluster.client.select_rows(&query, Default::default(), None)).into_iter().map(Node::from).collect()
}

#[track_caller]
fn assert_back(pair: &Pair, original: &str, copy: &str, attributes: &[&str]) {
    assert_eq!(select(&pair.west, copy), select(&pair.east, original));
    assert_eq!(pair.west.get(&format!("{copy}/@tablet_state")), node("mounted"));
    assert!(!pair.east.exists(&format!("{original}/@ytferry_frozen")));
    assert!(!pair.west.exists(&format!("{copy}/@ytferry_frozen")));
    for name in attributes.iter().chain(&["schema", "atomicity", "enable_dynamic_store_read", "tablet_count"]) {
        assert_eq!(pair.west.get(&format!("{copy}/@{name}")), pair.east.get(&format!("{original}/@{name}")), "{name}");
    }
}

/// East's table [`D`] has three tablets and 200 unflushed rows.
fn pair(attributes: &str) -> Pair {
    let pair = Pair::new();
    mounted(&pair.east, D, SCHEMA, &format!("pivot_keys=[[];[50u];[900u]]; {attributes}"), &awkward_rows(0..200));
    pair
}

fn export(pair: &Pair, input: &str, keys: &str) -> Invocation {
    let proxy = pair.east.url();
    pair.scratch.spec(&format!("type=s3_export; proxy={proxy:?}; input_paths=[{input:?}]; output_url=archive; {keys}"))
}

fn restore(pair: &Pair, proxy: &str, path: &str, keys: &str) -> Invocation {
    let input = format!("archive{}", &path[1..]);
    pair.scratch.spec(&format!("type=s3_restore; proxy={proxy:?}; input_url={input:?}; output_path={path:?}; {keys}"))
}

#[test]
fn a_live_table_arrives_whole_mounted_and_with_its_settings() {
    let pair = pair(&format!("{READABLE}; max_data_ttl=99000000; optimize_for=scan"));
    pair.west.create_table(D, "acl=[{action=deny; subjects=[users]; permissions=[read]}]", "{old=1}");
    let acl = pair.west.get("//home/d/@acl");
    let outcome = pair.copy(D, D, "range_size=20000").succeeds();
    assert_eq!((&outcome.report["route"], &outcome.report["rows"]), (&"relay".into(), &200.into()));
    assert_back(&pair, D, D, &["pivot_keys", "max_data_ttl", "optimize_for"]);

    insert(&pair.east, D, &awkward_rows(1000..1003));
    pair.copy(D, D, "").succeeds();
    assert_back(&pair, D, D, &[]);
    assert_eq!((pair.west.get("//home/d/@acl"), pair.west.list("//home")), (acl, vec!["d".to_owned()]));
    pair.copy("//home/t", D, "route=relay").fails(1, "is a dynamic table");
}

#[test]
fn rows_written_during_the_copy_are_in_none_of_its_ranges() {
    let pair = pair(READABLE);
    let (before, gate) = (select(&pair.east, D), Gate::new(&pair.west.url(), "/write_table", 1));
    let copy = pair.copy(D, D, "range_size=20000; max_streams=1; proxy_discovery=%false");
    let running = copy.arg("--set").arg(&format!("proxy={:?}", gate.url)).start();
    gate.wait_until_holding();
    insert(&pair.east, D, "{id=199u; point={y=1; x=[]}}; {id=5000u; point={y=1; x=[]}}");
    gate.open();
    gate.cut_held();
    running.wait().exited(0);
    assert_eq!(select(&pair.west, D), before);
}

#[test]
fn a_table_without_a_complete_cut_fails_unless_it_may_be_frozen() {
    let pair = Pair::new();
    for (name, schema, attributes, reason) in [
        ("plain", KEYED, String::new(), "unflushed rows"),
        ("loose", KEYED, format!("{READABLE}; atomicity=none"), "@atomicity is none"),
        ("brief", KEYED, format!("{READABLE}; min_data_ttl=0"), "@min_data_ttl of 0"),
        ("queue", "[{name=k; type=string}; {name=v; type=int64}]", READABLE.to_owned(), "it is ordered"),
    ] {
        let path = &format!("//home/{name}");
        mounted(&pair.east, path, schema, &attributes, "{k=b; v=1}; {k=a}; {v=3}");
        let revision = pair.east.get(&format!("{path}/@revision"));
        pair.copy(path, path, "").fails(1, reason).said("allow_freeze");
        let plan = pair.copy(path, path, FREEZE).arg("--dry-run").succeeds();
        assert!(format!("{}{}", plan.stderr, String::from_utf8_lossy(&plan.stdout)).contains("freeze"));
        assert!(!pair.west.exists(path) && pair.east.get(&format!("{path}/@revision")) == revision);

        pair.copy(path, path, FREEZE).succeeds();
        assert_back(&pair, path, path, &["tablet_state"]);
    }
}

#[test]
fn a_table_at_rest_or_wholly_flushed_needs_no_freeze_and_stays_as_it_is() {
    let pair = pair("");
    for state in [TabletState::Frozen, TabletState::Unmounted, TabletState::Mounted] {
        bring(&pair.east, D, state);
        pair.copy(D, &format!("//home/{state}"), "").succeeds();
        assert_eq!(pair.east.get("//home/d/@tablet_state"), node(&state.to_string()));
        assert_eq!(select(&pair.west, &format!("//home/{state}")).len(), 200);
    }
}

#[test]
fn a_rerun_unfreezes_the_source_that_a_killed_run_left_frozen() {
    let pair = pair("");
    let gate = Gate::new(&pair.east.url(), "/unfreeze_table", 0);
    let running = pair.copy(D, D, &format!("{FREEZE}; source_proxy={:?}; proxy_discovery=%false", gate.url)).start();
    gate.wait_until_holding();
    running.signal("KILL");
    assert_eq!(pair.east.get("//home/d/@tablet_state"), node("frozen"));
    pair.copy(D, D, FREEZE).succeeds();
    assert_back(&pair, D, D, &["tablet_state"]);
}

#[test]
fn the_copy_is_dynamic_for_as_long_as_its_key_survives() {
    let pair = pair(READABLE);
    pair.copy("//home/d[10u:20u]", "//home/part", MASK).succeeds();
    assert_eq!(select(&pair.west, "//home/part").len(), 10);
    pair.copy("//home/d{score}[7u]", "//home/scores", "").succeeds().said("is static");
    assert_eq!(pair.west.read_table("//home/scores"), rows("{score=%nan}"));
    pair.copy("//home/d[#1:]", "//home/x", "").fails(1, "its rows have no numbers");
    pair.copy("//home/d[1:]", "//home/x", "").fails(1, "an unsigned number ends in u");
}

#[test]
fn the_native_route_takes_a_frozen_table_into_an_unmounted_one() {
    let pair = pair("atomicity=none");
    pair.west.create("table", D, &format!("dynamic=%true; schema={SCHEMA}; pivot_keys=[[];[1u];[2u]]; atomicity=none"));
    bring(&pair.east, D, TabletState::Frozen);
    pair.copy(D, D, "route=native").succeeds();
    assert_back(&pair, D, D, &[]);
}

#[test]
fn an_archive_follows_the_rows_and_gives_back_a_dynamic_table() {
    let (pair, tree) = (Pair::new(), "//home/tree");
    let (table, hashed, west) = ("//home/tree/d", "//home/tree/hashed", pair.west.url());
    mounted(&pair.east, table, SCHEMA, "pivot_keys=[[];[50u]]; note=1", &awkward_rows(0..200));
    let hash = r#"{name=h; type=uint64; sort_order=ascending; expression="farm_hash(k)"}"#;
    mounted(&pair.east, hashed, &format!("[{hash}; {}", &KEYED[1..]), READABLE, "{k=a; v=1}; {k=b}");
    export(&pair, tree, "").fails(1, "allow_freeze");
    export(&pair, tree, &format!("{FREEZE}; table_format=skiff; part_size=4000")).succeeds();
    restore(&pair, &west, tree, "").succeeds();
    assert_back(&pair, table, table, &["pivot_keys", "note"]);
    assert_back(&pair, hashed, hashed, &[]);

    insert(&pair.west, hashed, "{k=newer}");
    restore(&pair, &west, tree, "").succeeds().said("restored from this version before");
    assert_eq!(select(&pair.west, hashed).len(), 3);
    insert(&pair.east, hashed, "{k=c}; {k=d}");
    export(&pair, tree, FREEZE).succeeds();
    restore(&pair, &west, tree, "").fails(1, "may hold rows that the archive lacks");
    restore(&pair, &west, tree, "overwrite=%true").succeeds();
    assert_back(&pair, hashed, hashed, &[]);
    pair.scratch.ytferry(&["verify", "spec.yson"]).succeeds();
}

#[test]
fn plain_files_give_back_a_dynamic_table() {
    let (pair, table) = (Pair::new(), "//home/keyed");
    let west = pair.west.url();
    mounted(&pair.east, table, KEYED, &format!("{READABLE}; pivot_keys=[[];[b]]"), "{k=a; v=1}; {k=b}");
    export(&pair, table, "layout=files; format=csv").succeeds();
    restore(&pair, &west, table, "").succeeds();
    assert_back(&pair, table, table, &["pivot_keys"]);
    restore(&pair, &west, table, "").succeeds().said("restored from this version before");

    insert(&pair.east, table, "{k=c}");
    export(&pair, table, "layout=files; format=csv; overwrite=%true").succeeds();
    restore(&pair, &west, table, "").fails(1, "may hold rows");
    restore(&pair, &west, table, "overwrite=%true").succeeds();
    assert_back(&pair, table, table, &[]);
}

#[test]
fn a_restore_killed_at_any_step_of_the_swap_is_finished_by_a_rerun() {
    let pair = pair(READABLE);
    export(&pair, D, "").succeeds();
    let keys = "transaction_timeout=\"1s\"; proxy_discovery=%false";
    for step in ["/alter_table", "/reshard_table", "/move", "/mount_table"] {
        let gate = Gate::new(&pair.west.url(), step, 0);
        let running = restore(&pair, &gate.url, D, keys).start();
        gate.wait_until_holding();
        running.signal("KILL");
        restore(&pair, &pair.west.url(), D, "").succeeds();
        assert_back(&pair, D, D, &["pivot_keys"]);
        assert_eq!(pair.west.list("//home"), ["d"], "{step}");
        pair.west.remove(D);
    }
}

#[test]
fn read_and_loads_take_unflushed_rows_or_refuse() {
    let (pair, path) = (Pair::new(), "//home/plain");
    mounted(&pair.east, D, KEYED, READABLE, "{k=a; v=1}");
    mounted(&pair.east, path, KEYED, "", "{k=a; v=1}");
    let read = |path| pair.scratch.ytferry(&["read", path, "--proxy", &pair.east.url()]);
    assert_eq!(yson::parse_list_fragment(read(D).succeeds().stdout).unwrap(), rows("{k=a; v=1}"));
    read(path).fails(1, "unflushed rows");
    let source = format!("{{type=yt; proxy={:?}; path={path:?}; {FREEZE}}}", pair.east.url());
    let load = format!("type=static_load; proxy={:?}; source={source}; output_table_path={D:?}", pair.west.url());
    pair.scratch.spec(&load).succeeds();
    assert_eq!(pair.west.read_table(D), rows("{k=a; v=1}"));
}

#[test]
fn a_masked_export_shows_no_pivot_key() {
    let (cluster, scratch) = (Cluster::new(), crate::support::Scratch::new());
    mounted(&cluster, D, KEYED, &format!("{READABLE}; pivot_keys=[[]; [\"kim@example.com\"]]"), "{k=a; v=1}");
    let mask = MASK.replace("[email]", "[k]");
    for (keys, manifest) in [
        ("output_url=a", "a/home/d/@manifest.json"),
        ("output_url=b; layout=files; format=json", "b/home/d/_manifest.json"),
    ] {
        let export = format!("type=s3_export; proxy={:?}; input_paths=[{D:?}]; {mask}; {keys}", cluster.url());
        scratch.spec(&export).env("MASK_KEY", "key").succeeds();
        assert!(!std::fs::read_to_string(scratch.path(manifest)).unwrap().contains("kim@"));
    }
}

#[test]
fn a_filtered_copy_shows_no_key_of_a_dropped_row() {
    let pair = Pair::new();
    mounted(&pair.east, D, KEYED, &format!("{READABLE}; pivot_keys=[[]; [kim]]"), "{k=a; v=1}; {k=kim}; {k=z; v=1}");
    pair.copy(D, D, "transforms=[{plugin=filter; options={expression=\"v = 1\"}}]").succeeds();
    assert_eq!(select(&pair.west, D), rows("{k=a; v=1}; {k=z; v=1}"));
    assert!(!pair.west.get("//home/d/@pivot_keys").to_string().contains("kim"));
}

#[test]
fn trimmed_rows_stay_out_of_a_copy() {
    let pair = Pair::new();
    mounted(&pair.east, D, "[{name=v; type=int64}]", "", "{v=1}; {v=2}; {v=3}");
    let trim = ytferry_model::map! { "path" => D, "tablet_index" => 0_i64, "trimmed_row_count" => 2_i64 };
    pair.east.wait(pair.east.client.call(ytferry_yt::Command::mutation("trim_rows", trim)));
    pair.copy(D, D, FREEZE).succeeds();
    assert_eq!(pair.west.read_table(D), rows("{v=3}"));
}

#[test]
fn a_copy_that_cannot_be_mounted_leaves_the_old_table_serving() {
    let pair = pair(READABLE);
    mounted(&pair.west, D, KEYED, "", "{k=old; v=1}");
    let gate = Gate::new(&pair.west.url(), "/mount_table", 0);
    let running = pair.copy(D, D, "proxy_discovery=%false").arg(&format!("--set=proxy={}", gate.url)).start();
    gate.wait_until_holding();
    gate.refuse_held(r#"{"code": 1, "message": "No healthy tablet cells in bundle"}"#);
    running.wait().exited(1).said("No healthy tablet cells");
    assert_eq!(select(&pair.west, D), rows("{k=old; v=1}"));
}
