//! `split`: labels each row with the table that it belongs in.

use serde::Deserialize;
use ytferry_sdk::{Cell, Description, Fault, Plan, Primitive, Result, Setup, Transform, Transformer, by_row};

use crate::convert::{Conversion, Scratch, is_time};

pub struct Split;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Period {
    Year,
    Month,
    Day,
    Hour,
}

impl Period {
    /// Cuts `2024-01-31T09:30:00Z` short. A year may have a sign, and more than four digits.
    fn start_of(self, moment: &str) -> &str {
        let mut ends = moment.match_indices(['-', 'T', ':']).filter(|(at, _)| *at > 0);
        ends.nth(self as usize).map_or(moment, |(end, _)| &moment[..end])
    }
}

#[derive(Deserialize)]
struct Options {
    column: String,
    period: Option<Period>,
    null_table: Option<String>,
}

impl Transform for Split {
    fn describe(&self) -> Description {
        Description::new("split", "Sends each row to a table named after a column's value, or after its period in UTC")
            .option("column", "the value, or the time")
            .option("period", "year, month, day or hour, for a column of a date or time type")
            .option("null_table", "the table for nulls and empty strings, which are otherwise bad rows")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let Options { column, period, null_table } = setup.options.parse()?;
        let ty = setup.column_type(&column)?;
        if ty.is_composite() || period.is_some() && !is_time(&ty) {
            let wanted = if period.is_some() { "a date or a time; `cast` it first" } else { "a scalar" };
            return Err(Fault::options(format!("its type is {ty}, and splitting needs {wanted}")).in_column(&column));
        }
        let to_text = Conversion::new(&ty, &ytferry_sdk::Type::optional(Primitive::Utf8))?;
        let mut scratch = Scratch::default();
        by_row(Plan { reads: vec![column.clone()], labels: true, ..Plan::default() }, move |columns, row, output| {
            match to_text.apply(columns[0].get(row), &mut scratch).map_err(|fault| fault.in_column(&column))? {
                Cell::String(text) if !text.is_empty() => {
                    let text = str::from_utf8(text).map_err(Fault::data)?;
                    output.label(period.map_or(text, |period| period.start_of(text)));
                }
                _ => output.label(null_table.as_ref().ok_or_else(|| {
                    Fault::data("it is null or empty, and no `null_table` is given").in_column(&column)
                })?),
            }
            output.end_row();
            Ok(())
        })
    }
}
