//! Compares formats and compression on a sample of rows.

mod advice;
mod html;
mod measure;
mod orders;
mod terminal;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use futures::TryStreamExt;
use serde::Serialize;
use tokio::task::spawn_blocking;
use ytferry_engine::{Context, Error, Result};
use ytferry_model::batch::Batch;
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::from_node;
use ytferry_operations::Job;
use ytferry_operations::convert::Input;
use ytferry_operations::files::{FileFormat, Output};
use ytferry_operations::paths::InputPath;
use ytferry_operations::transforms::{LoadedTransform, Surroundings, TransformSpec};
use ytferry_sandbox::PluginKind;

use self::advice::Advice;
use self::measure::{Contender, Measurement, Refusal, Sample, TransformMeasurement};
use super::plugin::check::kind_of;
use super::without_spec::{FileFlags, job, parse};

const REPORT_VERSION: u32 = 1;
const JSON_START: &str = "{\n  \"version\": 1,\n  \"input\":";
const LARGEST_SAMPLE: ByteSize = ByteSize::mib(256);

/// Compare formats and compression on a sample of your rows, and say which suits a link
#[derive(clap::Args)]
pub struct Bench {
    /// A table such as //home/events, or files as for convert [default: built-in rows]
    input: Option<String>,
    /// The table's cluster [default: YT_PROXY]
    #[arg(long, value_name = "ADDRESS")]
    proxy: Option<String>,
    #[command(flatten)]
    reading: FileFlags,
    /// How much of the first rows to take
    #[arg(long, value_name = "SIZE", default_value = "8MiB")]
    sample: ByteSize,
    /// Only this built-in format; may be repeated
    #[arg(long = "format", value_name = "FORMAT")]
    formats: Vec<FileFormat>,
    /// A codec or a transform of your own: a .wasm file, or an entry of a spec's `transforms`; may be repeated
    #[arg(long = "plugin", value_name = "PLUGIN")]
    plugins: Vec<String>,
    /// The speed of a link, in Mbit/s; may be repeated
    #[arg(long = "link", value_name = "MBITS", default_values = ["10", "100", "1000", "10000"])]
    links: Vec<std::num::NonZeroU32>,
    /// Write JSON instead of a table, to standard output or to FILE
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Write a page with charts instead of a table, to standard output or to FILE
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    input: String,
    rows: usize,
    /// The sample as binary YSON. Every speed is in these bytes, so that formats can be compared.
    bytes: usize,
    columns: Vec<ColumnSummary>,
    cores: usize,
    formats: Vec<Measurement>,
    refused: Vec<Refusal>,
    transforms: Vec<TransformMeasurement>,
    advice: Vec<Advice>,
}

#[derive(Serialize)]
struct ColumnSummary {
    name: String,
    #[serde(rename = "type")]
    ty: String,
}

impl Bench {
    pub async fn run(self) -> Result<()> {
        self.check()?;
        let job = job(self.proxy);
        let (mut contenders, mut transforms) = (Contender::built_in(self.formats).await?, Vec::new());
        for plugin in &self.plugins {
            match load_plugin(&job, plugin).await.context("--plugin")? {
                Added::Codec(contender) => contenders.push(contender),
                Added::Transform(name, transform) => transforms.push((name, *transform)),
            }
        }
        let input = match self.input {
            Some(path) if path.starts_with("//") || path.starts_with('<') => {
                Some(Input::table(&job, &InputPath::new(&path.parse().map_err(Error::spec)?)?).await?)
            }
            Some(url) => Some(Input::start_of_files(&job, &self.reading.spec(url)).await?),
            None => None,
        };
        let wanted = self.sample.0 as usize;
        let (name, (schema, batches)) = match input {
            Some(input) => (input.name(), first_rows(&job, &input, wanted).await?),
            None => ("built-in orders".to_owned(), orders::generate(wanted)?),
        };
        let sample = Sample::new(schema, batches);
        let links: Vec<_> = self.links.iter().map(|link| link.get()).collect();
        let report = spawn_blocking(move || Report::new(name, &sample, &contenders, &transforms, &links)).await??;

        let json = serde_json::to_string_pretty(&report).map_err(Error::failed)? + "\n";
        let mut shown = terminal::render(&report);
        for (file, content) in [(self.json, json), (self.html, html::render(&report))] {
            match file {
                Some(file) if file == Path::new("-") => shown = content,
                Some(file) => std::fs::write(&file, content).context(file.display())?,
                None => {}
            }
        }
        Output::STANDARD.write(Box::pin(futures::stream::iter([Ok(shown.into())]))).await
    }

