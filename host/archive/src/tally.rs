use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use ytferry_engine::lock;

use crate::store::ByteStream;

/// The size and the hash of what has passed through a stream.
#[derive(Clone, Default)]
pub struct Tally(Arc<Mutex<(u64, Sha256)>>);

impl Tally {
    pub fn watch(&self, content: ByteStream) -> ByteStream {
        let tally = self.clone();
        let add = move |piece: &Bytes| {
            let (size, hash) = &mut *lock(&tally.0);
            *size += piece.len() as u64;
            hash.update(piece);
        };
        content.inspect_ok(add).boxed()
    }

    /// The hash is SHA-256, in lower-case hexadecimal.
    pub fn total(&self) -> (u64, String) {
        let (size, hash) = lock(&self.0).clone();
        (size, hex::encode(hash.finalize()))
    }
}
