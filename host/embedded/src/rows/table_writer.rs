//! Checking canonical rows and laying them into chunks.

use std::sync::Arc;

use ytferry_model::MAX_ROW_BYTES;
use ytferry_model::schema::Schema;
use ytferry_model::yson::Map;

use super::check::RowChecker;
use super::{Absent, Key, KeyOrder, Normalizer, layout_of, sort_columns};
use crate::chunks::{Chunk, ChunkMeta, ChunkStore, ChunkWriter};
use crate::error::{Result, bail};
use crate::fields::Fields;

const DEFAULT_ROW_WEIGHT: usize = 16 << 20;
const DEFAULT_KEY_WEIGHT: usize = 16 << 10;
const MAX_KEY_WEIGHT: usize = 256 << 10;
const DEFAULT_BLOCK_BYTES: u64 = 16 << 20;
const DEFAULT_CHUNK_BYTES: u64 = 2 << 30;

/// Rows are first [accepted](Self::accept), and their bytes [stored](Self::store) later, in whatever pieces.
pub(crate) struct TableWriter<'a> {
    pub schema: &'a Schema,
    store: &'a Arc<ChunkStore>,
    checker: RowChecker,
    order: KeyOrder,
    max_row_weight: usize,
    max_key_weight: usize,
    desired_chunk_bytes: u64,
    block_bytes: u64,
    key: Key,
    /// The key of the table's last row so far.
    last_key: Option<Key>,
    open: Option<(ChunkWriter, ChunkMeta)>,
    chunks: Vec<Arc<Chunk>>,
}

/// How far [`TableWriter::accept`] got.
pub(super) struct Accepted {
    pub bytes: usize,
    /// Where the checker stopped, if not at the end.
    pub fault: Option<usize>,
}

impl<'a> TableWriter<'a> {
    /// `config` is the `table_writer` parameter.
    pub fn new(store: &'a Arc<ChunkStore>, schema: &'a Schema, last_key: Option<Key>, config: &Map) -> Result<Self> {
        let max_row_weight = config.optional("max_row_weight")?.unwrap_or(DEFAULT_ROW_WEIGHT);
        let max_key_weight = config.optional("max_key_weight")?.unwrap_or(DEFAULT_KEY_WEIGHT);
        if !(5 << 20..=MAX_ROW_BYTES).contains(&max_row_weight) || !(1..=MAX_KEY_WEIGHT).contains(&max_key_weight) {
            bail!("Validation failed at /table_writer: max_row_weight is 5 to 128 MiB, max_key_weight up to 256 KiB");
        }
        Ok(Self {
            schema,
            store,
            checker: RowChecker::new(schema),
            order: KeyOrder::of(schema),
            max_row_weight,
            max_key_weight,
            desired_chunk_bytes: config.optional("desired_chunk_size")?.unwrap_or(DEFAULT_CHUNK_BYTES),
            block_bytes: config.optional("block_size")?.unwrap_or(DEFAULT_BLOCK_BYTES),
            key: Key::default(),
            last_key,
            open: None,
            chunks: Vec::new(),
        })
    }

    /// Takes rows from the start of `bytes` for as long as they are whole, canonical and of the right types.
    pub(super) fn accept(&mut self, bytes: &[u8]) -> Result<Accepted> {
        let mut at = 0;
        while at < bytes.len() {
            let row = match self.checker.check(&bytes[at..], &mut self.key) {
                Ok(row) => row,
                Err(fault) => return Ok(Accepted { bytes: at, fault: Some(at + fault) }),
            };
            if row.weight > self.max_row_weight {
                bail!(ROW_WEIGHT, "Row weight is too large: {} is over {}", row.weight, self.max_row_weight);
            }
            if row.key_weight > self.max_key_weight {
                bail!(ROW_WEIGHT, "Key weight is too large: {} is over {}", row.key_weight, self.max_key_weight);
            }
            let (writer, meta) = match &mut self.open {
                Some(open) => open,
                closed => {
                    let meta = ChunkMeta { first_key: self.key.clone(), ..ChunkMeta::default() };
                    closed.insert((ChunkWriter::new(self.store)?, meta))
                }
            };
            match &mut self.last_key {
                _ if self.order.len() == 0 => {}
                Some(last_key) => {
                    self.order.check_succession(last_key, &self.key)?;
                    std::mem::swap(last_key, &mut self.key);
                }
                none => *none = Some(self.key.clone()),
            }
            writer.mark(meta.rows, meta.decoded_bytes);
            meta.rows += 1;
            meta.data_weight += row.weight as u64;
            meta.decoded_bytes += row.length as u64;
            meta.largest_block = meta.largest_block.max(meta.data_weight.min(self.block_bytes)).max(row.weight as u64);
            at += row.length;
        }
        Ok(Accepted { bytes: at, fault: None })
    }

    /// Stores the next bytes of accepted rows, as `frame` if that is how they came.
    pub(super) fn store(&mut self, decoded: &[u8], frame: Option<&[u8]>) -> Result<()> {
        self.open.as_mut().map_or(Ok(()), |(writer, _)| Ok(writer.write(decoded, frame)?))
    }

    /// Accepts and stores one row with its `;`, or gives the place where the checker stopped.
    pub fn push(&mut self, row: &[u8]) -> Result<Option<usize>> {
        let fault = self.accept(row)?.fault;
        if fault.is_none() {
            self.store(row, None)?;
            if self.is_chunk_full() {
                self.end_chunk()?;
            }
        }
        Ok(fault)
    }

    /// Writes a row in any spelling. `row` is room for its canonical form.
    pub fn push_item(&mut self, normalizer: &mut Normalizer, item: &[u8], row: &mut Vec<u8>) -> Result<()> {
        row.clear();
        if normalizer.read(item)? {
            normalizer.assemble(Absent::Null, row)?;
        }
        self.push(row)?.map_or(Ok(()), |fault| Err(normalizer.explain(row, fault)))
    }

    pub(super) fn is_chunk_full(&self) -> bool {
        self.open.as_ref().is_some_and(|(writer, _)| writer.is_full(self.desired_chunk_bytes))
    }

    /// Ends the current chunk. Every accepted row must have been stored.
    pub(super) fn end_chunk(&mut self) -> Result<()> {
        if let Some((writer, meta)) = self.open.take() {
            self.chunks.push(writer.finish(ChunkMeta {
                sort_columns: sort_columns(self.schema),
                unique_keys: self.schema.unique_keys,
                last_key: self.last_key.clone().unwrap_or_default(),
                layout: layout_of(self.schema),
                ..meta
            })?);
        }
        Ok(())
    }

    pub(super) fn row_count(&self) -> u64 {
        let metas = self.chunks.iter().map(|chunk| &chunk.meta).chain(self.open.iter().map(|(_, meta)| meta));
        metas.map(|meta| meta.rows).sum()
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Chunk>>> {
        self.end_chunk()?;
        Ok(self.chunks)
    }
}
