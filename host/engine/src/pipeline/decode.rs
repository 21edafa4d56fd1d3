//! The first thread of a range: decompresses, decodes, transforms and sets bad rows aside.

use std::time::{Duration, Instant};

use futures::StreamExt;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;
use ytferry_model::batch::{BATCH_BYTES, Decoded, Decoder, Fault, Part};
use ytferry_model::yson::Node;

use super::encode::Message;
use super::handover::{Handover, closed};
use super::large_rows::{LARGE_ROW_BYTES, Turns};
use super::rejects::{Content, REJECTED_ROWS, Rejects, record};
use super::source::{Input, Inputs, Order, Table, Tally};
use super::{BadRow, Chain, Failure, Outlet, Rows, Step, Venue};
use crate::throttle::{Debt, Throttle};
use crate::{Block, Error, Payload, Result, Unit, blocking, lock};

/// How much is gathered for one push to the decoder.
pub const PUSH_BYTES: usize = BATCH_BYTES / 2;
/// Each column of a batch costs a few allocations, so a wide table gets up to twice as much.
const PUSH_BYTES_PER_COLUMN: usize = 1 << 10;
/// How long rows that trickle in wait for more.
const LINGER: Duration = Duration::from_millis(200);
/// About how much of the bad rows is held before they are logged.
const REJECT_BUFFER_BYTES: usize = 1 << 20;

/// How much of a file is decoded again to number a bad row.
const MOST_RECOUNTED_BYTES: u64 = 1 << 30;

pub(super) struct Reading<'a> {
    table: &'a Table,
    range: u64,
    /// `None` while rows are only being searched.
    output: Option<Handover<'a>>,
    abandoned: &'a CancellationToken,
    only_counts: bool,
    debt: Debt,
    order: Order,
    /// How much the decoder has been pushed since its last batch.
    undecoded: usize,
    turns: Turns,
    /// Rows decoded so far, bad ones included.
    rows: u64,
    /// The member of a bundle that is being read, and the rows before it.
    member: Option<(String, u64)>,
    /// How many there should be, if the source says so in advance.
    expected: Option<u64>,
    filtered: u64,
    /// Bad rows so far, and those that wait to be logged.
    rejected: u64,
    records: Vec<Node>,
    record_bytes: usize,
    /// The bad rows of the current batch, and the time that it spent waiting for the encoder.
    bad_rows: Vec<BadRow>,
    waited: Duration,
}

impl<'a> Reading<'a> {
    fn new(table: &'a Table, range: u64, output: Option<Handover<'a>>, abandoned: &'a CancellationToken) -> Self {
        let (records, bad_rows, waited) = (Vec::new(), Vec::new(), Duration::ZERO);
        Self {
            table,
            range,
            output,
            abandoned,
            only_counts: false,
            debt: Debt::default(),
            order: Order::InTurn,
            undecoded: 0,
            turns: Turns::default(),
            rows: 0,
            member: None,
            expected: None,
            filtered: 0,
            rejected: 0,
            records,
            record_bytes: 0,
            bad_rows,
            waited,
        }
    }

    pub fn run(
        table: &Table,
        range: u64,
        input: Inputs,
        (debt, order): (Debt, Order),
        output: &Sender<Message>,
        abandoned: &CancellationToken,
    ) -> Result<()> {
        let mut reading = Reading { debt, order, ..Reading::new(table, range, Some(Handover::new(output)), abandoned) };
        reading.read(input).map_err(|failure| reading.explain(failure))?;
        if !matches!(table.venue, Venue::Job) {
            reading.confirm_undeclared_columns()?;
        }
        if reading.filtered > 0 {
            let counted = reading.tally(|tally| std::mem::replace(&mut tally.filtered, reading.filtered));
            table.progress.count("filtered_rows", reading.filtered.saturating_sub(counted));
        }
        reading.output.take().map_or(Ok(()), Handover::end)
    }

    /// Ranges of a file are read at once, so a bad row's number in the file is found out only when it is needed.
    fn explain(&self, failure: Failure) -> Error {
        if let Some((name, before)) = &self.member {
            return failure.into_error(|number| Some(format!("row {}", number - before + 1))).context(name);
        }
        let has_bare_number =
            matches!(&failure, Failure::Plugin { number: Some(_), fault, .. } if fault.place.is_none());
        match has_bare_number.then(|| self.rows_before()).flatten() {
            Some(before) => failure.into_error(|number| Some(format!("the file's row {}", before + number + 1))),
            None => self.table.explain(self.range, failure),
        }
    }

