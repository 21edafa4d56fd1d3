//! Skiff, YTsaurus's schemaful binary format.
//!
//! The bytes do not describe themselves. A [`Wire`] schema does, which is either derived from the table's schema or
//! given as `table_skiff_schemas`. The two schemas are matched once, into a plan that both directions follow.

mod decode;
mod encode;
mod layout;
mod pieces;
mod plan;
mod reader;
mod scalars;
mod schema;
mod writer;

use std::sync::Arc;

use ytferry_sdk::yson::{Map, Node};
use ytferry_sdk::{Codec, Decoder, Description, Encoder, Fault, Format, Input, Part, Result, Schema};

pub use encode::SkiffEncoder;
pub use schema::Wire;

pub struct Skiff;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Skiff);

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Options {
    table_skiff_schemas: Option<Vec<Node>>,
    skiff_schema_registry: Map,
}

/// The wire schema that the format names, if it names one.
fn explicit_wire(format: &Format) -> Result<Option<Wire>> {
    let options: Options = format.options()?;
    match options.table_skiff_schemas.as_deref() {
        None => Ok(None),
        Some([root]) => Wire::from_node(root, &options.skiff_schema_registry).map(Some),
        Some(_) => Err(Fault::options("table_skiff_schemas must hold exactly one schema")),
    }
}

fn plan(format: &Format, schema: &Schema) -> Result<plan::Plan> {
    plan::Plan::new(&explicit_wire(format)?.unwrap_or_else(|| Wire::of_table(schema)), schema)
}

impl Codec for Skiff {
    fn describe(&self) -> Vec<Description> {
        vec![
            Description::new("skiff", "YTsaurus's schemaful binary format")
                .option("table_skiff_schemas", "a list of one wire schema; by default it follows the table's schema")
                .option("skiff_schema_registry", "the parts that a wire schema refers to as \"$name\""),
        ]
    }

    fn decoder(&self, format: &Format, schema: &Schema, _: Part) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(decode::SkiffDecoder::new(plan(format, schema)?, schema)))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(SkiffEncoder::new(format, schema)?))
    }

    fn infer_schema(&self, format: &Format, _: Arc<dyn Input>) -> Result<Schema> {
        let needed = "Skiff does not describe itself: give a schema, or table_skiff_schemas among the format's options";
        explicit_wire(format)?.ok_or_else(|| Fault::options(needed))?.to_table_schema()
    }
}
