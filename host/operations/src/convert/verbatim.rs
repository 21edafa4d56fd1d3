//! A table's rows as the cluster sends them. They are counted, and not decoded.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;
use ytferry_engine::{Block, Count, Error, Payload, Result, Source};
use ytferry_model::batch::Format;
use ytferry_model::schema::Schema;
use ytferry_model::schema::cell::Spelling;
use ytferry_model::yson::ItemSplitter;

use super::ordered::Reader;

/// Whether rows of `schema` are spelled in `format` as they are in [`Format::table_yson`].
pub(super) fn is_as_stored(format: &Format, schema: &Schema) -> bool {
    let stored = Format::table_yson();
    let options = &format.options.0;
    format.name == stored.name
        && options.iter().all(|(key, value)| stored.options.0.get(key) == Some(value))
        && (options.contains_key("complex_type_mode")
            || !schema.columns.iter().any(|column| Spelling::NAMED.affects(&column.ty)))
}

pub(super) struct Verbatim(pub Arc<dyn Source>);

#[async_trait]
impl Reader for Verbatim {
    type Piece = Bytes;

    fn source(&self) -> &dyn Source {
        &*self.0
    }

    async fn pieces(&self, range: u64, skipped: usize) -> Result<BoxStream<'static, Result<(usize, Bytes)>>> {
        let Payload { blocks, count } = self.0.read(range).await?;
        let cutter = Cutter { splitter: ItemSplitter::default(), frame: Vec::new(), skipped, seen: 0, count };
        let blocks = blocks.map_ok(|block| stream::iter(block.into_small_pieces()).map(|it| Ok::<_, Error>(Some(it))));
        let blocks = blocks.try_flatten().chain(stream::iter([Ok(None)])).boxed();
        let next = |(mut blocks, mut cutter): (BoxStream<'static, Result<_>>, Cutter)| async move {
            let Some(block) = blocks.try_next().await? else { return Ok(None) };
            spawn_blocking(move || Ok(Some((cutter.cut(block)?, (blocks, cutter))))).await?
        };
        Ok(stream::try_unfold((blocks, cutter), next).boxed())
    }
}

struct Cutter {
    splitter: ItemSplitter,
    frame: Vec<u8>,
    skipped: usize,
    seen: usize,
    count: Count,
}

impl Cutter {
    /// The rows that end in `block`, and their number. `None` is the end of the range.
    fn cut(&mut self, block: Option<Block>) -> Result<(usize, Bytes)> {
        let before = self.seen.max(self.skipped);
        let mut rows = Vec::with_capacity(block.as_ref().map_or(0, |block| block.decoded_len() * 9 / 8));
        match &block {
            Some(Block::Plain(bytes)) => {
                self.splitter.push(bytes);
                self.take_rows(&mut rows)?;
            }
            Some(Block::Zstd(frames)) => {
                for frame in frames {
                    self.frame.clear();
                    frame.decode_into(&mut self.frame)?;
                    self.splitter.push(&self.frame);
                    self.take_rows(&mut rows)?;
                }
            }
            None => {
                self.splitter.end();
                self.take_rows(&mut rows)?;
            }
        }
        let (seen, expected) = (self.seen as u64, self.count.settled()?);
        if seen > expected || block.is_none() && seen < expected {
            return Err(Error::failed(format!("{seen} rows were read, but the source has {expected}")));
        }
        Ok((self.seen.saturating_sub(before), rows.into()))
    }

    fn take_rows(&mut self, rows: &mut Vec<u8>) -> Result<()> {
        while let Some(row) = self.splitter.next_item()? {
            self.seen += 1;
            if self.seen > self.skipped {
                rows.extend_from_slice(row);
                rows.push(b';');
            }
        }
        Ok(())
    }
}
