use ytferry_embedded::Options;

use super::{MASK, Pair, SCHEMA, awkward_rows};
use crate::support::{Cluster, node, rows};

#[test]
fn every_route_copies_rows_schema_and_attributes_in_one_range_or_many() {
    let pair = Pair::new();
    for (route, range_size) in
        [("native", 1000), ("relay", 1000), ("relay", 1 << 20), ("transcode", 4000), ("transcode", 1 << 20)]
    {
        let output = format!("//home/new/{route}{range_size}");
        let keys = format!("route={route}; range_size={range_size}; copy_attributes=%true; attribute_keys=[note]");
        let report = pair.copy("//home/t", &output, &keys).succeeds().report;
        assert_eq!(
            (&report["route"], &report["rows"], &report["status"]),
            (&route.into(), &200.into(), &"completed".into())
        );
        pair.assert_copied("//home/t", &output);
        assert_eq!(pair.west.get(&format!("{output}/@user_attribute_keys")), node("[note]"));
        assert_eq!(pair.west.get(&format!("{output}/@note")), pair.east.get("//home/t/@note"));
    }
    assert_eq!(pair.west.list("//home/new").len(), 5, "staging is removed");
}

#[test]
fn auto_takes_the_cheapest_route_that_works() {
    let pair = Pair::new();
    let route = |input, keys: &str| {
        pair.copy(input, "//home/out", &format!("schema_inference_mode=from_input; {keys}")).succeeds().report
    };
    assert_eq!(route("//home/t", "")["route"], "native");
    assert_eq!(route("//home/t[#0:#5]", "")["route_reason"], "RemoteCopy cannot select rows or columns");
    assert_eq!(route("//home/t", MASK)["route"], "transcode");
    pair.west.remove("//sys/clusters/east");
    assert_eq!(route("//home/t", &format!("source_proxy={:?}", pair.east.url()))["route"], "relay");
    pair.copy("//home/t", "//home/out", "").fails(1, "has no `east` in //sys/clusters").said("add `source_proxy`");
    pair.copy("//home/t{id}", "//home/out", "route=native").fails(2, "the native route cannot work");
}

#[test]
fn a_proxy_without_zstd_turns_auto_into_transcode() {
    let refusing = || Cluster::with(Options { refuse_block_codecs: true, ..Options::default() }, None);
    for pair in [Pair::of(refusing(), Cluster::new()), Pair::of(Cluster::new(), refusing())] {
        pair.copy("//home/t[#0:]", "//home/t", "")
            .succeeds()
            .said("route transcode")
            .said("refuses the z-zstd encoding");
        pair.assert_copied("//home/t", "//home/t");
        pair.copy("//home/t", "//home/t", "route=relay").fails(1, "the relay route cannot work");
    }
}

#[test]
fn control_proxies_hand_data_to_the_hosts_they_list() {
    let control = || Cluster::with(Options { control_proxy: true, ..Options::default() }, None);
    let pair = Pair::of(control(), control());
    pair.copy("//home/t", "//home/t", "route=relay").succeeds();
    pair.assert_copied("//home/t", "//home/t");
}

#[test]
fn selections_give_what_the_cluster_itself_reads() {
    let pair = Pair::new();
    for (index, (selection, sorted)) in [
        ("[#10:#20,#150:]", true),
        ("[#20:#30,#0:#25]", false),
        ("[17u:120u]", true),
        ("[5u,7u,1000u]", true),
        ("[#300:#400]", true),
        ("{id,point}[:100u]", true),
        ("{email}", false),
    ]
    .into_iter()
    .enumerate()
    {
        let (input, output) = (format!("//home/t{selection}"), format!("//home/{index}"));
        pair.copy(&input, &output, "range_size=3000").succeeds();
        assert_eq!(pair.west.read_table(&output), pair.east.read_table(&input), "{selection}");
        assert_eq!(pair.west.get(&format!("{output}/@sorted")), sorted.into(), "{selection}");
    }
    pair.copy("//home/t[5:9]", "//home/out", "").fails(1, "gives an int64 for the key `id`, which is uint64");
    pair.copy("//home/t{id,emial}", "//home/out", "").fails(1, "did you mean `email`?");
    assert!(!pair.west.exists("//home/out"));
}

