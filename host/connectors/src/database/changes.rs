//! The change log, as chunks of whole rows to remove and to write.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Table, Tuples};

const CHUNK_BYTES: usize = 8 << 20;

/// A table whose changes are wanted.
#[derive(Clone)]
pub struct Followed {
    pub table: Arc<Table>,
    /// The position of its snapshot. Earlier changes are left out.
    pub since: String,
    /// For each column, whether it is needed to find an old row in the destination.
    pub locates: Vec<bool>,
}

/// One column of a row in the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Logged<'a> {
    Value(&'a [u8]),
    Null,
    Absent,
}

impl<'a> Logged<'a> {
    fn field(self) -> Option<&'a [u8]> {
        if let Self::Value(bytes) = self { Some(bytes) } else { None }
    }
}

/// What happened to one table. Rows have the table's present columns, as text.
#[derive(Debug, Clone, Default)]
pub struct TableChanges {
    /// Every row was removed, before the changes below.
    pub is_truncated: bool,
    /// The rows changed in a way that the log does not spell out, so the table has to be copied again.
    pub needs_copy: bool,
    /// Rows that are no longer there. Only the columns that locate them are sure to be there.
    pub old: Tuples,
    pub new: Tuples,
    /// For each row, its place in the order of events. An update's old row comes before its new one.
    pub old_order: Vec<u64>,
    pub new_order: Vec<u64>,
    /// The keys of the rows to read again.
    pub(super) incomplete: Tuples,
}

/// A stretch of the log. It may end inside a transaction that is too large for it.
#[derive(Debug, Default)]
pub struct Chunk {
    /// In the order in which the tables were given.
    pub tables: Vec<TableChanges>,
    pub changes: u64,
    /// Where to go on from once this and all earlier chunks are applied, if that has moved.
    pub position: Option<String>,
    /// When the source committed the last of the changes.
    pub committed_at: Option<Timestamp>,
    /// The tables may no longer be as they were given. Until that is ruled out, the chunk must not be applied.
    pub doubts_tables: bool,
    bytes: usize,
    most_changes: u64,
}

impl Chunk {
    pub(super) fn new(tables: usize, most_changes: u64) -> Self {
        Self { tables: vec![TableChanges::default(); tables], most_changes, ..Self::default() }
    }

    /// An empty one for the same tables.
    pub(super) fn next(&self) -> Self {
        Self::new(self.tables.len(), self.most_changes)
    }

    pub(super) fn is_full(&self) -> bool {
        self.changes >= self.most_changes || self.bytes >= CHUNK_BYTES
    }

    pub(super) fn truncate(&mut self, index: usize) {
        let needs_copy = self.tables[index].needs_copy;
        self.tables[index] = TableChanges { is_truncated: true, needs_copy, ..TableChanges::default() };
        self.changes += 1;
    }

    pub(super) fn ask_for_copy(&mut self, index: usize) {
        self.tables[index].needs_copy = true;
        self.changes += 1;
    }

    /// An insert has no `old`, and a delete no `new`.
    pub(super) fn record(&mut self, index: usize, followed: &Followed, old: Option<&[Logged]>, new: Option<&[Logged]>) {
        let (changes, Followed { table, locates, .. }) = (&mut self.tables[index], followed);
        let size =
            |changes: &TableChanges| changes.old.bytes.len() + changes.new.bytes.len() + changes.incomplete.bytes.len();
        let size_before = size(changes);
        let is_whole = |row: &[Logged]| {
            // A null where none is allowed was written before that rule was.
            row.iter().zip(&table.columns).all(|(cell, column)| match cell {
                Logged::Value(_) => true,
                Logged::Null => column.is_nullable,
                Logged::Absent => false,
            })
        };
        let incomplete = new.filter(|new| !is_whole(new));
        // A row that is to be read again stays until then, so that readers do not miss it.
        let locating = || (0..locates.len()).filter(|&column| locates[column]);
        let stays = |old: &[Logged]| incomplete.is_some_and(|new| locating().all(|column| old[column] == new[column]));
        if let Some(old) = old.filter(|old| !stays(old)) {
            changes.old.push(old.iter().zip(locates).map(|(cell, &locates)| cell.field().filter(|_| locates)));
            changes.old_order.push(2 * self.changes);
        }
        if let Some(new) = incomplete {
            changes.incomplete.push(table.key.iter().map(|&key| new[key].field()));
            changes.needs_copy |= table.key.iter().any(|&key| new[key].field().is_none());
        } else if let Some(new) = new {
            changes.new.push(new.iter().map(|cell| cell.field()));
            changes.new_order.push(2 * self.changes + 1);
        }
        // The table has been altered since, so this row cannot be found.
        changes.needs_copy |= old.is_some_and(|old| locating().any(|column| old[column] == Logged::Absent));
        self.bytes += size(changes) - size_before;
        self.changes += 1;
    }

    /// Rows that have been read again.
    pub(super) fn replacing(tables: usize, index: usize, rows: Tuples) -> Self {
        let order = |offset| (0..rows.rows as u64).map(|row| 2 * row + offset).collect();
        let (old_order, new_order, mut chunk) = (order(0), order(1), Self::new(tables, 0));
        chunk.tables[index] = TableChanges { old: rows.clone(), new: rows, old_order, new_order, ..Default::default() };
        chunk
    }
}
