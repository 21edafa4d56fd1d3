//! The measurements. They block.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use ytferry_engine::pipeline::Chain;
use ytferry_engine::{Error, Result};
use ytferry_model::batch::{BATCH_BYTES, Batch, Codec};
use ytferry_model::schema::Schema;
use ytferry_operations::files::{Compression, FileFormat};
use ytferry_operations::transforms::{LoadedFormat, LoadedTransform};

use crate::commands::in_memory::{decode, encode, run_chain};

const BUILT_IN: [&str; 7] = ["yson", "<format=text>yson", "skiff", "json", "csv", "arrow", "parquet"];
const PARQUET_COMPRESSIONS: [&str; 5] = ["none", "snappy", "lz4", "zstd", "gzip"];
/// Work is repeated for about this long, and its best time counts.
const TIMING: Duration = Duration::from_millis(100);
const MOST_REPEATS: usize = 20;

pub struct Sample {
    pub schema: Schema,
    pub batches: Vec<Batch>,
    /// As binary YSON.
    pub bytes: usize,
    canonical: Vec<u8>,
}

impl Sample {
    pub fn new(schema: Schema, batches: Vec<Batch>) -> Self {
        let canonical = canonical(&schema, &batches);
        Self { bytes: canonical.len(), canonical, schema, batches }
    }

    /// In MB/s.
    fn speed(&self, seconds: f64) -> f64 {
        self.bytes as f64 / 1e6 / seconds.max(1e-9)
    }
}

/// The rows as a cluster stores them, wherever the batches were cut.
fn canonical(schema: &Schema, batches: &[Batch]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for batch in batches {
        for row in 0..batch.rows {
            batch.write_row(schema, row, &mut bytes);
            bytes.push(b';');
        }
    }
    bytes
}

/// One format with one compression. Speeds are in MB/s of the sample.
#[derive(Serialize)]
pub struct Measurement {
    pub format: String,
    pub compression: String,
    pub bytes: usize,
    /// Of the sample's size.
    pub share: f64,
    pub encode_speed: f64,
    pub decode_speed: f64,
    /// How many times longer the codec takes in the sandbox than its native build. A plugin has no such build.
    pub sandbox_encode_cost: Option<f64>,
    pub sandbox_decode_cost: Option<f64>,
    pub round_trip: bool,
}

impl Measurement {
    pub fn name(&self) -> String {
        match &*self.compression {
            "none" => format!("{}, plain", self.format),
            compression => format!("{} + {compression}", self.format),
        }
    }
}

/// A format that cannot hold the sample.
#[derive(Serialize)]
pub struct Refusal {
    pub format: String,
    pub reason: String,
}

pub struct Contender {
    pub name: String,
    /// Parquet compresses inside, and so has a variant for each of its compressions.
    variants: Vec<(Option<String>, LoadedFormat)>,
}

impl Contender {
    /// The usual ones, if none is `chosen`.
    pub async fn built_in(mut chosen: Vec<FileFormat>) -> Result<Vec<Self>> {
        if chosen.is_empty() {
            chosen = BUILT_IN.iter().map(|name| name.parse()).collect::<Result<_>>()?;
        }
        futures::future::try_join_all(chosen.into_iter().map(Self::load)).await
    }

    pub async fn load(format: FileFormat) -> Result<Self> {
        let (name, mut variants) = (format.to_string(), Vec::new());
        if format.0.name != "parquet" {
            return Ok(Self { name, variants: vec![(None, format.load(Path::new("")).await?.0)] });
        }
        let stated = format.0.options.0.get("compression").and_then(|node| node.as_str());
        for compression in stated.as_ref().map_or(&PARQUET_COMPRESSIONS[..], std::slice::from_ref) {
            let mut variant = format.clone();
            variant.0.options.0.insert("compression", *compression);
            variants.push((Some((*compression).to_owned()), variant.load(Path::new("")).await?.0));
        }
        Ok(Self { name, variants })
    }

