//! Writes a generation, and then makes it the node's current one.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use ytferry_archive::{
    Archived, Contents, EXTENSION_VERSION, Extension, Folder, Generation, Kind, Manifest, ObjectRef, Part,
};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Error, Extent, Payload, Result, Retry, Sink, lock};
use ytferry_yt::Transaction;

use super::PartWriter;
use super::part::{PartPlan, Receipt, stored_form, stream_memory};

const RECEIPTS_AT_ONCE: usize = 16;

/// A node as an export found it in the archive, and what is to become of that.
pub struct Replacement {
    pub folder: Folder,
    pub contents: Contents,
    /// The current manifest is the last.
    pub found: Vec<Archived>,
    pub keep_history: bool,
}

impl Replacement {
    /// Until the conditional write succeeds, the old copy is untouched.
    pub async fn publish(&self, manifest: Manifest, extension: Extension) -> Result<()> {
        if let Some(current) = self.found.last().filter(|_| self.keep_history) {
            self.folder.preserve(current, extension.time).await?;
        }
        let replaced =
            self.found.iter().map(|archived| &archived.manifest).find(|old| old.layout() == manifest.layout());
        let unneeded = replaced.map(|old| &old.generation).filter(|old| {
            !self.keep_history
                && **old != manifest.generation
                && self.contents.history.iter().all(|past| past.generation != **old)
        });
        self.folder.publish(manifest, extension, &self.found).await?;
        if let Some(old) = unneeded {
            self.tidy(self.contents.objects_of(old).map(|(name, _)| name.to_owned()).collect()).await;
        }
        Ok(())
    }

    /// Whether a manifest or the history needs this generation.
    pub fn refers_to(&self, generation: &Generation) -> bool {
        let current = self.found.iter().map(|archived| &archived.manifest.generation);
        current.chain(self.contents.history.iter().map(|past| &past.generation)).any(|used| used == generation)
    }

    /// The node is already published, so a failure here only wastes space.
    async fn tidy(&self, names: Vec<String>) {
        if let Err(error) = self.folder.delete(names).await {
            tracing::warn!("cannot delete an object that is no longer needed: {error}");
        }
    }
}

pub struct GenerationSink {
    pub replacement: Replacement,
    /// Without its objects. The key of its attributes gives the layout.
    pub draft: Manifest,
    pub extension: Extension,
    /// The content of the attributes object.
    pub attributes: Vec<u8>,
    pub extents: Vec<Extent>,
    /// For what does not arrive as frames.
    pub compression_level: i32,
    /// Where the parts go if some turn out to be empty.
    pub spare_generation: Generation,
    /// Another run takes the generation over only after this has ended.
    pub writer: Arc<Transaction>,
    pub retry: Retry,
    pub receipts: Receipts,
    /// Whether jobs write the parts.
    pub in_jobs: bool,
}

/// By range. The attributes come after the last one.
#[derive(Default)]
pub struct Receipts(Mutex<BTreeMap<u64, Receipt>>);

