//! Specs as people save and mistype them.

use crate::support::{Cluster, Scratch};

const COPY: &str = "type = remote_copy; source_proxy = \"local://a\"; input_paths = [\"//a\"]";

#[test]
fn a_bom_or_crlf_changes_nothing() {
    let (cluster, scratch) = (Cluster::new(), Scratch::new());
    cluster.create_table("//home/я", "", "{a=1}");
    let url = cluster.url();
    let spec = format!(
        "\u{feff}{{\r\ntype=remote_copy;\r\nproxy={url:?};source_proxy={url:?};\r\ninput_paths=[\"//home/я\"];output_path=\"//home/ю/\"\r\n}}\r\n"
    );
    for saved in [spec.clone().into_bytes(), spec.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        cluster.remove("//home/ю");
        let mut from_stdin = scratch.ytferry(&["run", "-"]);
        from_stdin.command.stdin(std::fs::File::open(scratch.write("saved.yson", saved)).unwrap());
        from_stdin.succeeds();
        assert_eq!(cluster.read_table("//home/ю"), cluster.read_table("//home/я"));
    }
}

#[test]
fn text_that_is_not_yson_is_told_why() {
    let scratch = Scratch::new();
    for (text, place, cause) in [
        ("{\n  \"type\": \"remote_copy\"\n}", ":2:9:", "this is JSON"),
        ("type: remote_copy", ":1:5:", "not YAML"),
        ("# copy events\n{type = remote_copy}", ":1:3:", "no comments"),
        ("{\n  type = remote_copy; # why\n}", ":2:23:", "no comments"),
        ("{\n  // why\n  type = remote_copy}", ":2:3:", "no comments"),
        ("{type = remote_copy, route = relay}", ":1:20:", "not with commas"),
        ("{type = remote_copy\n route = relay}", ":2:2:", "is a `;`"),
        ("{output_path = //home/t}", ":1:16:", "put paths in double quotes"),
        ("{proxy = https://host}", ":1:15:", "double quotes"),
        ("{type = 'remote_copy'}", ":1:9:", "plain double quotes"),
        ("{memory_limit = 64MiB}", ":1:17:", "needs double quotes"),
        ("type = remote_copy", ":1:6:", "put { } around"),
        ("{route = relay;\nroute = native}", ":2:1:", "`route` is given twice"),
        (" \n", " is empty", ""),
    ] {
        scratch.write("bad.yson", text);
        scratch.ytferry(&["run", "bad.yson"]).fails(2, &format!("bad.yson{place}")).said(cause);
    }
}

#[test]
fn a_wrong_key_or_value_is_named() {
    let scratch = Scratch::new();
    for (keys, message) in [
        ("output_pth = \"//b\"", "unknown key `output_pth`; did you mean `output_path`?"),
        ("output_path = \"//b\"; route = rely", "in `route`: unknown value `rely`; did you mean `relay`?"),
        ("output_path = \"//b\"; copy_attributes = true", "in `copy_attributes`: expected %true or %false"),
        ("output_path = \"<apend=%true>//b\"", "did you mean `append`?"),
        ("output_path = \"//b[#0:#5]\"", "cannot select rows"),
        ("output_path = \"home/b\"", "a path starts with `//`"),
        ("output_path = \"//b\"; attribute_keys = [a]", "needs `copy_attributes = %true`"),
        ("output_path = \"//b\"; retry_for = 30", "expected a time with its unit"),
        ("output_path = \"//b\"; operation_spec = {copy_attributes = %true}", "at the top of the spec"),
        ("", "the key `output_table_path` is required"),
        ("output_path = \"//b\"", "no cluster is named"),
    ] {
        scratch.spec(&format!("{COPY}; {keys}")).fails(2, message);
    }
    scratch.spec("route = relay").fails(2, "pass --type");
    scratch.spec("type = remotecopy").fails(2, "did you mean `remote_copy`?");
}

#[test]
fn all_specs_are_checked_before_the_first_runs() {
    let scratch = Scratch::new();
    scratch.write("first.yson", format!("{{{COPY}; output_path = \"//b\"; proxy = \"local://made\"}}"));
    scratch.ytferry(&["run", "first.yson", "missing.yson"]).fails(2, "cannot read missing.yson");
    assert!(!scratch.path("made").exists());
}

/// The message for a key that is near no other lists them all.
#[test]
fn the_manual_names_every_key_of_every_operation() {
    let scratch = Scratch::new();
    let read =
        |page: &&str| std::fs::read_to_string(format!("{}/../../docs/{page}.md", env!("CARGO_MANIFEST_DIR"))).unwrap();
    for (keys, pages) in [
        ("type=remote_copy", &["remote-copy"][..]),
        ("type=s3_export", &["backup", "table-files"]),
        ("type=s3_export; layout=files", &["backup", "table-files"]),
        ("type=s3_restore", &["backup", "table-files"]),
        ("type=static_load", &["loads", "transfers"]),
        ("type=dynamic_load", &["loads", "transfers"]),
    ] {
        let manual: String =
            [pages, &["specs", "transforms", "cluster-executor", "endpoints"]].concat().iter().map(read).collect();
        let stderr = scratch.spec(&format!("{keys}; zzzzzzzzzzzz=1")).fails(2, "expected one of: ").stderr;
        let known = stderr.split_once("expected one of: ").unwrap().1.trim().split(", ");
        let missing: Vec<_> = known.filter(|key| !manual.contains(&format!("`{key}`"))).collect();
        assert!(missing.is_empty(), "{keys}: {missing:?}");
    }
}
