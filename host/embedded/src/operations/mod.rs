//! Operations. Each runs a controller on a thread of its own, in a transaction that commits when it succeeds.
//!
//! They are kept in memory only: a restart aborts the running ones and forgets all.

mod merge;
mod peer;
mod pools;
mod process;
mod remote_copy;
mod sorter;
mod vanilla;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use ytferry_model::map;
use ytferry_model::yson::Map;

use crate::cluster::Cluster;
use crate::error::{Error, Result, bail, error};
use crate::fields::{Fields, count, instant};
use crate::guid::Guid;
use crate::master::{Actor, Master, Role};

const OPERATION_TYPE: u16 = 1000;
const JOB_TYPE: u16 = 900;
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_hours(1);
const POLL_PERIOD: Duration = Duration::from_millis(20);

#[rustfmt::skip]
const COMMON_KEYS: &[&str] = &[
    "pool", "pool_trees", "weight", "resource_limits", "max_failed_job_count", "unavailable_chunk_strategy",
    "unavailable_chunk_tactics", "time_limit", "title", "annotations", "started_by", "acl", "alias", "description",
    "secure_vault", "fail_on_job_restart",
];

/// A type of operation.
struct Controller {
    name: &'static str,
    /// The keys of its spec, beside [`COMMON_KEYS`].
    keys: &'static [&'static str],
    run: fn(&Context) -> Result<()>,
}

const CONTROLLERS: &[Controller] = &[
    Controller { name: "vanilla", keys: vanilla::KEYS, run: vanilla::run },
    Controller { name: "remote_copy", keys: remote_copy::KEYS, run: remote_copy::run },
    Controller { name: "sort", keys: merge::SORT_KEYS, run: merge::sort },
    Controller { name: "merge", keys: merge::MERGE_KEYS, run: merge::merge },
];

/// A spec's `schema_inference_mode`.
#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Inference {
    #[default]
    Auto,
    FromInput,
    FromOutput,
}

pub(crate) struct Operation {
    pub user: String,
    pub started: Timestamp,
    pub transaction: Guid,
    id: Guid,
    controller: &'static Controller,
    spec: Map,
    state: &'static str,
    finished: Option<Timestamp>,
    error: Option<Error>,
    planned_jobs: usize,
    jobs: Vec<Job>,
}

struct Job {
    id: Guid,
    state: &'static str,
    error: Option<Error>,
    /// Only a job that runs a command has one.
    cookie: Option<usize>,
    stderr: Vec<u8>,
}

impl Job {
    fn running(id: Guid) -> Self {
        Self { id, state: "running", error: None, cookie: None, stderr: Vec::new() }
    }
}

impl Operation {
    pub fn is_running_command(&self, id: Guid) -> bool {
        self.jobs.iter().any(|job| job.id == id && job.state == "running" && job.cookie.is_some())
    }

    pub fn abort_job(&mut self, id: Guid) {
        self.jobs.iter_mut().filter(|job| job.id == id).for_each(|job| job.state = "aborted");
    }

    pub fn job_stderr(&self, id: Guid) -> Option<&[u8]> {
        self.jobs.iter().find(|job| job.id == id).map(|job| &job.stderr[..])
    }

    pub fn is_running(&self) -> bool {
        self.finished.is_none()
    }

    pub fn is_long_finished(&self) -> bool {
        self.finished.is_some_and(|finished| Timestamp::now().duration_since(finished) > REMEMBERED_FOR)
    }

    /// The caller aborts its transaction, which is what stops the controller.
    pub fn abort(&mut self, reason: Error) {
        self.finish("aborted", Some(reason));
    }

    fn finish(&mut self, state: &'static str, error: Option<Error>) {
        if self.is_running() {
            (self.state, self.error, self.finished) = (state, error, Some(Timestamp::now()));
            self.jobs.iter_mut().filter(|job| job.state == "running").for_each(|job| job.state = "aborted");
        }
    }

    pub fn describe(&self) -> Map {
        let jobs_in = |state| self.jobs.iter().filter(|job| job.state == state).count();
        let pending = self.planned_jobs.saturating_sub(jobs_in("running") + jobs_in("completed"));
        let mut jobs =
            Map::from_iter(["running", "completed", "failed", "aborted", "lost"].map(|it| (it, count(jobs_in(it)))));
        jobs.extend([("pending", count(pending)), ("total", count(self.planned_jobs))]);
        let progress = map! { "build_time" => instant(Timestamp::now()), "jobs" => jobs };
        let mut spec = self.spec.clone();
        spec.remove("secure_vault");
        let mut unrecognized = spec.clone();
        unrecognized.retain(|key, _| COMMON_KEYS.iter().chain(self.controller.keys).all(|known| key != known));
        let mut description = map! {
            "id" => self.id,
            "type" => self.controller.name,
            "operation_type" => self.controller.name,
            "state" => self.state,
            "authenticated_user" => self.user.as_str(),
            "start_time" => instant(self.started),
            "suspended" => false,
            "alerts" => Map::new(),
            "spec" => spec,
            "unrecognized_spec" => unrecognized,
            "brief_progress" => progress.clone(),
            "progress" => progress,
        };
        if let Some(finished) = self.finished {
            let error = self.error.clone().unwrap_or_else(|| Error::new(0, String::new()));
            description
                .extend(map! { "finish_time" => instant(finished), "result" => map! { "error" => error.to_node() } });
        }
        description
    }