impl GenerationSink {
    fn receipts(&self) -> MutexGuard<'_, BTreeMap<u64, Receipt>> {
        lock(&self.receipts.0)
    }

    fn ranges(&self) -> u64 {
        self.extents.len() as u64
    }

    /// A single part that this process writes is not worth resuming.
    fn is_resumable(&self) -> bool {
        self.ranges() > 1 || self.in_jobs
    }

    fn span(&self, index: u64) -> Option<Range<u64>> {
        self.extents.get(index as usize)?.span.clone()
    }

    fn name(&self, index: u64) -> String {
        if index == self.ranges() { self.draft.attributes_name() } else { self.draft.part_name(index) }
    }

    /// Keeps the object that an earlier run left if its receipt agrees with this run's plan, and deletes it otherwise.
    async fn adopt(&self, index: u64) -> Result<Option<u64>> {
        let Replacement { folder, contents, .. } = &self.replacement;
        let (name, receipt_name) = (self.name(index), self.draft.generation.receipt(index));
        let Some(size) = contents.objects.get(&name) else { return Ok(None) };
        match self.accept(index, *size).await? {
            None => folder.delete(vec![receipt_name, name]).await.map(|()| None),
            accepted => Ok(accepted),
        }
    }

    /// Takes the receipt of a stored object of `size` bytes, if it agrees with that and with this run's plan.
    async fn accept(&self, index: u64, size: u64) -> Result<Option<u64>> {
        let folder = &self.replacement.folder;
        let receipt = folder.record::<Receipt>(&self.draft.generation.receipt(index)).await?.filter(|receipt| {
            receipt.version == EXTENSION_VERSION && receipt.object.size == size && receipt.span == self.span(index)
        });
        let Some(mut receipt) = receipt else { return Ok(None) };
        receipt.object.key = folder.recorded_key(&self.name(index));
        self.receipts().insert(index, receipt);
        Ok(Some(index))
    }

    /// Finds what a job has written since the archive was listed.
    async fn look_up(&self, index: u64) -> Result<Option<u64>> {
        if self.receipts().contains_key(&index) {
            return Ok(Some(index));
        }
        let place = self.replacement.folder.location.join(&self.name(index));
        let Some(entry) = place.store.stat(&place.key).await? else { return Ok(None) };
        self.accept(index, entry.size).await
    }

    async fn record(&self, index: u64, object: ObjectRef, count: u64) -> Result<()> {
        let receipt = Receipt { version: EXTENSION_VERSION, object, span: self.span(index), count };
        if self.is_resumable() {
            self.replacement.folder.put_record(&self.draft.generation.receipt(index), &receipt).await?;
        }
        self.receipts().insert(index, receipt);
        Ok(())
    }

    async fn write_attributes(&self, name: &str) -> Result<ObjectRef> {
        let content = || stream::iter([Ok(self.attributes.clone().into())]).boxed();
        self.retry.run(|_| self.replacement.folder.write_object(name, content())).await
    }

    /// The format has no empty parts and no gaps in their numbers, so after a filter the rest may have to move.
    async fn assemble(&self) -> Result<Manifest> {
        let (folder, mut manifest, mut receipts) =
            (&self.replacement.folder, self.draft.clone(), self.receipts().clone());
        manifest.attributes =
            receipts.remove(&self.ranges()).ok_or_else(|| Error::failed("an object is missing"))?.object;
        if receipts.values().any(|receipt| receipt.count == 0) {
            manifest.generation = self.spare_generation.clone();
            manifest.attributes = self.write_attributes(&manifest.attributes_name()).await?;
        }
        let mut length = 0;
        for (index, Receipt { mut object, count, .. }) in receipts.into_iter().filter(|(_, receipt)| receipt.count > 0)
        {
            let (from, to) = (self.name(index), manifest.part_name(manifest.parts.len() as u64));
            if from != to {
                let copy = |_| async { folder.write_object(&to, folder.read_object(&from, &object).await?).await };
                object = self.retry.run(copy).await?;
            }
            manifest.parts.push(Part { object, start: length, stop: length + count });
            length += count;
        }
        *if manifest.kind == Kind::Table { &mut manifest.row_count } else { &mut manifest.data_size } = length;
        Ok(manifest)
    }
}

async fn found<F>(window: Range<u64>, look: impl Fn(u64) -> F) -> Result<HashSet<u64>>
where
    F: Future<Output = Result<Option<u64>>>,
{
    let looks = stream::iter(window).map(look).buffer_unordered(RECEIPTS_AT_ONCE);
    looks.try_filter_map(|index| async move { Ok(index) }).try_collect().await
}

#[async_trait]
impl Sink for GenerationSink {
    fn stream_memory(&self) -> u64 {
        stream_memory(&self.replacement.folder)
    }

    async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        found(window, |index| self.adopt(index)).await
    }

    async fn stored_by_jobs(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        found(window, |index| self.look_up(index)).await
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let plan = PartPlan {
            name: self.name(index),
            receipt_name: self.draft.generation.receipt(index),
            span: self.span(index),
            kind: self.draft.kind,
            compression_level: self.compression_level,
        };
        Recipe::new(PartWriter::RECIPE, index, &(self.replacement.folder.pack(kit).await?, plan))
    }

    async fn write(&self, index: u64, payload: Payload) -> Result<()> {
        let count = payload.count.clone();
        let content = stored_form(payload, self.draft.kind, self.compression_level);
        let object = self.replacement.folder.write_object(&self.name(index), content).await?;
        self.record(index, object, count.settled()?).await
    }

    async fn publish(&self) -> Result<()> {
        let last = self.ranges();
        if self.adopt(last).await?.is_none() {
            self.record(last, self.write_attributes(&self.name(last)).await?, 0).await?;
        }
        let manifest = self.assemble().await?;
        let mut scraps = Vec::new();
        if self.is_resumable() {
            self.writer.ping().await?;
            scraps.extend((0..=last).map(|index| self.draft.generation.receipt(index)));
        }
        if manifest.generation != self.draft.generation {
            scraps.extend((0..=last).map(|index| self.name(index)));
        }
        self.replacement.publish(manifest, self.extension.clone()).await?;
        self.replacement.tidy(scraps).await;
        Ok(())
    }
}
