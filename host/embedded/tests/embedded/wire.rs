//! Routes, parameters, statuses and errors.

use std::io::{Read, Write};

use base64::Engine;
use ytferry_embedded::{Options, Tokens};
use ytferry_model::yson;

use crate::harness::*;

#[test]
fn lists_its_commands_and_refuses_others() {
    let cluster = Cluster::new();
    let commands: serde_json::Value = serde_json::from_slice(&cluster.http("GET", "/api/v4", &[], b"").body).unwrap();
    let expected = serde_json::json!({
        "name": "write_table", "input_type": "tabular", "output_type": "structured", "is_volatile": true, "is_heavy": true
    });
    assert!(commands.as_array().unwrap().contains(&expected));
    assert_eq!(cluster.query("whoami", "").status, 404);
    assert_eq!(cluster.query("create", "").status, 405);
    assert_eq!(cluster.http("GET", "/hosts", &[], b"").text(), "[]");
    cluster.post("start_operation", "operation_type=map;spec={}").fails_saying("does not implement");
}

#[test]
fn structured_data_is_json_by_default_and_rows_are_text_yson() {
    let cluster = Cluster::new();
    cluster.table("//tmp/t", "", "{a=1}");
    cluster.set("//tmp/t/@note", "<x=1>\"я\"").ok();
    let note = cluster.http("GET", "/api/v4/get?path=//tmp/t/@note", &[], b"");
    assert_eq!(note.text(), "{\"value\":{\"$attributes\":{\"x\":1},\"$value\":\"\u{d1}\u{8f}\"}}");
    assert_eq!(cluster.http("GET", "/api/v4/read_table?path=//tmp/t", &[], b"").text(), "{\"a\"=1;};\n");
    assert_eq!(cluster.query("get", "path=\"//tmp/t/@row_count\";return_only_value=%true").body, b"\x02\x02");
}

