//! One part of a generation, written by this process or by a job.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use ytferry_archive::store::ByteStream;
use ytferry_archive::{EXTENSION_VERSION, Folder, Kind, ObjectRef, PackedFolder, unpack};
use ytferry_engine::remote::{Kit, RangeWriter, Recipe};
use ytferry_engine::{Block, Count, Error, Frame, Payload, Result, Retry, block};

/// Beside an upload's pieces: the HTTP client's buffers, and what the allocator keeps of freed ones.
const STREAM_OVERHEAD: u64 = 16 << 20;

/// Says that an object is complete, and what it holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub version: u32,
    pub object: ObjectRef,
    /// The range of the source that was read, and the rows or bytes that came of it.
    pub span: Option<Range<u64>>,
    pub count: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PartPlan {
    pub name: String,
    pub receipt_name: String,
    pub span: Option<Range<u64>>,
    pub kind: Kind,
    pub compression_level: i32,
}

/// A job leaves a receipt for each part, which is all that the launcher learns of it.
pub struct PartWriter {
    folder: Folder,
    plan: PartPlan,
}

impl PartWriter {
    pub const RECIPE: &str = "part of a generation";

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let (folder, plan): (PackedFolder, _) = recipe.fields()?;
        Ok(Self { folder: folder.unpack(kit, retry).await?, plan })
    }

    async fn decoded_len(&self, object: &ObjectRef) -> Result<u64> {
        let blocks = unpack(self.folder.read_object(&self.plan.name, object).await?);
        blocks.try_fold(0, async |sum, block| Ok(sum + block.decoded_len() as u64)).await
    }
}

#[async_trait]
impl RangeWriter for PartWriter {
    fn stream_memory(&self) -> u64 {
        stream_memory(&self.folder)
    }

    async fn write(&self, _index: u64, Payload { blocks, count }: Payload) -> Result<()> {
        let (Self { folder, plan }, decoded) = (self, Arc::new(AtomicU64::new(0)));
        let passed = decoded.clone();
        let blocks = blocks.inspect_ok(move |block: &Block| _ = passed.fetch_add(block.decoded_len() as u64, Relaxed));
        let payload = Payload { blocks: blocks.boxed(), count: count.clone() };
        let content = stored_form(payload, plan.kind, plan.compression_level);
        // Another job with this range may have got there first, with the same rows cut into other frames.
        let (object, is_same) = folder.offer_object(&plan.name, content).await?;
        if !is_same && self.decoded_len(&object).await? != decoded.load(Relaxed) {
            return Err(folder.taken(&plan.name));
        }
        let receipt = Receipt { version: EXTENSION_VERSION, object, span: plan.span.clone(), count: count.settled()? };
        folder.put_record(&plan.receipt_name, &receipt).await
    }
}

pub(super) fn stream_memory(folder: &Folder) -> u64 {
    folder.location.store.upload_memory() + STREAM_OVERHEAD
}

/// The payload's frames, ending with an error if they cannot hold what it counts.
pub(super) fn stored_form(payload: Payload, kind: Kind, compression_level: i32) -> ByteStream {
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
