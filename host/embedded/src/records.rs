//! The `z-` container: zstd frames behind 18-byte headers. Chunk files hold their data in the same form.

use std::io::{self, Cursor, Read, Write};

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe;

use crate::error::{Result, bail, error};

pub(crate) const HEADER_BYTES: usize = 18;
/// How much of its output a proxy puts in one frame.
pub(crate) const FRAME_BYTES: usize = 32 << 10;
const MAX_PAYLOAD_BYTES: u64 = 1 << 30;
const MAX_DECODED_BYTES: u64 = 128 << 20;
/// Larger frames are cut again, since some readers refuse a record of more than a few MiB.
const MAX_KEPT_FRAME_BYTES: usize = 2 << 20;
const LEVEL: i32 = 3;
const HASTY_LEVEL: i32 = -5;
const EMPTY_FRAME: [u8; 9] = [0x28, 0xb5, 0x2f, 0xfd, 0x20, 0x00, 0x01, 0x00, 0x00];

/// The id of a block codec such as `zstd_3`, or `None` if it is not a zstd one.
pub(crate) fn codec_id(name: &str) -> Option<u16> {
    let (family, level) = name.rsplit_once('_')?;
    let number = level.parse::<u8>().ok().filter(|number| number.to_string() == level)?;
    let canonical = match (family, number) {
        ("zstd" | "zstd08", 1..=22) => format!("zstd08_{level}"),
        ("zstd_fast", 1..=7) => name.to_owned(),
        _ => return None,
    };
    let hash = murmur2(canonical.as_bytes());
    Some((hash >> 16) as u16 ^ hash as u16)
}

pub(crate) fn murmur2(data: &[u8]) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = data.as_chunks::<4>();
    let mut hash = words.iter().fold(data.len() as u32, |hash, word| {
        let k = u32::from_le_bytes(*word).wrapping_mul(M);
        hash.wrapping_mul(M) ^ (k ^ k >> 24).wrapping_mul(M)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

pub(crate) fn write_record(out: &mut impl Write, codec: u16, frame: &[u8], decoded: usize) -> io::Result<()> {
    let mut header = [0; HEADER_BYTES];
    header[..2].copy_from_slice(&codec.to_le_bytes());
    header[2..10].copy_from_slice(&(frame.len() as u64 + 8).to_le_bytes());
    header[10..].copy_from_slice(&(decoded as u64).to_le_bytes());
    out.write_all(&header)?;
    out.write_all(frame)
}

pub(crate) fn write_terminator(out: &mut impl Write, codec: u16) -> io::Result<()> {
    write_record(out, codec, &EMPTY_FRAME, 0)
}

/// Cuts a byte stream into frames.
#[derive(Default)]
pub(crate) struct Framer {
    /// Made on first use: a stream of kept frames never needs it.
    compressor: Option<Compressor<'static>>,
    held: Vec<u8>,
    is_hasty: bool,
}

impl Framer {
    /// One that gives up some compression for speed.
    pub fn hasty() -> Self {
        Self { is_hasty: true, ..Self::default() }
    }

    /// Passes each full frame to `emit`, with its decoded length.
    pub fn push(&mut self, mut data: &[u8], mut emit: impl FnMut(&[u8], usize) -> io::Result<()>) -> io::Result<()> {
        while !data.is_empty() {
            let (part, rest) = data.split_at(data.len().min(FRAME_BYTES - self.held.len()));
            self.held.extend_from_slice(part);
            if self.held.len() == FRAME_BYTES {
                self.flush(&mut emit)?;
            }
            data = rest;
        }
        Ok(())
    }

    pub fn flush(&mut self, mut emit: impl FnMut(&[u8], usize) -> io::Result<()>) -> io::Result<()> {
        if !self.held.is_empty() {
            let compressor = match &mut self.compressor {
                Some(compressor) => compressor,
                unset => unset.insert(Compressor::new(if self.is_hasty { HASTY_LEVEL } else { LEVEL })?),
            };
            emit(&compressor.compress(&self.held)?, self.held.len())?;
            self.held.clear();
        }
        Ok(())
    }
}

/// Appends the `decoded` bytes that `frames` must hold to `out`.
pub(crate) fn decode(decompressor: &mut Decompressor, frames: &[u8], decoded: u64, out: &mut Vec<u8>) -> Result<()> {
    if decoded > MAX_DECODED_BYTES {
        bail!("Attempt to decompress a block of {decoded} bytes, more than the limit of {MAX_DECODED_BYTES}");
    }
    out.reserve(decoded as usize);
    let mut end = Cursor::new(out);
    end.set_position(end.get_ref().len() as u64);
    match decompressor.decompress_to_buffer(frames, &mut end) {
        Ok(count) if count as u64 == decoded => Ok(()),
        Ok(count) => bail!("Broken block: it declares {decoded} bytes and holds {count}"),
        Err(cause) => bail!("Broken block: {cause}"),
    }
}

/// Reads the records of a request body.
pub(crate) struct RecordReader<R> {
    reader: R,
    codec: u16,
    decompressor: Decompressor<'static>,
}

/// What one step of reading a body gave, besides its decoded bytes.
pub(crate) enum Piece {
    /// The bytes came as this frame, which can be stored and served as it is.
    Frame(Vec<u8>),
    Plain,
}

impl<R: Read> RecordReader<R> {
    pub fn new(reader: R, codec: u16) -> Result<Self> {
        Ok(Self { reader, codec, decompressor: Decompressor::new()? })
    }

    /// Appends the next record's bytes to `out`; `None` at the terminator.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<Piece>> {
        let codec = u16::from_le_bytes(self.field()?);
        let payload = u64::from_le_bytes(self.field()?);
        if payload == 0 {
            return Ok(None);
        }
        if !(8..=MAX_PAYLOAD_BYTES).contains(&payload) {
            bail!("Broken stream: a block of {payload} bytes");
        }
        if codec != self.codec {
            bail!("Broken stream: incorrect stream codec {codec}, where Content-Encoding means {}", self.codec);
        }
        let decoded = u64::from_le_bytes(self.field()?);
        let mut frame = Vec::with_capacity((payload as usize - 8).min(MAX_KEPT_FRAME_BYTES));
        if (&mut self.reader).take(payload - 8).read_to_end(&mut frame)? as u64 != payload - 8 {
            bail!("Broken stream: it ends inside a block");
        }
        if decoded == 0 {
            return Ok(None);
        }
        decode(&mut self.decompressor, &frame, decoded, out)?;
        let like_ours = frame.len().max(decoded as usize) <= MAX_KEPT_FRAME_BYTES
            && zstd_safe::find_frame_compressed_size(&frame) == Ok(frame.len())
            && matches!(zstd_safe::get_frame_content_size(&frame), Ok(Some(_)));
        Ok(Some(if like_ours { Piece::Frame(frame) } else { Piece::Plain }))
    }

    fn field<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut field = [0; N];
        let read = self.reader.read_exact(&mut field);
        read.map_err(|cause| error!("Broken stream: it ends without a terminator").caused_by(cause))?;
        Ok(field)
    }
}

impl Piece {
    pub fn frame(&self) -> Option<&[u8]> {
        match self {
            Self::Frame(frame) => Some(frame),
            Self::Plain => None,
        }
    }
}
