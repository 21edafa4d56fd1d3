//! The sole right to run a transfer, and to change its state.

use std::convert::Infallible;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::watch;
use ytferry_connectors::cypress::Destination;
use ytferry_engine::{Context, Error, Fault, Result, cleanup};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node, to_node};
use ytferry_yt::{Client, Command, LockMode, Placement, Transaction};

use super::state::{Home, Phase, Progress, State};

/// A pinged lock, which outlives a killed runner by the transaction timeout.
pub struct Lease {
    transaction: Transaction,
    home: Home,
}

impl Lease {
    pub async fn take(cluster: &Client, home: &Home) -> Result<Self> {
        if !cluster.exists(&home.directory).await? {
            cluster.create("map_node", &home.directory, Map::new(), Placement::KEEP_EXISTING.with_parents()).await?;
        }
        let (transaction, name) =
            (cluster.start_transaction(&format!("transfer {}", home.id)).await?, home.lock_name());
        let directory = Destination::vacant(cluster, &home.directory);
        let locked = directory.waiting_for_locks(|| transaction.lock(&home.directory, LockMode::Attribute(&name)));
        locked.await.context(format!("the transfer `{}`", home.id))?;
        Ok(Self { transaction, home: home.clone() })
    }

    /// Fails if another runner may have taken over.
    pub async fn check(&self) -> Result<()> {
        self.transaction.ping().await
    }

    /// Ends only when the lease has.
    pub async fn lost(&self) -> Error {
        let watch = async {
            loop {
                tokio::time::sleep(self.transaction.options().transaction_timeout / 3).await;
                self.check().await?;
            }
        };
        let Err(error): Result<Infallible> = watch.await;
        error
    }

    /// The cluster refuses this once the lease has ended.
    async fn write(&self, path: &Path, value: Node) -> Result<()> {
        let parameters = map! { "path" => path, "prerequisite_transaction_ids" => Node::list([self.transaction.id()]) };
        match self.transaction.outside_transaction().call(Command::with_input("set", parameters, value)).await {
            Err(error) if error.fault == Fault::Final => self.check().await.and(Err(error)),
            written => written.map(drop),
        }
    }

    async fn write_progress(&self, progress: &Progress) -> Result<()> {
        self.write(&self.home.attribute().child("progress"), to_node(progress)?).await
    }
}

/// Dropping it stores the progress, as stopped unless the run has ended, and gives up the lease.
pub struct Runner {
    pub lease: Arc<Lease>,
    pub state: State,
    shown: watch::Sender<Progress>,
}

impl Runner {
    /// `shown` gets the progress whenever it is stored.
    pub async fn start(cluster: &Client, home: &Home, shown: watch::Sender<Progress>) -> Result<Self> {
        let lease = Lease::take(cluster, home).await?.into();
        let state = home.read(cluster).await?.unwrap_or_else(|| home.new_state());
        let mut runner = Self { lease, state, shown };
        (runner.state.progress.phase, runner.state.progress.next_run_at) = (Phase::Starting, None);
        runner.save().await.map(|()| runner)
    }

    /// Reads the state again, as a failed attempt may have left this one ahead of the stored one or behind it. If the
    /// lease has ended, it is taken again first.
    pub async fn renew(&mut self, cluster: &Client) -> Result<()> {
        let mut progress = self.state.progress.clone();
        let is_held = match self.lease.check().await {
            Err(error) if error.fault == Fault::Restart => false,
            checked => checked.map(|()| true)?,
        };
        let lease = if is_held { self.lease.clone() } else { Lease::take(cluster, self.home()).await?.into() };
        let stored = self.home().read(cluster).await?.ok_or_else(|| Error::failed("the transfer has been removed"))?;
        progress.position.clone_from(&stored.progress.position);
        (self.lease, self.state) = (lease, stored);
        self.state.progress = progress;
        Ok(())
    }

    pub fn home(&self) -> &Home {
        &self.lease.home
    }

    pub async fn save(&mut self) -> Result<()> {
        self.stamp();
        self.lease.write(&self.home().attribute(), to_node(&self.state)?).await
    }

    pub async fn save_progress(&mut self) -> Result<()> {
        self.stamp();
        self.lease.write_progress(&self.state.progress).await
    }

    pub async fn enter(&mut self, phase: Phase) -> Result<()> {
        self.state.progress.phase = phase;
        self.save_progress().await
    }

    /// As [`Runner::enter`], but a failure is left for the next attempt to meet.
    pub async fn announce(&mut self, phase: Phase) {
        self.enter(phase).await.unwrap_or_else(|error| tracing::debug!("{error}"));
    }

    /// It is stored with the next progress.
    pub fn record(&mut self, phase: Phase, outcome: &Result<()>) {
        let progress = &mut self.state.progress;
        progress.phase = phase;
        match outcome {
            Ok(()) => progress.last_success_at = Some(now()),
            Err(error) => (progress.last_error, progress.last_error_at) = (Some(error.to_string()), Some(now())),
        }
    }

    fn stamp(&mut self) {
        self.state.progress.updated_at = now();
        self.shown.send_replace(self.state.progress.clone());
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        if !matches!(self.state.progress.phase, Phase::Completed | Phase::Failed) {
            self.state.progress.phase = Phase::Stopped;
        }
        self.state.progress.next_run_at = None;
        self.stamp();
        let (lease, progress) = (self.lease.clone(), self.state.progress.clone());
        cleanup::spawn(async move {
            let ended = async { lease.write_progress(&progress).await.and(lease.transaction.abort().await) };
            ended.await.unwrap_or_else(|error| tracing::debug!("{error}"));
        });
    }
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
