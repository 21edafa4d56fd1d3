//! A table as a directory of files, one for each range, with a manifest written last.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use ytferry_archive::Tally;
use ytferry_archive::store::{Condition, Location, Outcome, PackedLocation};
use ytferry_engine::remote::{Kit, RangeWriter, Recipe};
use ytferry_engine::{Error, Payload, Result, Retry, Sink, block};

use super::{Compression, Manifest, StoredFile};

const PART_PREFIX: &str = "part-";
const REQUESTS_AT_ONCE: usize = 32;
/// The encoder's row group and the compressors' pieces.
const STREAM_MEMORY: u64 = 48 << 20;

pub struct FileSink {
    pub directory: Location,
    /// It has no files yet.
    pub manifest: Manifest,
    /// What must still be true of the manifest when it is replaced.
    pub condition: Condition,
    /// The format's, without its dot.
    pub extension: &'static str,
    pub ranges: u64,
    pub expected_rows: Option<u64>,
}

impl FileSink {
    /// Each stored file is described in this subdirectory until the manifest describes it.
    pub const RECEIPTS: &str = "_receipts";

    /// Names differ from one content to another, so the files of the current manifest are never written over.
    fn file_name(&self, index: u64) -> String {
        let Manifest { fingerprint, compression, .. } = &self.manifest;
        format!("{PART_PREFIX}{index:05}-{fingerprint:.16}.{}{}", self.extension, compression.extension())
    }

    fn receipt_name(&self, index: u64) -> String {
        format!("{}/{index:05}-{:.16}", Self::RECEIPTS, self.manifest.fingerprint)
    }

    fn plan(&self, index: u64) -> FilePlan {
        let (name, receipt_name) = (self.file_name(index), self.receipt_name(index));
        FilePlan { name, receipt_name, compression: self.manifest.compression }
    }

    /// The size of each object that an export may have written into `directory`, by its name there.
    pub async fn list(directory: &Location) -> Result<HashMap<String, u64>> {
        let ours = directory.store.list(&directory.key).try_filter_map(|entry| {
            let name = directory.name_of(&entry);
            let numbered =
                name.strip_prefix(PART_PREFIX).or_else(|| name.strip_prefix(Self::RECEIPTS)?.strip_prefix('/'));
            let is_ours =
                numbered.and_then(|rest| rest.split('.').next()?.split_once('-')).is_some_and(|(index, mark)| {
                    index.parse::<u64>().is_ok() && mark.len() == 16 && u64::from_str_radix(mark, 16).is_ok()
                });
            std::future::ready(Ok(is_ours.then(|| (name.to_owned(), entry.size))))
        });
        ours.try_collect().await
    }

    /// Deletes the `listed` objects that `manifest` does not name.
    pub async fn tidy(directory: &Location, listed: HashMap<String, u64>, manifest: &Manifest) -> Result<()> {
        let named: HashSet<_> = manifest.files.iter().map(|file| file.name.clone()).collect();
        let left: Vec<_> =
            listed.keys().filter(|name| !named.contains(*name)).map(|name| directory.join(name)).collect();
        let delete = |place: Location| async move { place.delete().await };
        stream::iter(left).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, delete).await
    }

    /// For each range of `window`, its file if that is stored whole.
    async fn stored(&self, window: Range<u64>, listed: &HashMap<String, u64>) -> Result<Vec<Option<StoredFile>>> {
        let stored = |index| async move {
            if !listed.contains_key(&self.receipt_name(index)) {
                return Ok(None);
            }
            let receipt = self.directory.join(&self.receipt_name(index)).get().await?;
            let file = receipt.and_then(|receipt| serde_json::from_slice::<StoredFile>(&receipt.bytes).ok());
            Ok(file.filter(|file| listed.get(&file.name) == Some(&file.bytes)))
        };
        stream::iter(window).map(stored).buffered(REQUESTS_AT_ONCE).try_collect().await
    }
}

#[async_trait]
impl Sink for FileSink {
    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY + self.directory.store.upload_memory()
    }

    async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        let stored = self.stored(window.clone(), &Self::list(&self.directory).await?).await?;
        Ok(window.zip(stored).filter_map(|(index, file)| file.map(|_| index)).collect())
    }

    async fn write(&self, index: u64, payload: Payload) -> Result<()> {
        FileWriter { directory: self.directory.clone(), plan: self.plan(index) }.store(payload, Condition::Always).await
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let (directory, plan) = (self.directory.pack(kit).await?, self.plan(index));
        // A job believes a file that it finds, and one without a receipt may be damaged.
        self.directory.join(&plan.name).delete().await?;
        Recipe::new(FileWriter::RECIPE, index, &(directory, plan))
    }

    async fn publish(&self) -> Result<()> {
        let raced = || Error::failed(format!("another export wrote to {} meanwhile", self.directory.url()));
        // Listed before the manifest changes, so that nothing of an export that starts after it is deleted.
        let listed = Self::list(&self.directory).await?;
        let files = self.stored(0..self.ranges, &listed).await?.into_iter().collect::<Option<_>>().ok_or_else(raced)?;
        let manifest = Manifest { files, ..self.manifest.clone() };
        if let Some(expected) = self.expected_rows.filter(|expected| *expected != manifest.rows()) {
            return Err(Error::failed(format!(
                "the files hold {} rows, but the table has {expected}",
                manifest.rows()
            )));
        }
        let text = serde_json::to_vec_pretty(&manifest).map_err(Error::failed)?;
        if self.directory.join(Manifest::NAME).put(text, self.condition.clone()).await? == Outcome::Refused {
            return Err(raced());
        }
        Self::tidy(&self.directory, listed, &manifest).await
    }
}

#[derive(Serialize, Deserialize)]
struct FilePlan {
    name: String,
    receipt_name: String,
    compression: Compression,
}

/// Writes one range's file, and then its receipt.
pub struct FileWriter {
    directory: Location,
    plan: FilePlan,
}

impl FileWriter {
    pub const RECIPE: &str = "file of a table";

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let (directory, plan): (PackedLocation, _) = recipe.fields()?;
        Ok(Self { directory: directory.unpack(kit, retry).await?, plan })
    }

    async fn store(&self, Payload { blocks, count }: Payload, condition: Condition) -> Result<()> {
        let FilePlan { name, receipt_name, compression } = &self.plan;
        let (file, mut tally) = (self.directory.join(name), Tally::default());
        let content = tally.watch(compression.compress(block::decoded(blocks)));
        if file.store.upload(&file.key, content, condition).await? == Outcome::Refused {
            // Another job has stored the same rows, though perhaps as other bytes.
            tally = Tally::default();
            let present = tally.watch(file.store.read(&file.key, None).await?);
            present.try_for_each(|_| std::future::ready(Ok(()))).await?;
        }
        let (name, (bytes, sha256)) = (name.clone(), tally.total());
        let receipt = serde_json::to_vec(&StoredFile { name, rows: count.settled()?, bytes, sha256 });
        self.directory.join(receipt_name).put(receipt.map_err(Error::failed)?, Condition::Always).await.map(drop)
    }
}

#[async_trait]
impl RangeWriter for FileWriter {
    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY + self.directory.store.upload_memory()
    }

    async fn write(&self, _index: u64, payload: Payload) -> Result<()> {
        self.store(payload, Condition::Absent).await
    }
}
