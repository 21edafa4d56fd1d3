//! The record that admits one export to a subtree, and tells the next one what was left unfinished.
//!
//! It names a transaction that its writer pings, so the cluster says whether the writer is gone, and no clocks are
//! compared. Every generation starts with the id of its run, so the record is also the journal of those.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use ytferry_archive::store::{Condition, Location, Outcome, Version};
use ytferry_archive::{Catalog, EXTENSION_VERSION, Folder, Generation, names};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::ypath::Path;
use ytferry_yt::{Client, Transaction};

const POLL: Duration = Duration::from_millis(250);
/// A cluster notices an expired transaction a little late.
const EXPIRY_SLACK: Duration = Duration::from_secs(3);

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    version: u32,
    transaction: String,
    transaction_timeout_ms: u64,
    /// Runs that may have left generations which no manifest names. The last is the writer's own.
    runs: Vec<String>,
}

pub struct Writer {
    pub transaction: Arc<Transaction>,
    /// 16 hexadecimal digits.
    pub run: String,
    record: Record,
    place: Location,
}

impl Writer {
    pub async fn acquire(client: &Client, subtree: &Location) -> Result<Self> {
        let place = subtree.join(names::WRITER);
        let (mut runs, condition) = wait_for_turn(client, &place).await.context(subtree.url())?;
        let transaction = Arc::new(client.start_transaction("write an archive").await?);
        let run = format!("{:016x}", getrandom::u64().map_err(Error::failed)?);
        runs.push(run.clone());
        let record = Record {
            version: EXTENSION_VERSION,
            transaction: transaction.id().to_owned(),
            transaction_timeout_ms: client.options().transaction_timeout.as_millis() as u64,
            runs,
        };
        if place.put(record.to_bytes()?, condition.clone()).await.map_err(without_conditions)? == Outcome::Refused {
            return Err(busy().context(subtree.url()));
        }
        let writer = Self { transaction, run, record, place };
        if writer.store_ignores_conditions().await? {
            if condition == Condition::Absent {
                writer.place.delete().await?;
            }
            let ignores =
                Error::failed("the store ignores conditional writes, so two exports could ruin each other's work");
            return Err(ignores.context(subtree.url()).with_hint(CONDITIONS_HINT));
        }
        for run in writer.earlier_runs() {
            if let Err(error) = subtree.store.discard_uploads(&subtree.key, &format!("generations/{run}")).await {
                tracing::debug!("cannot discard unfinished uploads: {error}");
            }
        }
        Ok(writer)
    }

    /// Tries to overwrite the record with an equivalent one, under each kind of false condition.
    async fn store_ignores_conditions(&self) -> Result<bool> {
        let padded = [self.record.to_bytes()?, b"\n".to_vec()].concat();
        let attempt = |condition| self.place.put(padded.clone(), condition);
        let outcomes = tokio::try_join!(attempt(Condition::Absent), attempt(Condition::Is(Version::impossible())));
        Ok(outcomes.map_err(without_conditions)? != (Outcome::Refused, Outcome::Refused))
    }

    /// Their writers are gone.
    pub fn earlier_runs(&self) -> impl Iterator<Item = &String> {
        self.record.runs.iter().filter(|run| **run != self.run)
    }

    /// Deletes what the journalled runs left. After an incomplete run, what a rerun can resume stays.
    pub async fn release(&self, subtree: &Folder, complete: bool) -> Result<()> {
        self.transaction.ping().await?;
        let mut resumable = Vec::new();
        if !complete || self.earlier_runs().next().is_some() {
            let catalog = Catalog::list(&subtree.location).await?;
            let is_journalled = |generation: &Generation| self.record.runs.iter().any(|run| generation.is_by(run));
            for (node, contents) in catalog.nodes() {
                let mut left = contents.generations();
                left.retain(is_journalled);
                // An unreadable manifest has failed its node, and might name any of them.
                let Ok(left) = unreferenced(&subtree.below(node), contents, left).await else { continue };
                for generation in left {
                    let objects: Vec<_> = contents.objects_of(&generation).map(|(name, _)| name.to_owned()).collect();
                    if !complete && objects.iter().any(|name| name.contains("/receipt-")) {
                        resumable.push(generation);
                    } else {
                        subtree.below(node).delete(objects).await?;
                    }
                }
            }
        }
        self.transaction.ping().await?;
        let mut record = self.record.clone();
        record.runs.retain(|run| resumable.iter().any(|generation| generation.is_by(run)));
        match record.runs.is_empty() {
            true => self.place.delete().await,
            false => self.place.put(record.to_bytes()?, Condition::Always).await.map(drop),
        }
    }
}

async fn unreferenced(
    folder: &Folder,
    contents: &ytferry_archive::Contents,
    generations: impl IntoIterator<Item = Generation>,
) -> Result<Vec<Generation>> {
    let mut left: Vec<_> = generations.into_iter().collect();
    left.retain(|generation| contents.history.iter().all(|past| past.generation != *generation));
    if !left.is_empty() {
        let found = folder.manifests(contents).await?;
        left.retain(|generation| found.iter().all(|archived| archived.manifest.generation != *generation));
    }
    if !left.is_empty() {
        // An export of an enclosing tree may have moved one into the history since the listing.
        let history = folder.location.join(names::HISTORY.trim_end_matches('/'));
        let entries: Vec<_> = history.store.list(&history.key).try_collect().await?;
        left.retain(|generation| entries.iter().all(|entry| !entry.key.contains(&generation.to_string())));
    }
    Ok(left)
}

/// Waits for as long as the transaction of a killed run can last. Gives the runs that the record names.
async fn wait_for_turn(client: &Client, place: &Location) -> Result<(Vec<String>, Condition)> {
    let mut waiting_since = None;
    loop {
        let Some(object) = place.get().await? else { return Ok((Vec::new(), Condition::Absent)) };
        let record =
            serde_json::from_slice(&object.bytes).ok().filter(|record: &Record| record.version == EXTENSION_VERSION);
        let record = record.ok_or_else(|| {
            Error::failed(format!("{} is damaged, or was written by a newer ytferry", place.url()))
                .with_hint("upgrade ytferry, or delete that object while no export is running")
        })?;
        if !client.exists(&Path::object(&record.transaction)).await? {
            return Ok((record.runs, Condition::Is(object.version)));
        }
        let patience = Duration::from_millis(record.transaction_timeout_ms.min(3_600_000)) + EXPIRY_SLACK;
        let since = waiting_since.get_or_insert_with(|| {
            tracing::info!(
                "another export is writing here; waiting up to {} s in case it has died",
                patience.as_secs()
            );
            Instant::now()
        });
        if since.elapsed() > patience {
            return Err(busy());
        }
        tokio::time::sleep(POLL).await;
    }
}

impl Record {
    fn to_bytes(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::failed)
    }
}

const CONDITIONS_HINT: &str = "use a store, or a release of it, that enforces If-Match and If-None-Match on PUT";

fn without_conditions(error: Error) -> Error {
    if error.message.contains("HTTP 501") { error.with_hint(CONDITIONS_HINT) } else { error }
}

fn busy() -> Error {
    Error::failed("another export is writing here").with_hint("run this one when it has finished")
}