#[test]
fn several_inputs_keep_their_order() {
    let pair = Pair::new();
    pair.east.create_table("//home/later", &format!("schema={SCHEMA}"), &awkward_rows(500..550));
    pair.copy("//home/later + //home/t", "//home/out", "range_size=3000").succeeds();
    assert_eq!(pair.west.read_table("//home/out"), rows(&(awkward_rows(500..550) + &awkward_rows(0..200))));
    pair.east.create_table("//home/other", "schema=[{name=a; type=int64}]", "{a=1}");
    pair.copy("//home/t + //home/other", "//home/mixed", "").fails(1, "the inputs have different schemas");
}

#[test]
fn more_ranges_than_one_window_keep_their_order() {
    let pair = Pair::new();
    let numbers: String = (0..1050).map(|number| format!("{{n={}}};", number * 7919 % 1050)).collect();
    pair.east.create_table("//home/numbers", "", &numbers);
    let report = pair.copy("//home/numbers", "//home/numbers", "route=relay; range_size=1").succeeds().report;
    assert_eq!(report["ranges"], 1050);
    pair.assert_copied("//home/numbers", "//home/numbers");
}

#[test]
fn weak_tables_stay_weak_and_sorted_ones_sorted() {
    let pair = Pair::new();
    pair.east.create_table("//home/weak", "", "{a=1}; {a=#; b=[1]}; {}");
    pair.east.create("table", "//home/sorted", "");
    pair.east.write_table("<sorted_by=[a]>//home/sorted", "{a=1}; {a=1; b=2}; {a=x}");
    pair.east.create("table", "//home/empty", &format!("schema={SCHEMA}"));
    for route in ["relay", "transcode"] {
        for table in ["//home/weak", "//home/sorted", "//home/empty"] {
            pair.copy(table, table, &format!("route={route}")).succeeds();
            pair.assert_copied(table, table);
        }
    }
    pair.copy("//home/weak", "//home/weak", "route=relay; range_size=1").succeeds();
    pair.assert_copied("//home/weak", "//home/weak");
    let report = pair.copy("//home/sorted", "//home/sorted", "route=relay; range_size=1").succeeds().report;
    assert_eq!(report["counts"]["weak schemas made strong"], 1);
    assert_eq!(pair.west.read_table("//home/sorted"), pair.east.read_table("//home/sorted"));
    assert_eq!(pair.west.get("//home/sorted/@schema"), pair.east.get("//home/sorted/@schema"));
}

#[test]
fn a_schema_mismatch_leaves_the_destination_untouched_until_the_spec_says_which_schema_wins() {
    let pair = Pair::new();
    pair.west.create_table("//home/t", "schema=[{name=id; type=string}]", "{id=old}");
    let id = pair.west.get("//home/t/@id");
    for route in ["auto", "native", "relay", "transcode"] {
        pair.copy("//home/t", "//home/t", &format!("route={route}")).fails(1, "schema");
        assert_eq!(pair.west.read_table("//home/t"), rows("{id=old}"));
    }
    pair.copy("//home/t", "//home/t", "route=relay; schema_inference_mode=from_input; range_size=3000").succeeds();
    pair.assert_copied("//home/t", "//home/t");
    assert_eq!(pair.west.get("//home/t/@id"), id);
}

#[test]
fn structs_keep_their_names_in_a_table_without_their_type() {
    let pair = Pair::new();
    for route in ["relay", "transcode"] {
        pair.copy("//home/t", "//home/weak", &format!("route={route}; schema_inference_mode=from_output")).succeeds();
        assert_eq!(pair.west.get("//home/weak/@schema_mode"), "weak".into());
        assert_eq!(pair.west.read_table("//home/weak"), pair.east.read_table("//home/t"));
    }
    let swapped = SCHEMA.replace("name=y", "name=z");
    pair.copy("//home/t", &format!("<schema={swapped}>//home/out"), "").fails(1, "column `point` is struct<y");
}

