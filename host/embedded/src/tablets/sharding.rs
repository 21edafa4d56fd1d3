//! Dividing a table into tablets, and trimming those of an ordered one.

use std::sync::Arc;

use ytferry_model::schema::{Physical, Schema};
use ytferry_model::yson::{Map, Node};

use super::{Tablet, Tablets};
use crate::chunks::Chunk;
use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;
use crate::rows::{Key, KeyOrder};

const MAX_TABLETS: usize = 10_000;

impl Tablets {
    /// `options` has one of `pivot_keys` and `tablet_count`.
    pub fn reshard(&mut self, schema: &Schema, chunks: &[Arc<Chunk>], options: &Map) -> Result<()> {
        let pivot_keys = match (options.optional::<Vec<Vec<Node>>>("pivot_keys")?, options.optional("tablet_count")?) {
            (Some(_), None) if !schema.is_sorted() => bail!("Table is ordered; must provide tablet count"),
            (Some(keys), None) => keys,
            (None, Some(count @ 1..=MAX_TABLETS)) if !schema.is_sorted() => return self.resize_queues(count, chunks),
            (None, Some(count @ 1..=MAX_TABLETS)) if options.flag("uniform")? => uniform_keys(schema, count)?,
            (None, Some(count @ 1..=MAX_TABLETS)) => keys_of_chunks(schema, chunks, count),
            (None, Some(_)) => bail!("Tablet count must be from 1 to {MAX_TABLETS}"),
            _ => bail!("Must specify exactly one of \"pivot_keys\" and \"tablet_count\""),
        };
        check_pivot_keys(schema, &pivot_keys)?;
        self.list = pivot_keys.into_iter().map(|pivot_key| Tablet { pivot_key, ..Tablet::default() }).collect();
        Ok(())
    }

    fn resize_queues(&mut self, count: usize, chunks: &[Arc<Chunk>]) -> Result<()> {
        if chunks.iter().any(|chunk| chunk.meta.stamp.tablet >= count) {
            return Err(Error::unsupported("joining the tablets of an ordered table that hold rows"));
        }
        self.list.resize(count, Tablet::default());
        Ok(())
    }

    /// Stops serving the first `rows` rows that an ordered tablet ever had, and lets go of their chunks.
    pub fn trim(&mut self, chunks: &mut Vec<Arc<Chunk>>, index: usize, rows: u64) -> Result<()> {
        let tablet = self.list.get_mut(index).ok_or_else(|| error!("Invalid tablet index {index}"))?;
        let held = chunks.iter().filter(|chunk| chunk.meta.stamp.tablet == index).map(|chunk| chunk.meta.rows);
        let mut end = tablet.dropped_rows;
        if rows > end + held.sum::<u64>() {
            bail!("Cannot trim tablet {index} at row {rows}, which is past its end");
        }
        tablet.trimmed_rows = tablet.trimmed_rows.max(rows);
        chunks.retain(|chunk| {
            let is_own = chunk.meta.stamp.tablet == index;
            end += if is_own { chunk.meta.rows } else { 0 };
            let goes = is_own && end <= tablet.trimmed_rows;
            if goes {
                tablet.dropped_rows = end;
            }
            !goes
        });
        Ok(())
    }

    /// Whether an ordered table's chunks, as they lie, are its rows in order.
    pub fn is_one_whole_queue(&self) -> bool {
        matches!(&self.list[..], [tablet] if tablet.trimmed_rows == tablet.dropped_rows)
    }
}

fn uniform_keys(schema: &Schema, count: usize) -> Result<Vec<Vec<Node>>> {
    let (ty, count) = (&schema.columns[0].ty, count as i128);
    let (least, most) = match ty.physical() {
        Physical::Uint64 => (0, i128::from(ty.legacy().unsigned_max())),
        Physical::Int64 => {
            let range = ty.legacy().signed_range();
            (i128::from(*range.start()), i128::from(*range.end()))
        }
        _ => bail!("First key column must have an integral type for a uniform reshard"),
    };
    let pivot = |index| match least + (most - least + 1) * index / count {
        value if least == 0 => Node::from(value as u64),
        value => Node::from(value as i64),
    };
    Ok(std::iter::once(Vec::new()).chain((1..count).map(|index| vec![pivot(index)])).collect())
}

/// Cuts where chunks start, so a small table gets fewer tablets than were asked for.
fn keys_of_chunks(schema: &Schema, chunks: &[Arc<Chunk>], count: usize) -> Vec<Vec<Node>> {
    let order = KeyOrder::of(schema);
    let mut starts: Vec<_> = chunks.iter().map(|chunk| chunk.meta.first_key.padded(order.len())).collect();
    starts.sort_by(|a, b| order.compare(a, b));
    starts.dedup_by(|a, b| order.compare(a, b).is_eq());
    let count = count.min(starts.len());
    let pivots = (1..count).filter_map(|index| starts[index * starts.len() / count].to_node().into_list());
    std::iter::once(Vec::new()).chain(pivots).collect()
}

fn check_pivot_keys(schema: &Schema, keys: &[Vec<Node>]) -> Result<()> {
    if keys.first().is_none_or(|first| !first.is_empty()) || keys.len() > MAX_TABLETS {
        bail!("The first pivot key must be empty, and there can be at most {MAX_TABLETS}");
    }
    let (columns, order) = (schema.key_columns(), KeyOrder::of(schema));
    for (previous, key) in keys.iter().zip(&keys[1..]) {
        let fits = |(value, column): (&Node, &ytferry_model::schema::Column)| {
            value.is_entity() || value.as_scalar().is_some_and(|scalar| column.ty.physical().holds(&scalar))
        };
        if key.len() > columns.len() || !key.iter().zip(columns).all(fits) {
            bail!(SCHEMA_VIOLATION, "Pivot key {} does not match the key columns", Node::from(key.clone()));
        }
        if order.compare(&Key::from_nodes(previous), &Key::from_nodes(key)).then(previous.len().cmp(&key.len())).is_ge()
        {
            bail!("Pivot keys must be strictly increasing");
        }
    }
    Ok(())
}
