use super::hostile_component;
use crate::support::{Outcome, Scratch};

#[track_caller]
fn assert_printed(outcome: Outcome, lines: &[&str]) {
    let printed = String::from_utf8(outcome.stdout).unwrap();
    assert!(lines.iter().all(|line| printed.contains(line)), "{lines:?} are not all in:\n{printed}");
}

#[test]
fn check_finds_a_result_that_depends_on_batch_size() {
    let scratch = Scratch::new();
    scratch.write("hostile.wasm", hostile_component());
    scratch.write("sample.yson", "{n=12};{n=13};{n=14}");
    scratch.write("schema.yson", "[{name=n;type=int64};{name=wide;type=string}]");
    let check = |options| scratch.ytferry(&["plugin", "check", "hostile.wasm", "--options", options]);
    // It logs a line for each row, which is too much for a full batch of narrow rows.
    check("{does=panic}").fails(1, "log limit");
    scratch.write("sample.yson", format!("{{n=12;wide={}}};{{n=13}};{{n=14}}", "w".repeat(5000)));
    let lines =
        ["text: utf8", "3 in, 2 out, 1 bad", "row 2: it panicked", "makes no difference", "rows/s", "peak memory"];
    assert_printed(check("{does=panic}").succeeds(), &lines);
    check("{does=count_batches}").fails(1, "depends on batch size");
    assert_printed(scratch.ytferry(&["plugin", "check", "yson"]).succeeds(), &["round trip    exact", "decoding"]);
}

#[test]
fn list_shows_every_built_in_by_the_name_that_loads_it() {
    let printed = String::from_utf8(Scratch::new().ytferry(&["plugin", "list"]).succeeds().stdout).unwrap();
    let headings = printed.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let listed: Vec<_> = headings.map(|line| line.split(':').next().unwrap()).collect();
    let known = ytferry_sandbox::BUILT_INS
        .iter()
        .flat_map(|plugin| plugin.names.iter().map(|name| format!("{name} ({})", plugin.kind)));
    assert_eq!(listed, known.collect::<Vec<_>>());
    assert!(printed.contains("the columns to mask") && printed.contains(ytferry_sandbox::BUILT_INS[0].digest()));
}

#[test]
fn new_overwrites_nothing_and_build_says_what_to_install() {
    let scratch = Scratch::new();
    for (language, advice) in [("rust", "rustup target add"), ("python", "pip install componentize-py")] {
        let new = || scratch.ytferry(&["plugin", "new", language, "--lang", language]);
        new().succeeds();
        new().fails(2, "exists and is not empty");
        let mut build = scratch.ytferry(&["plugin", "build"]).env("PATH", "/nonexistent");
        build.command.current_dir(scratch.path(language));
        build.fails(1, advice);
    }
    scratch.ytferry(&["plugin", "new", "my \"plugin\""]).fails(2, "only letters, digits");
    scratch.ytferry(&["plugin", "build"]).fails(2, "no Cargo.toml or plugin.py");
}
