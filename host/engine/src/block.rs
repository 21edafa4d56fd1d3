//! The bytes of a range on their way: plain, or as the zstd frames in which they came.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use zstd::bulk::Compressor;

use crate::{Error, Result, lock};

/// The most that one frame may decode to, which is also what a proxy accepts.
pub const MAX_FRAME_BYTES: usize = 128 << 20;
/// About how much is decompressed or compressed in one go.
const WORK_BYTES: usize = 1 << 20;
/// Compression is the dearest stage, and a file that cannot be cut is a single stream.
const COMPRESSED_AT_ONCE: usize = 2;

/// Whole zstd data that decodes, without a dictionary, to exactly `decoded_len` bytes, and never to none.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Bytes,
    pub decoded_len: usize,
}

/// A piece of a stream. Its ends need not be the ends of rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Block {
    Plain(Bytes),
    Zstd(Vec<Frame>),
}

/// Ends without an error only if its origin vouched that it is complete.
pub type BlockStream = BoxStream<'static, Result<Block>>;

impl Frame {
    /// `plain` must not be empty.
    pub fn compress(plain: &[u8], level: i32) -> Result<Self> {
        Self::compress_with(&mut Compressor::new(level)?, plain)
    }

    fn compress_with(context: &mut Compressor<'_>, plain: &[u8]) -> Result<Self> {
        let mut bytes = context.compress(plain)?;
        bytes.shrink_to_fit();
        Ok(Self { bytes: bytes.into(), decoded_len: plain.len() })
    }

    /// Appends the decoded bytes to `out`.
    pub fn decode_into(&self, out: &mut Vec<u8>) -> Result<()> {
        thread_local!(static CONTEXT: std::cell::RefCell<zstd::bulk::Decompressor<'static>> = Default::default());
        if self.decoded_len > MAX_FRAME_BYTES {
            return Err(Error::failed("a compressed block claims more than 128 MiB"));
        }
        out.reserve(self.decoded_len);
        let start = out.len() as u64;
        let mut tail = std::io::Cursor::new(out);
        tail.set_position(start);
        match CONTEXT.with_borrow_mut(|context| context.decompress_to_buffer(&self.bytes, &mut tail)) {
            Ok(length) if length == self.decoded_len => Ok(()),
            Ok(length) => {
                Err(Error::failed(format!("a compressed block holds {length} bytes, not {}", self.decoded_len)))
            }
            Err(error) => Err(Error::failed(format!("a compressed block is damaged: {error}"))),
        }
    }
}

impl Block {
    pub fn decoded_len(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Zstd(frames) => frames.iter().map(|frame| frame.decoded_len).sum(),
        }
    }

    /// The size as it travels.
    pub fn encoded_len(&self) -> usize {
        match self {
            Self::Plain(bytes) => bytes.len(),
            Self::Zstd(frames) => frames.iter().map(|frame| frame.bytes.len()).sum(),
        }
    }

    /// Cuts the block so that decoding a piece takes little memory, however well the data was compressed.
    pub fn into_small_pieces(self) -> Vec<Self> {
        let Self::Zstd(frames) = self else { return vec![self] };
        let (mut pieces, mut piece, mut decoded) = (Vec::new(), Vec::new(), 0);
        for frame in frames {
            decoded += frame.decoded_len;
            piece.push(frame);
            if decoded >= WORK_BYTES {
                pieces.push(Self::Zstd(std::mem::take(&mut piece)));
                decoded = 0;
            }
        }
        pieces.extend((!piece.is_empty()).then_some(Self::Zstd(piece)));
        pieces
    }
}

/// A stream of just `bytes`.
pub fn once(bytes: impl Into<Bytes>) -> BlockStream {
    stream::iter([Ok(Block::Plain(bytes.into()))]).boxed()
}

/// The decoded bytes of `blocks`. Frames are decompressed off the I/O threads.
pub fn decoded(blocks: BlockStream) -> BoxStream<'static, Result<Bytes>> {
    let decode = |frames: Vec<Frame>| {
        let mut plain = Vec::new();
        frames.iter().try_for_each(|frame| frame.decode_into(&mut plain)).map(|()| plain.into())
    };
    blocks
        .map_ok(|block| stream::iter(block.into_small_pieces()).map(Ok))
        .try_flatten()
        .and_then(move |piece| async move {
            match piece {
                Block::Plain(bytes) => Ok(bytes),
                Block::Zstd(frames) => tokio::task::spawn_blocking(move || decode(frames)).await?,
            }
        })
        .boxed()
}

/// `blocks` as frames: those that are frames stay untouched, and the rest is compressed off the I/O threads.
pub fn compressed(blocks: BlockStream, level: i32) -> BoxStream<'static, Result<Vec<Frame>>> {
    compressed_timing(blocks, level, drop)
}

/// `spent` is told how long each piece took.
pub(crate) fn compressed_timing(
    blocks: BlockStream,
    level: i32,
    spent: impl Fn(Duration) + Send + Sync + 'static,
) -> BoxStream<'static, Result<Vec<Frame>>> {
    // A new context has to fault its tables in, so they are kept.
    let idle = Mutex::new(Vec::new());
    let compress = Arc::new(move |piece: &[u8]| {
        let (started, kept) = (Instant::now(), lock(&idle).pop());
        let mut context = kept.map_or_else(|| Compressor::new(level), Ok)?;
        let frame = Frame::compress_with(&mut context, piece);
        lock(&idle).push(context);
        spent(started.elapsed());
        frame
    });
    let to_frames = move |block| {
        let compress = compress.clone();
        async move {
            match block {
                Block::Zstd(frames) => Ok(frames),
                Block::Plain(piece) => Ok(vec![tokio::task::spawn_blocking(move || compress(&piece)).await??]),
            }
        }
    };
    let cut = |block| match block {
        Block::Plain(bytes) => even_pieces(&bytes).map(Block::Plain).collect(),
        frames => vec![frames],
    };
    let pieces = blocks.map_ok(move |block| stream::iter(cut(block)).map(Ok)).try_flatten();
    pieces.map_ok(to_frames).try_buffered(COMPRESSED_AT_ONCE).boxed()
}

/// None is empty, or longer than a frame should be: a proxy holds a whole one in memory.
pub(crate) fn even_pieces(bytes: &Bytes) -> impl Iterator<Item = Bytes> {
    let length = bytes.len().div_ceil(bytes.len().div_ceil(WORK_BYTES).max(1)).max(1);
    bytes.chunks(length).map(|piece| bytes.slice_ref(piece))
}

/// All the decoded bytes, for data that is known to be small.
pub async fn collect(blocks: BlockStream) -> Result<Vec<u8>> {
    let append = |mut all: Vec<u8>, piece: Bytes| async move {
        all.extend_from_slice(&piece);
        Ok(all)
    };
    decoded(blocks).try_fold(Vec::new(), append).await
}
