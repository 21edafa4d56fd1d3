//! A column of cells. It is its own builder: start with [`Column::new`] and push.

use super::{Cell, Kind, wire};

/// Arrow's validity bitmap, except that it may stop early: the bits past its end are set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bitmap(pub Vec<u8>);

impl Bitmap {
    #[inline(always)]
    pub fn get(&self, index: usize) -> bool {
        self.0.get(index / 8).is_none_or(|byte| byte >> (index % 8) & 1 == 1)
    }

    #[inline]
    pub fn clear(&mut self, index: usize) {
        if index / 8 >= self.0.len() {
            self.0.resize(index / 8 + 32, 0xFF);
        }
        self.0[index / 8] &= !(1 << (index % 8));
    }

    /// Sets every bit from `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.0.truncate(len.div_ceil(8));
        if let Some(last) = self.0.get_mut(len / 8) {
            *last |= 0xFF << (len % 8);
        }
    }

    pub fn gather(&self, indexes: &[u32]) -> Self {
        let mut gathered = Self::default();
        if !self.0.is_empty() {
            let cleared = indexes.iter().enumerate().filter(|&(_, &from)| !self.get(from as usize));
            cleared.for_each(|(to, _)| gathered.clear(to));
        }
        gathered
    }
}

impl From<Vec<u8>> for Bitmap {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<Bitmap> for Vec<u8> {
    fn from(bitmap: Bitmap) -> Self {
        bitmap.0
    }
}

/// Byte strings laid end to end, as in Arrow: string `i` is `data[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strings {
    pub offsets: Vec<u32>,
    pub data: Vec<u8>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { offsets: vec![0], data: Vec::new() }
    }
}

