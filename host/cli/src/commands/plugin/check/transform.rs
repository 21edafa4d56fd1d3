use std::collections::HashSet;
use std::slice;

use ytferry_engine::Result;
use ytferry_engine::pipeline::Chain;
use ytferry_model::batch::BATCH_BYTES;
use ytferry_operations::transforms::LoadedTransform;

use super::{Sample, describe, full_batch, report, rows_of, speed, verdict};
use crate::commands::in_memory::{decode, encode, run_chain};

const SHOWN_ROWS: usize = 5;

/// Gives the failure of each test.
pub(super) fn check(transform: &LoadedTransform, sample: &Sample) -> Result<[Option<String>; 2]> {
    let step = transform.plan(&sample.schema)?;
    let (schema, start) = (step.output_schema(), || Chain::new(slice::from_ref(&step)));
    report("reads", step.declared().reads.join(", "));
    report("schema", describe(schema));
    let mut whole = run_chain(&mut start(), sample.batches.clone())?;
    let rows = rows_of(schema, &whole.batches)?;
    let count: usize = sample.batches.iter().map(|batch| batch.rows).sum();
    report("rows", format_args!("{count} in, {} out, {} bad", rows.len(), whole.bad_rows.len()));
    rows.iter().take(SHOWN_ROWS).for_each(|row| report("", row));
    whole.bad_rows.iter().take(SHOWN_ROWS).for_each(|(row, reason)| report("", format_args!("row {row}: {reason}")));

    // The plugin has shown its log once, and the runs below would repeat it many times.
    let _quiet = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    let mut is_steady = true;
    for size in [1, 7] {
        let cut = run_chain(&mut start(), sample.cut(size))?;
        is_steady &= cut.bad_rows == whole.bad_rows && rows_of(schema, &cut.batches)? == rows;
    }
    let failure = "the result depends on batch size; a transform must keep nothing from row to row";
    let batch_size = verdict("batch size", is_steady, "makes no difference", failure);

    whole.batches.iter_mut().for_each(|batch| batch.labels = None);
    let read_back = decode(&sample.yson, schema, &encode(&sample.yson, schema, &whole.batches)?, BATCH_BYTES)?;
    let is_exact = rows_of(schema, &read_back)? == rows_of(schema, &whole.batches)?;
    let round_trip = verdict("round trip", is_exact, "exact through YSON", "its output changes when written as YSON");

    // Bad rows are left out, since narrowing down thousands of panics would take minutes.
    let first = &sample.batches[0];
    let bad: HashSet<_> = whole.bad_rows.iter().map(|(number, _)| number - 1).collect();
    let good: Vec<_> = (0..first.rows as u32).filter(|&row| !bad.contains(&row.into())).collect();
    let (batch, mut chain) = (full_batch(&sample.schema, &first.gather(&good)), start());
    report("speed", speed(&batch, || run_chain(&mut chain, vec![batch.clone()]).map(drop))?);
    Ok([batch_size, round_trip])
}