    pub fn describe_jobs(&self) -> Vec<Map> {
        let describe = |job: &Job| {
            let mut description =
                map! { "id" => job.id, "type" => self.controller.name, "state" => job.state, "address" => "embedded" };
            description.extend(job.error.as_ref().map(|error| ("error", error.to_node())));
            description.extend(job.cookie.map(|cookie| ("job_cookie", count(cookie))));
            description.extend((!job.stderr.is_empty()).then(|| ("stderr_size", count(job.stderr.len()))));
            description
        };
        self.jobs.iter().map(describe).collect()
    }
}

/// Accepts an operation. Whatever is wrong with its spec shows later, as the state `failed`.
pub(crate) fn start(
    cluster: &Arc<Cluster>,
    master: &mut Master,
    actor: Actor,
    token: Option<String>,
    kind: &str,
    spec: Map,
) -> Result<Guid> {
    let controller = CONTROLLERS.iter().find(|controller| controller.name == kind);
    let controller = controller.ok_or_else(|| Error::unsupported(format_args!("operations of type {kind:?}")))?;
    let (id, user, started) = (Guid::new(OPERATION_TYPE), actor.user.to_owned(), Timestamp::now());
    let transaction = master.start_transaction(actor, Role::System)?;
    let context = Context {
        cluster: cluster.clone(),
        user: user.clone(),
        token,
        spec: spec.clone(),
        id,
        transaction,
        has_user_transaction: actor.transaction.is_some(),
        started,
    };
    let thread = thread::Builder::new().name("cluster-operation".into()).spawn(move || context.run(controller));
    cluster.track(thread.inspect_err(|_| master.abort_transaction(transaction))?)?;
    let operation = Operation {
        user,
        started,
        transaction,
        id,
        controller,
        spec,
        state: "initializing",
        finished: None,
        error: None,
        planned_jobs: 0,
        jobs: Vec::new(),
    };
    master.operations.insert(id, operation);
    Ok(id)
}

/// What a controller works with.
struct Context {
    cluster: Arc<Cluster>,
    user: String,
    token: Option<String>,
    spec: Map,
    id: Guid,
    transaction: Guid,
    has_user_transaction: bool,
    started: Timestamp,
}

impl Context {
    fn run(self, controller: &Controller) {
        let admitted = self.with_master(|master, actor| pools::admit(master, actor.user, controller.name, &self.spec));
        let result = admitted.and_then(|()| (controller.run)(&self));
        let finished = self.cluster.with_master(|master| {
            let (state, error) = match master.check_transaction(self.transaction).map(|()| result) {
                Ok(Ok(())) => master.commit_transaction(self.transaction).map(|()| ("completed", None))?,
                Ok(Err(cause)) => ("failed", Some(error!("Operation has failed").caused_by(cause))),
                Err(_) => ("aborted", Some(error!("User transaction has expired or was aborted"))),
            };
            master.abort_transaction(self.transaction);
            master.operations.entry(self.id).and_modify(|operation| operation.finish(state, error));
            Ok(())
        });
        if let Err(error) = finished {
            tracing::error!(%error, "the embedded cluster could not finish an operation");
        }
    }

    /// Acts in the operation's transaction. Fails once the operation is aborted or out of time.
    fn with_master<T>(&self, action: impl FnOnce(&mut Master, Actor) -> Result<T>) -> Result<T> {
        let limit = self.spec.optional("time_limit")?.map(SignedDuration::from_millis);
        if limit.is_some_and(|limit| Timestamp::now().duration_since(self.started) > limit) {
            bail!("Operation is running for too long");
        }
        self.cluster.with_master(|master| {
            master.check_transaction(self.transaction)?;
            action(master, Actor { user: &self.user, transaction: Some(self.transaction) })
        })
    }

    fn update(&self, change: impl FnOnce(&mut Operation)) -> Result<()> {
        self.with_master(|master, _| {
            master.operations.entry(self.id).and_modify(change);
            Ok(())
        })
    }

    fn sleep(&self, duration: Duration) -> Result<()> {
        let start = std::time::Instant::now();
        while let Some(left) = duration.checked_sub(start.elapsed()) {
            thread::sleep(left.min(POLL_PERIOD));
            self.update(|_| {})?;
        }
        Ok(())
    }

    /// Runs a job for each input, one at a time. A failed job runs again until `max_failed_job_count` have failed.
    fn run_jobs<I, O>(&self, inputs: &[I], job: impl Fn(usize, &I) -> Result<O>) -> Result<Vec<O>> {
        let mut failures_left = self.spec.optional("max_failed_job_count")?.unwrap_or(10_u32);
        self.update(|operation| (operation.state, operation.planned_jobs) = ("running", inputs.len()))?;
        let mut outputs = Vec::new();
        while let Some(input) = inputs.get(outputs.len()) {
            let id = Guid::new(JOB_TYPE);
            self.update(|operation| operation.jobs.push(Job::running(id)))?;
            let result = job(outputs.len(), input);
            let (state, error) = (if result.is_ok() { "completed" } else { "failed" }, result.as_ref().err().cloned());
            self.update(|operation| {
                operation.jobs.pop();
                operation.jobs.push(Job { state, error, ..Job::running(id) });
            })?;
            match result {
                Ok(output) => outputs.push(output),
                Err(cause) if failures_left <= 1 => return Err(error!("Failed jobs limit exceeded").caused_by(cause)),
                Err(_) => failures_left -= 1,
            }
        }
        Ok(outputs)
    }
}

/// The value under the first of `keys` that the spec has.
fn aliased<T: serde::de::DeserializeOwned>(spec: &Map, keys: [&str; 2]) -> Result<T> {
    spec.optional(keys[1])?.filter(|_| spec.node(keys[0]).is_none()).map_or_else(|| spec.required(keys[0]), Ok)
}
