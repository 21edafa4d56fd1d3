//! Loads that repeat or keep running: scheduled snapshots, increments and replication.
//!
//! A [`Transfer`] is a load with the keys that say when it runs. Its `Runner` holds the lock and the stored state, in
//! which a position is never ahead of the rows. Whatever is repeated after a crash gives the same rows.

mod incremental;
mod metrics;
mod replication;
mod runner;
mod schedule;
mod spec;
mod state;
mod status;

use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
pub use status::Status;
use tokio::sync::watch;
use ytferry_engine::{Error, Fault, Result};

use self::runner::Runner;
use self::spec::{TransferKeys, TransferType};
use self::state::{Home, Phase, Progress};
use crate::Job;
use crate::load::{self, LoadSpec, Loader};
use crate::spec::Keys;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// An attempt that has lasted this long did work, so its failure is a new one.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);

/// Two of the report's `counts`, which are metrics too.
const DELETED_ROWS: &str = "deleted_rows";
const RESTARTS: &str = "restarts";

pub struct Transfer {
    keys: TransferKeys,
    pub load: LoadSpec,
}

impl Transfer {
    pub(crate) fn new(name: &str, mut keys: Keys) -> Result<Self> {
        let own: TransferKeys = keys.take()?;
        let load = LoadSpec::new(name, keys)?;
        own.check(&load).map(|()| Self { keys: own, load })
    }

    /// The steps are boxed, since their futures together would overflow the stack of a debug build.
    pub(crate) async fn run(&self, job: &Job) -> Result<()> {
        let loader = job.run.progress.timed("plan", Loader::new(job, &self.load).boxed_local()).await?;
        if !self.keys.has_state() {
            return load::run(&loader).boxed_local().await;
        }
        let home = Home::of(self)?;
        if job.dry_run {
            let state = home.read(&loader.cluster).await?.unwrap_or_else(|| home.new_state());
            return match self.keys.transfer_type {
                TransferType::Snapshot => load::run(&loader).boxed_local().await,
                TransferType::Incremental => incremental::show(self, &loader, &home, state).boxed_local().await,
                _ => replication::show(self, &loader, state).boxed_local().await,
            };
        }
        let (shown, progress) = watch::channel(Progress::default());
        let mut runner = Runner::start(&loader.cluster, &home, shown).await?;
        let _metrics = match self.keys.metrics_address {
            Some(address) => Some(metrics::serve(address, &home.id, job.run.clone(), progress).await?),
            None => None,
        };
        let outcome = self.repeat(&loader, &mut runner).boxed_local().await;
        runner.record(if outcome.is_ok() { Phase::Completed } else { Phase::Failed }, &outcome);
        outcome
    }

    /// Once a scheduled run has succeeded, the spec is known to be right, and a failed run leaves it to the next.
    async fn repeat(&self, loader: &Loader, runner: &mut Runner) -> Result<()> {
        let Some(schedule) = &self.keys.schedule else { return self.persevere(loader, runner).await };
        let (mut next, mut has_succeeded) = (schedule.first_run(), false);
        while let Some(due) = next {
            if let Ok(pause) = Duration::try_from(due.duration_since(Timestamp::now())) {
                tracing::info!("the next run is at {due:.0}");
                runner.state.progress.next_run_at = Some(format!("{due:.0}"));
                runner.announce(Phase::Waiting).await;
                tokio::time::sleep(pause).await;
            }
            runner.state.progress.next_run_at = None;
            let started = due.max(Timestamp::now());
            let outcome = self.persevere(loader, runner).await;
            match &outcome {
                Ok(()) => has_succeeded = true,
                Err(error) if has_succeeded => tracing::error!("this run has failed: {error}"),
                Err(_) => return outcome,
            }
            runner.record(Phase::Waiting, &outcome);
            next = schedule.run_after(started);
        }
        Ok(())
    }

    /// Starts over from the stored state after failures that may pass: for `retry_for`, which for replication is
    /// without end unless it is given.
    async fn persevere(&self, loader: &Loader, runner: &mut Runner) -> Result<()> {
        let Job { run, settings, .. } = &loader.job;
        let is_endless = self.keys.transfer_type.follows_log() && settings.retry_for.is_none();
        let (mut pause, mut failing_since) = (FIRST_PAUSE, None);
        loop {
            let started = Instant::now();
            let error = match self.attempt(loader, runner).boxed_local().await {
                Err(error) if matches!(error.fault, Fault::Transient | Fault::Restart | Fault::Exhausted) => error,
                settled => return settled,
            };
            if started.elapsed() > HEALTHY_AFTER && error.fault != Fault::Exhausted {
                (pause, failing_since) = (FIRST_PAUSE, None);
            }
            let is_out_of_patience = failing_since.get_or_insert_with(Instant::now).elapsed() >= run.retry.patience;
            if !is_endless && (is_out_of_patience || error.fault == Fault::Exhausted) {
                return Err(error);
            }
            tracing::warn!("trying again: {error}");
            run.progress.count(RESTARTS, 1);
            runner.record(Phase::Reconnecting, &Err(error));
            runner.announce(Phase::Reconnecting).await;
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn attempt(&self, loader: &Loader, runner: &mut Runner) -> Result<()> {
        runner.renew(&loader.cluster).await?;
        let lease = runner.lease.clone();
        let work = async {
            match self.keys.transfer_type {
                TransferType::Snapshot => {
                    runner.enter(Phase::Snapshot).await.map(|()| load::run(loader).boxed_local())?.await
                }
                TransferType::Incremental => incremental::run(self, loader, runner).boxed_local().await,
                _ => replication::run(self, loader, runner).boxed_local().await,
            }
        };
        tokio::select! {
            outcome = work => outcome,
            lost = lease.lost() => Err(lost),
        }
    }

    /// For a dry run: fails with every setting and grant that the database lacks.
    pub(crate) async fn check_database(&self, job: &Job) -> Result<String> {
        let source = self.load.source.database().ok_or_else(|| Error::spec("the source is not a database"))?;
        let database = source.open(job)?;
        let follows_log = self.keys.transfer_type.follows_log();
        let tables =
            load::database::readable_tables(&self.load, &*database, &mut *database.connect().await?, follows_log)
                .await?;
        Ok(format!("{} has {} of the tables, and can be read", database.address(), tables.len()))
    }
}