    pub fn measure(&self, sample: &Sample) -> Result<Vec<Measurement>> {
        let mut measurements = Vec::new();
        for (inner, format) in &self.variants {
            let Trip { bytes, seconds: [encoding, decoding], is_exact } = Trip::make(format, sample)?;
            let native = native_codec(format).map(|codec| Trip::make(&format.with_codec(codec), sample)).transpose()?;
            for compression in if inner.is_some() { &[Compression::None] } else { &Compression::ALL[..] } {
                let (size, [packing, unpacking]) = compress(*compression, &bytes)?;
                measurements.push(Measurement {
                    format: self.name.clone(),
                    compression: inner.clone().unwrap_or(compression.name().to_owned()),
                    bytes: size,
                    share: size as f64 / sample.bytes as f64,
                    encode_speed: sample.speed(encoding + packing),
                    decode_speed: sample.speed(decoding + unpacking),
                    sandbox_encode_cost: native.as_ref().map(|native| encoding / native.seconds[0]),
                    sandbox_decode_cost: native.as_ref().map(|native| decoding / native.seconds[1]),
                    round_trip: is_exact,
                });
            }
        }
        Ok(measurements)
    }
}

/// It only ever decodes what it has encoded itself.
fn native_codec(format: &LoadedFormat) -> Option<Arc<dyn Codec>> {
    let codecs: [Arc<dyn Codec>; 7] = [
        Arc::new(ytferry_yson::Yson),
        Arc::new(ytferry_skiff::Skiff),
        Arc::new(ytferry_json::Json),
        Arc::new(ytferry_csv::Csv),
        Arc::new(ytferry_dsv::Dsv),
        Arc::new(ytferry_arrow::Arrow),
        Arc::new(ytferry_parquet::Parquet),
    ];
    let offers = |codec: &Arc<dyn Codec>| codec.describe().iter().any(|it| it.name == format.format().name);
    codecs.into_iter().find(offers).filter(|_| format.is_built_in())
}

/// The sample encoded and decoded again.
struct Trip {
    bytes: Vec<u8>,
    seconds: [f64; 2],
    is_exact: bool,
}

impl Trip {
    fn make(format: &LoadedFormat, Sample { schema, batches, canonical: original, .. }: &Sample) -> Result<Self> {
        let (bytes, encoding) = best_time(|| encode(format, schema, batches))?;
        let (decoded, decoding) = best_time(|| decode(format, schema, &bytes, BATCH_BYTES / 2))?;
        Ok(Self { bytes, seconds: [encoding, decoding], is_exact: canonical(schema, &decoded) == *original })
    }
}

/// The size, and the seconds each way.
fn compress(compression: Compression, plain: &[u8]) -> Result<(usize, [f64; 2])> {
    if compression == Compression::None {
        return Ok((plain.len(), [0.0; 2]));
    }
    let (packed, packing) = best_time(|| Ok(compression.pack(plain)?))?;
    let mut unpacked = Vec::with_capacity(plain.len());
    let (_, unpacking) = best_time(|| {
        unpacked.clear();
        Ok(compression.reader(&packed[..])?.read_to_end(&mut unpacked)?)
    })?;
    if unpacked != plain {
        return Err(Error::failed(format!("{} changed the data", compression.name())));
    }
    Ok((packed.len(), [packing, unpacking]))
}

fn best_time<T>(mut work: impl FnMut() -> Result<T>) -> Result<(T, f64)> {
    let (first, mut best, mut repeats) = (Instant::now(), Duration::MAX, 0);
    loop {
        let started = Instant::now();
        let result = work()?;
        (best, repeats) = (best.min(started.elapsed()), repeats + 1);
        if first.elapsed() >= TIMING || repeats == MOST_REPEATS {
            return Ok((result, best.as_secs_f64()));
        }
    }
}

#[derive(Serialize)]
pub struct TransformMeasurement {
    pub transform: String,
    /// In MB/s of the sample.
    pub speed: f64,
    pub rows_out: usize,
    pub bad_rows: usize,
}

pub fn transform(name: &str, transform: &LoadedTransform, sample: &Sample) -> Result<TransformMeasurement> {
    let steps = [transform.plan(&sample.schema)?];
    let mut chain = Chain::new(&steps);
    // The first pass starts the instance, and the batches are copied before the clock starts.
    run_chain(&mut chain, sample.batches.clone())?;
    let (batches, started) = (sample.batches.clone(), Instant::now());
    let output = run_chain(&mut chain, batches)?;
    Ok(TransformMeasurement {
        transform: name.to_owned(),
        speed: sample.speed(started.elapsed().as_secs_f64()),
        rows_out: output.batches.iter().map(|batch| batch.rows).sum(),
        bad_rows: output.bad_rows.len(),
    })
}
