//! The second thread of a range: encodes and compresses.

use bytes::Bytes;
use tokio::sync::mpsc::{Receiver, Sender};

use super::Rows;
use super::source::Table;
use crate::{Block, Error, Frame, Result};

/// The most that a frame decodes to. A proxy holds a whole frame in memory.
const FRAME_BYTES: usize = 1 << 20;

/// What the first thread sends.
pub(super) enum Message {
    Rows(Box<Rows>),
    /// The range is whole. Without this the output gets no footer, so it cannot pass for complete.
    End,
}

/// Gives the number of rows written, or `None` if the first thread stopped before the end.
pub(super) fn run(
    table: &Table,
    range: u64,
    mut input: Receiver<Message>,
    output: &Sender<Block>,
) -> Result<Option<u64>> {
    let coding = &table.pipeline.output;
    let blame = |fault, number| table.explain(range, coding.culprit.blame(fault, number));
    let encoder = coding.codec.encoder(&coding.format, table.pipeline.output_schema());
    let mut encoder = encoder.map_err(|fault| blame(fault, None))?;
    let mut compressor = table.pipeline.zstd_level.map(zstd::bulk::Compressor::new).transpose()?;
    let mut send = |bytes: Vec<u8>| {
        let block = match &mut compressor {
            _ if bytes.is_empty() => return Ok(()),
            Some(compressor) => table.timed("compress", || compress(compressor, &bytes))?,
            None => Block::Plain(bytes.into()),
        };
        output.blocking_send(block).map_err(|_| Error::failed("the output was closed"))
    };
    let mut rows = 0;
    while let Some(message) = input.blocking_recv() {
        let Message::Rows(received) = message else {
            let mut footer = Vec::new();
            encoder.finish(&mut footer).map_err(|fault| blame(fault, None))?;
            return send(footer).map(|()| Some(rows));
        };
        let Rows { batch, numbers } = *received;
        rows += batch.rows as u64;
        send(table.timed("encode", || encoder.encode_owned(batch)).map_err(|fault| {
            let number = fault.row.and_then(|row| numbers.get(row as usize).copied());
            blame(fault, number)
        })?)?;
    }
    Ok(None)
}

fn compress(compressor: &mut zstd::bulk::Compressor<'_>, plain: &[u8]) -> Result<Block> {
    let even_pieces = plain.chunks(plain.len().div_ceil(plain.len().div_ceil(FRAME_BYTES)));
    let frames = even_pieces.map(|piece| {
        let mut bytes = compressor.compress(piece)?;
        bytes.shrink_to_fit();
        Ok(Frame { bytes: Bytes::from(bytes), decoded_len: piece.len() })
    });
    frames.collect::<Result<_>>().map(Block::Zstd)
}
