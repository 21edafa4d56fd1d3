//! Reads a row in any spelling, and says what is wrong with a bad one.

use std::collections::HashSet;

use ytferry_sdk::yson::{Event, Parser, Scalar};
use ytferry_sdk::{Batch, Cell, Fault, Primitive, Result, Schema, Type, check_cell, wire};

use crate::binary_rows::{BinaryRows, TO_CANONICAL};

pub enum Item {
    Row,
    /// Such as `<row_index=10>#`, which is not data.
    Control,
}

/// Reads the parser's next item. After an error the batch may hold part of it.
pub fn read(parser: &mut Parser<'_>, schema: &Schema, names: &BinaryRows, batch: &mut Batch) -> Result<Item> {
    match parser.event().map_err(Fault::data)? {
        Event::BeginMap => {}
        Event::BeginAttributes if parser.pairs().is_ok() && parser.event() == Ok(Event::Scalar(Scalar::Entity)) => {
            return Ok(Item::Control);
        }
        Event::BeginList => return Err(Fault::data("rows are maps separated by `;`, with no [ ] around them")),
        other => return Err(Fault::data(format!("a row is a map in {{ }}, not {}", other.kind()))),
    }
    let mut other_names = HashSet::new();
    let mut node = Vec::new();
    batch.other.iter_mut().for_each(|other| other.data.push(b'{'));
    while let Event::Key(name) = parser.event().map_err(Fault::data)? {
        let fault = |message: &str| Err(Fault::data(message).in_column(&name));
        node.clear();
        match (names.position(&name), &mut batch.other) {
            (Some(index), _) if batch.columns[index].len() > batch.rows => return fault("it occurs twice in the row"),
            (Some(index), _) => {
                let cell = read_cell(parser, &schema.columns[index].ty, &mut node);
                batch.columns[index].push(cell.map_err(|fault| fault.in_column(&name))?)?;
            }
            (None, Some(_)) if !other_names.insert(name.clone()) => return fault("it occurs twice in the row"),
            (None, Some(other)) => {
                let cell = read_cell(parser, &Type::Primitive(Primitive::Yson), &mut node);
                wire::write_pair(&mut other.data, &name, cell.map_err(|fault| fault.in_column(&name))?);
            }
            (None, None) => return fault("the schema is strict and has no such column"),
        }
    }
    for (declared, column) in schema.columns.iter().zip(&mut batch.columns) {
        if column.len() == batch.rows {
            if !declared.is_computed() {
                check_cell(&declared.ty, Cell::Null).map_err(|fault| fault.in_column(&declared.name))?;
            }
            column.push_null();
        }
    }
    if let Some(other) = &mut batch.other {
        other.data.push(b'}');
        other.end_string();
    }
    Ok(Item::Row)
}

fn read_cell<'n>(parser: &mut Parser<'_>, ty: &Type, node: &'n mut Vec<u8>) -> Result<Cell<'n>> {
    let first = parser.event().map_err(Fault::data)?;
    if first == Event::BeginAttributes {
        return Err(Fault::data("a cell cannot have attributes"));
    }
    TO_CANONICAL.value_from(ty, first.clone(), parser, node).map_err(|error| match &first {
        Event::Scalar(scalar) => Fault::data(error).with_value(scalar.into()),
        _ => Fault::data(error),
    })?;
    Ok(Cell::Yson(node).unwrapped())
}
