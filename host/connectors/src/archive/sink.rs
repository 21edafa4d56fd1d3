//! Writes a generation, and then makes it the node's current one.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use ytferry_archive::store::ByteStream;
use ytferry_archive::{
    Archived, Contents, EXTENSION_VERSION, Extension, Folder, Generation, Kind, Manifest, ObjectRef, Part,
};
use ytferry_engine::{Count, Error, Extent, Frame, Payload, Result, Retry, Sink, block};
use ytferry_yt::Transaction;

/// Beside an upload's pieces: the HTTP client's buffers, and what the allocator keeps of freed ones.
const STREAM_OVERHEAD: u64 = 16 << 20;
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

/// Says that an object is complete, and what it holds.
#[derive(Clone, Serialize, Deserialize)]
struct Receipt {
    version: u32,
    object: ObjectRef,
    /// The range of the source that was read, and the rows or bytes that came of it.
    span: Option<Range<u64>>,
    count: u64,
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
}

/// By range. The attributes come after the last one.
#[derive(Default)]
pub struct Receipts(Mutex<BTreeMap<u64, Receipt>>);

impl GenerationSink {
    fn receipts(&self) -> MutexGuard<'_, BTreeMap<u64, Receipt>> {
        self.receipts.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ranges(&self) -> u64 {
        self.extents.len() as u64
    }

    /// A single part is not worth resuming.
    fn is_resumable(&self) -> bool {
        self.ranges() > 1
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
        let receipt = folder.record::<Receipt>(&receipt_name).await?.filter(|receipt| {
            receipt.version == EXTENSION_VERSION && receipt.object.size == *size && receipt.span == self.span(index)
        });
        let Some(mut receipt) = receipt else { return folder.delete(vec![receipt_name, name]).await.map(|()| None) };
        receipt.object.key = folder.recorded_key(&name);
        self.receipts().insert(index, receipt);
        Ok(Some(index))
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

/// The payload's frames, ending with an error if they cannot hold what it counts.
fn stored_form(payload: Payload, kind: Kind, compression_level: i32) -> ByteStream {
    let next = move |(mut blocks, count, decoded): (BoxStream<'static, Result<Vec<Frame>>>, Count, u64)| async move {
        if let Some(frames) = blocks.try_next().await? {
            let decoded = decoded + frames.iter().map(|frame| frame.decoded_len as u64).sum::<u64>();
            return Ok(Some((stream::iter(frames).map(|frame| Ok(frame.bytes)), (blocks, count, decoded))));
        }
        match (kind, count.settled()?) {
            (Kind::Table, rows) if decoded < rows => {
                Err(Error::failed(format!("the proxy sent {decoded} bytes for {rows} rows")))
            }
            (Kind::File, bytes) if decoded != bytes => {
                Err(Error::failed(format!("the proxy sent {decoded} bytes instead of {bytes}")))
            }
            _ => Ok(None),
        }
    };
    stream::try_unfold((block::compressed(payload.blocks, compression_level), payload.count, 0), next)
        .try_flatten()
        .boxed()
}

#[async_trait]
impl Sink for GenerationSink {
    fn stream_memory(&self) -> u64 {
        self.replacement.folder.location.store.upload_memory() + STREAM_OVERHEAD
    }

    async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        let adopted = stream::iter(window).map(|index| self.adopt(index)).buffer_unordered(RECEIPTS_AT_ONCE);
        adopted.try_filter_map(|index| async move { Ok(index) }).try_collect().await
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
