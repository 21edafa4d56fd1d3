//! Which schema a destination table ends up with, and whether the rows fit it.

use serde::{Deserialize, Serialize};
use ytferry_connectors::cypress::TableSchema;
use ytferry_engine::{Error, Result};
use ytferry_model::schema::{Column, Schema};

use crate::paths::OutputPath;

/// RemoteCopy's `schema_inference_mode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inference {
    /// The destination's schema if it has a strong one, otherwise the input's.
    Auto,
    FromInput,
    FromOutput,
}

/// The schema of the destination after rows of the `inputs` are written to it, in that order.
pub fn output_schema(
    inputs: &[TableSchema],
    existing: Option<&TableSchema>,
    output: &OutputPath,
    inference: Inference,
) -> Result<TableSchema> {
    let kept = match (&output.schema, existing, inference) {
        (Some(given), ..) => TableSchema::strong(given.clone()),
        (_, Some(existing), _) if existing.strong && (output.append || inference != Inference::FromInput) => {
            existing.clone()
        }
        // The rows already there have no schema, so the whole cannot have one.
        (_, Some(_), _) if output.append => TableSchema::schemaless(),
        (.., Inference::FromOutput) => TableSchema::schemaless(),
        _ => return common_schema(inputs, output.append),
    };
    for input in inputs.iter().filter(|_| kept.strong) {
        check_fit(input, &kept.schema).map_err(|reason| {
            let mismatch = Error::failed(format!("the rows do not fit the schema of {}: {reason}", output.path));
            if output.append || output.schema.is_some() {
                return mismatch;
            }
            mismatch.with_hint("`schema_inference_mode = from_input` replaces that schema with the input's")
        })?;
    }
    Ok(kept)
}

fn common_schema(inputs: &[TableSchema], append: bool) -> Result<TableSchema> {
    let unsorted = |input: &TableSchema| input.clone().unsorted();
    match inputs {
        [only] if !append => Ok(only.clone()),
        [first, rest @ ..]
            if rest.iter().all(|other| same_columns(&unsorted(first).schema, &unsorted(other).schema)) =>
        {
            Ok(unsorted(first))
        }
        _ => Err(Error::failed("the inputs have different schemas")
            .with_hint("give the output a schema that all of them fit, as in \"<schema=[...]>//home/output\"")),
    }
}

/// Whether the schemas are equal apart from the order of columns outside the key, which is what RemoteCopy demands.
pub fn same_columns(a: &Schema, b: &Schema) -> bool {
    let by_name = |schema: &Schema| {
        let mut sorted = schema.clone();
        sorted.columns[schema.key_columns().len()..].sort_by(|a, b| a.name.cmp(&b.name));
        sorted
    };
    by_name(a) == by_name(b)
}

/// Composite values travel by position, so a cluster could accept them under the wrong type without noticing.
/// What a schema does not declare is checked by the cluster, row by row.
fn check_fit(input: &TableSchema, output: &Schema) -> Result<(), String> {
    if !input.strong {
        return Ok(());
    }
    let mut unfilled: std::collections::HashMap<_, &Column> = output.columns.iter().map(|c| (&c.name, c)).collect();
    for column in &input.schema.columns {
        let (name, ty) = (&column.name, &column.ty);
        match unfilled.remove(name) {
            Some(there) if ty.widens_to(&there.ty) => {}
            Some(there) if *there.ty.non_null() == ytferry_model::schema::Primitive::Yson.into() => {}
            Some(there) => return Err(format!("column `{name}` is {ty} in the input, but {} there", there.ty)),
            None if output.strict => return Err(format!("it has no column `{name}`")),
            None => {}
        }
    }
    let is_needed = |column: &&Column| unfilled.contains_key(&column.name) && !column.ty.is_nullable();
    match output.columns.iter().find(is_needed) {
        Some(column) if input.schema.strict => Err(format!("the input lacks its required column `{}`", column.name)),
        _ => Ok(()),
    }
}

/// Whether composite values may travel in the positional form that tables store, which saves both proxies work.
/// They may not when either side lacks the type that gives the positions their names.
pub fn travels_by_position(input: &TableSchema, output: &TableSchema) -> bool {
    let typed_in = |from: &Schema, to: &Schema| {
        let mut composites = from.columns.iter().filter(|column| column.ty.is_composite());
        composites.all(|column| to.column(&column.name).is_some_and(|other| other.ty.is_composite()))
    };
    typed_in(&input.schema, &output.schema) && typed_in(&output.schema, &input.schema)
}
