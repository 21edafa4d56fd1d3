/// How much is compared at once.
const WINDOW: usize = 32;

/// Bytes that are expected, such as the next column's key, in a form that is compared without a loop or a call.
pub struct Literal {
    bytes: Vec<u8>,
    pattern: [u128; 2],
    /// Which of the pattern's bytes count.
    mask: [u128; 2],
}

impl Literal {
    pub fn new(bytes: Vec<u8>) -> Self {
        let halves = |bytes: &[u8]| {
            [0, 16].map(|half| u128::from_le_bytes(std::array::from_fn(|at| *bytes.get(half + at).unwrap_or(&0))))
        };
        Self { pattern: halves(&bytes), mask: halves(&vec![0xFF; bytes.len()]), bytes }
    }

    /// Gives the position after it, if it stands at `at`. It is never found in the last 32 bytes.
    #[inline(always)]
    pub fn skip(&self, input: &[u8], at: usize) -> Option<usize> {
        let (window, length) = (input.get(at..at + WINDOW)?.as_chunks::<16>().0, self.bytes.len());
        let differs = |half: usize| (u128::from_le_bytes(window[half]) ^ self.pattern[half]) & self.mask[half] != 0;
        if differs(0) || length > 16 && (differs(1) || length > WINDOW && !input[at..].starts_with(&self.bytes)) {
            return None;
        }
        Some(at + length)
    }
}
