//! Runs codecs and transforms on a sample that fits in memory, for `bench` and `plugin check`. Every call blocks.

use std::sync::Arc;

use ytferry_engine::Result;
use ytferry_engine::pipeline::{BadRow, Chain, Failure, Outlet, Rows};
use ytferry_model::batch::{Batch, Fault, Part, decode_all, encode_all};
use ytferry_model::schema::Schema;
use ytferry_operations::transforms::LoadedFormat;

pub fn decode(format: &LoadedFormat, schema: &Schema, bytes: &[u8], push_bytes: usize) -> Result<Vec<Batch>> {
    let (part, pushed) = match format.description().random_access {
        true => (Part { input: Arc::new(bytes.to_vec()), split: None }, &[][..]),
        false => (Part::default(), bytes),
    };
    let decode = || {
        let decoded =
            decode_all(&mut *format.codec().decoder(format.format(), schema, part)?, pushed.chunks(push_bytes))?;
        match decoded.iter().flat_map(|decoded| &decoded.rejects).next() {
            Some(reject) => Err(reject.fault.clone()),
            None => Ok(decoded.into_iter().map(|decoded| decoded.batch).filter(|batch| batch.rows > 0).collect()),
        }
    };
    decode().map_err(|fault: Fault| format.error(fault))
}

pub fn encode(format: &LoadedFormat, schema: &Schema, batches: &[Batch]) -> Result<Vec<u8>> {
    let encoder = format.codec().encoder(format.format(), schema);
    encoder.and_then(|mut encoder| encode_all(&mut *encoder, batches)).map_err(|fault| format.error(fault))
}

#[derive(Default)]
pub struct Collected {
    pub batches: Vec<Batch>,
    pub bad_rows: Vec<(u64, String)>,
}

impl Outlet for Collected {
    fn rows(&mut self, rows: Rows) -> Result<(), Failure> {
        self.batches.push(rows.batch);
        Ok(())
    }

    fn bad_row(&mut self, bad: BadRow) -> Result<(), Failure> {
        self.bad_rows.push((bad.number + 1, bad.fault.to_string()));
        Ok(())
    }
}

pub fn run_chain(chain: &mut Chain, batches: Vec<Batch>) -> Result<Collected> {
    let (mut collected, mut numbers) = (Collected::default(), 0..);
    for batch in batches {
        let rows = Rows { numbers: numbers.by_ref().take(batch.rows).collect(), batch };
        chain.run(rows, &mut collected).map_err(|failure| failure.into_error(|_| None))?;
    }
    Ok(collected)
}
