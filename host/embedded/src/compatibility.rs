//! Whether the rows of one static schema fit another.

use std::collections::HashMap;

use ytferry_model::schema::{Column, Primitive, Schema, Type};

use crate::error::{Error, Result, bail, error};
use crate::rows::sort_columns;

pub(crate) fn incompatible(cause: Error) -> Error {
    error!(INCOMPATIBLE_SCHEMAS, "Table schemas are incompatible").caused_by(cause)
}

/// Checks that a static table with rows may be altered from `old` to `new`.
pub(crate) fn check_relaxation(old: &Schema, new: &Schema) -> Result<()> {
    check_rows_fit(old, new)?;
    if !sort_columns(old).starts_with(&sort_columns(new)) {
        bail!("Cannot change the key columns of a table with rows, other than by dropping the last ones");
    }
    if new.unique_keys && !(old.unique_keys && old.key_columns().len() == new.key_columns().len()) {
        bail!("Changing \"unique_keys\" from \"false\" to \"true\" is not allowed");
    }
    Ok(())
}

/// Checks that every row of an `input` table is, as it is stored, a row of `output`, whatever their sort orders.
pub(crate) fn check_rows_fit(input: &Schema, output: &Schema) -> Result<()> {
    if output.strict && !input.strict {
        bail!("Incompatible strictness: input schema is not strict while output schema is");
    }
    fn by_name(schema: &Schema) -> HashMap<&[u8], &Column> {
        schema.columns.iter().map(|column| (&column.name[..], column)).collect()
    }
    let (inputs, outputs) = (by_name(input), by_name(output));
    let needs_a_place = |ty: &Type| output.strict || ty.is_composite();
    if let Some(lost) = input.columns.iter().find(|it| needs_a_place(&it.ty) && !outputs.contains_key(&it.name[..])) {
        bail!("Column {:?} is found in input schema but is missing in output schema", lost.name);
    }
    for column in &output.columns {
        let name = &column.name;
        match inputs.get(&name[..]) {
            Some(given) if !given.ty.widens_to(&column.ty) && (given.ty.is_composite() || !is_any(column)) => {
                bail!("Column {name:?} input type {} is incompatible with output type {}", given.ty, column.ty)
            }
            Some(given) if column.is_computed() && given.extra.get("expression") != column.extra.get("expression") => {
                bail!("Column {name:?} expression mismatch")
            }
            None if column.is_computed() || !input.strict || !column.ty.is_nullable() => {
                bail!("Column {name:?} is present in output schema and is missing in input schema")
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_any(column: &Column) -> bool {
    *column.ty.non_null() == Primitive::Yson.into()
}
