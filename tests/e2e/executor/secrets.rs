use ytferry_embedded::{Options, Tokens};
use ytferry_model::ypath::Path;
use ytferry_model::{ByteSlice, map};
use ytferry_yt::Command;

use super::{TOKEN, cluster_with_jobs, copy, executor, jobs, operations, text, write_stand_in};
use crate::remote_copy::{MASK, Pair};
use crate::support::{Cluster, Gate};

const SOURCE_TOKEN: &str = "token-of-the-source";
const MASK_KEY: &str = "key-of-the-mask";

fn guarded() -> (Pair, Gate) {
    let options = Options { tokens: Tokens::default().with(SOURCE_TOKEN, "root"), ..Options::default() };
    let pair = Pair::of(Cluster::with(options, Some(SOURCE_TOKEN)), cluster_with_jobs());
    write_stand_in(&pair.scratch, "set -- \"$@\" -vv; echo started >&2");
    let gate = Gate::new(&pair.east.url(), "/read_table", 0);
    (pair, gate)
}

fn start(pair: &Pair, gate: &Gate) -> (crate::support::Running, String) {
    let keys = format!("{MASK}; source_proxy={:?}; proxy_discovery=%false; {}", gate.url, executor(2, ""));
    let run = copy(pair, "//home/t", "//home/t", &keys).env("YT_SOURCE_TOKEN", SOURCE_TOKEN).env("MASK_KEY", MASK_KEY);
    // Its stderr goes to a file, which cannot fill up as a pipe does.
    let mut run = run.arg("-vv");
    run.command.stderr(std::fs::File::create(pair.scratch.path("stderr")).unwrap());
    let running = run.start();
    gate.wait_until_holding();
    (running, format!("//tmp/{}", pair.west.list("//tmp").pop().unwrap()))
}

#[test]
fn secrets_travel_only_in_the_vault() {
    let (pair, gate) = guarded();
    let (running, mailbox) = start(&pair, &gate);
    let west = &pair.west;
    let read = map! { "path" => &Path::new(&mailbox), "attributes" => ytferry_model::yson::Node::list(["letter"]) };
    let letters = west.wait(west.client.call(Command::query("get", read))).to_string();
    assert!(letters.contains("letter") && !letters.contains("//home/t"), "{letters}");
    gate.open();
    gate.cut_held();
    let report = running.wait().exited(0).report;
    assert_ne!(report["retries"], 0);

    let operation = &operations(west)[0];
    let mut seen = vec![letters.into_bytes(), operation.to_string().into(), report.to_string().into()];
    seen.push(std::fs::read(pair.scratch.path("stderr")).unwrap());
    for job in jobs(west, "completed") {
        seen.push(west.wait(west.client.job_stderr(text(operation, "id"), text(&job, "id"))));
        assert!(seen.last().unwrap().starts_with(b"started"));
    }
    assert_eq!(seen.len(), 6);
    for secret in [TOKEN, SOURCE_TOKEN, MASK_KEY] {
        assert!(!seen.iter().any(|text| text.contains_str(secret)), "{secret}");
    }
}

#[test]
fn a_letter_from_anyone_else_stops_the_run() {
    let (pair, gate) = guarded();
    let (running, mailbox) = start(&pair, &gate);
    pair.west.create("map_node", &format!("{mailbox}/news/task-0"), "letter=\"{task=0; cookie=0; outcome=done}\"");
    let report = running.wait().exited(1).report;
    assert!(report["error"].as_str().unwrap().contains("something else has written"), "{report}");
    assert!(!pair.west.exists("//home/t"));
}
