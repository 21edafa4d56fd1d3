//! The `z-` container, in which proxies send and take zstd frames.
//!
//! A record is a codec id (u16), the length of what follows (u64), the decoded length (u64) and zstd data, all
//! little-endian. A record that decodes to nothing ends the stream.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use ytferry_engine::block::MAX_FRAME_BYTES;
use ytferry_engine::{Error, Frame, Result};

/// The level plays no part in decoding, so frames of any level are sent under this name.
pub(crate) const UPLOAD_ENCODING: &str = "z-zstd_3";
const UPLOAD_CODEC_ID: u16 = 23308;

const PREFIX_BYTES: usize = 10;
const HEADER_BYTES: usize = 18;
/// Room for zstd's own framing around data that does not compress.
const LONGEST_FRAME: u64 = (MAX_FRAME_BYTES + MAX_FRAME_BYTES / 64) as u64;
/// Smaller frames are copied together, since a copy costs less than a write for each.
const SENT_UNCOPIED_BYTES: usize = 64 << 10;

/// The name of the encoding for a zstd level, where 0 is zstd's default.
pub(crate) fn encoding(level: i32) -> String {
    match level {
        0 => UPLOAD_ENCODING.to_owned(),
        1.. => format!("z-zstd_{level}"),
        _ => format!("z-zstd_fast_{}", level.unsigned_abs()),
    }
}

/// Cuts frames out of a body. Only a record that straddles two pieces of it is copied.
#[derive(Default)]
pub(crate) struct Reader {
    unfinished: BytesMut,
    terminated: bool,
}

impl Reader {
    pub fn push(&mut self, mut piece: Bytes, frames: &mut Vec<Frame>) -> Result<()> {
        while !piece.is_empty() {
            if self.terminated {
                return Err(damaged("data follows its end"));
            }
            let record = if self.unfinished.is_empty() && record_length(&piece)? <= piece.len() {
                piece.split_to(record_length(&piece)?)
            } else {
                let missing = record_length(&self.unfinished)? - self.unfinished.len();
                self.unfinished.reserve(missing);
                self.unfinished.put(piece.split_to(missing.min(piece.len())));
                if self.unfinished.len() < record_length(&self.unfinished)? {
                    continue;
                }
                std::mem::take(&mut self.unfinished).freeze()
            };
            self.take_record(record, frames)?;
        }
        Ok(())
    }

    fn take_record(&mut self, mut record: Bytes, frames: &mut Vec<Frame>) -> Result<()> {
        record.advance(PREFIX_BYTES);
        match usize::try_from(record.try_get_u64_le().unwrap_or(0)) {
            Ok(0) => self.terminated = true,
            Ok(decoded_len @ ..=MAX_FRAME_BYTES) => frames.push(Frame { bytes: record, decoded_len }),
            _ => return Err(damaged("a record claims more than 128 MiB")),
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        if self.terminated { Ok(()) } else { Err(Error::transient("the proxy's answer was cut short")) }
    }
}

/// The length of the record that starts `bytes`, or of its prefix while that is incomplete.
fn record_length(bytes: &[u8]) -> Result<usize> {
    match bytes.get(2..PREFIX_BYTES).map_or(0, |mut length| length.get_u64_le()) {
        length @ (0 | 8..=LONGEST_FRAME) => Ok(PREFIX_BYTES + length as usize),
        _ => Err(damaged("a record has an impossible length")),
    }
}

fn damaged(reason: &str) -> Error {
    Error::failed(format!("the proxy's compressed answer is damaged: {reason}"))
}

/// `frames` as records, in as few pieces as is cheap.
pub(crate) fn records(frames: Vec<Frame>) -> Vec<Bytes> {
    let copied = |frame: &Frame| frame.bytes.len() < SENT_UNCOPIED_BYTES;
    let room = frames.iter().map(|frame| HEADER_BYTES + if copied(frame) { frame.bytes.len() } else { 0 }).sum();
    let (mut pieces, mut joined) = (Vec::new(), BytesMut::with_capacity(room));
    // An empty record would end the stream, and the proxy would drop the rest without a word.
    for frame in frames.into_iter().filter(|frame| frame.decoded_len > 0) {
        joined.put_u16_le(UPLOAD_CODEC_ID);
        joined.put_u64_le(8 + frame.bytes.len() as u64);
        joined.put_u64_le(frame.decoded_len as u64);
        if copied(&frame) {
            joined.put(frame.bytes);
        } else {
            pieces.extend([joined.split().freeze(), frame.bytes]);
        }
    }
    pieces.extend((!joined.is_empty()).then(|| joined.freeze()));
    pieces
}

pub(crate) fn terminator() -> Bytes {
    [&UPLOAD_CODEC_ID.to_le_bytes()[..], &0u64.to_le_bytes()].concat().into()
}
