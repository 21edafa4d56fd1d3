//! JSON rows: objects one after another, or in one array.
//!
//! By default this is the JSON that other tools read: UTF-8, with times, decimals and uuids as text.
//! `encode_utf8=%true` switches to a cluster's conventions.

mod decode;
mod encode;
mod plain_rows;
mod shape;
mod untyped;
mod value;

use std::sync::Arc;

use serde::Deserialize;
use ytferry_rows::text::{DateOrder, Mode, Modes, UuidMode};
use ytferry_rows::{Source, lines};
use ytferry_sdk::{Codec, Decoder, Description, Encoder, Format, Input, Part, Result, Schema, Split};

pub struct Json;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Json);

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Layout {
    #[default]
    Text,
    Pretty,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Naming {
    Named,
    Positional,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Options {
    format: Layout,
    array: bool,
    encode_utf8: bool,
    plain: bool,
    annotate_with_types: bool,
    annotate_ambiguous: bool,
    stringify_nan_and_infinity: bool,
    skip_null_values: bool,
    complex_type_mode: Option<Naming>,
    string_keyed_dict_mode: Option<Naming>,
    time_mode: Option<Mode>,
    decimal_mode: Option<Mode>,
    uuid_mode: Option<UuidMode>,
    date_order: Option<DateOrder>,
    leading_zeros: bool,
}

impl Options {
    fn modes(&self) -> Modes {
        let default = if self.encode_utf8 { Modes::BINARY } else { Modes::TEXT };
        default.with(self.time_mode, self.decimal_mode, self.uuid_mode)
    }

    /// Whether every key that starts with `$` is special, as on a cluster. Otherwise only `$attributes` is, so that
    /// keys such as `$ref` pass unchanged.
    fn reserves_dollars(&self) -> bool {
        self.encode_utf8 || self.annotate_with_types || self.annotate_ambiguous
    }

    /// Whether a key is written with one more `$` than it has.
    #[inline]
    fn escapes(&self, key: &[u8]) -> bool {
        key.starts_with(b"$")
            && !self.plain
            && (self.reserves_dollars() || key.iter().skip_while(|byte| **byte == b'$').eq(b"attributes"))
    }
}

impl Codec for Json {
    fn describe(&self) -> Vec<Description> {
        vec![
            Description::new("json", "an object for each row: one on a line, or all in one array")
                .option("array", "write one array; both layouts are always read")
                .option("format", "text (default) or pretty")
                .option("encode_utf8", "a cluster's conventions: a character for each byte, and binary modes")
                .option("annotate_with_types", "write every scalar as {\"$type\": .., \"$value\": ..}")
                .option("annotate_ambiguous", "do so only for values of untyped columns that would read back changed")
                .option("stringify_nan_and_infinity", "write \"nan\", \"inf\" and \"-inf\" instead of failing")
                .option("skip_null_values", "leave out the nulls of declared columns")
                .option("plain", "give keys that start with $ no meaning")
                .option("complex_type_mode", "structs and variants: named (default) or positional")
                .option("string_keyed_dict_mode", "dicts with string keys: positional (default) or named")
                .option("time_mode", "text (default) or binary")
                .option("decimal_mode", "text (default) or binary")
                .option("uuid_mode", "text (default), text_yt, text_yql or binary")
                .option("date_order", "dmy or mdy, for dates such as 01/02/2024")
                .option("leading_zeros", "read \"007\" and \"+7\" into a column of numbers"),
        ]
    }

    fn decoder(&self, format: &Format, schema: &Schema, part: Part) -> Result<Box<dyn Decoder>> {
        let (line, _) = lines::read_context(part.split.as_ref());
        Ok(Box::new(decode::JsonDecoder::new(format.options()?, schema, line)))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::JsonEncoder::new(format.options()?, schema)?))
    }

    fn infer_schema(&self, format: &Format, input: Arc<dyn Input>) -> Result<Schema> {
        let options: Options = format.options()?;
        let source =
            if options.annotate_with_types || options.annotate_ambiguous { Source::Yson } else { Source::Json };
        ytferry_rows::infer_schema(decode::JsonDecoder::new(options, &Schema::schemaless(), 1), &*input, source)
    }

    fn splits(&self, _: &Format, input: Arc<dyn Input>, target_bytes: u64) -> Result<Vec<Split>> {
        // Inside a value, a comma would stand between the braces.
        lines::splits(&*input, (0, 1), target_bytes, &[], |block| {
            let starts = memchr::memmem::find_iter(block, b"\n{");
            starts.into_iter().find(|&newline| block[..newline].trim_ascii_end().ends_with(b"}")).map(|at| at + 1)
        })
    }
}
