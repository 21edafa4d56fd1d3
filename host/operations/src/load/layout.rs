//! The schema of a new table, from the schema of its rows and their key.

use ytferry_engine::{Error, Result};
use ytferry_model::schema::{Column, Primitive, Schema, SortOrder, Type};

/// A dynamic table needs a column outside its key.
pub const DUMMY_COLUMN: &str = "__dummy";
const HASH_COLUMN: &str = "__hash";
const MAX_DYNAMIC_COLUMNS: usize = 1024;

/// The rows' columns, without what a source's table says about them: order, groups, locks and expressions.
pub fn plain(rows: &Schema) -> Schema {
    let columns = rows.columns.iter().map(|column| Column::new(column.name.clone(), column.ty.clone()));
    Schema { columns: columns.collect(), strict: rows.strict, unique_keys: false }
}

/// `schema` with these columns first, in ascending order.
pub fn sorted_by(schema: &Schema, names: &[String], unique_keys: bool) -> Result<Schema> {
    let mut rest = schema.clone().unsorted();
    let mut columns = Vec::new();
    for name in names {
        let position = rest.position(name).ok_or_else(|| match schema.position(name) {
            Some(_) => Error::spec(format!("the key names the column `{name}` twice")),
            None => Error::spec(schema.unknown_column(name)).context("in the key"),
        })?;
        columns.push(Column { sort_order: Some(SortOrder::Ascending), ..rest.columns.remove(position) });
    }
    columns.extend(rest.columns);
    Ok(Schema { columns, strict: schema.strict, unique_keys })
}

pub fn require_strict(rows: &Schema, purpose: &str) -> Result<()> {
    if rows.strict {
        return Ok(());
    }
    Err(Error::spec(format!("{purpose} needs a strict schema, and the rows have none"))
        .with_hint("give the columns in the source's `schema`"))
}

/// Checks that the key can be that of a dynamic table.
pub fn check_dynamic(rows: &Schema, key: &[String]) -> Result<()> {
    require_strict(rows, "a dynamic table")?;
    if key.is_empty() {
        let names: Vec<_> = rows.columns.iter().take(20).map(|column| column.name.to_string()).collect();
        return Err(Error::spec("a dynamic table needs a primary key, and the source has none")
            .with_hint(format!("name it in `key_columns`; the columns are {}", names.join(", "))));
    }
    for column in sorted_by(rows, key, true)?.key_columns() {
        if !matches!(column.ty.non_null(), Type::Primitive(primitive) if *primitive != Primitive::Yson) {
            let (name, ty) = (&column.name, &column.ty);
            return Err(Error::spec(format!("the column `{name}` is {ty}, which cannot be in a dynamic table's key"))
                .with_hint("`cast` it to a string or an integer, or choose other `key_columns`"));
        }
    }
    if rows.columns.len() > MAX_DYNAMIC_COLUMNS {
        let count = rows.columns.len();
        return Err(Error::spec(format!("a dynamic table has at most {MAX_DYNAMIC_COLUMNS} columns, not {count}")));
    }
    Ok(())
}

/// The rows as they are written to a dynamic table, where they must hold something besides the key.
pub fn with_value_column(mut rows: Schema, key: &[String]) -> Schema {
    if rows.columns.len() == key.len() {
        rows.columns.push(Column::new(DUMMY_COLUMN, Type::optional(Primitive::Yson)));
    }
    rows
}

pub fn dynamic(rows: &Schema, key: &[String], hash_columns: &[String]) -> Result<Schema> {
    let mut schema = sorted_by(&with_value_column(plain(rows), key), key, true)?;
    for column in &mut schema.columns {
        // A tablet cannot be mounted with a column that holds nothing but nulls.
        if matches!(column.ty.non_null(), Type::Primitive(Primitive::Null | Primitive::Void)) {
            column.ty = Type::optional(Primitive::Yson);
        }
    }
    if !hash_columns.is_empty() {
        let arguments = hash_columns.iter().map(|name| match name {
            _ if !key.contains(name) => Err(format!("`{name}` is not in the key")),
            _ if name.contains(['[', ']', '\\']) => Err(format!("an expression cannot name `{name}`; rename it")),
            _ => Ok(format!("[{name}]")),
        });
        let arguments = arguments
            .collect::<Result<Vec<_>, _>>()
            .map_err(|reason| Error::spec(reason).context("in `hash_columns`"))?;
        let mut hash = Column::new(HASH_COLUMN, Type::optional(Primitive::Uint64));
        hash.extra.insert("expression", format!("farm_hash({})", arguments.join(", ")));
        schema.columns.insert(0, Column { sort_order: Some(SortOrder::Ascending), ..hash });
    }
    schema.validate()?;
    Ok(schema)
}
