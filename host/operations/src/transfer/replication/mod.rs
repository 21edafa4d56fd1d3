//! Keeps sorted dynamic tables equal to a database's, by its change log.
//!
//! Each table has a snapshot with an exact position, from which its changes count. A table that is new, or whose rows
//! have changed in a way that the log does not spell out, gets a new snapshot while the log waits.

mod apply;
mod locator;
mod outcome;
mod replica;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use ytferry_connectors::database::{Condition, Connection, Database, Feed, Followed, Table};
use ytferry_engine::{Context, Error, Fault, Result, Route};
use ytferry_yt::MAX_ROWS_PER_TRANSACTION;

use self::apply::Applier;
use self::replica::Replica;
use super::Transfer;
use super::runner::Runner;
use super::spec::TransferType;
use super::state::{CopyState, Phase, State};
use crate::load::database::{load_table, open_snapshot, readable_tables};
use crate::load::{Cleanup, Loader};

/// How much is replayed after a crash, at most.
const SAVE_EVERY: Duration = Duration::from_secs(1);
const SAVE_IDLE_EVERY: Duration = Duration::from_secs(3);
/// The log of PostgreSQL says nothing of new tables.
const LOOK_FOR_TABLES_EVERY: Duration = Duration::from_secs(3);

struct Session<'a> {
    loader: &'a Loader,
    database: Arc<dyn Database>,
    connection: Box<dyn Connection>,
    /// The selected tables, those that cannot be followed included.
    catalog: Vec<Arc<Table>>,
    replicas: Vec<Replica>,
    /// Why those are left out.
    refusals: Vec<Error>,
}

/// It ends only with an error.
pub async fn run(transfer: &Transfer, loader: &Loader, runner: &mut Runner) -> Result<()> {
    let progress = &loader.job.run.progress;
    if progress.update(|report| report.route.is_none()) {
        progress.set_route(Route::Transcode, "changes are decoded, and applied by key");
    }
    loop {
        let mut session = Session::plan(transfer, loader, &mut runner.state).boxed_local().await?;
        for refusal in session.refusals.drain(..) {
            progress.note(format!("left out until that is put right: {refusal}"));
            runner.record(runner.state.progress.phase, &Err(refusal));
        }
        let log_name = session.keep_log(transfer, runner).await?;
        for which in [CopyState::Missing, CopyState::Stale] {
            session.copy(runner, which).boxed_local().await?;
        }
        session.follow(runner, &log_name).boxed_local().await?;
    }
}

pub async fn show(transfer: &Transfer, loader: &Loader, mut state: State) -> Result<()> {
    let (session, progress) = (Session::plan(transfer, loader, &mut state).await?, &loader.job.run.progress);
    session.refusals.iter().for_each(|refusal| progress.note(format!("left out: {refusal}")));
    let (count, address) = (session.replicas.len(), session.database.address());
    let from = state.progress.position.as_deref().unwrap_or("its present end");
    progress.plan(format!("follow {count} tables in the log of {address}, from {from}"));
    for replica in &session.replicas {
        let replaces = state.tables[&replica.source.full].copy == CopyState::Stale;
        let loader = loader.with_cleanup(if replaces { Cleanup::Drop } else { Cleanup::Disabled }, true);
        loader.load(vec![replica.source.clone()]).await?;
    }
    Ok(())
}

