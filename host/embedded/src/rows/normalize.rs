//! Turning a row in any spelling into a canonical one, or saying what is wrong with it.

use std::collections::HashMap;
use std::ops::Range;

use ytferry_model::batch::wire;
use ytferry_model::schema::cell::{Respeller, Spelling, convert_number};
use ytferry_model::schema::{Physical, Primitive, Schema, Type};
use ytferry_model::yson::{Event, Kind, Parser};
use ytferry_model::{BStr, ByteSlice};

use crate::error::{Error, Result, bail, error};
use crate::formats::ValueModes;

pub(super) struct Normalizer<'a> {
    schema: &'a Schema,
    modes: ValueModes,
    indexes: HashMap<&'a [u8], usize>,
    /// Where in `values` each schema column of the current row lies.
    spans: Vec<Option<Range<usize>>>,
    values: Vec<u8>,
    undeclared: Vec<u8>,
}

impl<'a> Normalizer<'a> {
    pub fn new(schema: &'a Schema, modes: ValueModes) -> Self {
        let indexes = schema.columns.iter().map(|column| column.name.as_slice()).zip(0..).collect();
        let spans = vec![None; schema.columns.len()];
        Self { schema, modes, indexes, spans, values: Vec::new(), undeclared: Vec::new() }
    }

    /// Appends the canonical form of one item of a list fragment to `out`. The one allowed control row adds nothing.
    pub fn normalize(&mut self, item: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut parser = Parser::new(item, Kind::Node);
        match parser.event()? {
            Event::BeginMap => {}
            Event::BeginAttributes => return check_control_row(parser),
            other => bail!("Invalid row format: expected a map, found {}", other.kind()),
        }
        self.values.clear();
        self.undeclared.clear();
        while let Event::Key(name) = parser.event()? {
            self.read_cell(name.as_bstr(), &mut parser)?;
        }
        out.push(b'{');
        for (column, span) in self.schema.columns.iter().zip(&mut self.spans) {
            wire::write_key(out, &column.name);
            match span.take() {
                Some(span) => out.extend_from_slice(&self.values[span]),
                None if column.is_computed() => return Err(Error::unsupported("computing a column's `expression`")),
                None if column.ty.is_nullable() => out.push(b'#'),
                None => bail!(SCHEMA_VIOLATION, "Required column {:?} cannot have \"null\" value", column.name),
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
