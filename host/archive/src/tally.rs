use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};

use crate::store::ByteStream;

/// The size and the hash of what has passed through a stream.
#[derive(Clone, Default)]
pub struct Tally(Arc<Mutex<(u64, Sha256)>>);

impl Tally {
    pub fn watch(&self, content: ByteStream) -> ByteStream {
        let tally = self.clone();
        let add = move |piece: &Bytes| {
            let (size, hash) = &mut *tally.0.lock().unwrap_or_else(PoisonError::into_inner);
            *size += piece.len() as u64;
            hash.update(piece);
        };
        content.inspect_ok(add).boxed()
    }

    /// The hash is SHA-256, in lower-case hexadecimal.
    pub fn total(&self) -> (u64, String) {
        let (size, hash) = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        (size, hex::encode(hash.finalize()))
    }
}
