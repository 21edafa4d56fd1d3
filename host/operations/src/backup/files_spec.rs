//! The keys of `s3_export` with `layout = files`.

use std::path::Path as LocalPath;

use serde::Deserialize;
use ytferry_archive::store::{S3Options, StoreUrl};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::yson::{ShapeError, from_node};

use super::spec::names;
use crate::files::{Compression, FileFormat};
use crate::paths::InputPath;
use crate::spec::{Keys, OneOrMany, Patterns, Size};
use crate::transforms::TransformKeys;

/// Those that give every value back as it was.
const FORMATS: [&str; 6] = ["parquet", "csv", "tsv", "json", "arrow", "yson"];

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Archive,
    Files,
}

impl Layout {
    pub fn take(keys: &mut Keys) -> Result<Option<Self>> {
        let layout = keys.take_named(&["layout"]).remove("layout");
        Ok(layout.map(|layout| from_node(&layout).map_err(|error| error.inside("layout"))).transpose()?)
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FilesExportSpec {
    #[serde(alias = "input_path", alias = "input_table_paths")]
    pub input_paths: OneOrMany<InputPath>,
    pub output_url: String,
    format: FileFormat,
    pub compression: Option<Compression>,
    #[serde(alias = "part_size")]
    pub file_size: Option<Size>,
    #[serde(default)]
    pub allow_freeze: bool,
    #[serde(default)]
    pub overwrite: bool,
    #[serde(default)]
    pub exclude: Patterns,
    #[serde(default)]
    pub copy_unchanged: Patterns,
    #[serde(default)]
    pub s3: S3Options,
    #[serde(skip)]
    pub transforms: TransformKeys,
}

impl FilesExportSpec {
    pub fn new(mut keys: Keys) -> Result<Self> {
        let transforms = keys.take()?;
        let spec = Self { transforms, ..keys.finish()? };
        StoreUrl::parse(&spec.output_url, LocalPath::new("/")).context("`output_url`")?;
        check_format(&spec.format)?;
        let inputs: Vec<_> = spec.input_paths.0.iter().map(|input| names(&input.path)).collect::<Result<_>>()?;
        super::spec::check_inputs(&inputs).map(|()| spec)
    }

    /// The format with the options that make it exact, and what the whole file is compressed with.
    pub fn packing(&self) -> (FileFormat, Compression) {
        let (mut format, mut compression) = (self.format.0.clone(), self.compression);
        let options = &mut format.options.0;
        let switches: &[&str] = match &*format.name {
            "csv" | "tsv" => &["keep_blank_rows"],
            "json" => &["annotate_ambiguous", "stringify_nan_and_infinity"],
            _ => &[],
        };
        switches.iter().for_each(|switch| _ = options.get_or_insert(*switch, true));
        if let Some(inner) = compression.take_if(|_| format.name == "parquet") {
            options.get_or_insert("compression", inner.name());
        }
        (FileFormat(format), compression.unwrap_or(Compression::None))
    }
}

/// A restore takes the format from the manifest, which therefore must not be able to name a component.
pub fn check_format(FileFormat(format): &FileFormat) -> Result<()> {
    if !FORMATS.contains(&&*format.name) {
        return Err(Error::spec(ShapeError::unknown("format", &format.name, &FORMATS))
            .with_hint(format!("`layout = files` takes {}", FORMATS.join(", "))));
    }
    if let Some(key) = ["encoding", "columns"].iter().find(|key| format.options.0.contains_key(key)) {
        return Err(Error::spec(format!(
            "`layout = files` keeps every column, in UTF-8, so `format` takes no `{key}`"
        )));
    }
    let skips = |key: &&str| format.options.0.get(key).is_some_and(|lines| lines.as_u64() != Some(0));
    match ["skip_lines", "skip_after_header"].into_iter().find(skips) {
        Some(key) => Err(Error::spec(format!("`{key}` in `format` would make a restore skip rows"))),
        None => Ok(()),
    }
}
