//! One schema for files that were each given their own.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;
use ytferry_connectors::dynamic::nullable;
use ytferry_connectors::files::{InputFile, Reading};
use ytferry_engine::pipeline::Coding;
use ytferry_engine::{Context, Result};
use ytferry_model::batch::{BATCH_BYTES, Cell, Fault, Input, Part};
use ytferry_model::schema::{Primitive, Schema, Type};

/// A file that is not sampled and contradicts the schema is an error when it is read.
const MOST_SAMPLED_FILES: usize = 16;
const SAMPLED_AT_ONCE: usize = 4;

/// Samples files from the first to the last, evenly spread.
pub(super) async fn infer(reading: &Reading, files: &[InputFile]) -> Result<Schema> {
    let count = files.len().min(MOST_SAMPLED_FILES);
    let sample = |index: usize| {
        let (reading, file) = (reading.clone(), files[index * (files.len() - 1) / (count - 1).max(1)].clone());
        async move {
            let input = reading.sample(&file).await.context(file.name())?;
            let culprit = reading.coding.culprit.clone();
            let guess = spawn_blocking(move || Guess::new(&reading, input, count > 1)).await?;
            guess.map_err(|fault| culprit.error(fault)).context(file.name())
        }
    };
    let guesses: Vec<_> = stream::iter(0..count).map(sample).buffered(SAMPLED_AT_ONCE).try_collect().await?;
    Ok(guesses.into_iter().flatten().reduce(Guess::merge).map_or_else(Schema::schemaless, |guess| guess.schema))
}

struct Guess {
    schema: Schema,
    /// For each column, whether any value stands behind its type.
    is_founded: Vec<bool>,
}

impl Guess {
    /// `None` for an empty file.
    fn new(reading: &Reading, input: Arc<dyn Input>, has_rivals: bool) -> Result<Option<Self>, Fault> {
        let Coding { codec, format, .. } = &reading.coding;
        if has_rivals && input.size() == 0 {
            return Ok(None);
        }
        let schema = codec.infer_schema(format, input.clone())?;
        let mut is_founded = vec![reading.random_access; schema.columns.len()];
        if has_rivals && !reading.random_access {
            let mut decoder = codec.decoder(format, &schema, Part::default())?;
            // The sample may end anywhere, and bad rows are reported when the file is read.
            let _ = decoder.push(input.read(0, 4 * BATCH_BYTES)?).and_then(|()| decoder.finish());
            while is_founded.contains(&false)
                && let Ok(Some(decoded)) = decoder.next_batch()
            {
                for (column, is_founded) in decoded.batch.columns.iter().zip(&mut is_founded) {
                    *is_founded |= (0..decoded.batch.rows).any(|row| !matches!(column.get(row), Cell::Null));
                }
            }
        }
        Ok(Some(Self { schema, is_founded }))
    }

    fn merge(mut self, other: Self) -> Self {
        let mut is_shared = vec![false; self.schema.columns.len()];
        for (mut column, is_founded) in other.schema.columns.iter().cloned().zip(other.is_founded) {
            let alike = || {
                self.schema.columns.iter().position(|known| {
                    loose_name(&known.name) == loose_name(&column.name) && other.schema.column(&known.name).is_none()
                })
            };
            let Some(at) = self.schema.position(&column.name).or_else(alike) else {
                column.ty = nullable(&column.ty);
                self.schema.columns.push(column);
                self.is_founded.push(is_founded);
                is_shared.push(true);
                continue;
            };
            let known = &mut self.schema.columns[at].ty;
            if is_founded {
                *known = if self.is_founded[at] { common_type(known, &column.ty) } else { column.ty };
            }
            (self.is_founded[at], is_shared[at]) = (self.is_founded[at] || is_founded, true);
        }
        for (column, _) in self.schema.columns.iter_mut().zip(is_shared).filter(|(_, is_shared)| !is_shared) {
            column.ty = nullable(&column.ty);
        }
        self.schema.strict &= other.schema.strict;
        self
    }
}

/// A column's name as decoders match it against a header: without case, spaces and punctuation.
pub(crate) fn loose_name(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_lowercase().chars().filter(|letter| letter.is_alphanumeric()).collect()
}

/// Where no type holds both, the first stays, and the decoder names the first value that contradicts it.
fn common_type(first: &Type, second: &Type) -> Type {
    let is_any_of = |ty: &Type, primitives: &[Primitive]| primitives.iter().any(|it| *ty.non_null() == (*it).into());
    let holds = |wide: &Type, narrow: &Type| {
        narrow.non_null().widens_to(wide.non_null())
            || is_any_of(wide, &[Primitive::Yson])
            || is_any_of(wide, &[Primitive::Double]) && is_any_of(narrow, &[Primitive::Int64])
            || is_any_of(wide, &[Primitive::Utf8]) && !is_any_of(narrow, &[Primitive::String, Primitive::Yson])
    };
    let wider = if holds(second, first) { second } else { first }.clone();
    if first.is_nullable() || second.is_nullable() { nullable(&wider) } else { wider }
}
