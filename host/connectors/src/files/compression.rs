//! Whole-file compression.

use std::io::{self, BufRead, Read, Write};

use futures::{StreamExt, TryStreamExt, stream};
use lz4_flex::frame::{FrameDecoder, FrameEncoder, FrameInfo};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};
use ytferry_archive::store::ByteStream;
use ytferry_engine::Error;

use super::read_ahead;

const ZSTD_LEVEL: i32 = 3;
/// Pieces are compressed apart, so they must be large enough to compress well.
const PACKED_PIECE_BYTES: usize = 2 << 20;
const MOST_PACKERS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    None,
    Zstd,
    Gzip,
    Lz4,
}

impl Compression {
    pub const ALL: [Self; 4] = [Self::None, Self::Lz4, Self::Zstd, Self::Gzip];
    pub(super) const MAGIC_BYTES: usize = 4;

    pub const fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Zstd => "zstd",
            Self::Gzip => "gzip",
            Self::Lz4 => "lz4",
        }
    }

    /// With its dot.
    pub const fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Zstd => ".zst",
            Self::Gzip => ".gz",
            Self::Lz4 => ".lz4",
        }
    }

    /// What a file's name says, and the name without that.
    pub fn of_name(name: &str) -> (Self, &str) {
        let (rest, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        match extension.to_ascii_lowercase().as_str() {
            "zst" | "zstd" => (Self::Zstd, rest),
            "gz" | "gzip" => (Self::Gzip, rest),
            "lz4" => (Self::Lz4, rest),
            _ => (Self::None, name),
        }
    }

    pub(super) fn of_content(head: &[u8]) -> Self {
        match head {
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Self::Zstd,
            [0x1F, 0x8B, 0x08, ..] => Self::Gzip,
            [0x04, 0x22, 0x4D, 0x18, ..] => Self::Lz4,
            _ => Self::None,
        }
    }

    /// One frame, with a checksum. Frames laid end to end are a valid file.
    pub fn pack(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(plain.to_vec()),
            Self::Zstd => {
                let mut compressor = zstd::bulk::Compressor::new(ZSTD_LEVEL)?;
                compressor.include_checksum(true)?;
                compressor.compress(plain)
            }
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(plain)?;
                encoder.finish()
            }
            Self::Lz4 => {
                let frame = FrameInfo::new().content_checksum(true);
                let mut encoder = FrameEncoder::with_frame_info(frame, Vec::new());
                encoder.write_all(plain)?;
                Ok(encoder.finish()?)
            }
        }
    }

    /// Reads every frame of `packed`, and fails if the last one is cut short.
    pub fn reader<'a>(self, packed: impl BufRead + Send + 'a) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(match self {
            Self::None => Box::new(packed),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Lz4 => Box::new(Lz4Frames { decoder: FrameDecoder::new(Unending(packed)), is_between_frames: false }),
        })
    }

    /// Pieces are compressed on several threads.
    pub fn compress(self, plain: ByteStream) -> ByteStream {
        if self == Self::None {
            return plain;
        }
        // An empty file still needs a frame.
        let gathered = stream::try_unfold(Some(plain), |plain| async move {
            let Some(mut plain) = plain else { return Ok::<_, Error>(None) };
            let mut gathered = Vec::new();
            while gathered.len() < PACKED_PIECE_BYTES {
                let Some(piece) = plain.try_next().await? else { return Ok(Some((gathered, None))) };
                gathered.extend_from_slice(&piece);
            }
            Ok(Some((gathered, Some(plain))))
        });
        let packers = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_PACKERS);
        let pack = move |piece: Vec<u8>| async move { Ok(spawn_blocking(move || self.pack(&piece)).await??.into()) };
        gathered.map_ok(pack).try_buffered(packers).boxed()
    }

    /// It works on a thread of its own, a piece ahead of the reader.
    pub(super) fn decompress(self, packed: ByteStream) -> ByteStream {
        if self == Self::None {
            return packed;
        }
        let packed = SyncIoBridge::new(StreamReader::new(packed.map_err(io::Error::other)));
        let explain = move |error: io::Error| {
            let damaged = |error| Error::failed(format!("the {} data is damaged or cut short: {error}", self.name()));
            error.downcast().unwrap_or_else(damaged)
        };
        read_ahead(move || self.reader(packed), explain)
    }
}

/// The library ends at each frame's end.
struct Lz4Frames<R: BufRead> {
    decoder: FrameDecoder<Unending<R>>,
    is_between_frames: bool,
}

impl<R: BufRead> Read for Lz4Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !(buffer.is_empty() || self.is_between_frames && self.decoder.get_mut().0.fill_buf()?.is_empty()) {
            let length = self.decoder.read(buffer)?;
            self.is_between_frames = length == 0;
            if length > 0 {
                return Ok(length);
            }
        }
        Ok(0)
    }
}

/// Makes the end an error, since the library takes an end between two blocks for the end of the frame.
struct Unending<R>(R);

impl<R: Read> Read for Unending<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it ends inside a frame")),
            length => Ok(length),
        }
    }
}