impl Strings {
    #[inline]
    pub fn len(&self) -> usize {
        self.offsets.len().saturating_sub(1)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    /// Where a string starts in `data`, and its length.
    #[inline(always)]
    pub fn span(&self, index: usize) -> (usize, usize) {
        let ends = &self.offsets[index..index + 2];
        (ends[0] as usize, (ends[1] - ends[0]) as usize)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.offsets.windows(2).map(|ends| &self.data[ends[0] as usize..ends[1] as usize])
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        wire::append_slice(&mut self.data, bytes);
        self.end_string();
    }

    /// Pushes `source[start..start + length]`, faster than `push` if it is short.
    #[inline(always)]
    pub fn push_from(&mut self, source: &[u8], start: usize, length: usize) {
        wire::append(&mut self.data, source, start, length);
        self.end_string();
    }

    /// Makes a string of what has been appended to `data` since the last one.
    #[inline(always)]
    pub fn end_string(&mut self) {
        self.offsets.push(self.data.len() as u32);
    }

    /// Keeps the first `len` strings, and drops an unfinished one.
    pub fn truncate(&mut self, len: usize) {
        self.offsets.truncate(len + 1);
        self.data.truncate(self.offsets[self.len()] as usize);
    }

    pub fn gather(&self, indexes: &[u32]) -> Self {
        let mut gathered = Self::default();
        gathered.offsets.reserve(indexes.len());
        gathered.data.reserve(indexes.iter().map(|&index| self.span(index as usize).1).sum::<usize>() + 64);
        for (start, length) in indexes.iter().map(|&index| self.span(index as usize)) {
            gathered.push_from(&self.data, start, length);
        }
        gathered
    }

    pub fn byte_size(&self) -> usize {
        self.data.len() + 4 * self.offsets.len()
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Strings {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut strings = Self::default();
        items.into_iter().for_each(|item| strings.push(item.as_ref()));
        strings
    }
}

/// One value for each row. What stands in a null's place is ignored.
#[derive(Clone, Debug)]
pub enum Values {
    Int64(Vec<i64>),
    Uint64(Vec<u64>),
    Double(Vec<f64>),
    Boolean(Vec<bool>),
    String(Strings),
    /// Nodes of [canonical YSON](super::wire), none of them a bare `#`.
    Yson(Strings),
}

/// A cell was pushed to a column of another kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {}, found {}", .expected.name(), .found.name())]
pub struct KindMismatch {
    pub expected: Kind,
    pub found: Kind,
}

/// Columns are equal when their cells are.
#[derive(Clone, Debug)]
pub struct Column {
    pub validity: Bitmap,
    pub values: Values,
}

impl Column {
    pub fn new(kind: Kind) -> Self {
        Self::from(match kind {
            Kind::Int64 => Values::Int64(Vec::new()),
            Kind::Uint64 => Values::Uint64(Vec::new()),
            Kind::Double => Values::Double(Vec::new()),
            Kind::Boolean => Values::Boolean(Vec::new()),
            Kind::String => Values::String(Strings::default()),
            Kind::Yson => Values::Yson(Strings::default()),
        })
    }

    /// A YSON column, which holds cells of any kind.
    pub fn of_nodes<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Self {
        let (mut validity, mut nodes) = (Bitmap::default(), Strings::default());
        for cell in cells {
            match cell {
                Cell::Null => validity.clear(nodes.len()),
                _ => wire::write_cell(&mut nodes.data, cell),
            }
            nodes.end_string();
        }
        Self { validity, values: Values::Yson(nodes) }
    }

    /// An empty column with room for as much as this one holds, and a little more.
    pub fn empty_like(&self) -> Self {
        fn room<T>(like: &[T]) -> Vec<T> {
            Vec::with_capacity(like.len() + like.len() / 8)
        }
        let strings = |like: &Strings| {
            let mut offsets = room(&like.offsets);
            offsets.push(0);
            Strings { offsets, data: room(&like.data) }
        };
        Self::from(match &self.values {
            Values::Int64(values) => Values::Int64(room(values)),
            Values::Uint64(values) => Values::Uint64(room(values)),
            Values::Double(values) => Values::Double(room(values)),
            Values::Boolean(values) => Values::Boolean(room(values)),
            Values::String(values) => Values::String(strings(values)),
            Values::Yson(values) => Values::Yson(strings(values)),
        })
    }

    pub fn kind(&self) -> Kind {
        match self.values {
            Values::Int64(_) => Kind::Int64,
            Values::Uint64(_) => Kind::Uint64,
            Values::Double(_) => Kind::Double,
            Values::Boolean(_) => Kind::Boolean,
            Values::String(_) => Kind::String,
            Values::Yson(_) => Kind::Yson,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        match &self.values {
            Values::Int64(values) => values.len(),
            Values::Uint64(values) => values.len(),
            Values::Double(values) => values.len(),
            Values::Boolean(values) => values.len(),
            Values::String(values) | Values::Yson(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        !self.validity.get(row)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Cell<'_> {
        if self.is_null(row) {
            return Cell::Null;
        }
        match &self.values {
            Values::Int64(values) => Cell::Int64(values[row]),
            Values::Uint64(values) => Cell::Uint64(values[row]),
            Values::Double(values) => Cell::Double(values[row]),
            Values::Boolean(values) => Cell::Boolean(values[row]),
            Values::String(values) => Cell::String(values.get(row)),
            Values::Yson(values) => Cell::Yson(values.get(row)),
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    #[inline]
    pub fn push_null(&mut self) {
        self.validity.clear(self.len());
        match &mut self.values {
            Values::Int64(values) => values.push(0),
            Values::Uint64(values) => values.push(0),
            Values::Double(values) => values.push(0.0),
            Values::Boolean(values) => values.push(false),
            Values::String(values) | Values::Yson(values) => values.end_string(),
        }
    }

    /// Appends a cell of the column's kind, or a null. A YSON column takes cells of every kind.
    #[inline(always)]
    pub fn push(&mut self, cell: Cell<'_>) -> Result<(), KindMismatch> {
        match (&mut self.values, cell) {
            (Values::Int64(values), Cell::Int64(value)) => values.push(value),
            (Values::Uint64(values), Cell::Uint64(value)) => values.push(value),
            (Values::Double(values), Cell::Double(value)) => values.push(value),
            (Values::Boolean(values), Cell::Boolean(value)) => values.push(value),
            (Values::String(values), Cell::String(value)) => values.push(value),
            (_, Cell::Null | Cell::Yson(b"#")) => self.push_null(),
            (Values::Yson(nodes), cell) => {
                wire::write_cell(&mut nodes.data, cell);
                nodes.end_string();
            }
            (_, cell) => return Err(KindMismatch { expected: self.kind(), found: cell.kind().unwrap_or(Kind::Yson) }),
        }
        Ok(())
    }

    /// Keeps the first `len` cells; this is how a half-built row is taken back.
    pub fn truncate(&mut self, len: usize) {
        self.validity.truncate(len);
        match &mut self.values {
            Values::Int64(values) => values.truncate(len),
            Values::Uint64(values) => values.truncate(len),
            Values::Double(values) => values.truncate(len),
            Values::Boolean(values) => values.truncate(len),
            Values::String(values) | Values::Yson(values) => values.truncate(len),
        }
    }

    /// The cells of the given rows, which may repeat.
    pub fn gather(&self, rows: &[u32]) -> Self {
        fn pick<T: Copy>(values: &[T], rows: &[u32]) -> Vec<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        let values = match &self.values {
            Values::Int64(values) => Values::Int64(pick(values, rows)),
            Values::Uint64(values) => Values::Uint64(pick(values, rows)),
            Values::Double(values) => Values::Double(pick(values, rows)),
            Values::Boolean(values) => Values::Boolean(pick(values, rows)),
            Values::String(values) => Values::String(values.gather(rows)),
            Values::Yson(values) => Values::Yson(values.gather(rows)),
        };
        Self { validity: self.validity.gather(rows), values }
    }

    pub fn byte_size(&self) -> usize {
        match &self.values {
            Values::Boolean(values) => values.len(),
            Values::String(values) | Values::Yson(values) => values.byte_size(),
            _ => 8 * self.len(),
        }
    }
}

impl From<Values> for Column {
    /// A column without nulls.
    fn from(values: Values) -> Self {
        Self { validity: Bitmap::default(), values }
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.kind() == other.kind() && self.iter().eq(other.iter())
    }
}
