//! How batches leave the first thread of a range.

use tokio::sync::mpsc::Sender;
use ytferry_model::batch::BATCH_BYTES;

use super::Rows;
use super::encode::Message;
use super::large_rows::LARGE_ROW_BYTES;
use crate::{Error, Result, blocking};

/// Copying a batch that is smaller than this costs less than a trip through the later stages.
const SMALL_BATCH_BYTES: usize = 16 << 10;

pub(super) struct Handover<'a> {
    output: &'a Sender<Message>,
    gathered: Option<Rows>,
}

impl<'a> Handover<'a> {
    pub fn new(output: &'a Sender<Message>) -> Self {
        Self { output, gathered: None }
    }

    /// With `may_wait`, a few rows are held back for those that follow.
    pub fn pass(&mut self, rows: Rows, may_wait: bool) -> Result<()> {
        let bytes = rows.batch.byte_size();
        if may_wait && bytes < SMALL_BATCH_BYTES && rows.batch.labels.is_none() {
            return self.gather(rows);
        }
        self.flush()?;
        self.send(Message::Rows(rows.into()))?;
        if bytes > LARGE_ROW_BYTES {
            // The next row is not begun until this one has left.
            self.send(Message::Pause)?;
            blocking::wait(self.output.reserve()).map_err(|_| closed())?;
        }
        Ok(())
    }

    pub fn end(mut self) -> Result<()> {
        self.flush()?;
        self.send(Message::End)
    }

    fn gather(&mut self, mut rows: Rows) -> Result<()> {
        let Some(gathered) = &mut self.gathered else {
            // A plugin may leave the bits past the last row clear, which would make nulls of the rows that join.
            rows.batch.columns.iter_mut().for_each(|column| column.validity.truncate(rows.batch.rows));
            self.gathered = Some(rows);
            return Ok(());
        };
        gathered.numbers.extend(rows.numbers);
        gathered.batch.rows += rows.batch.rows;
        for (column, more) in gathered.batch.columns.iter_mut().zip(&rows.batch.columns) {
            more.iter().try_for_each(|cell| column.push(cell)).map_err(Error::failed)?;
        }
        if let (Some(other), Some(more)) = (&mut gathered.batch.other, &rows.batch.other) {
            more.iter().for_each(|map| other.push(map));
        }
        if gathered.batch.byte_size() >= BATCH_BYTES / 2 { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.gathered.take().map_or(Ok(()), |rows| self.send(Message::Rows(rows.into())))
    }

    fn send(&self, message: Message) -> Result<()> {
        self.output.blocking_send(message).map_err(|_| closed())
    }
}

pub(super) fn closed() -> Error {
    Error::failed("the output was closed")
}
