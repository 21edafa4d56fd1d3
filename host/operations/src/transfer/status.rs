//! Looking at a transfer, and removing it, from outside its runner.

use serde::Serialize;
use ytferry_engine::{Error, Result};
use ytferry_model::yson::Node;
use ytferry_yt::Client;

use super::Transfer;
use super::runner::Lease;
use super::state::{Home, Phase, State};
use crate::Job;

#[derive(Default, Serialize)]
pub struct Status {
    pub transfer_id: String,
    /// Whether a runner holds the lock. A killed one does until its transaction expires.
    pub running: bool,
    pub phase: String,
    pub position: Option<String>,
    pub lag_seconds: Option<f64>,
    /// What the database has logged since the position, for any table.
    pub lag_bytes: Option<u64>,
    pub updated_at: Option<String>,
    pub last_success_at: Option<String>,
    pub next_run_at: Option<String>,
    pub last_error: Option<String>,
    pub last_error_at: Option<String>,
}

impl Transfer {
    fn home(&self) -> Result<Home> {
        if !self.keys.has_state() {
            return Err(Error::spec("a single snapshot keeps no state").with_hint("a `transfer_id` makes it keep one"));
        }
        Home::of(self)
    }

    pub async fn status(&self, job: &Job) -> Result<Status> {
        // As in a dry run, a missing embedded cluster is not created.
        let mut job = job.clone();
        job.dry_run = true;
        let (cluster, home) = (job.destination_cluster()?, self.home()?);
        let Some(state) = home.read(&cluster).await? else {
            return Ok(Status { transfer_id: home.id, phase: "not_started".to_owned(), ..Status::default() });
        };
        let running = is_locked(&cluster, &home).await?;
        let lag_bytes = self.backlog(&job, &state).await.inspect_err(|error| tracing::warn!("{error}"));
        let floors = state
            .cursors
            .iter()
            .filter_map(|(table, cursor)| Some(format!("{table}.{} >= {}", cursor.column, cursor.floor.as_ref()?)));
        let files = (!state.files.is_empty()).then(|| format!("{} files", state.files.len()));
        let reached = floors.chain(files).reduce(|all, next| format!("{all}, {next}"));
        let progress = state.progress;
        let has_died = !running && !matches!(progress.phase, Phase::Completed | Phase::Failed);
        Ok(Status {
            transfer_id: home.id,
            running,
            phase: if has_died { Phase::Stopped } else { progress.phase }.name(),
            position: progress.position.or(reached),
            lag_seconds: progress.lag_seconds.filter(|_| running && progress.phase == Phase::Replicating),
            lag_bytes: lag_bytes.ok().flatten(),
            updated_at: Some(progress.updated_at),
            last_success_at: progress.last_success_at,
            next_run_at: progress.next_run_at.filter(|_| running),
            last_error: progress.last_error,
            last_error_at: progress.last_error_at,
        })
    }

    async fn backlog(&self, job: &Job, state: &State) -> Result<Option<u64>> {
        let (Some(source), Some(name), Some(position)) =
            (self.load.source.database(), &state.log_name, &state.progress.position)
        else {
            return Ok(None);
        };
        let database = source.open(job)?;
        database.backlog(&mut *database.connect().await?, name, position).await.map(Some)
    }

    /// Removes the state, and the slot and the publication of PostgreSQL. The tables stay.
    pub async fn remove(&self, job: &Job) -> Result<()> {
        let (cluster, home) = (job.cluster()?, self.home()?);
        let _lease = match home.read(&cluster).await? {
            Some(_) => Some(Lease::take(&cluster, &home).await?),
            None => None,
        };
        let state = home.read(&cluster).await?;
        // A slot outlives a directory that was removed with its state.
        let unrecorded = self.keys.transfer_type.follows_log().then(|| home.log_name(&cluster));
        let log_name = state.as_ref().and_then(|state| state.log_name.clone()).or(unrecorded);
        if let (Some(source), Some(name)) = (self.load.source.database(), log_name) {
            let database = source.open(job)?;
            let mut connection = database.connect().await?;
            let identity = database.identity(&mut *connection).await?;
            if state.as_ref().and_then(|state| state.database.as_ref()).is_some_and(|known| *known != identity) {
                tracing::warn!("the transfer was started on another database, where the slot {name} may be left");
            }
            job.run.retry.run(|_| async { database.remove_log(&mut *database.connect().await?, &name).await }).await?;
        }
        if state.is_none() {
            tracing::info!("the transfer `{}` has no state in {}", home.id, home.directory);
            return Ok(());
        }
        cluster.remove(&home.attribute()).await?;
        tracing::info!("the transfer `{}` is removed; its tables stay", home.id);
        Ok(())
    }
}

async fn is_locked(cluster: &Client, home: &Home) -> Result<bool> {
    let (locks, name) = (cluster.get(&home.directory.attribute("locks")).await?, Node::from(home.lock_name()));
    Ok(locks.as_list().unwrap_or_default().iter().any(|lock| lock.get("attribute_key") == Some(&name)))
}
