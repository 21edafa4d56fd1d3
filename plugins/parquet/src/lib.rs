//! Parquet, by way of Arrow. A file is read a row group at a time, through reads at offsets.

mod decode;
mod encode;

use std::sync::Arc;

use serde::Deserialize;
use ytferry_arrow::{Flavor, table_schema};
use ytferry_sdk::{Codec, Decoder, Description, Encoder, Format, Input, Part, Result, Schema, Split};

pub struct Parquet;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Parquet);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Compression {
    None,
    #[default]
    Snappy,
    Zstd,
    Gzip,
    Lz4,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    compression: Compression,
    row_group_rows: Option<std::num::NonZeroUsize>,
}

impl Codec for Parquet {
    fn describe(&self) -> Vec<Description> {
        vec![
            Description::new("parquet", "Apache Parquet")
                .option("compression", "of the pages: snappy (default), zstd, gzip, lz4 or none")
                .option("row_group_rows", "the most rows in a row group, which also ends at 16 MiB")
                .random_access(),
        ]
    }

    fn decoder(&self, format: &Format, schema: &Schema, part: Part) -> Result<Box<dyn Decoder>> {
        format.options::<Options>()?;
        Ok(Box::new(decode::ParquetDecoder::new(schema, part)?))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::ParquetEncoder::new(&format.options()?, schema)?))
    }

    fn infer_schema(&self, _: &Format, input: Arc<dyn Input>) -> Result<Schema> {
        table_schema(decode::read_footer(&input)?.schema(), Flavor::Parquet)
    }

    fn splits(&self, _: &Format, input: Arc<dyn Input>, target_bytes: u64) -> Result<Vec<Split>> {
        decode::splits(&input, target_bytes)
    }
}
