//! One run that loads what is new: rows by a cursor, or files by their versions.

mod cursor;

use std::path::Path;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ytferry_connectors::database::{Connection, Database};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::yson::{from_node, to_node};

use self::cursor::Reading;
use super::Transfer;
use super::runner::Runner;
use super::state::{Cursor, Home, Phase, State, short_hash};
use crate::files::InputFile;
use crate::load::database::{load_table, open_snapshot, readable_tables};
use crate::load::{Cleanup, FilesSource, Loader};

/// Most transactions are short, and waiting for them spares the next run from reading the same rows.
const WAIT_FOR_TRANSACTIONS: Duration = Duration::from_secs(1);

/// The attribute of a static table that is committed with its rows.
#[derive(Serialize, Deserialize)]
struct Appended {
    /// That of the transfer's state.
    created_at: String,
    cursor: Cursor,
}

pub async fn run(transfer: &Transfer, loader: &Loader, runner: &mut Runner) -> Result<()> {
    runner.enter(Phase::Increment).await?;
    if let Some(spec) = transfer.load.source.files() {
        return load_files(spec, loader, runner).await;
    }
    load_rows(transfer, loader, &runner.home().clone(), &mut runner.state).await?;
    runner.save().await
}

pub async fn show(transfer: &Transfer, loader: &Loader, home: &Home, mut state: State) -> Result<()> {
    let Some(spec) = transfer.load.source.files() else { return load_rows(transfer, loader, home, &mut state).await };
    let loader = adding(loader);
    let mut files = spec.files.open(&loader.job).await?;
    files.inputs.retain(|file| is_new(&state, &loader, file));
    loader.job.run.progress.plan(format!("load {} new or changed files", files.inputs.len()));
    if files.inputs.is_empty() { Ok(()) } else { loader.load(spec.tables(&loader, &files).await?).await }
}

/// Once a table is the transfer's own, its rows stay. Until then the spec's own policy is checked.
fn adding(loader: &Loader) -> Loader {
    loader.with_cleanup(Cleanup::Disabled, true)
}

/// A local file is known by its path from the spec, so that both can move, and not by its tag, which `chmod` changes.
fn version(loader: &Loader, file: &InputFile) -> (String, String) {
    if file.name().starts_with("s3://") {
        return (short_hash(&[file.name()]), short_hash(&[file.tag().unwrap_or_default()]));
    }
    let (path, base) =
        (Path::new(file.name()), std::path::absolute(loader.job.directory.join(".")).unwrap_or_default());
    let name = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
    (short_hash(&[&name]), short_hash(&[&file.size().to_string(), &file.modified().to_string()]))
}

fn is_new(state: &State, loader: &Loader, file: &InputFile) -> bool {
    let (name, tag) = version(loader, file);
    state.files.get(&name) != Some(&tag)
}

async fn load_files(spec: &FilesSource, as_given: &Loader, runner: &mut Runner) -> Result<()> {
    let loader = &adding(as_given);
    let version = |file: &InputFile| version(loader, file);
    let listed = spec.files.open(&loader.job).await?;
    if listed.identity().is_none() {
        return Err(Error::spec("standard input has no versions, so it cannot be loaded in increments"));
    }
    loop {
        let (state, mut files) = (&mut runner.state, listed.clone());
        let is_resumed = !state.files_under_way.is_empty();
        files.inputs.retain(|file| {
            is_new(state, loader, file) && (!is_resumed || state.files_under_way.contains(&version(file).0))
        });
        let versions: Vec<_> = files.inputs.iter().map(version).collect();
        tracing::info!("{} of {} files are new or changed", versions.len(), listed.inputs.len());
        if !versions.is_empty() {
            let changed = versions.iter().filter(|(name, _)| state.files.contains_key(name)).count();
            if changed > 0 && loader.spec.dynamic().is_none() {
                loader.job.run.progress.note(format!("{changed} files have changed, and are loaded again in full"));
            }
            let tables = spec.tables(loader, &files).await?;
            for table in tables.iter().filter(|_| state.files.is_empty() && !is_resumed) {
                as_given.check(table).await?;
            }
            state.files_under_way = versions.iter().map(|(name, _)| name.clone()).collect();
            runner.save().await?;
            loader.load(tables).await?;
        }
        runner.state.files.extend(versions);
        runner.state.files_under_way.clear();
        runner.save().await?;
        if !is_resumed {
            return Ok(());
        }
    }
}

/// Changes the cursors in `state` once the rows are loaded.
async fn load_rows(transfer: &Transfer, as_given: &Loader, home: &Home, state: &mut State) -> Result<()> {
    let loader = &adding(as_given);
    let (Some(source), Some(choice)) = (transfer.load.source.database(), &transfer.keys.cursor_column) else {
        return Err(Error::spec("increments need a database and a cursor, or files"));
    };
    let (database, is_static) = (source.open(&loader.job)?, loader.spec.dynamic().is_none());
    let mut connection = database.connect().await?;
    state.bind_to(database.identity(&mut *connection).await?)?;
    let tables = readable_tables(&loader.spec, &*database, &mut *connection, false).await?;
    let mut readings = Vec::new();
    for table in &tables {
        let (name, path) = (table.full_name(), loader.path_of(&table.short_name, None)?);
        let stored = if is_static {
            let own = loader.cluster.get_optional(&path.attribute(home.attribute_name())).await?;
            let own = own.map(|own| from_node::<Appended>(&own)).transpose().context(&path)?;
            own.filter(|own| own.created_at == state.created_at).map(|own| own.cursor)
        } else if loader.cluster.exists(&path).await? {
            state.cursors.get(&name).cloned()
        } else {
            None
        };
        let mut reading = Reading::new(&*database, table, choice, stored.as_ref(), is_static).context(&name)?;
        reading.look(&mut *connection).await.context(&name)?;
        readings.push((reading, is_static && stored.is_none()));
    }
    let open = lasting_transactions(&*database, &mut *connection).await?;
    let snapshot = open_snapshot(loader, &database, &tables, false).await?;
    let load = async {
        let (mut loads, mut cursors) = (Vec::new(), Vec::new());
        for (table, (reading, is_first_append)) in tables.iter().zip(&readings) {
            let (condition, cursor) = reading.advance(&open, &snapshot).await.context(table.full_name())?;
            let mut load = load_table(loader, &snapshot, table, &condition).await?;
            if is_static && loader.plan(&load).await?.0.labels_rows() {
                return Err(Error::spec("increments that a transform splits among tables need `type = dynamic_load`"));
            }
            if *is_first_append {
                as_given.check(&load).await?;
            }
            cursors.push((table.full_name(), Cursor { loaded: Vec::new(), ..cursor.clone() }));
            let appended = to_node(&Appended { created_at: state.created_at.clone(), cursor })?;
            load.attributes.extend(is_static.then_some((home.attribute_name(), appended)));
            loads.push(load);
        }
        loader.load(loads).await.map(|()| cursors)
    };
    let cursors = load.await.map_err(|error| snapshot.explain(error))?;
    state.cursors.extend(cursors);
    Ok(())
}

/// The transactions that are open now, and do not end soon.
async fn lasting_transactions(database: &dyn Database, connection: &mut dyn Connection) -> Result<Vec<String>> {
    let (mut open, started) = (database.open_transactions(connection).await?, Instant::now());
    while !open.is_empty() && started.elapsed() < WAIT_FOR_TRANSACTIONS {
        tokio::time::sleep(WAIT_FOR_TRANSACTIONS / 20).await;
        let still = database.open_transactions(connection).await?;
        open.retain(|name| still.contains(name));
    }
    Ok(open)
}
