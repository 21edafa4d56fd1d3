//! YSON rows: a list fragment of maps.
//!
//! The decoder has no mode. It reads binary, text and any mixture, with composites named or by position.

mod binary_rows;
mod decoder;
mod encoder;
mod general_rows;
mod structs;

use std::sync::Arc;

use serde::Deserialize;
use ytferry_rows::Source;
use ytferry_sdk::schema::cell::Spelling;
use ytferry_sdk::{Codec, Decoder, Description, Encoder, Format, Input, Part, Result, Schema, yson};

pub struct Yson;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Yson);

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    Named,
    Positional,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    format: yson::Format,
    complex_type_mode: Option<Mode>,
    string_keyed_dict_mode: Option<Mode>,
    skip_null_values: bool,
}

impl Options {
    fn spelling(&self) -> Spelling {
        Spelling {
            named_structs: self.complex_type_mode != Some(Mode::Positional),
            named_dicts: self.string_keyed_dict_mode == Some(Mode::Named),
        }
    }
}

impl Codec for Yson {
    fn describe(&self) -> Vec<Description> {
        vec![
            Description::new(
                "yson",
                "YTsaurus's own format; every spelling is read, and the options say which to write",
            )
            .option("format", "binary (default), text or pretty")
            .option("complex_type_mode", "structs and variants: named (default) or positional")
            .option("string_keyed_dict_mode", "dicts with string keys: positional (default) or named")
            .option("skip_null_values", "leave out the nulls of declared columns"),
        ]
    }

    fn decoder(&self, format: &Format, schema: &Schema, _: Part) -> Result<Box<dyn Decoder>> {
        format.options::<Options>()?;
        Ok(Box::new(decoder::YsonDecoder::new(schema)))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encoder::YsonEncoder::new(&format.options()?, schema)))
    }

    fn infer_schema(&self, _: &Format, input: Arc<dyn Input>) -> Result<Schema> {
        ytferry_rows::infer_schema(decoder::YsonDecoder::new(&Schema::schemaless()), &*input, Source::Yson)
    }
}