impl<'a> Session<'a> {
    /// Finds out which tables need a snapshot, and notes that in `state`. It writes nothing.
    async fn plan(transfer: &Transfer, loader: &'a Loader, state: &mut State) -> Result<Self> {
        let source = transfer.load.source.database().ok_or_else(|| Error::spec("only a database has a change log"))?;
        let database = source.open(&loader.job)?;
        let mut connection = database.connect().await?;
        let is_first = state.progress.position.is_none();
        state.database.take_if(|_| is_first);
        state.bind_to(database.identity(&mut *connection).await?)?;
        let catalog = match (&state.log_name, &state.progress.position) {
            (Some(name), Some(position)) => {
                database.backlog(&mut *connection, name, position).await?;
                database.tables(&mut *connection).await?
            }
            _ => readable_tables(&loader.spec, &*database, &mut *connection, true).await?,
        };
        let keeps_rows = is_first && transfer.keys.transfer_type == TransferType::Replication;
        let (mut replicas, mut refusals) = (Vec::<Replica>::new(), Vec::new());
        for table in &catalog {
            let name = table.full_name();
            let planned = async {
                let replica = Replica::plan(loader, table).await?;
                if let Some(other) = replicas.iter().find(|other| other.path == replica.path) {
                    return Err(Error::spec(format!("{} goes to {} too", other.source.full, other.path)));
                }
                let reconciled = replica.reconcile(loader, state.tables.get(&name), keeps_rows).await?;
                Ok((replica, reconciled))
            };
            let is_followed = state.tables.get(&name).is_some_and(|known| known.copy == CopyState::Current);
            match planned.await.context(&name) {
                Ok((replica, reconciled)) => {
                    state.tables.insert(name, reconciled);
                    replicas.push(replica);
                }
                // A table that someone creates must not stop the others.
                Err(error) if !is_first && !is_followed && matches!(error.fault, Fault::Spec | Fault::Final) => {
                    refusals.push(error)
                }
                Err(error) => return Err(error),
            }
        }
        let is_gone = |name: &String| !replicas.iter().any(|replica| replica.source.full == *name);
        for (name, gone) in
            state.tables.iter_mut().filter(|(name, table)| is_gone(name) && table.copy == CopyState::Current)
        {
            loader.job.run.progress.note(format!("{name} is no longer among the tables; its copy stays as it is"));
            gone.outdate();
        }
        Ok(Self { loader, database, connection, catalog, replicas, refusals })
    }

    /// Has the database keep the changes of just these tables, and gives the name under which it does.
    async fn keep_log(&mut self, transfer: &Transfer, runner: &mut Runner) -> Result<String> {
        let new_name = runner.home().log_name(&self.loader.cluster);
        let name = runner.state.log_name.get_or_insert(new_name).clone();
        // A table that leaves the log must be known to be stale by then, and a slot must be known to be removed.
        runner.save().await?;
        let tables: Vec<_> = self.replicas.iter().map(|replica| replica.table.clone()).collect();
        self.database.publish(&mut *self.connection, &name, &tables).await?;
        if runner.state.progress.position.is_none() {
            let position = self.database.create_log(&mut *self.connection, &name).await?;
            for replica in self.replicas.iter_mut().filter(|_| transfer.keys.transfer_type == TransferType::Replication)
            {
                replica.open(self.loader).await?;
                let table = runner.state.tables.entry(replica.source.full.clone()).or_default();
                (table.since, table.copy) = (Some(position.clone()), CopyState::Current);
            }
            runner.state.progress.position = Some(position);
            runner.save().await?;
        }
        Ok(name)
    }

    /// Loads the tables that are in this state from one snapshot.
    async fn copy(&mut self, runner: &mut Runner, which: CopyState) -> Result<()> {
        let is_chosen = |replica: &&Replica| runner.state.tables[&replica.source.full].copy == which;
        let chosen: Vec<_> = self.replicas.iter().filter(is_chosen).collect();
        if chosen.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = chosen.iter().map(|replica| replica.source.full.clone()).collect();
        tracing::info!("taking a snapshot of {}", names.join(", "));
        runner.enter(Phase::Snapshot).await?;
        let policy = if which == CopyState::Stale { Cleanup::Drop } else { Cleanup::Disabled };
        // Once the tables are replicas, an empty source means that they should be empty.
        let allow_empty = self.loader.spec.allow_empty || runner.state.progress.last_success_at.is_some();
        let loader = self.loader.with_cleanup(policy, allow_empty);
        let tables: Vec<_> = chosen.iter().map(|replica| replica.table.clone()).collect();
        let snapshot = open_snapshot(&loader, &self.database, &tables, true).await?;
        for (_, table) in runner.state.tables.iter_mut().filter(|(name, _)| names.contains(name)) {
            // Rows that an interrupted attempt has upserted may have been deleted since, so its position stays.
            table.since = table.since.take().filter(|_| which == CopyState::Missing).or(snapshot.position.clone());
        }
        runner.save().await?;
        let load = async {
            let (mut loads, mut splits) = (Vec::new(), Vec::new());
            for replica in &chosen {
                loads.push(load_table(&loader, &snapshot, &replica.table, &Condition::default()).await?);
                splits.push(if which == CopyState::Stale { replica.split_tables(&loader).await? } else { Vec::new() });
            }
            loader.load(loads).await?;
            for (replica, before) in chosen.iter().zip(splits) {
                let mut unreplaced = replica.split_tables(&loader).await?;
                unreplaced.retain(|table| before.contains(table));
                replica.empty_splits(&loader, unreplaced).await?;
            }
            Ok(())
        };
        load.await.map_err(|error| snapshot.explain(error))?;
        let copied = runner.state.tables.iter_mut().filter(|(name, _)| names.contains(name));
        copied.for_each(|(_, table)| table.copy = CopyState::Current);
        runner.save().await
    }

