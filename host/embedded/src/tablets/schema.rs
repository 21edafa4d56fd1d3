//! Which schemas a dynamic table may have, and how one may change.

use ytferry_model::schema::{Column, Physical, Primitive, Schema, SortOrder, Type};

use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;
use crate::query::Expression;

const MAX_KEY_COLUMNS: usize = 128;

#[derive(Clone, Copy, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Aggregate {
    Sum,
    Min,
    Max,
    First,
}

pub(crate) fn check(schema: &Schema) -> Result<()> {
    check_rules(schema).map_err(|cause| error!(BAD_SCHEMA, "Invalid schema of a dynamic table").caused_by(cause))
}

fn check_rules(schema: &Schema) -> Result<()> {
    let keys = schema.key_columns().len();
    if !schema.strict {
        bail!("\"strict\" cannot be \"false\" for a dynamic table");
    }
    if schema.is_sorted() && !schema.unique_keys {
        bail!("\"unique_keys\" cannot be \"false\" for a sorted dynamic table");
    }
    if keys == schema.columns.len() {
        bail!("There must be at least one non-key column");
    }
    if keys > MAX_KEY_COLUMNS {
        bail!("Too many key columns: {keys} is over {MAX_KEY_COLUMNS}");
    }
    schema.columns.iter().try_for_each(|column| {
        check_column(schema, column)
            .map_err(|cause| error!("Error validating column {:?}", column.name).caused_by(cause))
    })
}

fn check_column(schema: &Schema, column: &Column) -> Result<()> {
    let is_key = column.sort_order.is_some();
    if column.sort_order == Some(SortOrder::Descending) {
        bail!("Descending sort order is not available for dynamic tables");
    }
    let is_scalar = matches!(column.ty.non_null().untagged(), Type::Primitive(it) if *it != Primitive::Yson);
    if is_key && !is_scalar {
        bail!("Dynamic table cannot have a key column of type {}", column.ty);
    }
    if column.extra.optional::<Aggregate>("aggregate")?.is_some() && (is_key || !schema.is_sorted()) {
        bail!("Only a value column of a sorted table can be aggregating");
    }
    if column.is_computed() {
        let is_plain_key = |column: &Column| column.sort_order.is_some() && !column.is_computed();
        if !Expression::of(schema, column)?.arguments.iter().all(|&index| is_plain_key(&schema.columns[index]))
            || !is_key
        {
            bail!("A computed column must be a key, and depend only on key columns that are not computed");
        }
        if column.ty != Type::optional(Primitive::Uint64) {
            bail!("Computed column type mismatch: the expression gives an optional uint64, not {}", column.ty);
        }
    }
    Ok(())
}

/// What `create` lets through and `mount_table` does not.
pub(crate) fn check_mountable(schema: &Schema) -> Result<()> {
    match schema.columns.iter().find(|column| column.ty.physical() == Physical::Null) {
        Some(column) => bail!("Cannot mount table since it has column {:?} with value type \"null\"", column.name),
        None => Ok(()),
    }
}

/// These rules bind an empty table too.
pub(crate) fn check_change(old: &Schema, new: &Schema) -> Result<()> {
    let key_names = |schema: &Schema| schema.key_columns().iter().map(|key| key.name.clone()).collect::<Vec<_>>();
    if old.is_sorted() != new.is_sorted() || !key_names(new).starts_with(&key_names(old)) {
        bail!("Cannot reorder or remove key columns, or change a table from sorted to ordered or back");
    }
    if let Some(lost) = old.columns.iter().find(|column| new.column(&column.name).is_none()) {
        bail!("Cannot remove column {:?} from a strict schema", lost.name);
    }
    for column in &new.columns {
        let refusal = |reason: &str| -> Error { error!("Cannot change column {:?}: {reason}", column.name) };
        let differs = |before: &Column, key| before.extra.get(key) != column.extra.get(key);
        return Err(refusal(match old.column(&column.name) {
            None if column.is_computed() || !column.ty.is_nullable() => {
                "a new column must be optional and not computed"
            }
            Some(before) if before.sort_order != column.sort_order => "a value column cannot become a key",
            Some(before) if !before.ty.widens_to(&column.ty) && !becomes_any(&before.ty, &column.ty) => {
                "its new type does not hold every value of the old one"
            }
            Some(before) if differs(before, "expression") => "its expression is fixed",
            Some(before) if before.extra.contains_key("aggregate") && differs(before, "aggregate") => {
                "its aggregate is fixed"
            }
            _ => continue,
        }));
    }
    Ok(())
}

fn becomes_any(old: &Type, new: &Type) -> bool {
    *new.non_null() == Primitive::Yson.into()
        && matches!(old.non_null(), Type::Primitive(it) if !matches!(it, Primitive::Json | Primitive::Uuid))
}
