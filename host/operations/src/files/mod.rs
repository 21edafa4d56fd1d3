//! Files as the source of an operation: a [`FilesSpec`] is opened to [`Files`], which give a schema and a source.

mod format;
mod inference;

use std::collections::HashSet;

pub use format::FileFormat;
pub(crate) use inference::loose_name;
use serde::Deserialize;
use ytferry_archive::store::S3Options;
pub use ytferry_connectors::files::{Compression, InputFile, Output, STANDARD_STREAM};
use ytferry_connectors::files::{FileSource, Reading, find};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::batch::Format;
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Node};

use crate::Job;
use crate::spec::OneOrMany;
use crate::transforms::LoadedFormat;

/// The keys of `source = {type = files; ..}`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilesSpec {
    pub url: OneOrMany<String>,
    /// By default what the names say.
    pub format: Option<FileFormat>,
    /// By default what each file's first bytes say.
    pub compression: Option<Compression>,
    pub schema: Option<Schema>,
    #[serde(default)]
    pub s3: S3Options,
}

impl FilesSpec {
    /// Lists the files. A stream is copied to a temporary file, so that its ranges can be retried.
    pub async fn open(&self, job: &Job) -> Result<Files> {
        self.open_keeping_streams(job, false).await
    }

    /// With `keep`, a stream is read as it comes, and only once, unless its format forbids that.
    pub async fn open_keeping_streams(&self, job: &Job, keep: bool) -> Result<Files> {
        let (mut inputs, mut names, mut unmatched) = (Vec::new(), HashSet::new(), None);
        for url in &self.url.0 {
            let found = find(url, &job.directory, &self.s3, &job.run.retry).await?;
            if found.is_empty() {
                unmatched = Some(url.clone());
            }
            inputs.extend(found.into_iter().filter(|file| names.insert(file.name().to_owned())));
        }
        let mut format = self.format(&inputs)?;
        if self.schema.is_none() && matches!(&*format.0.name, "csv" | "tsv") {
            // The types are a guess from other files or from a table, so `007` in a column of numbers contradicts it.
            format.0.options.0.get_or_insert("leading_zeros", false);
        }
        let (format, text) = format.load(&job.directory).await?;
        let random_access = format.description().random_access;
        for file in &mut inputs {
            file.compression = self.compression;
            if file.is_stream() && !keep || random_access && (file.is_stream() || file.looks_compressed()) {
                file.spool().await.with_context(|| file.name().to_owned())?;
            }
        }
        let reading = Reading { coding: format.coding(false), random_access, text, retry: job.run.retry.clone() };
        Ok(Files { format, inputs, unmatched, url: self.url.0.join(", "), given: self.schema.clone(), reading })
    }

    fn format(&self, inputs: &[InputFile]) -> Result<FileFormat> {
        const HINT: &str = "name the format with `format` in a spec, or --from in a command";
        if let Some(format) = &self.format {
            return Ok(format.clone());
        }
        let of_file = |file: &InputFile| {
            let unknown = || Error::spec(format!("the name of {} does not tell its format", file.name()));
            FileFormat::of_name(file.relative()).ok_or_else(|| unknown().with_hint(HINT))
        };
        // No codec will see a byte.
        let Some(first) = inputs.first() else { return Ok(FileFormat(Format::table_yson())) };
        let format = of_file(first)?;
        for other in inputs {
            if of_file(other)?.0.name != format.0.name {
                return Err(Error::spec(format!("{} and {} have different formats", first.name(), other.name()))
                    .with_hint("choose files of one format with a glob, as in data/*.csv"));
            }
        }
        Ok(format)
    }
}

/// Files of one format.
#[derive(Clone)]
pub struct Files {
    pub format: LoadedFormat,
    /// In the order of the URLs, and those of one URL by name.
    pub inputs: Vec<InputFile>,
    /// A URL that matches no file, if there is one.
    pub unmatched: Option<String>,
    url: String,
    given: Option<Schema>,
    reading: Reading,
}

impl Files {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty()
    }

    /// As messages name them all.
    pub fn name(&self) -> &str {
        if let [only] = &self.inputs[..] { only.name() } else { &self.url }
    }

    /// Some of the files, to be read in the same way.
    #[must_use]
    pub fn with(&self, inputs: Vec<InputFile>) -> Self {
        let Self { format, url, given, reading, .. } = self;
        Self {
            format: format.clone(),
            inputs,
            unmatched: None,
            url: url.clone(),
            given: given.clone(),
            reading: reading.clone(),
        }
    }

    /// The spec's schema; or else that of the destination, less its order and computed columns; or else inferred.
    pub async fn schema(&self, destination: Option<&Schema>) -> Result<Schema> {
        match (&self.given, destination) {
            (Some(given), _) => Ok(given.clone()),
            (_, Some(destination)) => Ok(destination.clone().unsorted().project(|column| !column.is_computed())),
            _ => inference::infer(&self.reading, &self.inputs).await,
        }
    }

    /// The ranges are in the order of the rows, and the same for the same files and `range_bytes`.
    pub async fn source(&self, range_bytes: u64) -> Result<FileSource> {
        FileSource::new(self.name().into(), self.inputs.clone(), self.reading.clone(), range_bytes).await
    }

    /// Equal for two runs only if they read the same bytes. A stream has none.
    pub fn identity(&self) -> Option<Node> {
        let of_file = |file: &InputFile| {
            Some(Node::list([file.name(), file.tag()?, file.compression.map_or("", Compression::name)]))
        };
        let files = Node::list(self.inputs.iter().map(of_file).collect::<Option<Vec<_>>>()?);
        let whole = Node::list([files, self.reading.text.name().into()]);
        Some(ytferry_sandbox::digest(&whole.to_bytes(yson::Format::Binary)).into())
    }
}
