//! A table as a directory of files, one for each range, with a manifest written last.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use ytferry_archive::store::{Condition, Location, Outcome};
use ytferry_engine::{Error, Payload, Result, Sink, block};

use super::{Manifest, StoredFile};

/// Each stored file is described here until the manifest describes it.
const RECEIPTS: &str = "_receipts";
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
    /// Names differ from one content to another, so the files of the current manifest are never written over.
    fn file_name(&self, index: u64) -> String {
        let Manifest { fingerprint, compression, .. } = &self.manifest;
        format!("{PART_PREFIX}{index:05}-{fingerprint:.16}.{}{}", self.extension, compression.extension())
    }

    fn receipt_name(&self, index: u64) -> String {
        format!("{RECEIPTS}/{index:05}-{:.16}", self.manifest.fingerprint)
    }

    /// The size of each object that an export may have written into `directory`, by its name there.
    pub async fn list(directory: &Location) -> Result<HashMap<String, u64>> {
        let ours = directory.store.list(&directory.key).try_filter_map(|entry| {
            let name = entry.key[directory.key.len()..].trim_start_matches('/');
            let numbered = name.strip_prefix(PART_PREFIX).or_else(|| name.strip_prefix(RECEIPTS)?.strip_prefix('/'));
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

    async fn write(&self, index: u64, Payload { blocks, count }: Payload) -> Result<()> {
        let (name, seen) = (self.file_name(index), Arc::new(Mutex::new((Sha256::new(), 0))));
        let seeing = seen.clone();
        let content = self.manifest.compression.compress(block::decoded(blocks)).inspect_ok(move |piece| {
            let (hash, bytes) = &mut *seeing.lock().unwrap_or_else(PoisonError::into_inner);
            hash.update(piece);
            *bytes += piece.len() as u64;
        });
        let file = self.directory.join(&name);
        let _ = file.store.upload(&file.key, content.boxed(), Condition::Always).await?;
        let (hash, bytes) = seen.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let receipt = StoredFile { name, rows: count.settled()?, bytes, sha256: hex::encode(hash.finalize()) };
        let receipt = serde_json::to_vec(&receipt).map_err(Error::failed)?;
        self.directory.join(&self.receipt_name(index)).put(receipt, Condition::Always).await.map(drop)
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
