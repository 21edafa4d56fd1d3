//! Turns batches into one stream of a format.

use std::sync::{Arc, Mutex, MutexGuard};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::task::spawn_blocking;
use ytferry_archive::store::ByteStream;
use ytferry_engine::pipeline::{Batches, Coding, Rows};
use ytferry_engine::{Error, Result, lock};
use ytferry_model::batch::{Batch, Encoder};
use ytferry_model::schema::Schema;
use ytferry_model::yson::Node;

use super::ordered::Item;
use crate::transforms::LoadedFormat;

pub(super) async fn encode(
    rows: BoxStream<'static, Result<Item>>,
    batches: Batches,
    format: &LoadedFormat,
    has_secrets: bool,
) -> Result<ByteStream> {
    let workers = if is_row_by_row(format, batches.schema()) { super::workers() } else { 1 };
    let pool =
        Arc::new(Pool { coding: format.coding(has_secrets), batches, is_shared: workers > 1, idle: Mutex::default() });
    let (first, last) = (pool.clone(), pool.clone());
    let (encoder, header) = spawn_blocking(move || first.open()).await??;
    pool.idle().push(encoder);
    let body = rows.map_ok(move |item| {
        let pool = pool.clone();
        async move { spawn_blocking(move || pool.encode(item)).await? }
    });
    let footer = stream::once(async move { spawn_blocking(move || last.finish()).await? });
    let pieces = stream::iter([Ok(header)]).chain(body.try_buffered(workers)).chain(footer);
    Ok(pieces.try_filter(|piece| std::future::ready(!piece.is_empty())).map_ok(Into::into).boxed())
}

/// Whether the format is a header and then rows that do not depend on each other, so that any instance can write any.
fn is_row_by_row(format: &LoadedFormat, schema: &Schema) -> bool {
    let is_array = format.format().options.0.get("array").and_then(Node::as_bool) == Some(true);
    format.is_built_in()
        && match &*format.format().name {
            "yson" | "skiff" | "dsv" => true,
            "json" => !is_array,
            // Without a strict schema the header comes from the first rows.
            "csv" | "tsv" => schema.strict,
            _ => false,
        }
}

/// The encoders of one stream. Its methods block.
struct Pool {
    coding: Coding,
    batches: Batches,
    is_shared: bool,
    idle: Mutex<Vec<Box<dyn Encoder>>>,
}

impl Pool {
    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Encoder>>> {
        lock(&self.idle)
    }

    /// One of several is made to write its header at once.
    fn open(&self) -> Result<(Box<dyn Encoder>, Vec<u8>)> {
        let (Coding { codec, format, culprit }, schema) = (&self.coding, self.batches.schema());
        let open = codec.encoder(format, schema).and_then(|mut encoder| {
            let header = if self.is_shared { encoder.encode_owned(Batch::new(schema))? } else { Vec::new() };
            Ok((encoder, header))
        });
        open.map_err(|fault| culprit.error(fault))
    }

    fn take(&self) -> Result<Box<dyn Encoder>> {
        let idle = self.idle().pop();
        idle.map_or_else(|| self.open().map(|(encoder, _)| encoder), Ok)
    }

    fn encode(&self, (range, Rows { batch, numbers }): Item) -> Result<Vec<u8>> {
        let mut encoder = self.take()?;
        let bytes = encoder.encode_owned(batch).map_err(|fault| -> Error {
            let number = fault.row.and_then(|row| numbers.get(row as usize).copied());
            let failure = self.coding.culprit.blame(fault, number);
            let error = failure.into_error(|number| Some(self.batches.name_row(range, number)));
            error.context(self.batches.source().range_name(range))
        })?;
        self.idle().push(encoder);
        Ok(bytes)
    }

    fn finish(&self) -> Result<Vec<u8>> {
        let mut footer = Vec::new();
        self.take()?.finish(&mut footer).map_err(|fault| self.coding.culprit.error(fault))?;
        Ok(footer)
    }
}
