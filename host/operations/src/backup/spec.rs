use std::num::NonZeroUsize;
use std::path::Path as LocalPath;

use serde::Deserialize;
use ytferry_archive::history::Retention;
use ytferry_archive::store::{S3Options, StoreUrl};
use ytferry_archive::{Cipher, Folder, RowFormat};
use ytferry_engine::{Context, Error, Result, Retry};
use ytferry_model::BString;
use ytferry_model::ypath::{Path, Root, Step};

use super::Moment;
use crate::paths::{InputPath, OutputPath};
use crate::spec::{Keys, OneOrMany, Patterns, Period, Size};
use crate::transforms::{SecretSource, TransformKeys};

/// How to reach and unlock an archive.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ArchiveKeys {
    pub s3: S3Options,
    encryption: Option<EncryptionSpec>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct EncryptionSpec {
    password: SecretSource,
}

impl ArchiveKeys {
    pub fn has_password(&self) -> bool {
        self.encryption.is_some()
    }

    /// `directory` is what local paths are relative to.
    pub async fn open(&self, url: &str, directory: &LocalPath, retry: &Retry) -> Result<Folder> {
        let cipher = self.encryption.as_ref().map(|spec| Cipher::new(&spec.password.resolve(directory)?));
        let cipher = cipher.transpose().context("the archive's password")?;
        Ok(Folder::new(StoreUrl::parse(url, directory)?.open(&self.s3, retry).await?, cipher))
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetentionSpec {
    keep_runs: Option<NonZeroUsize>,
    keep_for: Option<Period>,
}

impl RetentionSpec {
    pub fn resolve(self) -> Result<Retention> {
        if self.keep_runs.is_none() && self.keep_for.is_none() {
            return Err(Error::spec("a retention needs `keep_runs`, `keep_for` or both"));
        }
        let ago = |period: Period| Moment::now().0.saturating_sub(period.0.as_millis().try_into().unwrap_or(i64::MAX));
        Ok(Retention { keep_runs: self.keep_runs.map(usize::from), keep_since: self.keep_for.map(ago) })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DynamicTables {
    #[default]
    Export,
    Skip,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExportSpec {
    #[serde(alias = "input_path", alias = "input_table_paths")]
    input_paths: OneOrMany<InputPath>,
    pub output_url: String,
    #[serde(default)]
    pub table_format: RowFormat,
    pub compression_level: Option<i32>,
    pub part_size: Option<Size>,
    #[serde(default)]
    pub exclude: Patterns,
    #[serde(default)]
    pub copy_unchanged: Patterns,
    #[serde(default)]
    pub dynamic_tables: DynamicTables,
    #[serde(default)]
    pub allow_freeze: bool,
    keep_history: Option<bool>,
    pub retention: Option<RetentionSpec>,
    /// Other addresses under which this cluster was exported.
    #[serde(default)]
    pub former_proxies: OneOrMany<String>,
    #[serde(skip)]
    pub archive: ArchiveKeys,
    #[serde(skip)]
    pub transforms: TransformKeys,
}

impl ExportSpec {
    pub fn new(mut keys: Keys) -> Result<Self> {
        let (archive, transforms) = (keys.take()?, keys.take()?);
        let spec = Self { archive, transforms, ..keys.finish()? };
        StoreUrl::parse(&spec.output_url, LocalPath::new("/")).context("`output_url`")?;
        spec.retention.map(RetentionSpec::resolve).transpose()?;
        check_inputs(&spec.inputs().map(names).collect::<Result<Vec<_>>>()?)?;
        let fault = if spec.input_paths.0.iter().any(|input| !input.selection.is_whole()) {
            "an archive holds whole nodes, so `input_paths` cannot select rows or columns; transforms can"
        } else if spec.compression_level.is_some_and(|level| !(-7..=22).contains(&level)) {
            "`compression_level` must be from -7 to 22"
        } else if spec.retention.is_some() && !spec.keeps_history() {
            "`retention` prunes the history, which `keep_history = %false` does not keep"
        } else {
            return Ok(spec);
        };
        Err(Error::spec(fault))
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        self.input_paths.0.iter().map(|input| &input.path)
    }

    pub fn keeps_history(&self) -> bool {
        self.keep_history.unwrap_or(true)
    }
}

/// Each input is given by its [`names`].
pub fn check_inputs(inputs: &[Vec<BString>]) -> Result<()> {
    if inputs.is_empty() {
        return Err(Error::spec("`input_paths` is empty"));
    }
    if inputs.iter().any(|outer| inputs.iter().filter(|inner| inner.starts_with(outer)).count() > 1) {
        return Err(Error::spec("one of `input_paths` lies within another"));
    }
    Ok(())
}

/// The names from the root down to the node, which make its key in an archive.
pub fn names(path: &Path) -> Result<Vec<BString>> {
    let (Root::Cypress, steps) = path.steps()? else {
        return Err(Error::spec(format!("an archive files a node under its path, and {path} is an id")));
    };
    Ok(steps.into_iter().filter_map(|step| if let Step::Child(name) = step { Some(name) } else { None }).collect())
}

/// What is saved with every node, and applied only on request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preserve {
    Acl,
    Owner,
    Account,
    Medium,
}

impl Preserve {
    pub const ALL: [Self; 4] = [Self::Acl, Self::Owner, Self::Account, Self::Medium];

    pub const fn attributes(self) -> &'static [&'static str] {
        match self {
            Self::Acl => &["acl", "inherit_acl"],
            Self::Owner => &["owner"],
            Self::Account => &["account"],
            Self::Medium => &["primary_medium"],
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RestoreSpec {
    pub input_url: String,
    #[serde(alias = "output_table_path")]
    pub output_path: OutputPath,
    /// By default an archive, or else files.
    pub layout: Option<super::Layout>,
    pub as_of: Option<Moment>,
    #[serde(default)]
    pub overwrite: bool,
    #[serde(default)]
    pub preserve: Vec<Preserve>,
    #[serde(default)]
    pub exclude: Patterns,
    #[serde(default)]
    pub copy_unchanged: Patterns,
    #[serde(skip)]
    pub archive: ArchiveKeys,
    #[serde(skip)]
    pub transforms: TransformKeys,
}

impl RestoreSpec {
    pub fn new(mut keys: Keys) -> Result<Self> {
        let (archive, transforms) = (keys.take()?, keys.take()?);
        let spec = Self { archive, transforms, ..keys.finish()? };
        StoreUrl::parse(&spec.input_url, LocalPath::new("/")).context("`input_url`")?;
        let output = &spec.output_path;
        if output.append || output.schema.is_some() || !output.storage.is_empty() {
            return Err(Error::spec("a node is restored as it was archived, so `output_path` takes no attributes"));
        }
        Ok(spec)
    }
}
