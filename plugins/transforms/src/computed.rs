//! `filter` and `add`, which evaluate expressions.

use serde::Deserialize;
use ytferry_sdk::yson::{self, Node};
use ytferry_sdk::{Cell, Description, Fault, Plan, Primitive, Result, Setup, Transform, Transformer, Type, by_row};

use crate::convert::{Conversion, Scratch, is_any, nullable};
use crate::expression::{self, Value};

pub struct Filter;

#[derive(Deserialize)]
struct FilterOptions {
    expression: String,
}

impl Transform for Filter {
    fn describe(&self) -> Description {
        Description::new("filter", "Keeps the rows for which a condition is true")
            .option("expression", "such as \"age >= 18 and email not like '%@test'\"")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let FilterOptions { expression } = setup.options.parse()?;
        let (condition, reads) = expression::parse(&expression, setup)?;
        condition.check_is_condition()?;
        by_row(Plan { reads, ..Plan::default() }, move |columns, row, output| {
            if condition.truth(columns, row)? == Some(true) {
                output.end_row();
            }
            Ok(())
        })
    }
}

pub struct Add;

#[derive(Deserialize)]
struct AddOptions {
    column: String,
    expression: Option<String>,
    #[serde(rename = "type")]
    ty: Option<Type>,
    #[serde(default)]
    replace: bool,
}

impl Transform for Add {
    fn describe(&self) -> Description {
        Description::new("add", "Adds a constant or a computed column")
            .option("column", "its name")
            .option("value", "a constant")
            .option("expression", "or how to compute it, such as \"price * count\"")
            .option("type", "its type_v3, if not that of the value")
            .option("replace", "%true lets it take the place of a column of the schema")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        // `value = #` is a constant, which serde would take for a missing key.
        let mut options = setup.options.clone();
        let value = options.0.remove("value");
        let AddOptions { column, expression, ty, replace } = options.parse()?;
        if !replace && setup.schema.column(&column).is_some() {
            return Err(Fault::options("the table has it already; `replace = %true` overwrites it").in_column(&column));
        }
        let declared = |natural: Type| match ty.unwrap_or_else(|| natural.clone()) {
            ty if natural.is_nullable() || is_any(&ty) => nullable(ty),
            ty => ty,
        };
        match (value, expression) {
            (Some(value), None) => constant(column, &value, declared(type_of(&value))),
            (None, Some(text)) => {
                let (expression, reads) = expression::parse(&text, setup)?;
                let ty = declared(expression.ty.clone());
                let (conversion, mut scratch) = (Conversion::new(&expression.ty, &ty)?, Scratch::default());
                let plan = Plan { reads, writes: vec![(column.clone(), ty)], ..Plan::default() };
                by_row(plan, move |columns, row, output| {
                    let push =
                        |value: Value| output.push(0, conversion.apply(value.cell(&expression.ty)?, &mut scratch)?);
                    expression.evaluate(columns, row).and_then(push).map_err(|fault| fault.in_column(&column))?;
                    output.end_row();
                    Ok(())
                })
            }
            _ => Err(Fault::options("give either `value` or `expression`")),
        }
    }
}

fn type_of(value: &Node) -> Type {
    match &value.value {
        yson::Value::Bool(_) => Primitive::Bool.into(),
        yson::Value::Int64(_) => Primitive::Int64.into(),
        yson::Value::Uint64(_) => Primitive::Uint64.into(),
        yson::Value::Double(_) => Primitive::Double.into(),
        yson::Value::String(_) => value.as_str().map_or(Primitive::String, |_| Primitive::Utf8).into(),
        _ => Type::optional(Primitive::Yson),
    }
}

fn constant(column: String, value: &Node, ty: Type) -> Result<(Plan, Box<dyn Transformer>)> {
    let (given, mut node) = (value.to_bytes(yson::Format::Binary), Vec::new());
    let mut scratch = Scratch::default();
    let cell = Conversion::new(&Type::optional(Primitive::Yson), &ty)?.apply(Cell::Yson(&given), &mut scratch);
    let cell = cell.and_then(|cell| ytferry_sdk::check_cell(&ty, cell).map(|()| cell));
    ytferry_sdk::wire::write_cell(&mut node, cell.map_err(|fault| Fault::options(format!("in `value`: {fault}")))?);
    by_row(Plan { writes: vec![(column, ty)], ..Plan::default() }, move |_, _, output| {
        output.push(0, Cell::Yson(&node).unwrapped())?;
        output.end_row();
        Ok(())
    })
}
