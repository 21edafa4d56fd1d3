//! Runs one of the cluster's own operations to its end.

use std::time::{Duration, Instant};

use ytferry_engine::{Error, Fault, Progress, Result, cleanup};
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Client, Command, error_from_report};

/// ytferry adds this to RemoteCopy's spec, so it is not the user's mistake when an older cluster does not know it.
pub const COPY_CODECS_OPTION: &str = "force_copy_system_attributes";

const FIRST_POLL: Duration = Duration::from_millis(5);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
const LOG_EVERY: Duration = Duration::from_secs(5);
const JOB_ERRORS_SHOWN: i64 = 3;
const STDERR_LINES_SHOWN: usize = 5;
const POOL_RULE: &str = "must have small enough specified resource limits";

/// Runs in `client`'s transaction. With the input's size in `bytes`, its jobs move the progress bar.
///
/// Dropping the future aborts the operation.
pub async fn run(client: &Client, kind: &str, spec: Map, progress: &Progress, bytes: Option<u64>) -> Result<()> {
    let pool = spec.get("pool").and_then(Node::as_str).map(str::to_owned);
    let start = cleanup::open_guarded(AbortOnDrop::start(client.clone(), kind.to_owned(), spec));
    let (id, mut running) = start.await.map_err(|error| explain(error, pool.as_deref()))?;
    tracing::info!("started the {kind} operation {id} on {}", client.name());

    let (mut pause, mut logged) = (FIRST_POLL, Instant::now());
    let operation = loop {
        let operation =
            client.get_operation(&id, &["state", "brief_progress", "suspended", "result", "unrecognized_spec"]).await?;
        let state = operation.get("state").and_then(Node::as_str).unwrap_or("starting");
        if ["completed", "failed", "aborted"].contains(&state) {
            break operation;
        }
        let jobs =
            |key| operation.get("brief_progress").and_then(|brief| brief.get("jobs")?.get(key)?.as_u64()).unwrap_or(0);
        if let Some(bytes) = bytes {
            progress.set_position(bytes / jobs("total").max(1) * jobs("completed"), bytes);
        }
        // Vanilla jobs all run to the end, so their numbers are news only while some do not.
        let is_steady = kind == "vanilla" && jobs("running") == jobs("total") && jobs("total") > 0;
        if logged.elapsed() >= LOG_EVERY && !is_steady {
            let state =
                if operation.get("suspended").and_then(Node::as_bool) == Some(true) { "suspended" } else { state };
            tracing::info!(
                "{state}: {} of {} jobs completed, {} running, {} failed",
                jobs("completed"),
                jobs("total"),
                jobs("running"),
                jobs("failed")
            );
            logged = Instant::now();
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(SLOWEST_POLL);
    };
    running.id = None;

    let ignored = operation.get("unrecognized_spec").and_then(Node::as_map).into_iter().flat_map(Map::keys);
    for key in ignored.filter(|key| *key != COPY_CODECS_OPTION) {
        progress.note(format!("{} does not know the operation option `{key}`, and ignored it", client.name()));
    }
    match operation.get("state").and_then(Node::as_str) {
        Some("completed") => Ok(()),
        state => {
            // An operation ends with its transaction, and then the work can start again.
            if client.transaction_id().is_some() {
                client.call(Command::mutation("ping_transaction", Map::new())).await?;
            }
            let error = failure(client, &id, &operation).await;
            Err(explain(error, pool.as_deref())
                .context(format!("the {kind} operation {id} {}", state.unwrap_or_default())))
        }
    }
}

/// The operation's own error, with those of its jobs.
async fn failure(client: &Client, id: &str, operation: &Map) -> Error {
    let report = operation.get("result").and_then(|result| result.get("error"));
    let mut error = report.map_or_else(|| Error::failed("it gave no reason"), error_from_report);
    // Jobs are forgotten soon after the end, which must not hide the error that is at hand.
    let failed = client.list_jobs(id, "failed", JOB_ERRORS_SHOWN).await.unwrap_or_default();
    for job in &failed {
        let Some(cause) = job.get("error").map(error_from_report) else { continue };
        if !error.message.contains(&cause.message) {
            let address = job.get("address").and_then(Node::as_str).unwrap_or("a node");
            error.message += &format!("; a job on {address}: {cause}");
        }
    }
    if let Some(job) = failed.first() {
        let stderr = client.job_stderr(id, job.get("id").and_then(Node::as_str).unwrap_or_default()).await;
        let stderr = String::from_utf8_lossy(&stderr.unwrap_or_default()).into_owned();
        let lines: Vec<_> = stderr.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        let last_words = lines[lines.len().saturating_sub(STDERR_LINES_SHOWN)..].join(" / ");
        if !error.message.contains(&last_words) {
            error.message += &format!("; a job's stderr ends: {}", last_words.replace(char::is_control, " "));
        }
    }
    // The scheduler has made its own retries.
    if error.fault == Fault::Transient { error.with_fault(Fault::Final) } else { error }
}

fn explain(error: Error, pool: Option<&str>) -> Error {
    if error.message.contains(POOL_RULE) {
        let pool = pool.unwrap_or("POOL");
        return error.with_hint(format!(
            "this cluster runs RemoteCopy only in a pool with a user_slots limit, and one in the spec does not count: \
             name such a pool in `pool`, have `yt set //sys/pools/{pool}/@resource_limits '{{user_slots=1000}}'` run, \
             or use `route = relay`"
        ));
    }
    if error.message.contains("schema differs") {
        return error.with_hint("`schema_inference_mode = from_input` replaces the output's schema with the input's");
    }
    error
}

struct AbortOnDrop {
    client: Client,
    id: Option<String>,
}

impl AbortOnDrop {
    async fn start(client: Client, kind: String, spec: Map) -> Result<(String, Self)> {
        let id = client.start_operation(&kind, spec).await?;
        Ok((id.clone(), Self { client, id: Some(id) }))
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        let (client, Some(id)) = (self.client.clone(), self.id.take()) else { return };
        cleanup::spawn(async move {
            if let Err(error) = client.abort_operation(&id, "ytferry was stopped").await {
                let fate = if client.transaction_id().is_some() { "ends with its transaction" } else { "goes on" };
                tracing::warn!("the operation {id} could not be aborted, and {fate}: {error}");
            }
        });
    }
}