    fn check(&self) -> Result<()> {
        if !(1..=LARGEST_SAMPLE.0).contains(&self.sample.0) {
            return Err(Error::spec(format!("--sample is from 1 byte to {LARGEST_SAMPLE}")));
        }
        if self.json.is_some() && self.json == self.html {
            return Err(Error::spec("--json and --html cannot go to the same place"));
        }
        // `bench --json events.csv` must not replace the data.
        for (flag, file, start) in [("--json", &self.json, JSON_START), ("--html", &self.html, html::START)] {
            let Some(file) = file.as_ref().filter(|file| file.is_file()) else { continue };
            let mut head = Vec::new();
            File::open(file)
                .and_then(|it| it.take(start.len() as u64).read_to_end(&mut head))
                .context(file.display())?;
            if !start.as_bytes().starts_with(&head) {
                return Err(Error::spec(format!("{flag} would replace {}, which is not a report", file.display()))
                    .with_hint(format!("if that is the input, put it before {flag}")));
            }
        }
        Ok(())
    }
}

enum Added {
    Codec(Contender),
    Transform(String, Box<LoadedTransform>),
}

async fn load_plugin(job: &Job, text: &str) -> Result<Added> {
    let spec: TransformSpec = if text.trim_start().starts_with('{') {
        parse(text)?
    } else {
        let format: FileFormat = text.parse()?;
        if kind_of(format.0.name.clone()).await.context(&format.0.name)? == PluginKind::Codec {
            return Contender::load(format).await.map(Added::Codec);
        }
        from_node(&map! { "plugin" => format.0.name, "options" => format.0.options.0 }.into())?
    };
    let around = Surroundings::without_clusters(&job.directory, &job.run.progress);
    let transform = LoadedTransform::load(&spec, &around, !spec.secrets.is_empty()).await?;
    Ok(Added::Transform(spec.plugin, transform.into()))
}

async fn first_rows(job: &Job, input: &Input, mut wanted: usize) -> Result<(Schema, Vec<Batch>)> {
    let (mut stream, mut batches) = (input.batches(job).await?, Vec::new());
    while wanted > 0
        && let Some(batch) = stream.try_next().await?
    {
        let rows = (batch.rows * wanted / batch.byte_size().max(1)).clamp(1, batch.rows);
        wanted = wanted.saturating_sub(batch.byte_size().max(batch.rows));
        batches.push(batch.gather(&(0..rows as u32).collect::<Vec<_>>()));
    }
    if batches.is_empty() {
        return Err(Error::failed(format!("{} has no rows", input.name())));
    }
    Ok((input.schema().clone(), batches))
}

impl Report {
    fn new(
        input: String,
        sample: &Sample,
        contenders: &[Contender],
        transforms: &[(String, LoadedTransform)],
        links: &[u32],
    ) -> Result<Self> {
        let (mut formats, mut refused) = (Vec::new(), Vec::new());
        for contender in contenders {
            tracing::info!("measuring {}", contender.name);
            match contender.measure(sample) {
                Ok(measurements) => formats.extend(measurements),
                Err(error) => refused.push(Refusal { format: contender.name.clone(), reason: error.message }),
            }
        }
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let columns = sample.schema.columns.iter();
        Ok(Self {
            version: REPORT_VERSION,
            input,
            rows: sample.batches.iter().map(|batch| batch.rows).sum(),
            bytes: sample.bytes,
            columns: columns.map(|it| ColumnSummary { name: it.name.to_string(), ty: it.ty.to_string() }).collect(),
            cores,
            transforms: transforms
                .iter()
                .map(|(name, it)| measure::transform(name, it, sample))
                .collect::<Result<_>>()?,
            advice: links.iter().filter_map(|link| Advice::new(&formats, *link, cores)).collect(),
            formats,
            refused,
        })
    }

    /// What the figures are of.
    fn caption(&self) -> String {
        let (rows, size) = (indicatif::HumanCount(self.rows as u64), ByteSize(self.bytes as u64).display().si());
        format!("{rows} rows, {size} as binary YSON. Speeds are MB/s of that, on one core, compression included.")
    }
}
