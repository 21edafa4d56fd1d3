//! What the sandbox costs, on one core and one batch of the events table.
//!
//! After criterion's own report, each group prints its ratios. They compare fastest iterations, which other programs
//! disturb least. `YTFERRY_BENCH_PLUGINS` may list more components, such as a Python one, whose start to time.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use serde::Deserialize;
use ytferry_benches::events;
use ytferry_engine::Frame;
use ytferry_engine::pipeline::{BadRow, Chain, Culprit, Disclosure, Failure, Outlet, Rows, Step, WIRE_ZSTD_LEVEL};
use ytferry_model::batch::{BATCH_BYTES, Batch, Codec, Decoder, Format, Options, Part, Setup, Transform, decode_all};
use ytferry_model::schema::Schema;
use ytferry_sandbox::{BuiltIn, Limits, Plugin, PluginKind, SandboxedCodec, SandboxedTransform};

/// The seconds of the fastest iteration, or NaN if criterion's filter leaves the benchmark out.
fn fastest<I, O>(
    criterion: &mut Criterion,
    name: &str,
    mut prepare: impl FnMut() -> I,
    mut work: impl FnMut(I) -> O,
) -> f64 {
    let mut fastest = f64::NAN;
    let mut once = || {
        let (input, started) = (prepare(), Instant::now());
        black_box(work(input));
        let elapsed = started.elapsed();
        fastest = fastest.min(elapsed.as_secs_f64());
        elapsed
    };
    criterion.bench_function(name, |bencher| bencher.iter_custom(|count| (0..count).map(|_| once()).sum()));
    fastest
}

fn conclude(what: &str, figure: f64, unit: &str) {
    if !figure.is_nan() {
        println!("=> {what}: {figure:.2}{unit}");
    }
}

/// As much of the table as the decoder is given at once.
struct Sample {
    schema: Schema,
    codec: SandboxedCodec,
    yson: Vec<u8>,
    batch: Batch,
}

impl Sample {
    fn new() -> Self {
        let (schema, mut yson, mut indexes) = (events::schema(), Vec::new(), 0..);
        while yson.len() < BATCH_BYTES / 2 {
            events::write_row(&schema, indexes.next().unwrap(), &mut yson);
        }
        let codec = SandboxedCodec::built_in("yson").unwrap();
        let mut sample = Self { schema, codec, yson, batch: Batch::default() };
        sample.batch = decode_all(&mut *sample.decoder(), [&sample.yson[..]]).unwrap().remove(0).batch;
        sample
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        self.codec.decoder(&Format::table_yson(), &self.schema, Part::default()).unwrap()
    }

    fn time_decoding(&self, criterion: &mut Criterion, name: &str) -> f64 {
        let mut decoder = self.decoder();
        let decode = |yson| {
            decoder.push(yson).unwrap();
            assert_eq!(decoder.next_batch().unwrap().unwrap().batch.rows, self.batch.rows);
        };
        fastest(criterion, name, || self.yson.clone(), decode)
    }
}

/// Times a transform with the host's work around it.
fn time_transform(
    criterion: &mut Criterion,
    name: &str,
    (schema, batch): (&Schema, &Batch),
    transform: Arc<dyn Transform>,
    options: &str,
) -> f64 {
    struct Discard;

    impl Outlet for Discard {
        fn rows(&mut self, rows: Rows) -> Result<(), Failure> {
            black_box(rows);
            Ok(())
        }

        fn bad_row(&mut self, bad: BadRow) -> Result<(), Failure> {
            Err(bad.into())
        }
    }

    let secrets = if transform.describe().name == "mask" { vec![("key".into(), "sesame".into())] } else { Vec::new() };
    let setup = Setup { options: Options::from_yson(options).unwrap(), secrets, schema: schema.clone() };
    let culprit = Culprit { name: name.into(), disclosure: Disclosure::Everything };
    let steps = [Step::plan(culprit, transform, setup).unwrap()];
    let mut chain = Chain::new(&steps);
    let rows = || Rows { batch: batch.clone(), numbers: (0..batch.rows as u64).collect() };
    fastest(criterion, name, rows, |rows| chain.run(rows, &mut Discard).unwrap())
}

