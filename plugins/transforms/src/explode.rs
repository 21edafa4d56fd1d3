//! `explode`: a row for each item of a list.

use serde::Deserialize;
use ytferry_sdk::{
    Cell, Description, Fault, Plan, Result, Setup, Transform, Transformer, Type, by_row, check_cell, wire,
};

use crate::convert::{is_any, nullable};

pub struct Explode;

#[derive(Deserialize)]
struct Options {
    column: String,
    into: Option<String>,
    #[serde(default)]
    drop_empty: bool,
}

impl Transform for Explode {
    fn describe(&self) -> Description {
        Description::new("explode", "Repeats a row for each item of a list, which takes the list's place")
            .option("column", "the list")
            .option("into", "a new name for it")
            .option("drop_empty", "%true drops a row whose list is empty or null; by default its item is null")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let Options { column, into, drop_empty } = setup.options.parse()?;
        let list = setup.column_type(&column)?;
        let item = match list.non_null() {
            Type::List(item) if drop_empty && !is_any(item) => (**item).clone(),
            Type::List(item) => nullable((**item).clone()),
            _ if is_any(&list) => list,
            _ => return Err(Fault::options(format!("its type is {list}, not a list")).in_column(&column)),
        };
        let plan = Plan {
            reads: vec![column.clone()],
            writes: vec![(column.clone(), item.clone())],
            renames: into.map(|into| (column.clone(), into)).into_iter().collect(),
            multiplies: true,
            ..Plan::default()
        };
        let is_untyped = is_any(&item);
        by_row(plan, move |columns, row, output| {
            let cell = columns[0].get(row);
            let node = if let Cell::Yson(node) = cell { node } else { b"[]" };
            let items =
                wire::items(node).ok_or_else(|| Fault::data("it is not a list").in_column(&column).with_value(cell))?;
            for cell in items.chain((node == b"[]" && !drop_empty).then_some(Cell::Null)) {
                if is_untyped {
                    check_cell(&item, cell).map_err(|fault| fault.in_column(&column))?;
                }
                output.push(0, cell)?;
                output.end_row();
            }
            Ok(())
        })
    }
}
