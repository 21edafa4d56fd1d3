//! The remote_copy operation between two embedded clusters.

use ytferry_embedded::{Options, Server};
use ytferry_model::yson::Node;

use crate::access::cluster;
use crate::harness::*;

/// A source with the table //tmp/in of two chunks, and a destination that knows it as `east`.
fn pair() -> (Cluster, Cluster) {
    let (source, destination) = (cluster(), cluster());
    source.create("table", "//tmp/in", &format!("schema={NUMBERED};note=1;compression_codec=zstd_5")).ok();
    source.write("//tmp/in", "{k=1;v=a}").ok();
    source.write("<append=%true>//tmp/in", "{k=2;v=b}").ok();
    destination.set("//sys/clusters/east", &format!("{{proxy=\"local://{}\"}}", source.directory.display())).ok();
    (source, destination)
}

/// Starts a copy of //tmp/in to //tmp/out, and gives the parameter that names the operation.
fn start(client: &Client, overrides: &str) -> String {
    let spec = r#"cluster_name=east;input_table_paths=["//tmp/in"];output_table_path="<create=%true>//tmp/out""#;
    let mut spec = y(&format!("{{{spec}}}")).into_map().unwrap();
    spec.extend(y(&format!("{{{overrides}}}")).into_map().unwrap());
    let started = client.post("start_operation", &format!("operation_type=remote_copy;spec={}", Node::from(spec)));
    format!("operation_id={}", started.field("operation_id"))
}

/// The final state, and the result as text.
pub fn wait(client: &Client, operation: &str) -> (String, String) {
    let state = || client.query("get_operation", operation).field("state").as_str().unwrap().to_owned();
    eventually("the operation ends", || ["completed", "failed", "aborted"].contains(&state().as_str()));
    (state(), client.query("get_operation", operation).field("result").to_string())
}

#[track_caller]
fn assert_completes(client: &Client, overrides: &str) -> String {
    let operation = start(client, overrides);
    let (state, result) = wait(client, &operation);
    assert_eq!(state, "completed", "{result}");
    operation
}

#[track_caller]
fn assert_fails(client: &Client, overrides: &str, words: &str) {
    let (state, result) = wait(client, &start(client, overrides));
    assert!(state == "failed" && result.contains(words), "{overrides}: {state}, {result}");
}