fn share_of_the_route(criterion: &mut Criterion) {
    let sample = Sample::new();
    let frames: Vec<_> = sample.yson.chunks(32 << 10).map(|piece| Frame::compress(piece, 1).unwrap()).collect();
    let mut encoder = sample.codec.encoder(&Format::table_yson(), &sample.schema).unwrap();
    let mut compressor = zstd::bulk::Compressor::new(WIRE_ZSTD_LEVEL).unwrap();
    let decompress = |mut plain| frames.iter().try_for_each(|frame| frame.decode_into(&mut plain)).unwrap();
    let route = fastest(criterion, "route/decompress", || Vec::with_capacity(BATCH_BYTES), decompress)
        + sample.time_decoding(criterion, "route/decode")
        + fastest(criterion, "route/encode", || sample.batch.clone(), |batch| encoder.encode_owned(batch).unwrap())
        + fastest(criterion, "route/compress", || (), |()| compressor.compress(&sample.yson).unwrap());
    conclude("the route without transforms, one core", sample.yson.len() as f64 / route / 1e6, " MB/s");
    let transforms = [
        ("mask", "{columns=[email]}"),
        ("cast", "{columns={status=int64}}"),
        ("add", r#"{column=twice;expression="bytes * 2"}"#),
        ("filter", r#"{expression="status = 200"}"#),
        ("extract", r#"{column=extra;path="/experiment";into=experiment;type=int64}"#),
        ("regex_replace", r#"{columns=[email];pattern="@.*";replacement="@test"}"#),
        ("drop", "{columns=[email]}"),
    ];
    for (name, options) in transforms {
        let plugin = BuiltIn::find(PluginKind::Transform, name).unwrap().load().unwrap();
        let transform = Arc::new(SandboxedTransform::new(plugin, Some(name), Limits::TRANSFORM.into()).unwrap());
        let table = (&sample.schema, &sample.batch);
        let seconds = time_transform(criterion, &format!("route/{name}"), table, transform, options);
        conclude(&format!("{name} on 1 column of 20"), 100.0 * seconds / (route + seconds), "% of the route");
    }
}

fn starter_component() -> Vec<u8> {
    zstd::decode_all(&include_bytes!("../../host/sandbox/built/starter.wasm.zst")[..]).unwrap()
}

fn sandboxed(component: &[u8]) -> SandboxedTransform {
    SandboxedTransform::new(Plugin::load(component).unwrap(), None, Limits::TRANSFORM.into()).unwrap()
}

/// The events that have an address, with the column `age` that a new project's transform reads.
fn people() -> (Schema, Batch) {
    let Sample { mut schema, batch, .. } = Sample::new();
    let (email, quantity) = (schema.position("email").unwrap(), schema.position("quantity").unwrap());
    schema.columns[quantity].name = "age".into();
    let rows: Vec<_> = (0..batch.rows as u32).filter(|&row| !batch.columns[email].is_null(row as usize)).collect();
    (schema, batch.gather(&rows))
}

fn row_function(criterion: &mut Criterion) {
    let (schema, batch) = people();
    let mut time = |name, transform| time_transform(criterion, name, (&schema, &batch), transform, "{}");
    let native = time("row_function/native", Arc::new(ytferry_starter::add_domain {}));
    let in_sandbox = time("row_function/sandbox", Arc::new(sandboxed(&starter_component())));
    conclude("a row function in the sandbox", native / in_sandbox, " of its native speed");
}

/// From the component's bytes to an instance that is ready for rows, with its code in the cache.
fn start(criterion: &mut Criterion) {
    let setup = Setup { options: Options::default(), secrets: Vec::new(), schema: people().0 };
    let listed = std::env::var_os("YTFERRY_BENCH_PLUGINS");
    let read = |path: PathBuf| (std::fs::read(&path).unwrap(), path);
    let others = listed.iter().flat_map(std::env::split_paths).map(read);
    for (component, path) in [(starter_component(), "starter.wasm".into())].into_iter().chain(others) {
        let name = format!("start/{}", Path::file_name(&path).unwrap().display());
        let seconds = fastest(criterion, &name, || (), |()| sandboxed(&component).open(&setup).unwrap());
        conclude(&name, 1000.0 * seconds, " ms");
    }
}

/// The fastest way to get values from the `ytsaurus-yson` crate: a derived struct that borrows its strings.
#[derive(Deserialize)]
#[expect(dead_code, reason = "the values are only decoded")]
struct Event<'a> {
    id: i64,
    time: u64,
    user_id: u64,
    session: &'a [u8],
    email: Option<&'a str>,
    kind: &'a [u8],
    country: &'a [u8],
    url: &'a str,
    referrer: Option<&'a str>,
    agent: &'a [u8],
    status: u64,
    bytes: i64,
    latency: f64,
    price: Option<f64>,
    quantity: Option<i64>,
    is_bot: bool,
    day: u64,
    tags: Vec<&'a [u8]>,
    screen: Vec<i64>,
    extra: Option<Extra>,
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "the values are only decoded")]
struct Extra {
    experiment: i64,
}

fn yson_decoding(criterion: &mut Criterion) {
    let sample = Sample::new();
    let decode = |()| {
        let mut rows = ytsaurus_yson::StreamDeserializer::<Event>::new(&sample.yson, true);
        assert_eq!(std::iter::from_fn(|| black_box(rows.next_item().unwrap())).count(), sample.batch.rows);
    };
    let peer = fastest(criterion, "yson_decoding/ytsaurus-yson", || (), decode);
    let ours = sample.time_decoding(criterion, "yson_decoding/sandbox");
    conclude("binary YSON decoding in the sandbox", peer / ours, "x the ytsaurus-yson crate running natively");
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .nresamples(2000);
    targets = share_of_the_route, row_function, start, yson_decoding
}
criterion_main!(benches);
