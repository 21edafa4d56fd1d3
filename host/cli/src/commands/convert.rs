use std::path::Path;

use ytferry_engine::{Context, Error, Result};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, from_node};
use ytferry_operations::Job;
use ytferry_operations::convert::{Destination, convert};
use ytferry_operations::files::{Compression, FileFormat, FilesSpec};
use ytferry_operations::spec::{OneOrMany, Settings};
use ytferry_operations::transforms::{TransformKeys, TransformSpec};

use crate::{console, local};

/// Convert files of rows from one format to another
///
/// Formats and compression are taken from the names, as in events.csv.gz. The output appears whole or not at all.
#[derive(clap::Args)]
pub struct Convert {
    /// A file, a directory, a quoted glob, an s3:// URL, or - for standard input
    #[arg(value_name = "IN")]
    input: String,
    /// A file, an s3:// URL, or - for standard output
    #[arg(value_name = "OUT")]
    output: String,
    #[command(flatten)]
    reading: FileFlags,
    /// The output's format [default: from its name]
    #[arg(long, value_name = "FORMAT")]
    to: Option<FileFormat>,
    /// The output's compression: none, zstd, gzip or lz4 [default: from its name]
    #[arg(long, value_name = "NAME", value_parser = parse::<Compression>)]
    compression: Option<Compression>,
    /// A transform as in a spec, such as '{plugin=drop; options={columns=[email]}}', or a list; may be repeated
    #[arg(long = "transform", value_name = "YSON")]
    transforms: Vec<String>,
}

/// How input files are read.
#[derive(clap::Args)]
pub struct FileFlags {
    /// The input's format, such as csv, '<encoding=windows-1251>csv' or a .wasm file [default: from its name]
    #[arg(long, value_name = "FORMAT")]
    from: Option<FileFormat>,
    /// The input's schema, such as '[{name=id; type=int64}]', or a file that holds it [default: inferred]
    #[arg(long, value_name = "YSON", value_parser = parse_schema)]
    schema: Option<Schema>,
}

impl FileFlags {
    pub fn spec(self, url: String) -> FilesSpec {
        FilesSpec { url: OneOrMany(vec![url]), format: self.from, schema: self.schema, ..FilesSpec::default() }
    }
}

pub fn parse<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    from_node(&yson::parse(text).map_err(Error::spec)?).map_err(Error::spec)
}

pub fn parse_schema(text: &str) -> Result<Schema> {
    if !Path::new(text).is_file() {
        return parse(text);
    }
    parse(std::fs::read_to_string(text)?.trim_start_matches('\u{FEFF}'))
}

/// For a command that has no spec.
pub fn job(proxy: Option<String>) -> Job {
    Job::new(Settings { proxy, ..Settings::default() }, Default::default(), false, local::connect)
}

impl Convert {
    pub async fn run(self) -> Result<()> {
        // Parsed here, since the argument parser would quote a secret that was typed in by mistake.
        let mut keys = TransformKeys::default();
        for text in &self.transforms {
            keys.transforms.extend(parse::<OneOrMany<TransformSpec>>(text).context("--transform")?.0);
        }
        let (job, from) = (job(None), self.reading.spec(self.input));
        let to = Destination::new(&job, &self.output, self.to, self.compression).await?;
        if self.output == "-" {
            return convert(&job, &from, &keys, &to).await;
        }
        console::with_progress(&job.run.progress, convert(&job, &from, &keys, &to)).await?;
        tracing::info!("{}", console::summary(&job.run.report()));
        Ok(())
    }
}
