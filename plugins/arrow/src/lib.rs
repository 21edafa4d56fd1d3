//! Arrow IPC, and the mapping between YTsaurus's types and Arrow's, which Parquet shares.
//!
//! [`Exporter`] turns batches into record batches, and [`Importer`] takes those of any writer back. The table's own
//! schema travels in the metadata, since several of its types have one Arrow type.

mod export;
mod import;
mod infer;
mod ipc;
mod leaf;
mod shape;

use std::sync::Arc;

use ytferry_sdk::{Codec, Decoder, Description, Encoder, Format, Input, Part, Result, Schema};

pub use export::Exporter;
pub use import::Importer;
pub use infer::table_schema;
pub use shape::Flavor;

pub struct Arrow;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Arrow);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Options {
    file: bool,
}

impl Codec for Arrow {
    fn describe(&self) -> Vec<Description> {
        vec![
            Description::new("arrow", "Arrow IPC")
                .option("file", "write the file layout (Feather) instead of a stream; both are always read"),
        ]
    }

    fn decoder(&self, format: &Format, schema: &Schema, _: Part) -> Result<Box<dyn Decoder>> {
        format.options::<Options>()?;
        Ok(Box::new(ipc::IpcDecoder::new(schema)))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(ipc::IpcEncoder::new(schema, format.options::<Options>()?.file)?))
    }

    fn infer_schema(&self, _: &Format, input: Arc<dyn Input>) -> Result<Schema> {
        ipc::read_schema(&*input)
    }
}
