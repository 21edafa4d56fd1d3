//! A stored part back into blocks.

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use ytferry_engine::{Block, BlockStream, Error, Frame, Result};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};
use zstd::zstd_safe;

use crate::store::ByteStream;

/// A larger frame is decoded here rather than held whole, by us and by the proxy.
const LARGEST_RELAYED_FRAME: u64 = 4 << 20;
const BLOCK_BYTES: usize = 256 << 10;
const PLAIN_BYTES: usize = 1 << 20;

/// Cuts zstd data into its frames without decoding them.
///
/// From the first frame that is large or does not state its size, as in ytclone's files, the rest is decoded.
pub fn unpack(stored: ByteStream) -> BlockStream {
    let next = |mut unpacker: Unpacker| async move { Ok(unpacker.next().await?.map(|block| (block, unpacker))) };
    stream::try_unfold(Unpacker { stored: Some(stored), unread: Bytes::new(), decoding: None }, next).boxed()
}

struct Unpacker {
    stored: Option<ByteStream>,
    unread: Bytes,
    decoding: Option<Decoding>,
}

struct Decoding {
    decoder: Decoder<'static>,
    inside_frame: bool,
    may_hold_output: bool,
}

impl Unpacker {
    async fn next(&mut self) -> Result<Option<Block>> {
        loop {
            let block = match self.decoding.take() {
                None => self.cut()?,
                Some(decoding) => self.decode(decoding).await?,
            };
            let can_decode =
                self.decoding.as_ref().is_some_and(|decoding| decoding.may_hold_output || !self.unread.is_empty());
            if block.is_some() {
                return Ok(block);
            } else if can_decode {
                continue;
            } else if self.stored.is_some() {
                self.fill().await?;
            } else if self.unread.is_empty() && self.decoding.as_ref().is_none_or(|decoding| !decoding.inside_frame) {
                return Ok(None);
            } else {
                return Err(Error::failed("the part ends inside a zstd frame"));
            }
        }
    }

    async fn fill(&mut self) -> Result<()> {
        let mut pieces = vec![std::mem::take(&mut self.unread)];
        let mut added = 0;
        while added < BLOCK_BYTES
            && let Some(stored) = &mut self.stored
        {
            match stored.try_next().await? {
                Some(piece) => {
                    added += piece.len();
                    pieces.push(piece);
                }
                None => self.stored = None,
            }
        }
        self.unread = pieces.concat().into();
        Ok(())
    }

    /// Takes the whole frames that have arrived.
    fn cut(&mut self) -> Result<Option<Block>> {
        let mut frames = Vec::new();
        while !self.unread.is_empty() {
            let size = zstd_safe::get_frame_content_size(&self.unread);
            let unsuited = size.as_ref().is_ok_and(|size| size.is_none_or(|size| size > LARGEST_RELAYED_FRAME));
            match (size, zstd_safe::find_frame_compressed_size(&self.unread)) {
                (Ok(Some(size)), Ok(length)) if !unsuited => {
                    let bytes = self.unread.split_to(length);
                    // Empty and skippable frames have the size 0.
                    frames.extend((size > 0).then_some(Frame { bytes, decoded_len: size as usize }));
                }
                // No frame that we would relay is this long, so the decoder can say what is wrong.
                _ if unsuited || self.unread.len() as u64 > 2 * LARGEST_RELAYED_FRAME => {
                    self.decoding =
                        Some(Decoding { decoder: Decoder::new()?, inside_frame: true, may_hold_output: false });
                    break;
                }
                _ => break,
            }
        }
        Ok((!frames.is_empty()).then_some(Block::Zstd(frames)))
    }

    async fn decode(&mut self, mut decoding: Decoding) -> Result<Option<Block>> {
        let mut unread = std::mem::take(&mut self.unread);
        let work = move || {
            let mut plain = Vec::with_capacity(PLAIN_BYTES);
            let (mut input, mut output) = (InBuffer::around(&unread), OutBuffer::around(&mut plain));
            while output.pos() < output.capacity() && (input.pos() < unread.len() || decoding.may_hold_output) {
                let wanted = decoding.decoder.run(&mut input, &mut output);
                decoding.inside_frame =
                    wanted.map_err(|error| Error::failed(format!("the part is damaged: {error}")))? != 0;
                decoding.may_hold_output = decoding.inside_frame && output.pos() == output.capacity();
            }
            unread.advance(input.pos());
            Ok::<_, Error>((decoding, unread, plain))
        };
        let (decoding, unread, plain) = tokio::task::spawn_blocking(work).await??;
        (self.decoding, self.unread) = (Some(decoding), unread);
        Ok((!plain.is_empty()).then(|| Block::Plain(plain.into())))
    }
}
