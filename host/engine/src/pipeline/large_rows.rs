//! A stream holds about ten copies of its largest row, which the memory budget knows nothing of. So the ranges that
//! meet large rows take turns.

use tokio::sync::{Semaphore, SemaphorePermit};

pub(super) const LARGE_ROW_BYTES: usize = 4 << 20;

/// How many ranges may go on past a row of each size. They are entered in this order, so none waits for a later one.
static GATES: [(usize, Semaphore); 2] =
    [(LARGE_ROW_BYTES, Semaphore::const_new(2)), (4 * LARGE_ROW_BYTES, Semaphore::const_new(1))];

/// The gates that a range has passed. It keeps its places to its end.
#[derive(Default)]
pub(super) struct Turns(Vec<SemaphorePermit<'static>>);

impl Turns {
    pub async fn make_room(&mut self, row_bytes: usize) {
        for (_, gate) in GATES.iter().skip(self.0.len()).take_while(|(bytes, _)| row_bytes > *bytes) {
            self.0.extend(gate.acquire().await);
        }
    }
}
