//! `bare_archive export|restore PROXY STORE [TABLE TARGET]...` moves tables to or from objects, four at a time.
//!
//! It is the baseline of an export and a restore: the proxy's compressed bytes and their SHA-256, with no snapshot,
//! retry, staging or manifest. Each target is the path and query of a presigned URL of the store.

use std::io::{self, Read, Write};
use std::sync::Mutex;

use sha2::{Digest, Sha256};
use ytferry_benches::bare;

const STREAMS: usize = 4;

fn main() -> io::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [direction, proxy, store, pairs @ ..] = &arguments[..] else {
        return Err(io::Error::other("usage: bare_archive export|restore PROXY STORE [TABLE TARGET]..."));
    };
    let waiting = Mutex::new(pairs.as_chunks().0.iter());
    let next = || waiting.lock().expect("a stream does not panic").next();
    let work = || {
        let mut part = Vec::new();
        while let Some([table, target]) = next() {
            let mut hash = Sha256::new();
            if direction == "export" {
                part.clear();
                let length = bare::read_table(proxy, table)?.read_to_end(&mut part)?;
                hash.update(&part);
                let mut upload = bare::request(store, &format!("PUT {target}"), &format!("Content-Length: {length}"))?;
                upload.write_all(&part)?;
                bare::body(upload)?;
            } else {
                let stored = bare::body(bare::request(store, &format!("GET {target}"), "Accept: */*")?)?;
                bare::write_table(proxy, table, stored, |piece| hash.update(piece))?;
            }
            std::hint::black_box(hash.finalize());
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let streams: Vec<_> = (0..STREAMS).map(|_| scope.spawn(work)).collect();
        streams.into_iter().try_for_each(|stream| stream.join().expect("a stream does not panic"))
    })
}