#[test]
fn chunk_files_arrive_untouched_with_the_schema_and_attributes() {
    let (source, destination) = pair();
    let operation = assert_completes(&destination, "copy_attributes=%true;force_copy_system_attributes=%true;typo=1");
    for attribute in ["schema", "schema_mode", "note", "compression_codec", "data_weight"] {
        assert_eq!(destination.get(&format!("//tmp/out/@{attribute}")), source.get(&format!("//tmp/in/@{attribute}")));
    }
    assert_eq!(destination.read("//tmp/out[2]"), rows("{k=2;v=b}"));
    let contents = |cluster: &Cluster| {
        cluster.chunk_files().iter().map(|file| std::fs::read(file).unwrap()).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(contents(&destination), contents(&source));
    assert_ne!(destination.get("//tmp/out/@chunk_ids"), source.get("//tmp/in/@chunk_ids"));
    let field = |name| destination.query("get_operation", &operation).field(name);
    assert_eq!(field("unrecognized_spec"), y("{typo=1}"));
    assert_eq!(field("brief_progress").get("jobs").unwrap().get("completed"), Some(&y("2")));
    assert_eq!(source.get("//sys/transactions"), y("{}"));
}

#[test]
fn a_bad_spec_is_accepted_and_fails_later() {
    let (source, destination) = pair();
    source.create("file", "//tmp/file", "").ok();
    destination.table("//tmp/other", "[{name=k;type=int64}]", "{k=0}");
    for (overrides, words) in [
        (r#"input_table_paths=["//tmp/in";"//tmp/in"]"#, "Multiple tables in remote copy are not supported"),
        ("cluster_name=#", "Neither cluster name nor cluster connection specified"),
        ("cluster_name=west", "Cannot find cluster"),
        (r#"input_table_paths=["//tmp/in[#1:]"]"#, "does not support non-trivial table limits"),
        (r#"input_table_paths=["//tmp/none"]"#, "has no child"),
        (r#"input_table_paths=["//tmp"]"#, "Only files and tables are allowed"),
        (r#"output_table_path="//tmp/out""#, "has no child"),
        (r#"output_table_path="//tmp/other""#, "input table schema differs from output table schema"),
        (r#"output_table_path="<x=1>//tmp/other""#, "Found unexpected attribute"),
        (r#"input_table_paths=["//tmp/file"];output_table_path="//tmp/other""#, "Output object type does not match"),
        ("copy_attributes=%true;attribute_keys=[absent]", "is not found"),
        (r#"cluster_connection={proxy="local://relative"}"#, "not the absolute path"),
    ] {
        assert_fails(&destination, overrides, words);
    }
    assert!(!destination.exists("//tmp/out") && destination.read("//tmp/other") == rows("{k=0}"));
    assert_completes(&destination, r#"output_table_path="//tmp/other";schema_inference_mode=from_input"#);
}

#[test]
fn it_reads_a_pinned_version_and_publishes_with_the_users_transaction() {
    let (source, destination) = pair();
    let (pin, transaction) = (source.begin(), destination.begin());
    let id = pin.lock("//tmp/in", "mode=snapshot").field("node_id");
    source.remove("//tmp/in").ok();
    let input = format!("<transaction_id={:?}>\"#{}\"", pin.transaction_id(), id.as_str().unwrap());
    assert_completes(&transaction, &format!("input_table_paths=[{input}]"));
    assert!(!destination.exists("//tmp/out"));
    transaction.commit();
    assert_eq!(destination.read("//tmp/out").len(), 2);
}

#[test]
fn an_abort_leaves_nothing_and_cannot_be_repeated() {
    let (source, destination) = pair();
    let operation = start(&destination, "delay_in_copy_chunk=60000");
    let running = || destination.query("list_jobs", &format!("{operation};state=running")).field("jobs") != y("[]");
    eventually("a job runs", running);
    destination.with_token("b").post("abort_operation", &operation).fails_with(901);
    destination.post("abort_operation", &operation).ok();
    destination.post("abort_operation", &operation).fails_with(200);
    assert!(wait(&destination, &operation).0 == "aborted" && !running() && !destination.exists("//tmp/out"));
    eventually("the source is released", || source.get("//sys/transactions") == y("{}"));
    assert_fails(&destination, "delay_in_copy_chunk=60000;time_limit=100", "too long");
}

#[test]
fn a_damaged_chunk_fails_its_jobs() {
    let (source, destination) = pair();
    std::fs::write(&source.chunk_files()[0], "damaged").unwrap();
    let operation = start(&destination, "max_failed_job_count=2");
    assert!(wait(&destination, &operation).1.contains("Failed jobs limit exceeded"));
    let failed =
        destination.query("list_jobs", &format!("{operation};state=failed")).field("jobs").into_list().unwrap();
    assert!(failed.len() == 2 && failed[0].get("error").unwrap().to_string().contains("cannot be read"));
}

#[test]
fn the_pool_rule_wants_a_limit_on_the_pool_or_an_ancestor() {
    let (_source, destination) = pair();
    destination.set("//sys/pool_trees/default/@config/fail_remote_copy_on_missing_resource_limits", "%true").ok();
    destination.post("create", "type=scheduler_pool;attributes={name=copies;pool_tree=default}").ok();
    destination.post("create", "type=scheduler_pool;attributes={name=mine;pool_tree=default;parent_name=copies}").ok();
    assert_fails(
        &destination,
        "pool=mine;resource_limits={user_slots=1}",
        "must have small enough specified resource limits",
    );
    destination.set("//sys/pool_trees/default/copies/@resource_limits", "{user_slots=1000}").ok();
    assert_completes(&destination, "pool=mine");
}

#[test]
fn the_source_checks_the_same_user_by_directory_and_by_address() {
    let (source, destination) = pair();
    source.set("//tmp/in/@acl", "[{action=deny;subjects=[bob];permissions=[read]}]").ok();
    for connection in [String::new(), format!("cluster_connection={{proxy={:?}}}", source.server.url())] {
        assert_fails(&destination.with_token("b"), &connection, "Access denied");
        assert_completes(&destination.with_token("a"), &connection);
    }
}

#[test]
fn a_source_that_nobody_serves_is_opened_for_the_copy_only() {
    let directory = tempfile::TempDir::new().unwrap();
    let serve = || Server::start(directory.path(), any_port(), Options::default()).unwrap();
    let server = serve();
    let source = Client::new(&server.url(), "any");
    source.create("file", "//tmp/in", "").ok();
    source.put("write_file", "path=\"//tmp/in\"", "bytes").ok();
    drop(server);
    let destination = Cluster::new();
    assert_completes(&destination, &format!("cluster_connection={{proxy=\"local://{}\"}}", directory.path().display()));
    assert_eq!(destination.query("read_file", "path=\"//tmp/out\"").text(), "bytes");
    serve();
}
