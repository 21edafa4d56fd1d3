//! Converts a value from one type to another, exactly or not at all.

use ytferry_rows::text::{Form, Habits, Mode, Modes};
use ytferry_sdk::{Cell, Fault, Kind, Primitive, Result, Type, check_cell, named_node, yson};

pub fn is_any(ty: &Type) -> bool {
    *ty.non_null() == Primitive::Yson.into()
}

pub fn is_time(ty: &Type) -> bool {
    matches!(Form::new(ty, Modes::TEXT), Form::Time(_))
}

pub fn nullable(ty: Type) -> Type {
    if ty.is_nullable() { ty } else { Type::optional(ty) }
}

/// Most conversions go through the text that CSV has for the two types, so they accept what a file may hold.
pub struct Conversion {
    from: Type,
    to: Type,
    from_form: Form,
    to_form: Form,
    /// For numbers, which stand for a time as its count of days, seconds or microseconds.
    to_number_form: Form,
}

/// Room for a converted value.
#[derive(Default)]
pub struct Scratch {
    text: Vec<u8>,
    value: Vec<u8>,
}

impl Conversion {
    pub fn new(from: &Type, to: &Type) -> Result<Self> {
        let holds_anything = |ty: &Type| is_any(ty) || Kind::of(ty) == Kind::String;
        let is_null = *from == Primitive::Null.into();
        if from.is_composite() != to.is_composite() && !holds_anything(from) && !holds_anything(to) && !is_null {
            return Err(Fault::options(format!("{from} cannot be converted to {to}")));
        }
        let counts = Modes { time: Mode::Binary, ..Modes::TEXT };
        let to_count = !is_time(to) && matches!(Kind::of(to), Kind::Int64 | Kind::Uint64 | Kind::Double);
        Ok(Self {
            from_form: Form::new(from, if to_count { counts } else { Modes::TEXT }),
            to_form: Form::new(to, Modes::TEXT),
            to_number_form: Form::new(to, counts),
            from: from.clone(),
            to: to.clone(),
        })
    }

    pub fn apply<'a>(&self, cell: Cell<'a>, scratch: &'a mut Scratch) -> Result<Cell<'a>> {
        let (cell, Scratch { text, value }) = (cell.unwrapped(), scratch);
        text.clear();
        let to_json = *self.to.non_null() == Primitive::Json.into();
        match cell {
            Cell::Null => return check_cell(&self.to, cell).map(|()| cell),
            _ if self.from.non_null() == self.to.non_null() => return Ok(cell),
            Cell::Yson(_) if is_any(&self.to) => {
                *value = named_node(cell, &self.from)?.to_bytes(yson::Format::Binary);
                return Ok(Cell::Yson(value));
            }
            _ if is_any(&self.to) => return Ok(cell),
            Cell::Yson(_) if to_json => *text = json_text(&named_node(cell, &self.from)?)?,
            Cell::Boolean(truth) if matches!(Kind::of(&self.to), Kind::Int64 | Kind::Uint64 | Kind::Double) => {
                text.push(b'0' + u8::from(truth));
            }
            Cell::Yson(_) => self.from_form.write(cell, text)?,
            _ if is_any(&self.from) => Form::Bytes(Primitive::String).write(cell, text)?,
            _ => self.from_form.write(cell, text)?,
        }
        if to_json && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_err() {
            return Err(Fault::data("it is not JSON").with_value(cell));
        }
        let is_count = !is_time(&self.from) && !matches!(cell, Cell::String(_));
        (if is_count { &self.to_number_form } else { &self.to_form }).read(text, Habits::default(), value)
    }
}

fn json_text(node: &yson::Node) -> Result<Vec<u8>> {
    // serde_json would write a NaN as null and other bytes as a list, so the text is read back and compared.
    let text = serde_json::to_vec(node).map_err(Fault::data)?;
    fn same(a: &yson::Node, b: &yson::Node) -> bool {
        match (&a.value, &b.value) {
            (yson::Value::List(a), yson::Value::List(b)) => a.iter().zip(b).all(|(a, b)| same(a, b)),
            (yson::Value::Map(a), yson::Value::Map(b)) => a.iter().zip(b).all(|(a, b)| same(a.1, b.1)),
            _ => a == b || a.as_u64().is_some() && a.as_u64() == b.as_u64(),
        }
    }
    match serde_json::from_slice(&text) {
        Ok(read) if same(node, &read) => Ok(text),
        _ => Err(Fault::data("JSON cannot hold a NaN, an infinity or bytes that are not UTF-8")),
    }
}
