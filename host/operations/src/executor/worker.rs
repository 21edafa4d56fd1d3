//! A job: it moves the ranges in its cookie's inbox until the mailbox is gone.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval};
use ytferry_engine::remote::Kit;
use ytferry_engine::{Budget, Error, Progress, Report, Result, Retry, Run, cleanup, move_range};
use ytferry_model::yson::{self, Node};
use ytferry_yt::code;

use super::mailbox::Mailbox;
use super::plan::{News, PLAN_VARIABLE, Plan, Task, VAULT_KEY, VERSION, Vault};
use super::recipes::Workshop;

struct Worker {
    cookie: usize,
    mailbox: Mailbox,
    kit: Kit,
    budget: Arc<Budget>,
    retry: Retry,
    reported_retries: AtomicU64,
    /// A task that waits for a stream holds no connections and no plugins yet.
    streams: Semaphore,
}

/// All that it needs is in the environment that the scheduler gives a job.
pub async fn run_job() -> Result<()> {
    let plan = variable(PLAN_VARIABLE)?;
    if let Some(version) = plan.get("version").and_then(Node::as_str).filter(|version| *version != VERSION) {
        return Err(Error::spec(format!("this binary is ytferry {VERSION}, and its launcher is {version}")));
    }
    let Plan { cluster, mailbox, share, retry_for, idle_timeout, .. } = read(PLAN_VARIABLE, Some(&plan))?;
    let Vault { mailbox_key, secrets } = read("YT_SECURE_VAULT", variable("YT_SECURE_VAULT")?.get(VAULT_KEY))?;
    let cookie = read("YT_JOB_COOKIE", Some(&variable("YT_JOB_COOKIE")?))?;

    let kit = Kit::with_secrets(secrets.iter().map(|secret| secret.as_bytes().unwrap_or_default().to_vec()).collect());
    let mut retry = Retry::new(retry_for);
    retry.idle_timeout = idle_timeout;
    let client = cluster.unpack(&kit, &retry).await?;
    let mailbox = Mailbox::open(client, mailbox, mailbox_key.as_bytes().unwrap_or_default())?;
    let (budget, streams) = (share.budget().into(), Semaphore::new(share.streams));
    let worker = Arc::new(Worker { cookie, mailbox, kit, budget, retry, reported_retries: 0.into(), streams });
    match worker.serve(share).await {
        Err(error) if error.has_code(code::NO_SUCH_PATH) => Ok(()),
        outcome => outcome,
    }
}

/// Messages quote nothing of a variable, since one of them holds the secrets.
fn variable(name: &str) -> Result<Node> {
    let value = std::env::var_os(name).and_then(|value| yson::parse(value.into_encoded_bytes()).ok());
    value.ok_or_else(|| not_a_job(name))
}

fn read<T: DeserializeOwned>(name: &str, value: Option<&Node>) -> Result<T> {
    value.and_then(|value| yson::from_node(value).ok()).ok_or_else(|| not_a_job(name))
}

fn not_a_job(name: &str) -> Error {
    Error::spec(format!("{name} is missing or is not what ytferry's launcher sets"))
        .with_hint("this command is for the cluster; run a spec with executor = {type = cluster; job_count = N}")
}

impl Worker {
    async fn serve(self: &Arc<Self>, share: super::plan::Share) -> Result<()> {
        self.mailbox.open_inbox(self.cookie).await?;
        let (mut looks, mut heartbeats) = (interval(share.inbox_period()), interval(share.heartbeat_period()));
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut running, mut taken) = (JoinSet::new(), HashMap::<u64, (AbortHandle, Arc<Progress>)>::new());
        loop {
            tokio::select! {
                _ = heartbeats.tick() => {
                    let done = taken.iter().map(|(id, (_, progress))| (*id, progress.position().0)).collect();
                    self.mailbox.announce(&News::Heartbeat { cookie: self.cookie, done }).await?;
                }
                _ = looks.tick() => {
                    let ids = self.mailbox.task_ids(self.cookie).await?;
                    taken.extract_if(|id, _| ids.binary_search(id).is_err()).for_each(|(_, (task, _))| task.abort());
                    for id in ids {
                        taken.entry(id).or_insert_with(|| {
                            let progress = Arc::<Progress>::default();
                            (running.spawn(cleanup::track(self.clone().carry_out(id, progress.clone()))), progress)
                        });
                    }
                }
                Some(ended) = running.join_next() => match ended {
                    Err(stopped) if stopped.is_cancelled() => {}
                    ended => ended??,
                },
            }
        }
    }

    /// A range that fails is news for the launcher, and no failure of the job.
    async fn carry_out(self: Arc<Self>, id: u64, progress: Arc<Progress>) -> Result<()> {
        let stream = self.streams.acquire().await.map_err(Error::failed)?;
        let task = match self.mailbox.task(self.cookie, id).await {
            Err(withdrawn) if withdrawn.has_code(code::NO_SUCH_PATH) => return Ok(()),
            task => task?,
        };
        let run = Run { budget: self.budget.clone(), progress, retry: self.retry.clone(), executor: None };
        let outcome = self.move_range(&task, &run).await.map(|()| {
            let retries = self.retry.retries();
            Report {
                retries: retries.saturating_sub(self.reported_retries.fetch_max(retries, Relaxed)),
                ..run.report()
            }
        });
        drop(stream);
        self.mailbox.announce(&News::Outcome { task: id, cookie: self.cookie, outcome: outcome.into() }).await
    }

    async fn move_range(&self, task: &Task, run: &Run) -> Result<()> {
        let workshop = Workshop { kit: &self.kit, run };
        let rebuild =
            |_| async { Ok((Box::pin(workshop.source(&task.source)).await?, workshop.writer(&task.sink).await?)) };
        let (source, writer) = Box::pin(run.retry.run(rebuild)).await?;
        let write = |payload| writer.write(task.sink.index, payload);
        move_range(run, &*source, task.source.index, writer.stream_memory(), write).await
    }
}
