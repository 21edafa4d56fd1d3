//! Reads a row in any spelling, and says what is wrong with a bad one.

use ytferry_rows::Rows;
use ytferry_sdk::yson::{Event, Parser, Scalar};
use ytferry_sdk::{Cell, Fault, Primitive, Result, Type};

use crate::binary_rows::TO_CANONICAL;

pub enum Item {
    Row,
    /// Such as `<row_index=10>#`, which is not data.
    Control,
}

/// Reads the parser's next item, and leaves it to the caller to end the row or abandon it.
pub fn read(parser: &mut Parser<'_>, rows: &mut Rows, node: &mut Vec<u8>) -> Result<Item> {
    match parser.event().map_err(Fault::data)? {
        Event::BeginMap => {}
        Event::BeginAttributes if parser.pairs().is_ok() && parser.event() == Ok(Event::Scalar(Scalar::Entity)) => {
            return Ok(Item::Control);
        }
        Event::BeginList => return Err(Fault::data("rows are maps separated by `;`, with no [ ] around them")),
        other => return Err(Fault::data(format!("a row is a map in {{ }}, not {}", other.kind()))),
    }
    let any = Type::Primitive(Primitive::Yson);
    while let Event::Key(name) = parser.event().map_err(Fault::data)? {
        let column = rows.find(&name);
        let ty = column.map_or(&any, |index| &rows.schema().columns[index].ty);
        let cell = read_cell(parser, ty, node).map_err(|fault| fault.in_column(&name))?;
        match column {
            Some(index) => rows.push(index, cell)?,
            None => rows.push_other(&name, cell)?,
        }
    }
    Ok(Item::Row)
}

fn read_cell<'n>(parser: &mut Parser<'_>, ty: &Type, node: &'n mut Vec<u8>) -> Result<Cell<'n>> {
    let first = parser.event().map_err(Fault::data)?;
    match first {
        Event::BeginAttributes => return Err(Fault::data("a cell cannot have attributes")),
        Event::Scalar(Scalar::Entity) => return Ok(Cell::Null),
        _ => node.clear(),
    }
    TO_CANONICAL.value_from(ty, first.clone(), parser, node).map_err(|error| match &first {
        Event::Scalar(scalar) => Fault::data(error).with_value(scalar.into()),
        _ => Fault::data(error),
    })?;
    Ok(Cell::Yson(node).unwrapped())
}
