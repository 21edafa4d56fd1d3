//! Work that blocks stays off the I/O threads.

use std::cell::Cell;

use tokio::runtime::Handle;

use crate::Result;

thread_local!(static MAY_BLOCK: Cell<bool> = const { Cell::new(false) });

/// Does `work` on another thread, or on this one if it has nothing else to do. Handing over costs more than reading a
/// small file.
pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if MAY_BLOCK.get() { Ok(work()) } else { Ok(tokio::task::spawn_blocking(work).await?) }
}

/// Waits for `future` on a thread that is not one of the I/O threads.
pub(crate) fn wait<T>(future: impl Future<Output = T>) -> T {
    let before = MAY_BLOCK.replace(true);
    let output = Handle::current().block_on(future);
    MAY_BLOCK.set(before);
    output
}