#[test]
fn an_append_of_the_same_data_is_applied_once() {
    let pair = Pair::new();
    pair.east.create_table("//home/new", "", &awkward_rows(0..200));
    for keys in ["route=relay", "route=relay; range_size=3000", "route=transcode", "route=native"] {
        pair.west.remove("//home/log");
        pair.west.create_table("//home/log", "", "{old=1}");
        let append = |more| pair.copy("//home/new", "<append=%true>//home/log", &format!("{keys}; {more}")).succeeds();
        append("");
        append("").said("already holds this data");
        assert_eq!(pair.west.get("//home/log/@row_count"), 201.into(), "{keys}");
        append("skip_unchanged=%false");
        assert_eq!(pair.west.get("//home/log/@row_count"), 401.into(), "{keys}");
    }
}

#[test]
fn files_are_copied_and_joined() {
    let pair = Pair::new();
    let bytes: Vec<u8> = (0..100_000_u32).map(|index| (index * 31 % 251) as u8).collect();
    pair.east.create_file("//home/f", &bytes);
    for keys in ["route=native", "route=relay", "route=relay; range_size=30000", "route=transcode"] {
        pair.copy("//home/f", "//home/f", keys).succeeds();
        assert!(pair.west.read_file("//home/f") == bytes, "{keys}");
    }
    pair.copy("//home/f + //home/f", "<append=%true>//home/f", "").succeeds();
    assert!(pair.west.read_file("//home/f") == bytes.repeat(3));
    pair.copy("//home/t", "//home/f", "").fails(1, "is a file, so a table cannot replace it");
}

#[test]
fn mask_hashes_values_keeps_nulls_and_needs_its_key() {
    let pair = Pair::new();
    let text = "The quick brown fox jumps over the lazy dog";
    pair.east.create_table("//home/weak", "", &format!("{{email={text:?}; n=1}}; {{email=#}}; {{n=2}}"));
    pair.copy("//home/weak", "//home/out", MASK).succeeds();
    let hmac = "f7bc83f430538424b13298e6aa6fb143ef4d59a14946175997479dbc2d1a3cd8";
    assert_eq!(pair.west.read_table("//home/out"), rows(&format!("{{email={hmac}; n=1}}; {{email=#}}; {{n=2}}")));
    pair.copy("//home/t", "//home/unmasked", MASK).env("MASK_KEY", "").fails(2, "MASK_KEY is empty");
    pair.copy("//home/t", "//home/unmasked", &MASK.replace("[email]", "[emial]")).fails(2, "emial");
    assert!(!pair.west.exists("//home/unmasked"));
}

#[test]
fn a_dry_run_tells_what_it_would_replace_and_writes_nothing() {
    let pair = Pair::new();
    pair.west.create_table("//home/t", "", "{old=1}");
    for route in ["native", "relay"] {
        let outcome = pair.copy("//home/t", "//home/t", &format!("route={route}")).arg("--dry-run").succeeds();
        outcome.said(&format!("route {route}")).said("would replace //home/t (1 rows").said("with //home/t (200 rows");
    }
    pair.copy("//home", "//home/tree", "").arg("--dry-run").succeeds().said("would create //home/tree/t from");
    assert_eq!((pair.west.list("//home"), pair.west.read_table("//home/t")), (vec!["t".to_owned()], rows("{old=1}")));
}

#[test]
fn a_missing_table_or_a_dead_proxy_is_named() {
    let pair = Pair::new();
    pair.east.create("table", "//home/events", "");
    pair.copy("//home/evnets", "//home/a/b", "")
        .fails(1, "//home/evnets does not exist")
        .said("did you mean //home/events?");
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let outcome =
        pair.copy("//home/t", "//home/a/b", &format!("source_proxy=\"{closed}\"")).fails(1, &closed.to_string());
    assert_eq!(outcome.said("hint:").report["status"], "failed");
    assert!(pair.west.list("//home").is_empty());
}
