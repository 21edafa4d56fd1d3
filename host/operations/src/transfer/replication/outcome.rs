//! What is left of a stretch of changes once only the last one of each key counts.

use std::collections::{BTreeMap, HashMap};

use ytferry_engine::pipeline::Rows;
use ytferry_model::batch::{Batch, Cell, Strings, wire};

use crate::load::key_cell;

/// The batches for each output table, by its label. No key is in both kinds.
pub type Outcome = BTreeMap<Option<Vec<u8>>, Writes>;

#[derive(Default)]
pub struct Writes {
    pub upserts: Vec<Batch>,
    /// Only the key's columns.
    pub deletes: Vec<Batch>,
}

/// Rows that have been through the transforms, and each one's place in the order of events by its number.
pub struct Side<'a> {
    pub rows: Vec<Rows>,
    pub order: &'a [u64],
}

impl Side<'_> {
    /// For each row, bytes that stand for its table and its key.
    fn addresses(&self, key: &[usize]) -> Strings {
        let mut addresses = Strings::default();
        for Rows { batch, .. } in &self.rows {
            for row in 0..batch.rows {
                key.iter()
                    .for_each(|&column| wire::write_cell(&mut addresses.data, key_cell(&batch.columns[column], row)));
                batch.labels.iter().for_each(|labels| addresses.data.extend_from_slice(labels.get(row)));
                addresses.end_string();
            }
        }
        addresses
    }

    fn places(&self) -> impl Iterator<Item = u64> {
        self.rows.iter().flat_map(|rows| &rows.numbers).map(|&number| self.order[number as usize])
    }

    /// The rows that `counts`, which has an entry for each, in a batch for each label.
    fn grouped(self, mut counts: impl Iterator<Item = bool>, mut take: impl FnMut(Option<Vec<u8>>, Batch)) {
        for Rows { mut batch, .. } in self.rows {
            let (labels, mut groups) = (batch.labels.take(), BTreeMap::<_, Vec<u32>>::new());
            for (row, _) in (0..batch.rows).zip(&mut counts).filter(|(_, counts)| *counts) {
                groups.entry(labels.as_ref().map(|labels| labels.get(row))).or_default().push(row as u32);
            }
            for (label, rows) in groups {
                let is_whole = rows.len() == batch.rows;
                take(label.map(Vec::from), if is_whole { std::mem::take(&mut batch) } else { batch.gather(&rows) });
            }
        }
    }
}

/// `key` has the position of each key column, and whether it may be null.
pub fn settle(old: Side<'_>, new: Side<'_>, key: &[(usize, bool)]) -> Outcome {
    let mut outcome = Outcome::new();
    // The source cannot give a key twice without removing it in between.
    if old.rows.is_empty() {
        new.grouped(std::iter::repeat(true), |label, batch| outcome.entry(label).or_default().upserts.push(batch));
        return outcome;
    }
    let columns: Vec<_> = key.iter().map(|(column, _)| *column).collect();
    let addresses = [&old, &new].map(|side| side.addresses(&columns));
    let mut last = HashMap::with_capacity_and_hasher(
        addresses[0].len().max(addresses[1].len()),
        foldhash::fast::RandomState::default(),
    );
    for (addresses, side) in addresses.iter().zip([&old, &new]) {
        for (address, place) in addresses.iter().zip(side.places()) {
            last.entry(address).and_modify(|latest: &mut u64| *latest = place.max(*latest)).or_insert(place);
        }
    }
    let is_last = |addresses: &Strings, side: &Side| -> Vec<_> {
        addresses.iter().zip(side.places()).map(|(address, place)| last[address] == place).collect()
    };
    let (is_deleted, is_written) = (is_last(&addresses[0], &old), is_last(&addresses[1], &new));
    new.grouped(is_written.into_iter(), |label, batch| outcome.entry(label).or_default().upserts.push(batch));
    old.grouped(is_deleted.into_iter(), |label, batch| {
        outcome.entry(label).or_default().deletes.push(keys(&batch, key))
    });
    outcome
}

/// Leaves out those that no table can hold, whose rows were refused when they came.
fn keys(batch: &Batch, key: &[(usize, bool)]) -> Batch {
    let is_possible = |row: &u32| {
        key.iter().all(|&(column, is_nullable)| match batch.columns[column].get(*row as usize) {
            Cell::Null => is_nullable,
            Cell::Double(number) => !number.is_nan(),
            _ => true,
        })
    };
    let rows: Vec<_> = (0..batch.rows as u32).filter(is_possible).collect();
    let columns = key.iter().map(|&(column, _)| batch.columns[column].gather(&rows)).collect();
    Batch { rows: rows.len(), columns, ..Batch::default() }
}
