//! What a new user reads: every help text, and the answers to likely mistakes. `UPDATE_EXPECT=1` rewrites the files.

use expect_test::expect_file;

use crate::support::Scratch;

fn help(scratch: &Scratch, command: &[&str]) -> String {
    let output = scratch.ytferry(command).arg("--help").env("COLUMNS", "80").succeeds().stdout;
    let text = String::from_utf8(output).unwrap();
    let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let below: String =
        names.filter(|name| *name != "help").map(|name| help(scratch, &[command, &[name]].concat())).collect();
    format!("$ {}\n{text}\n{below}", [&["ytferry"], command, &["--help"]].concat().join(" "))
}

#[test]
fn every_help_text() {
    expect_file!["help.txt"].assert_eq(&help(&Scratch::new(), &[]));
}

/// The words of each command are separated by `|`. They run beside the quick start, after its first spec.
const MISTAKES: &[&str] = &[
    "1-load.yson",
    "run",
    "run|missing.yson",
    "run|data",
    "run|data/products.csv",
    "run|1-load.yson|--dryrun",
    "run|1-load.yson|--set|cleanup_polcy=drop",
    "run|1-load.yson|--set|cleanup_policy=truncate",
    "run|1-load.yson|--set|source/url=data/event.yson",
    "run|1-load.yson|--set|output_table_path=home/events",
    "run|1-load.yson|--set|output_table_path=//home",
    "run|1-load.yson|--set|proxy=127.0.0.1:1",
    "run|1-load.yson|--set|memory_limit=lots",
    "run|3-copy-relay.yson|--set|input_table_paths=[\"//home/event\"]",
    "run|3-copy-relay.yson|--set|source_proxy=local://clusters/esat",
    "run|4-copy-masked.yson|--set|route=relay",
    "run|4-copy-masked.yson|--set|transforms=[{plugin=maks}]",
    "run|4-copy-masked.yson|--set|transforms=[{plugin=mask;options={columns=[email]};secrets={key={env=KEY}}}]",
    "run|4-copy-masked.yson|--set|transforms=[{plugin=drop;options={columns=[emial]}}]",
    "run|4-copy-masked.yson|--set|transforms=[{plugin=\"./data/products.csv\"}]",
    "run|5-load-dynamic.yson|--set|key_columns=[]",
    "run|5-load-dynamic.yson|--set|ttl=30",
    "run|7-restore.yson|--set|input_url=data",
    "read|//home/events",
    "read|//home|--proxy|local://clusters/east",
    "read|//home/events|--proxy|local://clusters/east|--format|jsno",
    "convert|data/products.csv|products.xlsx",
    "convert|data/products.csv|data/products.csv",
    "convert|data/products.csv|-",
    "clone|//home/events|//home/copy",
    "plugin|build",
    "cluster|serve|new|--listen|0.0.0.0:8000",
    "init|.",
];

#[test]
fn likely_mistakes() {
    let scratch = Scratch::new();
    scratch.ytferry(&["init", "."]).succeeds();
    scratch.ytferry(&["run", "1-load.yson"]).succeeds();
    let home = scratch.path("").canonicalize().unwrap().display().to_string();
    let answer = |mistake: &&str| {
        let outcome = scratch.ytferry(&mistake.split('|').collect::<Vec<_>>()).run();
        assert!(matches!(outcome.code, Some(1 | 2)), "{mistake}");
        let stderr = outcome.stderr.replace(&home, "~").replace("os error 61", "os error 111");
        format!("$ ytferry {}\n{stderr}[exit code {}]\n\n", mistake.replace('|', " "), outcome.code.unwrap())
    };
    expect_file!["mistakes.txt"].assert_eq(&MISTAKES.iter().map(answer).collect::<String>());
}
