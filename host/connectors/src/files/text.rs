//! Text encodings. One is named, or announced by a byte order mark; it is never guessed.

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use futures::{StreamExt, TryStreamExt, future, stream};
use ytferry_archive::store::ByteStream;
use ytferry_engine::{Error, Result};

const UTF_32_MARKS: [&[u8]; 2] = [b"\xFF\xFE\0\0", b"\0\0\xFE\xFF"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Text {
    /// The format is not text, and its bytes pass as they are.
    Binary,
    /// A byte order mark overrules the encoding.
    Encoded(&'static Encoding),
}

impl Text {
    pub const UTF_8: Self = Self::Encoded(UTF_8);
    pub(super) const MARK_BYTES: usize = 4;

    /// Takes the labels that browsers take.
    pub fn named(label: &str) -> Result<Self> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self::Encoded).ok_or_else(|| {
            Error::spec(format!("`{label}` is not a known encoding"))
                .with_hint("some are utf-8, utf-16le, windows-1251, windows-1252, koi8-r, cp866 and shift_jis")
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Binary => "binary",
            Self::Encoded(encoding) => encoding.name(),
        }
    }

    /// For a file that starts with `head`: the length of its mark, and the encoding to undo, if there is one.
    pub(super) fn survey(self, head: &[u8]) -> Result<(usize, Option<&'static Encoding>)> {
        let Self::Encoded(named) = self else { return Ok((0, None)) };
        if UTF_32_MARKS.iter().any(|mark| head.starts_with(mark)) {
            return Err(Error::failed("the text is in UTF-32").with_hint("save it as UTF-8"));
        }
        let (encoding, mark) = Encoding::for_bom(head).unwrap_or((named, 0));
        Ok((mark, (encoding != UTF_8).then_some(encoding)))
    }

    /// `saved` as UTF-8 without a mark.
    pub(super) async fn decode(self, saved: ByteStream) -> Result<ByteStream> {
        let (head, saved) = super::peek(saved, Self::MARK_BYTES).await?;
        let (mut mark, encoding) = self.survey(&head)?;
        let unmarked = saved.map_ok(move |piece| {
            let skipped = mark.min(piece.len());
            mark -= skipped;
            piece.slice(skipped..)
        });
        let Some(encoding) = encoding else { return Ok(unmarked.boxed()) };
        let (mut decoder, mut line) = (encoding.new_decoder_without_bom_handling(), 1);
        let pieces = unmarked.map_ok(Some).chain(stream::iter([Ok(None)]));
        Ok(pieces.and_then(move |piece| future::ready(decode_piece(&mut decoder, piece, &mut line))).boxed())
    }

    /// Turns UTF-8 that comes in whole rows into this encoding. UTF-16 gets a mark.
    pub(super) fn encode(self, utf8: ByteStream) -> ByteStream {
        let encoding = match self {
            Self::Encoded(encoding) if encoding != UTF_8 => encoding,
            _ => return utf8,
        };
        let mark = [UTF_16LE, UTF_16BE].contains(&encoding).then(|| Ok(Bytes::from("\u{FEFF}")));
        stream::iter(mark).chain(utf8).and_then(move |piece| future::ready(encode_piece(encoding, &piece))).boxed()
    }
}

/// `None` is the end.
fn decode_piece(decoder: &mut Decoder, piece: Option<Bytes>, line: &mut usize) -> Result<Bytes> {
    let (is_last, piece) = (piece.is_none(), piece.unwrap_or_default());
    let room = decoder.max_utf8_buffer_length_without_replacement(piece.len()).unwrap_or_default();
    let mut text = String::with_capacity(room);
    let (outcome, _) = decoder.decode_to_string_without_replacement(&piece, &mut text, is_last);
    *line += text.bytes().filter(|byte| *byte == b'\n').count();
    if outcome != DecoderResult::InputEmpty {
        return Err(Error::failed(format!("line {line}: the text is not valid {}", decoder.encoding().name())));
    }
    Ok(text.into())
}

fn encode_piece(encoding: &'static Encoding, piece: &[u8]) -> Result<Bytes> {
    let refuse = |what| Error::failed(format!("{} cannot hold {what}", encoding.name())).with_hint("write UTF-8");
    let text = str::from_utf8(piece).map_err(|_| refuse("a string that is not text".to_owned()))?;
    if [UTF_16LE, UTF_16BE].contains(&encoding) {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes).collect());
    }
    let mut encoder = encoding.new_encoder();
    let room = encoder.max_buffer_length_from_utf8_without_replacement(text.len()).unwrap_or_default();
    let mut encoded = Vec::with_capacity(room);
    match encoder.encode_from_utf8_to_vec_without_replacement(text, &mut encoded, true).0 {
        EncoderResult::InputEmpty => Ok(encoded.into()),
        EncoderResult::Unmappable(letter) => Err(refuse(format!("the character {letter:?}"))),
        EncoderResult::OutputFull => Err(refuse("so long a row".to_owned())),
    }
}
