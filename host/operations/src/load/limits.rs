//! What a destination refuses in a row. It is checked here, where the row still has its place in the source.

use std::sync::Arc;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use ytferry_engine::Result;
use ytferry_engine::pipeline::{Culprit, Disclosure, Step};
use ytferry_model::MAX_ROW_BYTES;
use ytferry_model::batch::{
    self, Batch, Cell, Column, Description, Fault, Kind, Options, Plan, Setup, Strings, Transform, Transformed,
    Transformer, Values,
};
use ytferry_model::schema::{Primitive, Schema, Type};

use super::LoadSpec;

const STUB: &str = "BigStringValueStub";
const JSON_STUB: &str = "\"BigStringValueStub\"";
const MAX_KEY_BYTES: usize = 16 << 10;
/// One of the report's `counts`.
pub const DISCARDED_VALUES: &str = "discarded_large_values";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Limits {
    rows: Schema,
    rules: Vec<Rule>,
    max_value_bytes: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Rule {
    /// In the rows' schema.
    position: usize,
    is_key: bool,
    is_required: bool,
    /// What stands in for an oversized value.
    stub: Option<String>,
}

impl Limits {
    pub fn new(spec: &LoadSpec, rows: &Schema, key: &[String]) -> Self {
        let rules = rows.columns.iter().enumerate().map(|(position, column)| {
            let is_key = key.iter().any(|name| column.name == name.as_str());
            let stub = match column.ty.non_null() {
                Type::Primitive(Primitive::String | Primitive::Utf8 | Primitive::Yson) => Some(STUB),
                Type::Primitive(Primitive::Json) => Some(JSON_STUB),
                _ => None,
            };
            Rule {
                position,
                is_key,
                is_required: false,
                stub: stub.filter(|_| spec.discard_large_values && !is_key).map(str::to_owned),
            }
        });
        Self { rows: rows.clone(), rules: rules.collect(), max_value_bytes: spec.max_value_bytes as usize }
    }

    /// Also refuses nulls in the columns that `table` requires.
    #[must_use]
    pub fn within(mut self, table: &Schema) -> Self {
        for (rule, column) in self.rules.iter_mut().zip(&self.rows.columns) {
            let is_required = table.column(&column.name).is_some_and(|there| !there.ty.is_nullable());
            rule.is_required = is_required && column.ty.is_nullable();
        }
        self
    }

    /// Whether any row that could be decoded might break them.
    pub fn can_be_broken(&self) -> bool {
        self.max_value_bytes < MAX_ROW_BYTES || self.rules.iter().any(|rule| rule.is_key || rule.is_required)
    }

    /// The last step of a pipeline. It changes nothing, and finds the bad rows.
    pub fn step(&self) -> Result<Step> {
        let culprit = Culprit { name: "the destination".into(), disclosure: Disclosure::AllButValues };
        let setup = Setup { options: Options::default(), secrets: Vec::new(), schema: self.rows.clone() };
        Step::plan(culprit.clone(), Arc::new(self.clone()), setup).map_err(|fault| culprit.error(fault))
    }

    /// Replaces the oversized values of rows that have passed the step, and gives their number.
    pub fn stub(&self, batch: &mut Batch) -> u64 {
        let mut count = 0;
        for rule in &self.rules {
            let column = &mut batch.columns[rule.position];
            let Some(stub) = rule.stub.as_ref().filter(|_| self.oversized(column).next().is_some()) else { continue };
            let mut stubbed = Column::new(column.kind());
            for cell in column.iter() {
                let is_large =
                    matches!(cell, Cell::String(bytes) | Cell::Yson(bytes) if bytes.len() > self.max_value_bytes);
                count += u64::from(is_large);
                // Both cells are of a kind that the column takes.
                let _ = stubbed.push(if is_large { Cell::String(stub.as_bytes()) } else { cell });
            }
            *column = stubbed;
        }
        count
    }

    /// Each oversized value's row and length.
    fn oversized<'a>(&self, column: &'a Column) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let limit = self.max_value_bytes;
        let lengths = strings(column).filter(|strings| strings.data.len() > limit).into_iter().flat_map(Strings::iter);
        lengths.map(<[u8]>::len).enumerate().filter(move |(row, length)| *length > limit && !column.is_null(*row))
    }

    /// Those of the columns that the step has to see.
    fn checked(&self) -> Vec<Rule> {
        let has_length =
            |rule: &Rule| matches!(Kind::of(&self.rows.columns[rule.position].ty), Kind::String | Kind::Yson);
        self.rules
            .iter()
            .filter(|rule| rule.is_key || rule.is_required || has_length(rule) && rule.stub.is_none())
            .cloned()
            .collect()
    }

    fn faults(&self, rules: &[Rule], rows: usize, columns: &[Column]) -> Vec<Fault> {
        let (mut faults, mut key_bytes) = (Vec::new(), vec![0; rows]);
        for (rule, column) in rules.iter().zip(columns) {
            let name = &self.rows.columns[rule.position].name;
            let mut refuse = |row, reason: String| faults.push(Fault::data(reason).in_column(name).in_row(row));
            for (row, cell) in column.iter().enumerate().take(if rule.is_key || rule.is_required { rows } else { 0 }) {
                match cell {
                    Cell::Null if rule.is_key => refuse(row, "a key cannot be null or left out".into()),
                    Cell::Null => refuse(row, "the table requires a value".into()),
                    Cell::Double(value) if rule.is_key && value.is_nan() => refuse(row, "a key cannot be NaN".into()),
                    Cell::String(bytes) if rule.is_key => {
                        key_bytes[row] += bytes.len();
                        if key_bytes[row] >= MAX_KEY_BYTES {
                            refuse(row, format!("the key has {} bytes, and must stay under 16 KiB", key_bytes[row]));
                        }
                    }
                    _ => {}
                }
            }
            for (row, length) in self.oversized(column) {
                let limit = ByteSize(self.max_value_bytes as u64);
                let remedy = match self.rows.columns[rule.position].ty.is_composite() || rule.is_key {
                    true => "no stub can stand in for it",
                    false => "`discard_large_values = %true` puts a stub in its place",
                };
                refuse(row, format!("the value has {length} bytes, over the limit of {limit}; {remedy}"));
            }
        }
        faults
    }
}

fn strings(column: &Column) -> Option<&Strings> {
    if let Values::String(strings) | Values::Yson(strings) = &column.values { Some(strings) } else { None }
}

impl Transform for Limits {
    fn describe(&self) -> Description {
        Description::new("limits", "Finds the rows that the destination would refuse")
    }

    fn open(&self, _: &Setup) -> batch::Result<(Plan, Box<dyn Transformer>)> {
        let (limits, rules) = (self.clone(), self.checked());
        let reads = rules.iter().map(|rule| self.rows.columns[rule.position].name.to_string()).collect();
        let apply = move |rows, columns: Vec<Column>| {
            Ok(Transformed { faults: limits.faults(&rules, rows, &columns), ..Transformed::default() })
        };
        Ok((Plan { reads, ..Plan::default() }, Box::new(apply)))
    }
}
