//! The sort and merge operations.

use crate::harness::*;
use crate::remote_copy::wait;

/// Runs an operation from `inputs` into //tmp/out, and gives its error if it fails.
fn run(client: &Client, kind: &str, inputs: &str, spec: &str) -> Result<(), String> {
    let spec = format!("{{input_table_paths=[{inputs}];output_table_path=\"<create=%true>//tmp/out\";{spec}}}");
    let started = client.post("start_operation", &format!("operation_type={kind};spec={spec}"));
    let (state, result) = wait(client, &format!("operation_id={}", started.field("operation_id")));
    if state == "completed" { Ok(()) } else { Err(result) }
}

#[test]
fn a_sort_moves_its_keys_to_the_front_and_is_not_stable() {
    let cluster = Cluster::new();
    cluster.table("//tmp/in", "[{name=v;type=string};{name=k;type=int64}]", "{k=2;v=a};{k=1;v=b};{k=2;v=c};{v=d}");
    run(&cluster, "sort", "\"//tmp/in\"", "sort_by=[k]").unwrap();
    assert_eq!(cluster.read("//tmp/out"), rows("{k=#;v=d};{k=1;v=b};{k=2;v=c};{k=2;v=a}"));
    assert_eq!(cluster.get("//tmp/out/@sorted_by"), y("[k]"));
    run(&cluster, "sort", "\"//tmp/out\"", "sort_by=[{name=v;sort_order=descending}]").unwrap();
    assert_eq!(cluster.read("//tmp/out{v}[:#2]"), rows("{v=d};{v=c}"));
    assert!(run(&cluster, "sort", "\"//tmp/in\"", "sort_by=[absent]").unwrap_err().contains("not found"));
}

#[test]
fn values_of_different_types_sort_by_type_first() {
    let cluster = Cluster::new();
    cluster.table("//tmp/in", "", "{k=a};{k=0.5};{other=1};{k=%false};{k=1u};{k=5}");
    run(&cluster, "sort", "\"//tmp/in\"", "sort_by=[k]").unwrap();
    assert_eq!(cluster.read("//tmp/out"), rows("{k=#;other=1};{k=5};{k=1u};{k=0.5};{k=%false};{k=a}"));
}

#[test]
fn a_sort_larger_than_memory_is_published_with_its_transaction() {
    let cluster = Cluster::new();
    cluster.create("table", "//tmp/in", "schema=[{name=k;type=int64};{name=v;type=string}]").ok();
    let row = |k: i64| ytferry_model::map! { "k" => k * 37 % 80, "v" => "x".repeat(1 << 20) };
    let spell = |k| [ytferry_model::yson::Node::from(row(k)).to_bytes(ytferry_model::yson::Format::Binary), vec![b';']];
    cluster.write("//tmp/in", (0..80).flat_map(spell).collect::<Vec<_>>().concat()).ok();
    let transaction = cluster.begin();
    run(&transaction, "sort", "\"//tmp/in\"", "sort_by=[k]").unwrap();
    assert!(!cluster.exists("//tmp/out"));
    transaction.commit();
    assert_eq!(cluster.read("//tmp/out{k}"), (0..80).map(|k| y(&format!("{{k={k}}}"))).collect::<Vec<_>>());
}

#[test]
fn a_strong_output_keeps_its_rules() {
    let cluster = Cluster::new();
    cluster.table("//tmp/in", "[{name=k;type=int64}]", "{k=2};{k=1};{k=2}");
    cluster.table("//tmp/out", &format!("<unique_keys=%true>{NUMBERED}"), "{k=9}");
    for (kind, spec, words) in
        [("sort", "sort_by=[k]", "Duplicate key"), ("merge", "mode=ordered", "Sort order"), ("merge", "", "unordered")]
    {
        assert!(run(&cluster, kind, "\"//tmp/in\"", spec).unwrap_err().contains(words), "{words}");
    }
    assert_eq!(cluster.read("//tmp/out"), rows("{k=9;v=#}"));
    run(&cluster, "sort", "\"//tmp/in[:#2]\"", "sort_by=[k]").unwrap();
    assert_eq!(cluster.read("//tmp/out"), rows("{k=1;v=#};{k=2;v=#}"));
}

#[test]
fn a_merge_joins_static_and_dynamic_inputs() {
    let cluster = Cluster::new();
    cluster.table("//tmp/a", NUMBERED, "{k=1;v=a};{k=3;v=a}");
    cluster.mounted("//tmp/b", NUMBERED, "enable_dynamic_store_read=%true");
    cluster.put("insert_rows", "path=\"//tmp/b\"", "{k=2;v=b};{k=3;v=b}").ok();
    run(&cluster, "merge", "\"//tmp/a\";\"//tmp/b\"", "mode=sorted").unwrap();
    assert_eq!(cluster.read("//tmp/out"), rows("{k=1;v=a};{k=2;v=b};{k=3;v=a};{k=3;v=b}"));
    run(&cluster, "merge", "\"//tmp/b{v}[3:]\";\"//tmp/a{v}\"", "mode=ordered;schema_inference_mode=from_input")
        .unwrap();
    assert_eq!(cluster.read("//tmp/out"), rows("{v=b};{v=a};{v=a}"));
}
