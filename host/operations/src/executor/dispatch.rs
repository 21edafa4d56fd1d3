//! Which job moves which range.
//!
//! A task goes to the job with the fewest. A pool may never start some of the jobs, and a node may be lost, so a job
//! that stays silent loses its tasks to the others. If it is only cut off, the range is moved twice, which is safe.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use ytferry_engine::remote::Watcher;
use ytferry_engine::{Report, Result};
use ytferry_model::yson::Node;

use super::mailbox::{Mailbox, TOUCH_EVERY};
use super::plan::{News, Share, Task};

/// Jobs that have had nothing to do for this long give their slots back, perhaps to a sort that the run waits for.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const HEARTBEATS_MISSED: u32 = 4;
/// Enough to fill the client's batches.
const LETTERS_AT_ONCE: usize = 300;

/// A task that a transfer waits for.
pub struct Order {
    pub task: Task,
    /// Of the kit that its recipes refer to.
    pub edition: usize,
    pub watcher: Watcher,
    pub reply: oneshot::Sender<Result<Report>>,
}

/// The orders of a run. They outlast any one operation.
pub struct Queue {
    pub arriving: mpsc::UnboundedReceiver<Order>,
    pub finished: CancellationToken,
    pub waiting: VecDeque<Order>,
    /// By task id, with the job's cookie.
    pub assigned: BTreeMap<u64, (usize, Order)>,
}

#[derive(Clone, Default)]
struct JobState {
    tasks: usize,
    heartbeat: Option<Node>,
    /// `None` until the first job has started, since the operation may wait long for its turn.
    heard: Option<Instant>,
}

pub struct Dispatch<'a> {
    mailbox: &'a Mailbox,
    queue: &'a mut Queue,
    share: Share,
    /// Of the kit that the jobs have.
    edition: usize,
    longest_silence: Duration,
    jobs: Vec<JobState>,
    next_id: u64,
}

impl<'a> Dispatch<'a> {
    pub fn new(mailbox: &'a Mailbox, queue: &'a mut Queue, share: Share, edition: usize, timeout: Duration) -> Self {
        let longest_silence = timeout.max(share.heartbeat_period() * HEARTBEATS_MISSED);
        let jobs = vec![JobState::default(); share.job_count];
        Self { mailbox, queue, share, edition, longest_silence, jobs, next_id: 0 }
    }

    /// Returns when these jobs are of no more use: the run is over or idle, or needs secrets that they lack.
    pub async fn run(mut self) -> Result<()> {
        let (mut busy, mut touched) = (Instant::now(), Instant::now());
        loop {
            self.read_news().await?;
            self.withdraw().await?;
            self.assign().await?;
            let Queue { waiting, assigned, finished, .. } = &*self.queue;
            let is_outdated = waiting.front().is_some_and(|order| order.edition > self.edition);
            if assigned.is_empty() && (is_outdated || finished.is_cancelled()) {
                return Ok(());
            }
            if !assigned.is_empty() || !waiting.is_empty() {
                busy = Instant::now();
            } else if busy.elapsed() > LONGEST_IDLE {
                return Ok(());
            }
            if touched.elapsed() > TOUCH_EVERY {
                self.mailbox.touch().await?;
                touched = Instant::now();
            }
            tokio::time::sleep(self.share.news_period()).await;
        }
    }

    async fn read_news(&mut self) -> Result<()> {
        let (mailbox, mut withdrawals, mut discards) = (self.mailbox, Vec::new(), Vec::new());
        for (name, node_id, news) in mailbox.news().await? {
            match news {
                News::Heartbeat { cookie, done } => self.hear(cookie, node_id, &done),
                News::Outcome { task, cookie, outcome } => {
                    discards.push(mailbox.discard(name));
                    let Some((holder, order)) = self.queue.assigned.remove(&task) else { continue };
                    self.jobs[holder].tasks -= 1;
                    withdrawals.push(mailbox.withdraw(holder, task));
                    let _ = order.reply.send(outcome.map_err(|error| error.context(format!("job {cookie}"))));
                }
            }
        }
        tokio::try_join!(try_join_all(withdrawals), try_join_all(discards)).map(drop)
    }

