//! Content encodings of request and response bodies, and the framing that sits inside them.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use flate2::Compression;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};

use crate::error::Result;
use crate::records::{self, Framer, Piece, RecordReader};

const READ_BYTES: u64 = 256 << 10;
const DATA_FRAME: u8 = 0x01;
const KEEP_ALIVE_FRAME: u8 = 0x02;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Encoding {
    Identity,
    Gzip,
    Deflate,
    Brotli,
    /// The `z-` container, with its codec id.
    Blocks(u16),
}

impl Encoding {
    pub fn parse(name: &str, allow_blocks: bool) -> Option<Self> {
        match name {
            "identity" => Some(Self::Identity),
            "gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "br" => Some(Self::Brotli),
            _ => name.strip_prefix("z-").filter(|_| allow_blocks).and_then(records::codec_id).map(Self::Blocks),
        }
    }

    /// The first usable entry of `Accept-Encoding`, whatever its `q`.
    pub fn choose(accepted: &str, allow_blocks: bool) -> Option<(&str, Self)> {
        let mut names = accepted.split(',').filter_map(|entry| entry.split(';').next()).map(str::trim);
        names.find_map(|name| Some((name, Self::parse(name, allow_blocks)?)))
    }
}

/// A decoded request body.
pub(crate) enum Input<'a> {
    Stream(Box<dyn Read + 'a>),
    Records(RecordReader<&'a mut dyn Read>),
}

impl<'a> Input<'a> {
    pub fn new(body: &'a mut dyn Read, encoding: Encoding) -> Result<Self> {
        Ok(match encoding {
            Encoding::Identity => Self::Stream(Box::new(body)),
            Encoding::Brotli => Self::Stream(Box::new(brotli::Decompressor::new(body, 64 << 10))),
            Encoding::Blocks(codec) => Self::Records(RecordReader::new(body, codec)?),
            // A proxy takes either container under either name; the Python client labels zlib as gzip.
            Encoding::Gzip | Encoding::Deflate => {
                let mut body = BufReader::with_capacity(64 << 10, body);
                match body.fill_buf()?.first() {
                    None => Self::Stream(Box::new(io::empty())),
                    Some(0x1f) => Self::Stream(Box::new(MultiGzDecoder::new(body))),
                    Some(_) => Self::Stream(Box::new(ZlibDecoder::new(body))),
                }
            }
        })
    }

    /// Appends more of the body to `out`; `None` at its end.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<Piece>> {
        match self {
            Self::Stream(reader) => Ok((reader.take(READ_BYTES).read_to_end(out)? > 0).then_some(Piece::Plain)),
            Self::Records(reader) => reader.next(out),
        }
    }

    pub fn into_reader(self) -> Box<dyn Read + 'a> {
        match self {
            Self::Stream(reader) => reader,
            Self::Records(records) => Box::new(DecodedRecords { records: Some(records), current: Cursor::default() }),
        }
    }
}

struct DecodedRecords<'a> {
    /// `None` after the terminator.
    records: Option<RecordReader<&'a mut dyn Read>>,
    current: Cursor<Vec<u8>>,
}

impl Read for DecodedRecords<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let (Some(records), []) = (&mut self.records, self.current.fill_buf()?) {
            self.current = Cursor::default();
            if records.next(self.current.get_mut()).map_err(io::Error::other)?.is_none() {
                self.records = None;
            }
        }
        self.current.read(buffer)
    }
}

/// A response body that is being encoded.
pub(crate) struct Output<'a> {
    encoder: Encoder<'a>,
    framed: bool,
}

enum Encoder<'a> {
    Identity(&'a mut dyn Write),
    Gzip(GzEncoder<&'a mut dyn Write>),
    Deflate(ZlibEncoder<&'a mut dyn Write>),
    Brotli(Box<brotli::CompressorWriter<&'a mut dyn Write>>),
    Blocks { out: &'a mut dyn Write, codec: u16, framer: Framer },
}

impl<'a> Output<'a> {
    pub fn new(out: &'a mut dyn Write, encoding: Encoding, framed: bool) -> io::Result<Self> {
        let encoder = match encoding {
            Encoding::Identity => Encoder::Identity(out),
            Encoding::Gzip => Encoder::Gzip(GzEncoder::new(out, Compression::new(4))),
            Encoding::Deflate => Encoder::Deflate(ZlibEncoder::new(out, Compression::new(4))),
            Encoding::Brotli => Encoder::Brotli(Box::new(brotli::CompressorWriter::new(out, 64 << 10, 3, 22))),
            Encoding::Blocks(codec) => Encoder::Blocks { out, codec, framer: Framer::default() },
        };
        let mut output = Self { encoder, framed };
        if framed {
            // A real proxy sends these only when it is slow, which a client would then first meet in production.
            output.encode(&[KEEP_ALIVE_FRAME])?;
        }
        Ok(output)
    }

    pub fn write(&mut self, data: &[u8]) -> io::Result<()> {
        if !self.framed {
            return self.encode(data);
        }
        data.chunks(1 << 20).try_for_each(|part| {
            self.encode(&[DATA_FRAME])?;
            self.encode(&(part.len() as u32).to_le_bytes())?;
            self.encode(part)
        })
    }

    /// Where stored records may be written as they are, with the codec id to put on them.
    pub fn record_sink(&mut self) -> io::Result<Option<(&mut dyn Write, u16)>> {
        match &mut self.encoder {
            Encoder::Blocks { out, codec, framer } if !self.framed => {
                framer.flush(|frame, decoded| records::write_record(out, *codec, frame, decoded))?;
                Ok(Some((out, *codec)))
            }
            _ => Ok(None),
        }
    }

    /// Ends a complete body. One that is dropped instead gets no `z-` terminator.
    pub fn finish(self) -> io::Result<()> {
        match self.encoder {
            Encoder::Identity(_) => Ok(()),
            Encoder::Gzip(encoder) => encoder.finish().map(drop),
            Encoder::Deflate(encoder) => encoder.finish().map(drop),
            // Dropping it writes the end of the stream.
            Encoder::Brotli(mut encoder) => encoder.flush(),
            Encoder::Blocks { mut out, codec, mut framer } => {
                framer.flush(|frame, decoded| records::write_record(&mut out, codec, frame, decoded))?;
                records::write_terminator(&mut out, codec)
            }
        }
    }

    fn encode(&mut self, data: &[u8]) -> io::Result<()> {
        match &mut self.encoder {
            Encoder::Identity(out) => out.write_all(data),
            Encoder::Gzip(encoder) => encoder.write_all(data),
            Encoder::Deflate(encoder) => encoder.write_all(data),
            Encoder::Brotli(encoder) => encoder.write_all(data),
            Encoder::Blocks { out, codec, framer } => {
                framer.push(data, |frame, decoded| records::write_record(out, *codec, frame, decoded))
            }
        }
    }
}
