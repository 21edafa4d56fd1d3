use serde_json::Value;

use super::PEOPLE;
use crate::support::{Cluster, Scratch};

#[test]
fn every_format_is_measured_on_the_built_in_rows() {
    let scratch = Scratch::new();
    let table = scratch.output_of(&["bench", "--sample", "8KB", "--link", "1", "--json", "bench.json"]);
    let report: Value = serde_json::from_slice(&scratch.bytes_of("bench.json")).unwrap();
    let formats = report["formats"].as_array().unwrap();
    assert_eq!(formats.len(), 6 * 4 + 5, "{table}");
    for format in formats {
        assert_eq!(format["round_trip"], true, "{format}");
        let figures = ["bytes", "encode_speed", "decode_speed", "sandbox_encode_cost", "sandbox_decode_cost"];
        assert!(figures.iter().all(|figure| format[figure].as_f64().unwrap() > 0.0), "{format}");
    }
    assert!(table.contains("1 Mbit/s") && table.contains(report["advice"][0]["format"].as_str().unwrap()), "{table}");
}

#[test]
fn a_format_that_cannot_hold_a_table_is_not_advised_and_names_stay_text() {
    let (scratch, cluster) = (Scratch::new(), Cluster::new());
    let schema = "schema = [{name=\"<b>x</b>\"; type=double}]";
    cluster.create_table("//home/t", schema, "{\"<b>x</b>\"=%nan}");
    let url = cluster.url();
    let page = scratch.output_of(&[
        "bench",
        "//home/t",
        "--proxy",
        &url,
        "--format=json",
        "--format=yson",
        "--json=bench.json",
        "--html",
    ]);
    assert!(page.contains("&lt;b&gt;x&lt;/b&gt;") && !page.contains("<b>"), "{page}");
    let report: Value = serde_json::from_slice(&scratch.bytes_of("bench.json")).unwrap();
    assert_eq!(report["refused"][0]["format"], "json");
    assert_eq!(report["advice"][0]["format"], "yson");
}

#[test]
fn a_transform_is_measured_and_the_input_is_never_the_report() {
    let scratch = Scratch::new();
    scratch.write("people.csv", PEOPLE);
    let filter = "{plugin=filter; options={expression=\"id > 1\"}}";
    let report = scratch.output_of(&["bench", "people.csv", "--format=csv", "--plugin", filter, "--json"]);
    let report: Value = serde_json::from_str(&report).unwrap();
    assert_eq!((&report["rows"], &report["transforms"][0]["rows_out"]), (&3.into(), &2.into()));
    scratch.ytferry(&["bench", "--json", "people.csv"]).fails(2, "would replace people.csv");
}