#[test]
fn later_parameter_sources_win_and_long_headers_are_joined() {
    let cluster = Cluster::new();
    let header = [("X-YT-Parameters", r#"{"path":"//tmp/header","type":"document"}"#)];
    cluster.http("POST", "/api/v4/create?path=//tmp/query&type=file", &header, br#"{"path":"//tmp/body"}"#).ok();
    assert_eq!(cluster.text("//tmp/body/@type"), "document");
    let encoded = base64::engine::general_purpose::STANDARD.encode(r#"{"path":"//tmp/body/@type"}"#);
    let parts = [("X-YT-Parameters-0", &encoded[..7]), ("X-YT-Parameters-1", &encoded[7..])];
    assert_eq!(cluster.http("GET", "/api/v4/get", &parts, b"").text(), r#"{"value":"document"}"#);
}

#[test]
fn an_unknown_parameter_is_ignored_so_a_misplaced_append_replaces_the_table() {
    let cluster = Cluster::new();
    cluster.table("//tmp/t", "", "{a=1}");
    cluster.put("write_table", "path=\"//tmp/t\";append=%true", "{a=2}").ok();
    assert_eq!(cluster.read("//tmp/t"), rows("{a=2}"));
}

#[test]
fn a_retriable_error_is_a_400_with_its_code_inside() {
    let cluster = Cluster::with(Options {
        tokens: Tokens::default().with("secret", "root").with("a", "alice"),
        ..Options::default()
    });
    cluster.set("//sys/users/alice/@request_queue_size_limit", "0").ok();
    let reply = cluster.with_token("a").query("get", "path=\"//tmp\"");
    assert_eq!(reply.headers["x-yt-response-code"], "1");
    assert_eq!(reply.headers["x-yt-error"], reply.text());
    reply.fails_with(904);
}

#[test]
fn a_read_that_fails_midway_ends_cleanly_with_trailers_and_no_terminator() {
    let cluster = Cluster::new();
    cluster.create("table", "//tmp/t", &format!("schema={NUMBERED}")).ok();
    cluster.write("//tmp/t", numbered_rows(0..20_000)).ok();
    cluster.write("<append=%true>//tmp/t", numbered_rows(20_000..20_001)).ok();
    std::fs::remove_file(cluster.directory.join("chunks").join(cluster.text("//tmp/t/@chunk_ids/1"))).unwrap();

    let reply = cluster.command("GET", "read_table", "path=\"//tmp/t\"", &[("Accept-Encoding", "z-zstd_3")], b"");
    assert_eq!(reply.status, 200);
    assert!(reply.trailers["x-yt-error"].contains("cannot be read"));
    assert!(records(&reply.body).iter().all(|(_, _, decoded)| !decoded.is_empty()));
    cluster.read_as("//tmp/t[#20000:]", "yson").fails_saying("cannot be read");
}

#[test]
fn a_control_proxy_redirects_reads_and_refuses_writes() {
    let cluster = Cluster::with(Options { control_proxy: true, ..Options::default() });
    cluster.create("table", "//tmp/t", "").ok();
    let hosts: Vec<String> = serde_json::from_slice(&cluster.http("GET", "/hosts", &[], b"").body).unwrap();
    assert_eq!(cluster.write("//tmp/t", "{a=1}").status, 503);
    Client::new(&hosts[0], "secret").write("//tmp/t", "{a=1}").ok();

    let redirect = cluster.read_as("//tmp/t", "yson");
    assert_eq!(redirect.status, 307);
    assert_eq!(redirect.headers["location"], format!("http://{}/api/v4/read_table", hosts[0]));
    let direct = cluster.command("GET", "read_table", "path=\"//tmp/t\"", &[("X-YT-Suppress-Redirect", "1")], b"");
    assert_eq!(rows(direct.ok().body), rows("{a=1}"));
}

#[test]
fn gzip_takes_zlib_and_brotli_works_both_ways() {
    let cluster = Cluster::new();
    cluster.create("file", "//tmp/f", "").ok();
    let file = "path=\"//tmp/f\"";
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(b"hello").unwrap();
    let zlib = zlib.finish().unwrap();
    cluster.command("PUT", "write_file", file, &[("Content-Encoding", "gzip")], &zlib).ok();
    assert_eq!(cluster.command("PUT", "write_file", file, &[("Content-Encoding", "gzip")], &zlib[..6]).status, 400);

    let brotli = cluster.command("GET", "read_file", file, &[("Accept-Encoding", "zstd, br;q=0.1, gzip")], b"");
    assert_eq!(brotli.headers["content-encoding"], "br");
    cluster.create("file", "//tmp/g", "").ok();
    cluster.command("PUT", "write_file", "path=\"//tmp/g\"", &[("Content-Encoding", "br")], &brotli.body).ok();
    let gzip = cluster.command("GET", "read_file", "path=\"//tmp/g\"", &[("Accept-Encoding", "gzip")], b"").body;
    let mut text = String::new();
    flate2::read::GzDecoder::new(&gzip[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text, "hello");
}

#[test]
fn a_reused_mutation_id_needs_retry_and_then_gets_the_first_answer() {
    let cluster = Cluster::new();
    let create =
        |retry: &str| cluster.post("create", &format!("type=file;path=\"//tmp/f\";mutation_id=\"1-2-3-4\";{retry}"));
    let id = create("retry=%false").field("node_id");
    create("").fails_saying("not marked as \"retry\"");
    assert_eq!(create("retry=%true").field("node_id"), id);
}

#[test]
fn batch_parts_run_outside_the_batchs_transaction_and_are_replayed_by_its_id() {
    let cluster = Cluster::new();
    let transaction = cluster.begin();
    let requests = r#"mutation_id="1-2-3-4";requests=[
        {command=create;parameters={type=file;path="//tmp/f"}};
        {command=get;parameters={path="//nothing"}};
        {command=set;parameters={path="//tmp/@n"};input=5}]"#;
    let results = transaction.post("execute_batch", requests).field("results").into_list().unwrap();
    assert_eq!(results[0].get("output").unwrap().get("node_id"), Some(&cluster.get("//tmp/f/@id")));
    assert_eq!(results[1].get("error").unwrap().get("code"), Some(&y("500")));
    assert_eq!(cluster.get("//tmp/@n"), y("5"));
    assert_eq!(cluster.post("execute_batch", &format!("retry=%true;{requests}")).field("results"), results.into());

    let with_stream = r#"requests=[{command=read_table;parameters={}};{command=remove;parameters={path="//tmp/f"}}]"#;
    cluster.post("execute_batch", with_stream).fails_saying("cannot be part of a batch");
    assert!(!cluster.exists("//tmp/f"));
}

#[test]
fn batch_parts_run_in_no_order() {
    let cluster = Cluster::new();
    cluster.set("//tmp/@seen", "[]").ok();
    let part = |n| format!("{{command=set;parameters={{path=\"//tmp/@seen/end\"}};input={n}}};");
    cluster.post("execute_batch", &format!("requests=[{}]", (0..40).map(part).collect::<String>())).ok();
    let seen: Vec<i64> = yson::from_node(&cluster.get("//tmp/@seen")).unwrap();
    assert!(seen.len() == 40 && !seen.is_sorted());
}
