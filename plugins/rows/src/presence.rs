use ytferry_sdk::Column;

/// For each row, which of some columns are not null. With it, a sparse row is written without a look at its nulls.
pub struct Presence {
    words_in_row: usize,
    words: Vec<u64>,
}

/// The positions of the bits that are set, from the lowest.
#[inline(always)]
pub fn set_bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize % 64)?;
        word &= word - 1;
        Some(lowest)
    })
}

impl Presence {
    /// A column that is `None` counts as present in every row.
    pub fn new<'a>(columns: impl ExactSizeIterator<Item = Option<&'a Column>>, rows: usize) -> Self {
        let words_in_row = columns.len().div_ceil(64);
        let mut words = vec![0; words_in_row * rows.next_multiple_of(64)];
        for (index, column) in columns.enumerate() {
            let mut validity = column.map_or(Vec::new(), |column| column.validity.0.clone());
            validity.resize(rows.div_ceil(64) * 8, 0xFF);
            for (block, valid) in words.chunks_exact_mut(64 * words_in_row).zip(validity.as_chunks().0) {
                for row in set_bits(u64::from_le_bytes(*valid)) {
                    block[row * words_in_row + index / 64] |= 1 << (index % 64);
                }
            }
        }
        Self { words_in_row, words }
    }

    /// Calls `visit` with the index of each column that the row has, in order.
    #[inline(always)]
    pub fn for_each<E>(&self, row: usize, mut visit: impl FnMut(usize) -> Result<(), E>) -> Result<(), E> {
        for (at, word) in self.words[row * self.words_in_row..][..self.words_in_row].iter().enumerate() {
            for bit in set_bits(*word) {
                visit(64 * at + bit)?;
            }
        }
        Ok(())
    }
}
