//! Other crates, natively, on the same bytes. Like the codecs, they learn a table's schema only when they run, so YSON
//! and Skiff rows are the crates' own value types.

use std::hint::black_box;

use serde::Serialize;
use ytferry_arrow::{Exporter, Flavor};
use ytferry_model::yson;
use ytsaurus_skiff::SchemaRef;
use ytsaurus_yson::{StreamDeserializer, YsonFormat, YsonValue};

use crate::Stopwatch;
use crate::tables::Table;

/// How many rows are held as values and encoded again and again, so that they stay in the cache as a batch does.
fn held_rows(table: &Table) -> usize {
    table.batches[0].rows
}

pub fn measure(stopwatch: &mut Stopwatch, table: &Table, codec: &str, bytes: &[u8]) {
    match codec {
        "yson" => ytsaurus_yson(stopwatch, table, bytes),
        "skiff" => ytsaurus_skiff(stopwatch, table, bytes),
        // arrow-csv has no nested types.
        "csv" if table.name == "nested" => {}
        "json" | "csv" => {
            let schema = Exporter::new(&table.schema, Flavor::Ipc).unwrap().schema().clone();
            stopwatch.time(
                "decode",
                "peer",
                || (),
                |()| {
                    let batches: Box<dyn Iterator<Item = _>> = match codec {
                        "json" => Box::new(arrow_json::ReaderBuilder::new(schema.clone()).build(bytes).unwrap()),
                        _ => Box::new(
                            arrow_csv::ReaderBuilder::new(schema.clone())
                                .with_header(true)
                                .build_buffered(bytes)
                                .unwrap(),
                        ),
                    };
                    batches.map(|batch| batch.unwrap().num_rows()).sum()
                },
            );
        }
        _ => {}
    }
}

fn ytsaurus_yson(stopwatch: &mut Stopwatch, table: &Table, bytes: &[u8]) {
    let rows = || {
        let mut stream = StreamDeserializer::<YsonValue>::new(bytes, true);
        std::iter::from_fn(move || stream.next_item().unwrap())
    };
    stopwatch.time("decode", "peer", || (), |()| rows().map(black_box).count());
    let held: Vec<_> = rows().take(held_rows(table)).collect();
    stopwatch.time(
        "encode",
        "peer",
        || (),
        |()| {
            let mut out = Vec::new();
            for start in (0..table.rows()).step_by(held.len()) {
                out.clear();
                for row in held.iter().take(table.rows() - start) {
                    let mut serializer = ytsaurus_yson::ser::Serializer::with_buffer(out, true);
                    row.serialize(&mut serializer).unwrap();
                    out = serializer.into_output();
                    out.push(b';');
                }
                black_box(&out);
            }
            table.rows()
        },
    );
}

fn ytsaurus_skiff(stopwatch: &mut Stopwatch, table: &Table, bytes: &[u8]) {
    let schema = ytsaurus_yson::from_slice(&table.skiff_schema().to_bytes(yson::Format::Binary), YsonFormat::Binary);
    let schema = ytsaurus_skiff::Schema::from_yson(&schema.unwrap()).unwrap();
    let format = ytsaurus_skiff::Format::new(vec![SchemaRef::Inline(schema.clone())]).unwrap();
    let rows = || {
        let mut decoder = ytsaurus_skiff::Decoder::new(bytes, format.clone());
        std::iter::from_fn(move || decoder.next_row().unwrap())
    };
    stopwatch.time("decode", "peer", || (), |()| rows().map(black_box).count());
    let held: Vec<_> = rows().take(held_rows(table)).collect();
    stopwatch.time(
        "encode",
        "peer",
        || (),
        |()| {
            let mut out = Vec::new();
            for start in (0..table.rows()).step_by(held.len()) {
                out.clear();
                let mut encoder = ytsaurus_skiff::Encoder::new(&mut out, schema.clone()).unwrap();
                held.iter().take(table.rows() - start).for_each(|(_, row)| encoder.write(row).unwrap());
                black_box(&out);
            }
            table.rows()
        },
    );
}
