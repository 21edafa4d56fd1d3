//! CSV and TSV, as people and spreadsheets save them.
//!
//! A [survey](survey) of the head of the input finds the delimiter, the header and each column's habits. Inference,
//! cutting and decoding all start from it, so they agree.

mod decode;
mod encode;
mod evidence;
mod plain_rows;
mod record;
mod survey;

use std::sync::Arc;

use serde::Deserialize;
use ytferry_rows::lines::{self, Mark};
use ytferry_rows::text::{DateOrder, DecimalMark, Mode, Modes, UuidMode};
use ytferry_sdk::schema::Column;
use ytferry_sdk::{Codec, Decoder, Description, Encoder, Fault, Format, Input, Part, Result, Schema, Split, Type};

use survey::{SURVEY_BYTES, Survey};

const MOST_WARNINGS: usize = 10;

pub struct Csv;

#[cfg(feature = "component")]
ytferry_sdk::export_codec!(Csv);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Options {
    delimiter: Option<Mark>,
    quoting: Option<bool>,
    header: Option<bool>,
    skip_lines: Option<usize>,
    skip_after_header: Option<usize>,
    columns: Option<Vec<String>>,
    null_values: Vec<String>,
    keep_blank_rows: bool,
    decimal_separator: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    leading_zeros: Option<bool>,
    time_mode: Option<Mode>,
    uuid_mode: Option<UuidMode>,
    /// The delimiter of the format's name, which a file may contradict.
    #[serde(skip)]
    usual_delimiter: u8,
}

impl Options {
    fn read(format: &Format) -> Result<Self> {
        let options: Self = format.options()?;
        if options.delimiter.is_some_and(|Mark(byte)| b"\"\r\n".contains(&byte)) {
            return Err(Fault::options("the delimiter cannot be a quote or a line break"));
        }
        Ok(Self { usual_delimiter: if format.name == "tsv" { b'\t' } else { b',' }, ..options })
    }

    fn modes(&self) -> Modes {
        Modes::TEXT.with(self.time_mode, None, self.uuid_mode)
    }

    #[inline]
    fn is_null(&self, text: &[u8]) -> bool {
        self.null_values.iter().any(|null| null.as_bytes() == text)
    }
}

impl Codec for Csv {
    fn describe(&self) -> Vec<Description> {
        [("csv", "comma-separated values with a header"), ("tsv", "tab-separated values with a header")]
            .map(|(name, summary)| {
                Description::new(name, summary)
                    .option("delimiter", "one character; a reader finds , ; | or a tab by itself")
                    .option("quoting", "%false makes the double quote an ordinary character")
                    .option("header", "whether the first row has the names")
                    .option("skip_lines", "the number of lines above the header")
                    .option("skip_after_header", "the number of lines between the header and the data, such as units")
                    .option("columns", "the columns to write, or the names of those to read")
                    .option("null_values", "texts that mean null besides the empty field, such as [NA; NULL]")
                    .option("keep_blank_rows", "a row of only delimiters is a row of nulls")
                    .option("decimal_separator", "\".\" or \",\", for reading")
                    .option("date_order", "dmy or mdy, for dates such as 01/02/2024")
                    .option("leading_zeros", "read 007 and +7 into a column of numbers, wherever they stand")
                    .option("time_mode", "text (default) or binary")
                    .option("uuid_mode", "text (default), text_yt or text_yql")
            })
            .into()
    }

    fn decoder(&self, format: &Format, schema: &Schema, part: Part) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(decode::CsvDecoder::new(Options::read(format)?, schema, part.split.as_ref())?))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(encode::CsvEncoder::new(Options::read(format)?, schema)?))
    }

    fn infer_schema(&self, format: &Format, input: Arc<dyn Input>) -> Result<Schema> {
        let options = Options::read(format)?;
        let (head, is_whole) = lines::sample(&*input, lines::SAMPLE_BYTES)?;
        let survey = Survey::new(&options, None, &head, is_whole)?;
        let evidence =
            evidence::gather(&options, survey.dialect, &head[survey.start..], is_whole, survey.names.len(), usize::MAX);
        let first = evidence::gather(&options, survey.dialect, &head[survey.start..], is_whole, survey.names.len(), 1);
        if options.header.is_none()
            && options.skip_after_header.is_none()
            && first.iter().all(|cell| !cell.has_typed_values())
            && evidence.iter().any(|column| column.has_one_word() && column.stray_word() == Some(0))
        {
            let doubt = "this row has only words, above numbers or dates; if it is part of the header, set the format's \
                         skip_after_header to 1 or raise its skip_lines, and if it is data, set header to %true";
            return Err(Fault::options(doubt).at(format_args!("line {}", survey.line)));
        }
        let strays = evidence.iter().enumerate().filter_map(|(index, seen)| Some((index, seen.stray_word()?)));
        for (index, lines_before) in strays.take(MOST_WARNINGS) {
            ytferry_sdk::log!(
                "column {:?} is read as text, since line {} has no number or date in it; see the format's null_values",
                survey.name(index),
                survey.line + lines_before
            );
        }
        // Spreadsheets save empty columns to the right of the table.
        let used = survey
            .names
            .iter()
            .zip(&evidence)
            .enumerate()
            .filter(|(_, (name, seen))| !name.is_empty() || !seen.is_empty());
        let columns = used.map(|(index, (_, seen))| Column::new(survey.name(index), Type::optional(seen.primitive())));
        let schema = Schema::strict(columns.collect());
        schema.validate().map(|()| schema).map_err(|error| Fault::data(format!("in the header, {error}")))
    }

    fn splits(&self, format: &Format, input: Arc<dyn Input>, target_bytes: u64) -> Result<Vec<Split>> {
        if input.size() <= target_bytes {
            return Ok(Vec::new());
        }
        let (head, is_whole) = lines::sample(&*input, SURVEY_BYTES + 1)?;
        // A survey that needs a schema is left to the one decoder that then reads it all.
        let Some(survey) = Survey::new(&Options::read(format)?, None, &head, is_whole).ok().filter(|it| it.is_certain)
        else {
            return Ok(Vec::new());
        };
        let mut quotes = record::QuoteTracker::new(survey.dialect);
        let start = (survey.start as u64, survey.line);
        lines::splits(&*input, start, target_bytes, &survey.to_bytes()?, |block| quotes.first_record_start(block))
    }
}
