use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: the panic has failed its own task, and the others still have to clean up and report.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