    /// For an error that [`explain`](Self::explain) will see too, and give the member's name.
    fn explain_row(&self, bad: BadRow) -> Error {
        let before = self.member.as_ref().map_or(0, |(_, before)| *before);
        Failure::from(bad).into_error(|number| Some(self.table.name_row(self.range, number - before)))
    }

    /// How many rows the earlier ranges of this range's file hold, if there are such ranges and they are not too long.
    fn rows_before(&self) -> Option<u64> {
        let source = &self.table.source;
        let earlier = (0..=self.range).rev().find(|range| source.starts_input(*range))?..self.range;
        let bytes: u64 = earlier.clone().map(|range| source.extent(range).bytes).sum();
        let is_whole_file = source.unit() == Unit::Bytes && !matches!(self.table.venue, Venue::Job);
        if !is_whole_file || earlier.is_empty() || bytes > MOST_RECOUNTED_BYTES {
            return None;
        }
        let count = |range| {
            let mut reading = Reading { only_counts: true, ..Reading::new(self.table, range, None, self.abandoned) };
            reading.read(self.open(range).ok()?).ok().map(|()| reading.rows)
        };
        earlier.map(count).sum()
    }

    /// Confirms the undeclared columns in a launcher, which reads no range for its own sake.
    pub fn search(table: &Table, abandoned: &CancellationToken) -> Result<()> {
        Reading::new(table, u64::MAX, None, abandoned).confirm_undeclared_columns()
    }

    /// A misspelled column of a table without a strict schema would leave the real one unmasked, so some row must have
    /// it. Other ranges are searched here and now, because a resumed run would not otherwise read them.
    fn confirm_undeclared_columns(&self) -> Result<()> {
        let steps = &self.table.pipeline.steps;
        let unseen = || steps.iter().find_map(|step| Some((step, step.unseen_column()?)));
        let mut next = lock(&self.table.search);
        while unseen().is_some() || self.output.is_none() && steps.iter().any(Step::lacks_columns) {
            if *next == self.table.source.range_count() {
                let Some((step, column)) = unseen() else { break };
                return Err(Error::spec(format!("{}: no row has the column `{column}`", step.culprit.name)));
            }
            if *next != self.range {
                let mut search = Reading::new(self.table, *next, None, self.abandoned);
                search.read(self.open(*next)?).map_err(|failure| search.explain(failure))?;
            }
            *next += 1;
        }
        Ok(())
    }

    fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        blocking::wait(self.abandoned.run_until_cancelled(future)).ok_or_else(closed)
    }

    fn open(&self, range: u64) -> Result<Inputs> {
        self.wait(self.table.open(range, Throttle::default()))?
    }

    fn read(&mut self, mut inputs: Inputs) -> Result<(), Failure> {
        let mut chain = Chain::new(&self.table.pipeline.steps);
        while let Some(Input { member, part, payload }) = self.wait(inputs.next())?.transpose()? {
            self.member = member.map(|name| (name, self.rows));
            self.decode(part, payload, &mut chain)?;
            self.member = None;
        }
        Ok(self.log_rejects()?)
    }

    fn decode(
        &mut self,
        mut part: Part,
        Payload { mut blocks, count }: Payload,
        chain: &mut Chain,
    ) -> Result<(), Failure> {
        let Table { pipeline, source, .. } = self.table;
        part.input = self.debt.watch(part.input);
        let decoder = pipeline.input.codec.decoder(&pipeline.input.format, &pipeline.input_schema, part);
        let mut decoder = decoder.map_err(|fault| self.blame_decoder(fault))?;
        self.expected = count.get().filter(|_| source.unit() == Unit::Rows);
        let mut pending = Vec::new();
        let enough = (PUSH_BYTES_PER_COLUMN * pipeline.input_schema.columns.len()).clamp(PUSH_BYTES, BATCH_BYTES);
        loop {
            let block = self.wait(async { tokio::time::timeout(LINGER, blocks.next()).await })?;
            match block {
                Ok(Some(block)) => match block? {
                    // A buffer that nothing else holds is passed on without a copy.
                    Block::Plain(bytes) if pending.is_empty() && bytes.is_unique() && bytes.len() <= BATCH_BYTES => {
                        pending = bytes.into();
                        self.push(enough, &mut pending, &mut *decoder, chain)?;
                    }
                    Block::Plain(bytes) => bytes.chunks(PUSH_BYTES).try_for_each(|piece| {
                        pending.extend_from_slice(piece);
                        self.push(enough, &mut pending, &mut *decoder, chain)
                    })?,
                    Block::Zstd(frames) => frames.iter().try_for_each(|frame| {
                        pending.reserve(enough.saturating_sub(pending.len()));
                        self.table.timed("decompress", || frame.decode_into(&mut pending))?;
                        self.push(enough, &mut pending, &mut *decoder, chain)
                    })?,
                },
                Ok(None) => break,
                Err(_quiet) => self.push(1, &mut pending, &mut *decoder, chain)?,
            }
        }
        self.push(1, &mut pending, &mut *decoder, chain)?;
        decoder.finish().map_err(|fault| self.blame_decoder(fault))?;
        self.drain(&mut *decoder, chain)?;
        if source.unit() == Unit::Rows && count.settled()? != self.rows {
            let (read, expected) = (self.rows, count.settled()?);
            return Err(Error::failed(format!("{read} rows were read, but the source has {expected}")).into());
        }
        Ok(())
    }

    /// Hands the pending bytes to the decoder, if there are at least `least` of them.
    fn push(
        &mut self,
        least: usize,
        pending: &mut Vec<u8>,
        decoder: &mut dyn Decoder,
        chain: &mut Chain,
    ) -> Result<(), Failure> {
        if pending.len() < least {
            return Ok(());
        }
        let mut push = |bytes: Vec<u8>| {
            self.undecoded += bytes.len();
            self.wait_for_room(self.undecoded)?;
            self.table.timed("decode", || decoder.push(bytes)).map_err(|fault| self.blame_decoder(fault))?;
            self.drain(decoder, chain)
        };
        match std::mem::take(pending) {
            bytes if bytes.len() <= 2 * BATCH_BYTES => push(bytes),
            huge_frame => huge_frame.chunks(PUSH_BYTES).try_for_each(|piece| push(piece.to_vec())),
        }
    }

    fn wait_for_room(&mut self, row_bytes: usize) -> Result<()> {
        if row_bytes <= LARGE_ROW_BYTES || self.order == Order::InTurn {
            return Ok(());
        }
        blocking::wait(self.abandoned.run_until_cancelled(self.turns.make_room(row_bytes))).ok_or_else(closed)
    }

    fn blame_decoder(&self, fault: Fault) -> Failure {
        self.table.pipeline.input.culprit.blame(fault, None)
    }

    fn drain(&mut self, decoder: &mut dyn Decoder, chain: &mut Chain) -> Result<(), Failure> {
        let table = self.table;
        while let Some(decoded) = table.timed("decode", || decoder.next_batch()).map_err(|f| self.blame_decoder(f))? {
            self.undecoded = 0;
            // A decoder that reads at offsets is pushed nothing.
            self.wait_for_room(decoded.batch.byte_size())?;
            if let Some(due) = self.debt.settle() {
                self.wait(async { tokio::time::sleep_until(due).await })?;
            }
            self.transform(decoded, chain)?;
            if let Some(expected) = self.expected.filter(|expected| self.rows > *expected) {
                return Err(
                    Error::failed(format!("more rows were read than the {expected} that the source has")).into()
                );
            }
        }
        Ok(())
    }

    fn transform(&mut self, Decoded { batch, rejects }: Decoded, chain: &mut Chain) -> Result<(), Failure> {
        let pipeline = &self.table.pipeline;
        if batch.changes.is_some() || batch.labels.is_some() {
            return Err(
                self.blame_decoder(Fault::data("it gives changes or labelled rows, and only plain rows fit here"))
            );
        }
        if self.only_counts {
            self.rows += (batch.rows + rejects.len()) as u64;
            return Ok(());
        }
        let (mut numbers, mut raws) = (Vec::with_capacity(batch.rows), Vec::new());
        for reject in rejects {
            self.number_rows(reject.fault.row.unwrap_or_default() as usize, &mut numbers);
            self.bad_row(BadRow { culprit: pipeline.input.culprit.clone(), fault: reject.fault, number: self.rows })?;
            raws.push(reject.raw);
            self.rows += 1;
        }
        self.number_rows(batch.rows, &mut numbers);

        let original = pipeline.rejects.as_ref().map(|rejects| (rejects, batch.clone(), numbers.clone()));
        let started = Instant::now();
        chain.run(Rows { batch, numbers }, self)?;
        let waited = std::mem::take(&mut self.waited);
        self.table.progress.add_time("transform", started.elapsed().saturating_sub(waited));

        let Some((allowance, batch, numbers)) = original else { return Ok(()) };
        let mut bad_rows = std::mem::take(&mut self.bad_rows);
        bad_rows.sort_by_key(|bad| bad.number);
        let mut raws = raws.into_iter();
        for bad in bad_rows {
            let content = match numbers.binary_search(&bad.number) {
                Ok(row) => Content::Row { schema: &pipeline.input_schema, batch: &batch, row },
                Err(_) => Content::Raw(raws.next().unwrap_or_default()),
            };
            self.reject(allowance, bad, content)?;
        }
        Ok(())
    }

    /// Numbers the rows of a batch up to `end`.
    fn number_rows(&mut self, end: usize, numbers: &mut Vec<u64>) {
        let first = self.rows;
        self.rows += end.saturating_sub(numbers.len()) as u64;
        numbers.extend(first..self.rows);
    }

    fn tally<T>(&self, access: impl FnOnce(&mut Tally) -> T) -> T {
        access(lock(&self.table.tallies).entry(self.range).or_default())
    }

    fn reject(&mut self, allowance: &Rejects, bad: BadRow, content: Content<'_>) -> Result<()> {
        self.rejected += 1;
        let Tally { counted, logged, .. } = self.tally(|tally| *tally);
        if self.rejected > counted {
            if !allowance.admit() {
                return Err(allowance.overflow(self.explain_row(bad)));
            }
            self.tally(|tally| tally.counted = self.rejected);
            self.table.progress.count(REJECTED_ROWS, 1);
        }
        if self.rejected > logged {
            let record = match &self.member {
                Some((name, before)) => record(name, Some(bad.number - before), &bad, content),
                None => {
                    let name = self.table.source.range_name(self.range);
                    record(&name, self.table.row_index(self.range, bad.number), &bad, content)
                }
            }?;
            self.record_bytes += record.to_bytes(ytferry_model::yson::Format::Binary).len();
            self.records.push(record);
        }
        if self.record_bytes > REJECT_BUFFER_BYTES { self.log_rejects() } else { Ok(()) }
    }

    /// It runs before the range ends, so a range is never stored while its bad rows are not.
    fn log_rejects(&mut self) -> Result<()> {
        if let Some(rejects) = self.table.pipeline.rejects.as_ref().filter(|_| !self.records.is_empty()) {
            blocking::wait(rejects.log.append(std::mem::take(&mut self.records)))?;
            self.tally(|tally| tally.logged = self.rejected);
            self.record_bytes = 0;
        }
        Ok(())
    }
}

impl Outlet for Reading<'_> {
    fn rows(&mut self, rows: Rows) -> Result<(), Failure> {
        let started = Instant::now();
        if let Some(output) = &mut self.output {
            output.pass(rows, self.member.is_some())?;
        }
        self.waited += started.elapsed();
        Ok(())
    }

    fn filtered(&mut self, rows: u64) {
        self.filtered += rows;
    }

    fn bad_row(&mut self, bad: BadRow) -> Result<(), Failure> {
        let Some(allowance) = &self.table.pipeline.rejects else { return Err(bad.into()) };
        // Narrowing down crashes is slow, so it does not go on to the end of a batch that is already lost.
        let seen_before = self.tally(|tally| tally.counted.saturating_sub(self.rejected)) as usize;
        if !allowance.has_room_for((self.bad_rows.len() + 1).saturating_sub(seen_before)) {
            return Err(allowance.overflow(self.explain_row(bad)).into());
        }
        // A search leaves bad rows to the range's own reading.
        self.bad_rows.extend(self.output.as_ref().map(|_| bad));
        Ok(())
    }
}
