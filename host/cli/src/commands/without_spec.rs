//! What the commands that take no spec share: flags in place of its keys, and a job with default settings.

use std::path::Path;

use ytferry_engine::{Error, Result};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, from_node};
use ytferry_operations::Job;
use ytferry_operations::files::{FileFormat, FilesSpec};
use ytferry_operations::spec::{OneOrMany, Settings};

use crate::local;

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

pub fn job(proxy: Option<String>) -> Job {
    Job::new(Settings { proxy, ..Settings::default() }, Default::default(), false, local::connect)
}
