mod backup;
mod failures;
mod limits;
mod load_sources;
mod loads;
mod remote_copy;
mod secrets;

use ytferry_embedded::{Options, Tokens};
use ytferry_model::map;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::Command;

use crate::remote_copy::Pair;
use crate::support::{Cluster, Invocation, Scratch};

pub const TOKEN: &str = "token-of-the-destination";

pub fn cluster_with_jobs() -> Cluster {
    let options = Options { tokens: Tokens::default().with(TOKEN, "root"), allow_jobs: true, ..Options::default() };
    Cluster::with(options, Some(TOKEN))
}

fn pair() -> Pair {
    let pair = Pair::of(Cluster::new(), cluster_with_jobs());
    write_stand_in(&pair.scratch, "");
    pair
}

/// A script for the executor's `binary` that runs `prelude` and then the real binary. Hashing and uploading an
/// unoptimised build would take most of each test's time.
pub fn write_stand_in(scratch: &Scratch, prelude: &str) {
    let (binary, tmp) = (env!("CARGO_BIN_EXE_ytferry"), env!("CARGO_TARGET_TMPDIR"));
    let script = format!(
        "#!/bin/bash\nexport YTFERRY_CACHE_DIR='{tmp}/plugin-cache' AWS_ENDPOINT_URL=http://127.0.0.1:1\n\
         {prelude}\nexec '{binary}' \"$@\"\n"
    );
    scratch.write("stand-in", script);
}

/// The key of a spec, with `more` among the executor's own.
fn executor(job_count: usize, more: &str) -> String {
    format!("executor={{type=cluster; job_count={job_count}; binary=\"stand-in\"; {more}}}")
}

/// Copies `input` in ranges of a few rows.
fn copy(pair: &Pair, input: &str, output: &str, keys: &str) -> Invocation {
    pair.copy(input, output, &format!("range_size=2000; {keys}")).env("YT_TOKEN", TOKEN)
}

/// The latest first.
fn operations(cluster: &Cluster) -> Vec<Node> {
    let listing = cluster.wait(cluster.client.call(Command::query("list_operations", Map::new())));
    let all = listing.get("operations").unwrap().as_list().unwrap().iter();
    all.filter(|operation| text(operation, "type") == "vanilla").cloned().collect()
}

/// Of the latest operation.
fn jobs(cluster: &Cluster, state: &str) -> Vec<Node> {
    cluster.wait(cluster.client.list_jobs(text(&operations(cluster)[0], "id"), state, 1000))
}

fn abort_running_jobs(cluster: &Cluster) {
    for job in jobs(cluster, "running") {
        cluster.wait(cluster.client.call(Command::mutation("abort_job", map! { "job_id" => text(&job, "id") })));
    }
}

#[track_caller]
fn text<'a>(node: &'a Node, key: &str) -> &'a str {
    node.get(key).unwrap().as_str().unwrap()
}

#[track_caller]
fn assert_same_figures(report: &serde_json::Value, local: &serde_json::Value) {
    for figure in ["route", "rows", "bytes", "ranges", "copied_nodes", "counts"] {
        assert_eq!(report[figure], local[figure], "{figure}");
    }
}
