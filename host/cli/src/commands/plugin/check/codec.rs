use std::slice;

use ytferry_engine::Result;
use ytferry_model::batch::BATCH_BYTES;
use ytferry_operations::transforms::LoadedFormat;

use super::{ByteSize, Sample, describe, full_batch, report, rows_of, speed, verdict};
use crate::commands::in_memory::{decode, encode};

/// Gives the failure of each test.
pub(super) fn check(format: &LoadedFormat, sample: &Sample) -> Result<[Option<String>; 2]> {
    let schema = &sample.schema;
    report("schema", describe(schema));
    let (rows, encoded) = (rows_of(schema, &sample.batches)?, encode(format, schema, &sample.batches)?);
    report("size", format_args!("{} for {} rows", ByteSize(encoded.len() as u64), rows.len()));
    let read = |bytes: &[u8], push_bytes| rows_of(schema, &decode(format, schema, bytes, push_bytes)?);
    let decoded = read(&encoded, BATCH_BYTES)?;
    let round_trip =
        verdict("round trip", decoded == rows, "exact", "the rows that it decodes are not those that it encoded");

    let row_by_row = encode(format, schema, &sample.cut(1))?;
    let small_push = encoded.len() / 10_000 + 1;
    let is_steady = [(&encoded, small_push), (&encoded, small_push + 6), (&row_by_row, BATCH_BYTES)]
        .into_iter()
        .all(|(bytes, push_bytes)| read(bytes, push_bytes).is_ok_and(|rows| rows == decoded));
    let batch_size =
        verdict("batch size", is_steady, "makes no difference", "the result depends on where the input is cut");

    let batch = full_batch(schema, &sample.batches[0]);
    let encode_batch = || encode(format, schema, slice::from_ref(&batch));
    let bytes = encode_batch()?;
    report("encoding", speed(&batch, || encode_batch().map(drop))?);
    report("decoding", speed(&batch, || decode(format, schema, &bytes, BATCH_BYTES).map(drop))?);
    Ok([round_trip, batch_size])
}
