//! Every codec in the sandbox, against its own native build and against other crates.
//!
//! An iteration is one whole stream, from its opening to the host's check of the last batch. Time is the
//! thread's CPU time. After criterion's report come tables of the ratios between fastest iterations.

mod peers;
mod tables;

use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use rustix::time::{ClockId, clock_gettime};
use ytferry_engine::pipeline::PUSH_BYTES;
use ytferry_model::batch::{Codec, Format, Part, encode_all};
use ytferry_sandbox::SandboxedCodec;

use tables::{NAMES, Table};

const CODECS: [(&str, &dyn Codec); 9] = [
    ("yson", &ytferry_yson::Yson),
    ("text_yson", &ytferry_yson::Yson),
    ("skiff", &ytferry_skiff::Skiff),
    ("json", &ytferry_json::Json),
    ("csv", &ytferry_csv::Csv),
    ("dsv", &ytferry_dsv::Dsv),
    ("schemaful_dsv", &ytferry_dsv::Dsv),
    ("arrow", &ytferry_arrow::Arrow),
    ("parquet", &ytferry_parquet::Parquet),
];

/// The least that the sandbox should reach, as a multiple of another crate's native speed.
const PEER_TARGETS: [(&str, &str, &str, f64); 6] = [
    ("yson", "decode", "ytsaurus-yson", 3.0),
    ("yson", "encode", "ytsaurus-yson", 1.0),
    ("skiff", "decode", "ytsaurus-skiff", 3.0),
    ("skiff", "encode", "ytsaurus-skiff", 1.0),
    ("json", "decode", "arrow-json", 1.0),
    ("csv", "decode", "arrow-csv", 0.7),
];
const NATIVE_TARGET: f64 = 0.5;

/// Megabytes of the format in a second, by benchmark id.
type Speeds = HashMap<String, f64>;

/// Times the benchmarks of one codec on one table.
struct Stopwatch<'a> {
    group: criterion::BenchmarkGroup<'a, criterion::measurement::WallTime>,
    name: String,
    rows: usize,
    bytes: usize,
    speeds: &'a mut Speeds,
}

impl Stopwatch<'_> {
    /// `work` gives the number of rows that it has handled.
    fn time<I>(&mut self, task: &str, build: &str, mut prepare: impl FnMut() -> I, mut work: impl FnMut(I) -> usize) {
        let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
        let mut once = || {
            let (input, started) = (prepare(), now());
            assert_eq!(work(input), self.rows);
            let elapsed = now() - started;
            let speed = self.speeds.entry(format!("{}/{task}/{build}", self.name)).or_default();
            *speed = speed.max(self.bytes as f64 / elapsed.as_secs_f64() / 1e6);
            elapsed
        };
        self.group
            .bench_function(format!("{task}/{build}"), |it| it.iter_custom(|count| (0..count).map(|_| once()).sum()));
    }

    fn time_codec(&mut self, build: &str, codec: &dyn Codec, format: &Format, table: &Table, bytes: &Arc<Vec<u8>>) {
        let pushed = if format.name == "parquet" { &[][..] } else { bytes };
        let pieces = || pushed.chunks(PUSH_BYTES).map(|piece| Some(piece.to_vec())).chain([None]).collect::<Vec<_>>();
        self.time("decode", build, pieces, |pieces| {
            let mut decoder = codec.decoder(format, &table.schema, Part { input: bytes.clone(), split: None }).unwrap();
            let mut rows = 0;
            for piece in pieces {
                match piece {
                    Some(bytes) => decoder.push(bytes).unwrap(),
                    None => decoder.finish().unwrap(),
                }
                while let Some(decoded) = decoder.next_batch().unwrap() {
                    rows += black_box(decoded).batch.rows;
                }
            }
            rows
        });
        self.time(
            "encode",
            build,
            || table.batches.clone(),
            |batches| {
                let mut encoder = codec.encoder(format, &table.schema).unwrap();
                batches.into_iter().for_each(|batch| drop(black_box(encoder.encode_owned(batch).unwrap())));
                encoder.finish(&mut Vec::new()).unwrap();
                table.rows()
            },
        );
    }
}

/// Prints a row of a Markdown table, unless the filter has left all of it out.
fn print_row(label: &str, cell: impl Fn(&str) -> Option<String>) {
    let cells = NAMES.map(cell);
    if cells.iter().any(Option::is_some) {
        println!("| {label} | {} |", cells.map(|cell| cell.unwrap_or("-".into())).join(" | "));
    }
}

fn print_tables(speeds: &Speeds) {
    let header = |title: &str| println!("\n| {title} | {} |\n|---|{}", NAMES.join(" | "), "---|".repeat(NAMES.len()));
    let speed =
        |codec: &str, table: &str, task: &str, build: &str| speeds.get(&format!("{codec}/{table}/{task}/{build}"));
    let print_ratios = |label: String, codec, task, build, target: f64| {
        print_row(&label, |table| {
            let ratio = speed(codec, table, task, "sandbox")? / speed(codec, table, task, build)?;
            Some(format!("{ratio:.2}x{}", if ratio < target { " (missed)" } else { "" }))
        });
    };
    let tasks = || CODECS.into_iter().flat_map(|(codec, _)| [(codec, "decode"), (codec, "encode")]);
    header("sandbox against another crate, native");
    for (codec, task, peer, target) in PEER_TARGETS {
        print_ratios(format!("{codec} {task}, at least {target}x {peer}"), codec, task, "peer", target);
    }
    header(&format!("sandbox against its own native build, at least {NATIVE_TARGET}x"));
    tasks().for_each(|(codec, task)| print_ratios(format!("{codec} {task}"), codec, task, "native", NATIVE_TARGET));
    header("MB/s of the format in the sandbox");
    for (codec, task) in tasks() {
        print_row(&format!("{codec} {task}"), |table| Some(format!("{:.0}", speed(codec, table, task, "sandbox")?)));
    }
}

fn main() {
    let brief = Duration::from_millis(100);
    let criterion = Criterion::default().sample_size(10).warm_up_time(brief).measurement_time(3 * brief);
    let (mut criterion, mut speeds) = (criterion.nresamples(1001).configure_from_args(), Speeds::new());
    for table in NAMES.into_iter().map(Table::named) {
        for (codec, native) in CODECS {
            let Some(format) = table.format(codec) else { continue };
            let bytes =
                Arc::new(encode_all(&mut *native.encoder(&format, &table.schema).unwrap(), &table.batches).unwrap());
            let name = format!("{codec}/{}", table.name);
            let mut group = criterion.benchmark_group(&name);
            group.sampling_mode(SamplingMode::Flat).throughput(Throughput::BytesDecimal(bytes.len() as u64));
            let mut stopwatch = Stopwatch { group, name, rows: table.rows(), bytes: bytes.len(), speeds: &mut speeds };
            stopwatch.time_codec("sandbox", &SandboxedCodec::built_in(&format.name).unwrap(), &format, &table, &bytes);
            stopwatch.time_codec("native", native, &format, &table, &bytes);
            peers::measure(&mut stopwatch, &table, codec, &bytes);
        }
    }
    print_tables(&speeds);
}
