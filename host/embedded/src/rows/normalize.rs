//! Turning a row in any spelling into a canonical one, or saying what is wrong with it.

use std::collections::HashMap;
use std::ops::Range;

use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::cell::{Respeller, Spelling, convert_number};
use ytferry_model::schema::{Column, Physical, Primitive, Schema, Type};
use ytferry_model::yson::{Event, Kind, Parser};
use ytferry_model::{BStr, ByteSlice};

use crate::error::{Error, Result, bail, error};
use crate::formats::ValueModes;
use crate::query::Expression;
use crate::records::murmur2;

/// What becomes of a value column that a row does not have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Absent {
    Null,
    LeftOut,
}

/// Tells apart the schemas whose canonical rows have other columns, or have them in another order.
pub(crate) fn layout_of(schema: &Schema) -> u32 {
    let mut names = Vec::new();
    schema.columns.iter().for_each(|column| wire::write_key(&mut names, &column.name));
    murmur2(&names)
}

pub(crate) struct Normalizer<'a> {
    schema: &'a Schema,
    modes: ValueModes,
    indexes: HashMap<&'a [u8], usize>,
    /// The schema columns of the last row, in the order that they came in.
    last_order: Vec<usize>,
    expressions: Vec<Option<Result<Expression>>>,
    /// Where in `values` each schema column of the current row lies.
    spans: Vec<Option<Range<usize>>>,
    values: Vec<u8>,
    undeclared: Vec<u8>,
}

impl<'a> Normalizer<'a> {
    pub fn new(schema: &'a Schema, modes: ValueModes) -> Self {
        let columns = &schema.columns;
        Self {
            schema,
            modes,
            indexes: columns.iter().map(|column| column.name.as_slice()).zip(0..).collect(),
            last_order: (0..columns.len()).collect(),
            expressions: columns.iter().map(|it| it.is_computed().then(|| Expression::of(schema, it))).collect(),
            spans: vec![None; columns.len()],
            values: Vec::new(),
            undeclared: Vec::new(),
        }
    }

    /// One for rows that come out of chunks.
    pub fn of_stored(schema: &'a Schema) -> Self {
        Self::new(schema, ValueModes::stored())
    }

    /// Appends a stored row of any table to `out`, with its columns as this schema has them. Types are not checked.
    pub fn arrange(&mut self, row: &[u8], absent: Absent, out: &mut Vec<u8>) -> Result<()> {
        if self.read_canonical(row, 0).is_none() {
            self.read(row)?;
        }
        self.assemble(absent, out)
    }

    /// Takes in one item of a list fragment, and tells whether it is a row rather than the one allowed control row.
    pub fn read(&mut self, item: &[u8]) -> Result<bool> {
        let mut parser = Parser::new(item, Kind::Node);
        match parser.event()? {
            Event::BeginMap => self.clear(),
            Event::BeginAttributes => return check_control_row(parser).map(|()| false),
            other => bail!("Invalid row format: expected a map, found {}", other.kind()),
        }
        while let Event::Key(name) = parser.event()? {
            self.read_cell(name.as_bstr(), &mut parser)?;
        }
        Ok(true)
    }

    /// A faster [`Self::read`] for a row in canonical YSON at `at`, which takes values as they are. Gives its end.
    pub fn read_canonical(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        self.clear();
        let (start, mut place) = (at, 0);
        let mut at = wire::expect(bytes, at, b'{')?;
        while *bytes.get(at)? != b'}' {
            let (name, end) = wire::read_string(bytes, at)?;
            let value = wire::expect(bytes, end, b'=')?;
            let end = wire::expect(bytes, wire::skip(bytes, value)?, b';')?;
            let expected = self.last_order.get(place).copied().filter(|&index| self.schema.columns[index].name == name);
            match expected.or_else(|| self.indexes.get(name).copied()) {
                Some(index) if self.spans[index].is_none() => {
                    (self.spans[index], self.last_order[place]) = (Some(value - start..end - 1 - start), index);
                    place += 1;
                }
                None if !self.schema.strict => self.undeclared.extend_from_slice(&bytes[at..end]),
                _ => return None,
            }
            at = end;
        }
        self.values.extend_from_slice(&bytes[start..at]);
        Some(at + 1)
    }

    fn clear(&mut self) {
        self.spans.fill(None);
        self.values.clear();
        self.undeclared.clear();
    }

