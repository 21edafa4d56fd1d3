use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use ytferry_arrow::Importer;
use ytferry_sdk::{BATCH_BYTES, Decoded, Decoder, Fault, Input, Part, Result, Schema, Split};

/// A row group up to this size is fetched in one read. A larger one is fetched page by page.
const PREFETCH_BYTES: u64 = 24 << 20;
const MOST_READ_BYTES: usize = 256 << 20;
/// A dictionary can make rows far larger than the footer says.
const MOST_BATCH_ROWS: i64 = 4096;

fn damaged(error: impl std::fmt::Display) -> Fault {
    Fault::data(format!("this is not Parquet, or it is damaged or cut short: {error}"))
}

/// The file, with a stretch of it at hand.
#[derive(Clone)]
struct File {
    input: Arc<dyn Input>,
    held_from: u64,
    held: Bytes,
}

impl File {
    fn holding(input: &Arc<dyn Input>, span: Range<u64>) -> Result<Self> {
        let length = span.end.saturating_sub(span.start);
        let held =
            if (1..=PREFETCH_BYTES).contains(&length) { input.read(span.start, length as usize)? } else { Vec::new() };
        Ok(Self { input: input.clone(), held_from: span.start, held: held.into() })
    }

    fn held_at(&self, offset: u64) -> Option<Bytes> {
        let start = offset.checked_sub(self.held_from).filter(|start| *start < self.held.len() as u64)?;
        Some(self.held.slice(start as usize..))
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.input.size()
    }
}

impl ChunkReader for File {
    type T = BufReader<Cursor>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(1024, Cursor { file: self.clone(), offset: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if let Some(held) = self.held_at(start).filter(|held| held.len() >= length) {
            return Ok(held.slice(..length));
        }
        if length > MOST_READ_BYTES || start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF(
                "a page or the footer claims more than the file has, or than 256 MiB".into(),
            ));
        }
        self.input.read(start, length).map(Bytes::from).map_err(|fault| ParquetError::External(fault.into()))
    }
}

struct Cursor {
    file: File,
    offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = match self.file.held_at(self.offset) {
            Some(held) => held,
            None => self.file.input.read(self.offset, buffer.len()).map_err(io::Error::other)?.into(),
        };
        let length = (&bytes[..]).read(buffer)?;
        self.offset += length as u64;
        Ok(length)
    }
}

pub(crate) fn read_footer(input: &Arc<dyn Input>) -> Result<ArrowReaderMetadata> {
    let tail = input.size().saturating_sub(64 << 10)..input.size();
    ArrowReaderMetadata::load(&File::holding(input, tail)?, ArrowReaderOptions::new()).map_err(damaged)
}

fn span(group: &RowGroupMetaData) -> Range<u64> {
    let chunks = group.columns().iter().map(|chunk| {
        let start = chunk.dictionary_page_offset().filter(|offset| *offset > 0).unwrap_or(chunk.data_page_offset());
        start as u64..start.saturating_add(chunk.compressed_size()) as u64
    });
    chunks.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
}

/// A split's context is its first row group and the one after its last.
pub(crate) fn splits(input: &Arc<dyn Input>, target_bytes: u64) -> Result<Vec<Split>> {
    let footer = read_footer(input)?;
    let groups = footer.metadata().row_groups();
    let (mut splits, mut first, mut start, mut bytes) = (Vec::new(), 0, 0, 0_u64);
    for (next, group) in (1_u32..).zip(groups) {
        bytes = bytes.saturating_add(group.total_byte_size() as u64);
        if bytes >= target_bytes || next as usize == groups.len() {
            let end = span(group).end.clamp(start, input.size());
            splits.push(Split { start, end, context: [u32::to_le_bytes(first), next.to_le_bytes()].concat() });
            (first, start, bytes) = (next, end, 0);
        }
    }
    Ok(splits)
}

pub(crate) struct ParquetDecoder {
    input: Arc<dyn Input>,
    footer: ArrowReaderMetadata,
    groups: Range<usize>,
    /// The open row group, and how many rows the footer still promises of it.
    reader: Option<(ParquetRecordBatchReader, i64)>,
    importer: Importer,
}

impl ParquetDecoder {
    pub(crate) fn new(schema: &Schema, Part { input, split }: Part) -> Result<Self> {
        let footer = read_footer(&input)?;
        let all = footer.metadata().row_groups();
        let groups = match split.as_ref().map(|split| split.context.as_chunks().0) {
            Some([first, end]) => u32::from_le_bytes(*first) as usize..u32::from_le_bytes(*end) as usize,
            _ => 0..all.len(),
        };
        all.get(groups.clone()).ok_or_else(|| Fault::data("the file has changed since it was cut"))?;
        let rows_before =
            all[..groups.start].iter().fold(0_u64, |rows, group| rows.wrapping_add(group.num_rows() as u64));
        Ok(Self { input, footer, groups, reader: None, importer: Importer::new(schema, rows_before) })
    }

    fn open(&self, index: usize) -> Result<(ParquetRecordBatchReader, i64)> {
        let group = self.footer.metadata().row_group(index);
        let row_bytes = (group.total_byte_size() / group.num_rows().max(1)).max(8 * group.num_columns() as i64).max(1);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            File::holding(&self.input, span(group))?,
            self.footer.clone(),
        );
        let rows = (2 * BATCH_BYTES as i64 / row_bytes).clamp(1, MOST_BATCH_ROWS);
        Ok((
            builder.with_row_groups(vec![index]).with_batch_size(rows as usize).build().map_err(damaged)?,
            group.num_rows(),
        ))
    }
}

impl Decoder for ParquetDecoder {
    fn push(&mut self, _: Vec<u8>) -> Result<()> {
        Err(Fault::options("Parquet is read at offsets, not as a stream"))
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        loop {
            if let Some(batch) = self.importer.next_batch()? {
                return Ok(Some(batch.into()));
            }
            let Some((reader, rows_left)) = &mut self.reader else {
                let Some(index) = self.groups.next() else { return Ok(None) };
                self.reader = Some(self.open(index)?);
                continue;
            };
            match reader.next().transpose().map_err(damaged)? {
                Some(records) => {
                    *rows_left -= records.num_rows() as i64;
                    let bytes = records.get_array_memory_size();
                    self.importer.push(records, bytes / 2);
                }
                None if *rows_left != 0 => {
                    return Err(damaged("a row group does not have the rows that the footer counts"));
                }
                None => self.reader = None,
            }
        }
    }
}
