//! Runs a plugin on a sample, as a spec would, and reports how it behaves.

mod codec;
mod transform;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use tokio::task::spawn_blocking;
use ytferry_engine::{Context, Error, Result};
use ytferry_model::batch::{BATCH_BYTES, Batch, Format, Options};
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::{Map, Node, from_node};
use ytferry_operations::transforms::{LoadedFormat, LoadedTransform, Surroundings, read_component};
use ytferry_sandbox::{BuiltIn, Plugin, PluginKind};

use super::show;
use crate::commands::in_memory::decode;
use crate::commands::without_spec::{parse, parse_schema};

/// No more of the sample is used.
const SAMPLE_BYTES: u64 = 4 << 20;
const TIMING: Duration = Duration::from_millis(300);

/// Run a plugin on a sample: its schema, speed, memory, round trip and independence of batch size
#[derive(clap::Args)]
pub struct Check {
    /// A component or a built-in name [default: the project in this directory]
    plugin: Option<String>,
    /// Rows as YSON, at most 4 MiB
    #[arg(long, value_name = "FILE", default_value = "sample.yson")]
    sample: PathBuf,
    /// The sample's schema, or a file that holds it [default: schema.yson beside the sample, or none]
    #[arg(long, value_name = "YSON", value_parser = parse_schema)]
    schema: Option<Schema>,
    /// The plugin's options, as in a spec
    #[arg(long, value_name = "YSON", default_value = "{}")]
    options: String,
    /// Its secrets, as in a spec: {key = {env = VARIABLE}}
    #[arg(long, value_name = "YSON", default_value = "{}")]
    secrets: String,
    /// Which of the component's transforms or formats
    #[arg(long)]
    name: Option<String>,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let location = match &self.plugin {
            Some(location) => location.clone(),
            None => super::project_component()?.display().to_string(),
        };
        let kind = kind_of(location.clone()).await.context(&location)?;
        let mut options: Map = parse(&self.options).context("--options")?;
        let sample = self.read_sample(LoadedFormat::table_yson().await?).await?;
        let (plugin, verdicts) = if kind == PluginKind::Codec {
            options.extend(self.name.map(|name| ("name", name)));
            let format =
                LoadedFormat::load(Format { name: location, options: Options(options) }, Path::new("")).await?;
            (format.plugin()?.clone(), spawn_blocking(move || codec::check(&format, &sample)).await??)
        } else {
            let secrets: Node = parse(&self.secrets).context("--secrets")?;
            let entry = map! { "plugin" => location, "name" => self.name, "options" => options, "secrets" => secrets };
            let progress = Default::default();
            let around = Surroundings::without_clusters(Path::new(""), &progress);
            let transform =
                LoadedTransform::load(&from_node(&entry.into()).map_err(Error::spec)?, &around, false).await?;
            (transform.plugin().clone(), spawn_blocking(move || transform::check(&transform, &sample)).await??)
        };
        report("peak memory", ByteSize(plugin.peak_memory()));
        report("sha256", plugin.digest());
        verdicts.into_iter().flatten().next().map_or(Ok(()), |failure| Err(Error::failed(failure)))
    }

    async fn read_sample(&self, yson: LoadedFormat) -> Result<Sample> {
        let beside = self.sample.with_file_name("schema.yson");
        let schema = match &self.schema {
            Some(schema) => schema.clone(),
            None if beside.is_file() => parse_schema(&beside.to_string_lossy()).context(beside.display())?,
            None => Schema::schemaless(),
        };
        let path = self.sample.clone();
        let read = move || {
            if std::fs::metadata(&path).map_err(Error::spec)?.len() > SAMPLE_BYTES {
                return Err(Error::spec(format!("a sample is at most {}", ByteSize(SAMPLE_BYTES))));
            }
            let batches = decode(&yson, &schema, &std::fs::read(&path)?, BATCH_BYTES)?;
            if batches.is_empty() {
                return Err(Error::spec("it has no rows"));
            }
            Ok(Sample { yson, schema, batches })
        };
        spawn_blocking(read).await?.context(self.sample.display())
    }
}

pub async fn kind_of(location: String) -> Result<PluginKind> {
    let kinds = [PluginKind::Transform, PluginKind::Codec];
    if let Some(kind) = kinds.into_iter().find(|kind| BuiltIn::find(*kind, &location).is_some()) {
        return Ok(kind);
    }
    let bytes =
        read_component(location.as_ref()).map_err(|error| error.with_hint("`ytferry plugin build` makes it"))?;
    Ok(spawn_blocking(move || Plugin::load(&bytes)).await?.map_err(Error::spec)?.kind())
}

struct Sample {
    yson: LoadedFormat,
    schema: Schema,
    /// None is empty.
    batches: Vec<Batch>,
}

impl Sample {
    /// The same rows, at most `rows` to a batch.
    fn cut(&self, rows: usize) -> Vec<Batch> {
        let cut = |batch: &Batch| {
            let all: Vec<u32> = (0..batch.rows as u32).collect();
            all.chunks(rows).map(|rows| batch.gather(rows)).collect::<Vec<_>>()
        };
        self.batches.iter().flat_map(cut).collect()
    }
}

/// A batch of the usual size, made by repeating the rows of a smaller one.
fn full_batch(schema: &Schema, batch: &Batch) -> Batch {
    let rows = (batch.rows * BATCH_BYTES / batch.byte_size().max(1)).min(Batch::max_rows(schema)).max(batch.rows);
    batch.gather(&(0..batch.rows as u32).cycle().take(rows).collect::<Vec<_>>())
}

/// Each row as a map, with its label as an attribute. They compare equal wherever the batches were cut.
fn rows_of(schema: &Schema, batches: &[Batch]) -> Result<Vec<Node>> {
    let row = |batch: &Batch, row| {
        let label = batch.labels.iter().map(|labels| ("table", Node::bytes(labels.get(row))));
        Ok(Node::from(batch.named_row(schema, row)?).with_attributes(label.collect()))
    };
    batches.iter().flat_map(|batch| (0..batch.rows).map(move |index| row(batch, index))).collect()
}

fn report(what: &str, finding: impl std::fmt::Display) {
    show(format_args!("{what:14}{finding}"));
}

/// Reports a test, and gives `failure` if it failed.
fn verdict(what: &str, passed: bool, success: &str, failure: &str) -> Option<String> {
    report(what, if passed { success.to_owned() } else { format!("FAILED: {failure}") });
    (!passed).then(|| failure.to_owned())
}

fn describe(schema: &Schema) -> String {
    let columns = schema.columns.iter().map(|column| format!("{}: {}", column.name, column.ty));
    columns.chain((!schema.strict).then(|| "any other columns".to_owned())).collect::<Vec<_>>().join(", ")
}

/// Repeats `work` on `batch` for a moment, after one call to warm it up.
fn speed(batch: &Batch, mut work: impl FnMut() -> Result<()>) -> Result<String> {
    work()?;
    let (started, mut calls) = (Instant::now(), 0.0);
    while started.elapsed() < TIMING {
        work()?;
        calls += 1.0;
    }
    let rate = calls / started.elapsed().as_secs_f64();
    Ok(format!(
        "{:.0} rows/s, {}/s of cells",
        rate * batch.rows as f64,
        ByteSize((rate * batch.byte_size() as f64) as u64)
    ))
}