    fn hear(&mut self, cookie: usize, heartbeat: Option<Node>, done: &[(u64, u64)]) {
        let Some(job) = self.jobs.get_mut(cookie).filter(|job| job.heartbeat != heartbeat) else { return };
        let now = Instant::now();
        job.heartbeat = heartbeat;
        if job.heard.replace(now).is_none() {
            self.jobs.iter_mut().for_each(|job| job.heard = Some(now));
        }
        for (task, bytes) in done {
            self.queue.assigned.get(task).inspect(|(_, order)| (order.watcher)(*bytes));
        }
    }

    fn is_present(&self, cookie: usize) -> bool {
        self.jobs[cookie].heard.is_none_or(|heard| heard.elapsed() < self.longest_silence)
    }

    /// Takes back the tasks that nobody waits for any more, and those of silent jobs if another can have them.
    async fn withdraw(&mut self) -> Result<()> {
        let present: Vec<_> = (0..self.jobs.len()).map(|cookie| self.is_present(cookie)).collect();
        let is_any_present = present.contains(&true);
        let is_lost = |_: &u64, (cookie, order): &mut (usize, Order)| {
            order.reply.is_closed() || is_any_present && !present[*cookie]
        };
        let mut withdrawals = Vec::new();
        for (id, (cookie, order)) in self.queue.assigned.extract_if(.., is_lost) {
            self.jobs[cookie].tasks -= 1;
            withdrawals.push(self.mailbox.withdraw(cookie, id));
            self.queue.waiting.push_front(order);
        }
        try_join_all(withdrawals).await.map(drop)
    }

    async fn assign(&mut self) -> Result<()> {
        self.queue.gather();
        let first_id = self.next_id;
        while let Some(cookie) = self.least_busy()
            && let Some(order) = self.queue.waiting.pop_front_if(|order| order.edition <= self.edition)
        {
            self.jobs[cookie].tasks += 1;
            self.queue.assigned.insert(self.next_id, (cookie, order));
            self.next_id += 1;
        }
        let new = self.queue.assigned.range(first_id..);
        let new: Vec<_> = new.map(|(id, (cookie, order))| (*cookie, *id, &order.task)).collect();
        for group in new.chunks(LETTERS_AT_ONCE) {
            let posts: Vec<_> = group.iter().map(|&(cookie, id, task)| self.mailbox.assign(cookie, id, task)).collect();
            try_join_all(posts).await?;
        }
        Ok(())
    }

    fn least_busy(&self) -> Option<usize> {
        let has_room = |cookie: &usize| self.jobs[*cookie].tasks < self.share.tasks_per_job();
        let cookies = (0..self.jobs.len()).filter(has_room).filter(|cookie| self.is_present(*cookie));
        cookies.min_by_key(|cookie| self.jobs[*cookie].tasks)
    }
}

impl Queue {
    pub fn new(arriving: mpsc::UnboundedReceiver<Order>, finished: CancellationToken) -> Self {
        Self { arriving, finished, waiting: VecDeque::new(), assigned: BTreeMap::new() }
    }

    /// Whether there is work, once there is some or the run is over.
    pub async fn wait(&mut self) -> bool {
        self.gather();
        if self.waiting.is_empty() {
            self.waiting.extend(self.finished.run_until_cancelled(self.arriving.recv()).await.flatten());
        }
        !self.waiting.is_empty()
    }

    pub fn fail(&mut self, error: &ytferry_engine::Error) {
        self.gather();
        let assigned = std::mem::take(&mut self.assigned).into_values().map(|(_, order)| order);
        assigned.chain(self.waiting.drain(..)).for_each(|order| drop(order.reply.send(Err(error.clone()))));
    }

    fn gather(&mut self) {
        self.waiting.extend(std::iter::from_fn(|| self.arriving.try_recv().ok()));
        self.waiting.retain(|order| !order.reply.is_closed());
    }
}
