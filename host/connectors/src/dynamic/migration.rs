//! Changes that make an existing table take new rows. They only ever add and widen.

use ytferry_engine::{Error, Result, cleanup};
use ytferry_model::schema::{Column, Primitive, Schema, SortOrder, Type};
use ytferry_model::yson::Map;
use ytferry_yt::TabletState;

use super::table::configure;
use super::{DynamicTable, key_names};

/// The settings that a mounted table refuses to change.
const WHILE_UNMOUNTED: &[&str] = &[
    "account",
    "atomicity",
    "commit_ordering",
    "enable_dynamic_store_read",
    "in_memory_mode",
    "media",
    "primary_medium",
    "replication_factor",
    "tablet_cell_bundle",
    "vital",
];

#[derive(Debug, Clone)]
pub struct Migration {
    pub schema: Schema,
    /// Each change to the schema, in words.
    pub steps: Vec<String>,
    /// The attributes that differ.
    pub settings: Map,
}

/// The narrowest schema that `table` can be altered to, and that takes `rows`. Their key is `key`, if they have one.
///
/// A required column stays so, whether or not the rows could hold a null, unless `relaxes` is set.
pub fn migrate_schema(table: &Schema, rows: &Schema, key: &[String], relaxes: bool) -> Result<Migration> {
    let (mut schema, mut steps, old_key) = (table.clone(), Vec::new(), key_names(table));
    let new_keys = match key.strip_prefix(&old_key[..]) {
        _ if key.is_empty() => &[],
        Some(added) if !old_key.is_empty() && added.iter().all(|name| table.position(name).is_none()) => added,
        _ => {
            let (old, new) = (old_key.join("; "), key.join("; "));
            return Err(misfit(format!("its key is [{old}], and cannot become [{new}]")));
        }
    };
    for column in new_keys.iter().filter_map(|name| rows.column(name)) {
        let added = Column { sort_order: Some(SortOrder::Ascending), ..added_column(column) };
        steps.push(format!("add the key column `{}` ({})", added.name, added.ty));
        schema.columns.insert(schema.key_columns().len(), added);
    }
    for column in &rows.columns {
        let Some(position) = schema.position(&column.name) else {
            if schema.strict {
                let added = added_column(column);
                steps.push(format!("add the column `{}` ({})", added.name, added.ty));
                schema.columns.push(added);
            } else if column.ty.is_composite() {
                return Err(misfit(format!(
                    "it does not declare the column `{}`, which is {}",
                    column.name, column.ty
                )));
            }
            continue;
        };
        let there = &mut schema.columns[position];
        if there.is_computed() {
            return Err(misfit(format!("it computes the column `{}`, so rows cannot give it", there.name)));
        }
        let wider = wider_type(there, &column.ty, relaxes)?;
        if wider != there.ty {
            steps.push(format!("widen the column `{}` from {} to {wider}", there.name, there.ty));
            there.ty = wider;
        }
    }
    let is_unfilled =
        |column: &&mut Column| rows.strict && !column.is_computed() && rows.position(&column.name).is_none();
    for column in schema.columns.iter_mut().filter(is_unfilled) {
        if column.sort_order.is_some() || !column.ty.is_nullable() && !relaxes {
            return Err(misfit(format!("the rows lack its column `{}`, which cannot be left out", column.name)));
        }
        if !column.ty.is_nullable() {
            steps.push(format!("make the column `{}` optional, since the rows lack it", column.name));
            column.ty = nullable(&column.ty);
        }
    }
    Ok(Migration { schema, steps, settings: Map::new() })
}

fn wider_type(there: &Column, new: &Type, relaxes: bool) -> Result<Type> {
    let (old_values, new_values) = (there.ty.non_null(), new.non_null());
    let takes_anything = *old_values == Primitive::Yson.into() && !new.is_composite();
    let values = if takes_anything || new_values.widens_to(old_values) {
        &there.ty
    } else if old_values.widens_to(new_values) {
        new_values
    } else {
        return Err(misfit(format!("its column `{}` is {}, and the rows have {new} there", there.name, there.ty)));
    };
    let takes_nulls = there.ty.is_nullable() || relaxes && new.is_nullable() && there.sort_order.is_none();
    Ok(if takes_nulls { nullable(values) } else { values.clone() })
}

/// The old rows have no value in it.
fn added_column(column: &Column) -> Column {
    Column::new(column.name.clone(), nullable(&column.ty))
}

/// `ty`, made optional unless it takes nulls already.
pub fn nullable(ty: &Type) -> Type {
    if ty.is_nullable() { ty.clone() } else { Type::optional(ty.clone()) }
}

fn misfit(reason: String) -> Error {
    Error::failed(format!("the rows do not fit the table: {reason}")).with_hint(
        "a transform such as `cast` or `rename` can make them fit; `cleanup_policy = drop` rebuilds the table",
    )
}

impl Migration {
    /// Each step in words, those of the settings too.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        self.steps.iter().cloned().chain(self.settings.iter().map(|(key, value)| format!("set @{key} to {value}")))
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.settings.is_empty()
    }
}

impl DynamicTable {
    /// Those of `wanted` that the table does not have yet.
    pub async fn differing_settings(&self, wanted: &Map) -> Result<Map> {
        let mut differing = wanted.clone();
        if !wanted.is_empty() {
            let current = self.client.attributes(&self.address, &wanted.keys().collect::<Vec<_>>()).await?;
            differing.retain(|key, value| current.get(key) != Some(value));
        }
        Ok(differing)
    }

    /// Leaves the table mounted, even after an interrupt or a refused change. It is safe to repeat.
    pub async fn migrate(&self, migration: &Migration) -> Result<Self> {
        let (table, migration) = (self.clone(), migration.clone());
        cleanup::open_guarded(async move { table.apply(&migration).await }).await
    }

    async fn apply(&self, migration: &Migration) -> Result<Self> {
        let (client, address) = (&self.client, &self.address);
        let unmounts =
            !migration.steps.is_empty() || WHILE_UNMOUNTED.iter().any(|key| migration.settings.contains_key(key));
        if unmounts {
            client.bring_tablets_to(address, TabletState::Unmounted).await?;
        }
        let changed = async {
            if !migration.steps.is_empty() {
                client.alter_table(address, ytferry_model::map! { "schema" => migration.schema.to_node() }).await?;
            }
            configure(client, address, migration.settings.clone()).await
        };
        changed.await.and(self.mount().await)?;
        if !unmounts && !migration.settings.is_empty() {
            client.remount_table(address).await?;
        }
        let altered = (!migration.steps.is_empty()).then(std::time::Instant::now).or(self.altered);
        // Even after no change: upserts by a schema that is out of date would erase a column added since the plan.
        Ok(Self { altered, ..Self::open(client, address).await? })
    }
}
