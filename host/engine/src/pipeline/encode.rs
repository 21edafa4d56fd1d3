//! The second thread of a range: encodes.

use bytes::Bytes;
use tokio::sync::mpsc::{Receiver, Sender};

use super::Rows;
use super::handover::closed;
use super::source::Table;
use crate::{Block, Result, block};

/// What the first thread sends.
pub(super) enum Message {
    Rows(Box<Rows>),
    /// Says nothing. Once it has been taken, the rows before it have been dealt with.
    Pause,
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
    let send = |block| output.blocking_send(Block::Plain(block)).map_err(|_| closed());
    // In pieces, so that this thread waits until a large row has left.
    let send = |bytes: Bytes| match table.pipeline.zstd_level {
        None if !bytes.is_empty() => send(bytes),
        _ => block::even_pieces(&bytes).try_for_each(send),
    };
    let mut rows = 0;
    while let Some(message) = input.blocking_recv() {
        let Rows { batch, numbers } = match message {
            Message::Rows(received) => *received,
            Message::Pause => continue,
            Message::End => {
                let mut footer = Vec::new();
                encoder.finish(&mut footer).map_err(|fault| blame(fault, None))?;
                return send(footer.into()).map(|()| Some(rows));
            }
        };
        rows += batch.rows as u64;
        let bytes = table.timed("encode", || encoder.encode_owned(batch)).map_err(|fault| {
            let number = fault.row.and_then(|row| numbers.get(row as usize).copied());
            blame(fault, number)
        })?;
        send(bytes.into())?;
    }
    Ok(None)
}
