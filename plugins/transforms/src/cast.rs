//! `cast`: changes the types of columns.

use std::collections::BTreeMap;

use ytferry_sdk::{Description, Plan, Result, Setup, Transform, Transformer, Type, by_row};

use crate::convert::{Conversion, Scratch, is_any, nullable};

pub struct Cast;

impl Transform for Cast {
    fn describe(&self) -> Description {
        Description::new("cast", "Changes the types of columns; a value that would not stay exact is a bad row")
            .option("columns", "{name = type_v3; ...}; an optional column stays optional")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let mut plan = Plan::default();
        let mut conversions = Vec::new();
        for (name, to) in crate::columns::named::<BTreeMap<String, Type>>(setup)? {
            let from = setup.column_type(&name)?;
            let to = if from.is_nullable() || is_any(&to) { nullable(to) } else { to };
            conversions.push((name.clone(), Conversion::new(&from, &to).map_err(|fault| fault.in_column(&name))?));
            plan.reads.push(name.clone());
            plan.writes.push((name, to));
        }
        let mut scratch = Scratch::default();
        by_row(plan, move |columns, row, output| {
            for (index, (name, conversion)) in conversions.iter().enumerate() {
                let cell = conversion.apply(columns[index].get(row), &mut scratch);
                output.push(index, cell.map_err(|fault| fault.in_column(name))?)?;
            }
            output.end_row();
            Ok(())
        })
    }
}
