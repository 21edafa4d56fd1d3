use std::os::unix::fs::PermissionsExt;

use ytferry_model::yson::Node;

use super::{SECRET, Setting, WITH_SECRET};
use crate::support::{node, rows};

fn indexes(records: &[Node]) -> Vec<u64> {
    records.iter().map(|record| record.get("row_index").unwrap().as_u64().unwrap()).collect()
}

#[test]
fn a_panic_is_narrowed_to_its_row() {
    let setting = Setting::new();
    let outcome = setting.hostile("panic", "", "").fails(1, "transform ./hostile.wasm, row #13: it panicked");
    outcome.said("Int64(13) is unlucky").said("hostile: looking at Int64(0)");
    assert!(!setting.destination.exists("//tmp/out"));
}

#[test]
fn bad_rows_go_to_a_table_up_to_their_limit() {
    let setting = Setting::new();
    let reject = |limit| format!(r#"on_error = {{reject_to = "//tmp/bad/rows"; max_rejected = {limit}}}"#);
    setting.hostile("panic", "", &reject(1)).fails(1, "more than `max_rejected` = 1");
    setting.hostile("panic", "", &reject(2)).arg("--dry-run").succeeds();
    assert_eq!(setting.destination.list("//tmp"), [""; 0]);

    let outcome = setting.hostile("panic", "", &reject(2)).succeeds();
    assert_eq!((&outcome.report["rows"], &outcome.report["counts"]["rejected_rows"]), (&198.into(), &2.into()));
    let records = setting.destination.read_table("//tmp/bad/rows");
    assert_eq!(indexes(&records), [13, 113]);
    assert_eq!(records[1].get("row"), Some(&node(r#"{n=113;private="canary-canary"}"#)));
    setting.hostile("panic", "", r#"on_error = {reject_to = "//tmp/out"}"#).fails(2, "not a table of rejected rows");
}

#[test]
fn with_secrets_rejected_rows_stay_at_the_source_or_with_their_owner() {
    let setting = Setting::new();
    let run =
        |to: &str| setting.hostile("panic", WITH_SECRET, &format!("skip_unchanged = %false; on_error = {{{to}}}"));
    run(r#"reject_to = "//tmp/bad""#).fails(2, "cannot go to the destination");
    run(r#"reject_to = "//tmp/bad"; cluster = source"#).succeeds();
    assert_eq!(indexes(&setting.source.read_table("//tmp/bad")), [13, 113]);
    assert_eq!(setting.destination.list("//tmp"), ["out"]);

    run(r#"reject_to = "bad.yson""#).succeeds();
    let file = setting.scratch.path("bad.yson");
    assert_eq!(indexes(&rows(&std::fs::read_to_string(&file).unwrap())), [13, 113]);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    run(r#"reject_to = "bad.yson""#).fails(2, "other users can read this file");
}

#[test]
fn with_secrets_no_cell_and_no_secret_is_shown() {
    let setting = Setting::new();
    let cast = "plugin = cast; options = {columns = {private = int64}}";
    setting.copy(cast, "").fails(1, "canary");
    let outcomes = [
        setting
            .copy(&format!("{cast}}}; {{plugin = mask; options = {{columns = [n]}}; {WITH_SECRET}"), "")
            .fails(1, "column \"private\""),
        setting.hostile("panic", WITH_SECRET, "").fails(1, "row #13"),
        setting.hostile("quote_secret", WITH_SECRET, "").fails(2, "[secret]"),
        setting.hostile("nothing", &format!("secrets = {{key = \"{SECRET}\"}}"), "").fails(2, "never in the spec"),
    ];
    for outcome in outcomes {
        let shown = format!("{}{}", outcome.stderr, outcome.report);
        assert!(["canary", "Int64(", SECRET].iter().all(|hidden| !shown.contains(hidden)), "{shown}");
    }
    setting.hostile("nothing", WITH_SECRET, "").env("KEY", "").fails(2, "the environment variable KEY is empty");
}

#[test]
fn filtered_rows_are_counted_and_split_rows_are_refused() {
    let setting = Setting::new();
    setting.copy("plugin = split; options = {column = n}", "").arg("--dry-run").fails(2, "among several tables");
    setting.copy(r#"plugin = filter; options = {expression = "m < 5"}"#, "").arg("--dry-run").fails(2, "column `m`");
    let outcome = setting.copy(r#"plugin = filter; options = {expression = "n < 5"}"#, "range_size = 1000").succeeds();
    assert_eq!(outcome.report["counts"]["filtered_rows"], 195);
    assert_eq!(setting.destination.read_table("//tmp/out{n}"), rows("{n=0};{n=1};{n=2};{n=3};{n=4}"));
}