    /// Each schema column, and whether the row that was read has it.
    pub fn columns(&self) -> impl Iterator<Item = (&Column, bool)> {
        self.schema.columns.iter().zip(self.spans.iter().map(Option::is_some))
    }

    /// Appends the canonical form of the row that was read to `out`.
    pub fn assemble(&self, absent: Absent, out: &mut Vec<u8>) -> Result<()> {
        let cell_at = |index: usize| {
            let cell = self.spans[index].as_ref().and_then(|span| wire::read_cell(&self.values, span.start));
            cell.map_or(Cell::Null, |(cell, _)| cell)
        };
        out.push(b'{');
        for ((column, span), expression) in self.schema.columns.iter().zip(&self.spans).zip(&self.expressions) {
            if span.is_none() && absent == Absent::LeftOut && column.sort_order.is_none() {
                continue;
            }
            wire::write_key(out, &column.name);
            match (span, expression) {
                (Some(span), _) => out.extend_from_slice(&self.values[span.clone()]),
                (None, Some(Ok(expression))) => wire::write_cell(out, Cell::Uint64(expression.evaluate(cell_at))),
                (None, Some(Err(error))) => return Err(error.clone()),
                (None, None) if column.ty.is_nullable() => out.push(b'#'),
                (None, None) => bail!(SCHEMA_VIOLATION, "Required column {:?} cannot have \"null\" value", column.name),
            }
            out.push(b';');
        }
        out.extend_from_slice(&self.undeclared);
        out.extend_from_slice(b"};");
        Ok(())
    }

    fn read_cell(&mut self, name: &BStr, parser: &mut Parser) -> Result<()> {
        let respeller = Respeller { from: Some(self.modes.spelling), to: Spelling::POSITIONAL, convert_numbers: false };
        let first = parser.event()?;
        if first == Event::BeginAttributes {
            bail!("Table values cannot have top-level attributes, as in column {name:?}");
        }
        let Some(&index) = self.indexes.get(name.as_bytes()) else {
            if self.schema.strict {
                bail!(SCHEMA_VIOLATION, "Unknown column {name:?} in strict schema");
            }
            wire::write_key(&mut self.undeclared, name);
            respeller.value_from(&Primitive::Yson.into(), first, parser, &mut self.undeclared)?;
            self.undeclared.push(b';');
            return Ok(());
        };
        let ty = &self.schema.columns[index].ty;
        let first = match first {
            Event::Scalar(scalar) if self.converts_to(ty) => Event::Scalar(convert_number(ty.physical(), scalar)),
            other => other,
        };
        let start = self.values.len();
        let written = if self.modes.text.affects(ty) {
            let value = parser.node_from(first)?;
            self.modes.text.parse(ty, value).and_then(|binary| Ok(respeller.value(ty, &binary, &mut self.values)?))
        } else {
            respeller.value_from(ty, first, parser, &mut self.values).map_err(Error::from)
        };
        written.map_err(|cause| error!(SCHEMA_VIOLATION, "Error validating column {name:?}").caused_by(cause))?;
        match self.spans[index].replace(start..self.values.len()) {
            Some(_) => bail!(SCHEMA_VIOLATION, "Duplicate column {name:?} in a row"),
            None => Ok(()),
        }
    }

    fn converts_to(&self, ty: &Type) -> bool {
        match ty.physical() {
            Physical::Double => self.modes.integers_become_doubles,
            _ => self.modes.integers_change_sign,
        }
    }

    /// Why the checker refused a normalised row at the column whose name stands at `at`.
    pub fn explain(&self, row: &[u8], at: usize) -> Error {
        let name = wire::read_string(row, at).map(|(name, _)| name).unwrap_or_default().as_bstr();
        let fault = match self.schema.column(name) {
            Some(column) if column.sort_order.is_some() => "holds a value that cannot be part of a key",
            Some(_) => "holds a json value that is not valid JSON",
            None => "is repeated in its row, has no name of 1 to 256 bytes, or is one of over 32768",
        };
        error!(SCHEMA_VIOLATION, "Column {name:?} {fault}")
    }
}

fn check_control_row(mut parser: Parser) -> Result<()> {
    let attributes = parser.pairs()?;
    if !parser.node()?.is_entity() || attributes.len() != 1 {
        bail!("Invalid control row: expected an entity with one attribute");
    }
    match attributes.get("table_index").map(|index| index.as_i64()) {
        Some(Some(0)) => Ok(()),
        Some(_) => bail!("Invalid table index: there is one output table"),
        None => bail!("Control attributes are not supported"),
    }
}