    /// Applies changes until the tables have to be planned again.
    async fn follow(&mut self, runner: &mut Runner, log_name: &str) -> Result<()> {
        let mut followed = Vec::<Followed>::new();
        for replica in &mut self.replicas {
            replica.open(self.loader).await?;
            followed.push(replica.followed(&runner.state.tables[&replica.source.full]));
        }
        let (run, start) = (&self.loader.job.run, runner.state.progress.position.clone().unwrap_or_default());
        let batch_rows = self.loader.spec.dynamic().map_or(MAX_ROWS_PER_TRANSACTION, |keys| keys.batch_rows());
        // The server takes a moment to notice that the slot's last reader has gone.
        let open = || Feed::open(self.database.clone(), log_name, &start, &followed, batch_rows / 2);
        let mut feed = match open().await {
            Err(error) if error.fault == Fault::Transient => {
                tokio::time::sleep(SAVE_EVERY / 4).then(|()| open()).await?
            }
            opened => opened?,
        };
        let applier = Applier::new(self.loader, runner.lease.clone()).await?;
        tracing::info!("following the log from {start}");
        runner.enter(Phase::Replicating).await?;
        runner.record(Phase::Replicating, &Ok(()));
        let (mut saved, mut looked, mut has_unsaved_changes) = (Instant::now(), Instant::now(), false);
        loop {
            let chunk = run.progress.timed("read", feed.next()).await?;
            if chunk.doubts_tables || looked.elapsed() > LOOK_FOR_TABLES_EVERY {
                if self.have_tables_changed().await? {
                    return runner.save_progress().await;
                }
                looked = Instant::now();
            }
            let (position, committed_at, changes) = (chunk.position.clone(), chunk.committed_at, chunk.changes);
            let stale = self.replicas.iter().zip(&chunk.tables).filter(|(_, changes)| changes.needs_copy);
            let stale: Vec<_> = stale.map(|(replica, _)| replica.source.full.clone()).collect();
            if !stale.is_empty() {
                runner
                    .state
                    .tables
                    .iter_mut()
                    .filter(|(name, _)| stale.contains(name))
                    .for_each(|(_, table)| table.outdate());
                return runner.save().await;
            }
            applier.apply(&mut self.replicas, chunk.tables).boxed_local().await?;

            let progress = &mut runner.state.progress;
            let lag = committed_at.map(|at| Timestamp::now().duration_since(at).as_millis().max(0) as f64 / 1000.0);
            progress.lag_seconds = lag.or(if changes == 0 { Some(0.0) } else { progress.lag_seconds });
            progress.position = position.or(progress.position.take());
            has_unsaved_changes |= changes > 0;
            if saved.elapsed() >= if has_unsaved_changes { SAVE_EVERY } else { SAVE_IDLE_EVERY } {
                runner.record(Phase::Replicating, &Ok(()));
                runner.save_progress().await?;
                runner.state.progress.position.iter().for_each(|position| feed.confirm(position));
                (saved, has_unsaved_changes) = (Instant::now(), false);
            }
        }
    }

    async fn have_tables_changed(&mut self) -> Result<bool> {
        let present = self.database.tables(&mut *self.connection).await?;
        Ok(present.len() != self.catalog.len()
            || present.iter().zip(&self.catalog).any(|(now, then)| !now.is_like(then)))
    }
}
