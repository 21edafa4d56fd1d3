//! YTsaurus's two tab-separated formats, which escape and never quote: `dsv` has `key=value` fields, and
//! `schemaful_dsv` has bare values in a fixed order.

mod decode;
mod encode;

use std::sync::Arc;

use serde::Deserialize;
use ytferry_rows::lines::{self, Mark};
use ytferry_rows::text::{Form, Mode, Modes, UuidMode};
use ytferry_sdk::schema::Column;
use ytferry_sdk::{
    Codec, Decoder, Description, Encoder, Fault, Format, Input, Part, Primitive, Result, Schema, Split, Type,
};

pub struct Dsv;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Dsv);

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Missing {
    #[default]
    Fail,
    SkipRow,
    PrintSentinel,
}

#[derive(Deserialize)]
#[serde(default)]
struct Options {
    field_separator: Mark,
    record_separator: Mark,
    key_value_separator: Mark,
    escaping_symbol: Mark,
    enable_escaping: bool,
    line_prefix: Option<String>,
    columns: Option<Vec<String>>,
    missing_value_mode: Missing,
    missing_value_sentinel: String,
    enable_column_names_header: bool,
    time_mode: Option<Mode>,
    decimal_mode: Option<Mode>,
    uuid_mode: Option<UuidMode>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            field_separator: Mark(b'\t'),
            record_separator: Mark(b'\n'),
            key_value_separator: Mark(b'='),
            escaping_symbol: Mark(b'\\'),
            enable_escaping: true,
            line_prefix: None,
            columns: None,
            missing_value_mode: Missing::Fail,
            missing_value_sentinel: String::new(),
            enable_column_names_header: false,
            time_mode: None,
            decimal_mode: None,
            uuid_mode: None,
        }
    }
}

impl Options {
    fn read(format: &Format) -> Result<Self> {
        let options: Self = format.options()?;
        let mut marks =
            [options.field_separator, options.record_separator, options.key_value_separator, options.escaping_symbol]
                .map(|mark| mark.0);
        marks.sort_unstable();
        if marks.windows(2).any(|pair| pair[0] == pair[1]) || marks.iter().any(u8::is_ascii_alphanumeric) {
            return Err(Fault::options(
                "the separators and the escaping symbol must differ, and not be letters or digits",
            ));
        }
        if format.name == "dsv" && options.columns.is_some() {
            return Err(Fault::options("`columns` is an option of schemaful_dsv"));
        }
        Ok(options)
    }

    /// The order of a schemaful record's values; `None` for plain DSV.
    fn order(&self, format: &Format, schema: &Schema) -> Result<Option<Vec<Vec<u8>>>> {
        match &self.columns {
            _ if format.name == "dsv" => Ok(None),
            Some(names) => match names.iter().find(|name| schema.strict && schema.position(name).is_none()) {
                Some(unknown) => Err(Fault::options(schema.unknown_column(unknown))),
                None => Ok(Some(names.iter().map(|name| name.clone().into_bytes()).collect())),
            },
            None if schema.strict && !schema.columns.is_empty() => {
                Ok(Some(schema.columns.iter().map(|column| column.name.to_vec()).collect()))
            }
            None => Err(Fault::options("without a strict schema it needs columns, as in <columns=[a;b]>schemaful_dsv")),
        }
    }

    /// A value without a declared type reads as a string.
    fn form(&self, ty: &Type) -> Form {
        match ty.non_null() {
            Type::Primitive(Primitive::Yson) => Form::Bytes(Primitive::String),
            _ => Form::new(ty, Modes::BINARY.with(self.time_mode, self.decimal_mode, self.uuid_mode)),
        }
    }

    /// Whether the byte after `before` is escaped.
    #[inline]
    fn escapes_next(&self, before: &[u8]) -> bool {
        self.enable_escaping && before.iter().rev().take_while(|byte| **byte == self.escaping_symbol.0).count() % 2 == 1
    }

    /// The first `mark` that is not escaped.
    #[inline]
    fn find(&self, Mark(mark): Mark, bytes: &[u8]) -> Option<usize> {
        let mut at = 0;
        loop {
            at += lines::find_any(&bytes[at..], [mark; 3]);
            if at == bytes.len() || !self.escapes_next(&bytes[..at]) {
                return (at < bytes.len()).then_some(at);
            }
            at += 1;
        }
    }
}

impl Codec for Dsv {
    fn describe(&self) -> Vec<Description> {
        let common = |description: Description| {
            description
                .option("field_separator", "a tab by default")
                .option("record_separator", "a newline by default")
                .option("escaping_symbol", "a backslash by default")
                .option("enable_escaping", "%true by default")
                .option("time_mode", "binary (default) or text")
                .option("decimal_mode", "binary (default) or text")
                .option("uuid_mode", "binary (default), text, text_yt or text_yql")
        };
        vec![
            common(Description::new("dsv", "key=value fields, a row on a line"))
                .option("key_value_separator", "= by default")
                .option("line_prefix", "a first field that every line has, such as tskv"),
            common(Description::new("schemaful_dsv", "bare values in a fixed order, a row on a line"))
                .option("columns", "their names; by default those of a strict schema")
                .option("missing_value_mode", "what a null does: fail (default), skip_row or print_sentinel")
                .option("missing_value_sentinel", "what print_sentinel prints, and reads as null")
                .option("enable_column_names_header", "the first line has the names"),
        ]
    }

    fn decoder(&self, format: &Format, schema: &Schema, part: Part) -> Result<Box<dyn Decoder>> {
        let options = Options::read(format)?;
        let order = options.order(format, schema)?;
        Ok(Box::new(decode::DsvDecoder::new(options, order, schema, lines::read_context(part.split.as_ref()))))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        let options = Options::read(format)?;
        let order = options.order(format, schema)?;
        Ok(Box::new(encode::DsvEncoder::new(options, order, schema)))
    }

    fn infer_schema(&self, format: &Format, _: Arc<dyn Input>) -> Result<Schema> {
        let Some(names) = Options::read(format)?.order(format, &Schema::schemaless())? else {
            return Ok(Schema::schemaless());
        };
        let schema = Schema::strict(
            names.into_iter().map(|name| Column::new(name, Type::optional(Primitive::String))).collect(),
        );
        schema.validate().map(|()| schema).map_err(Fault::options)
    }

    fn splits(&self, format: &Format, input: Arc<dyn Input>, target_bytes: u64) -> Result<Vec<Split>> {
        let options = Options::read(format)?;
        let (head, _) = lines::sample(&*input, 1 << 16)?;
        let Some(first_end) = options.find(Mark(b'\n'), &head).filter(|_| options.record_separator.0 == b'\n') else {
            return Ok(Vec::new());
        };
        let has_crlf = head[..first_end].ends_with(b"\r");
        lines::splits(&*input, (0, 1), target_bytes, &[has_crlf.into()], |block| {
            let is_plain = |&at: &usize| at > 0 && block[at - 1] != options.escaping_symbol.0;
            memchr::memchr_iter(b'\n', block).find(is_plain).map(|at| at + 1)
        })
    }
}
