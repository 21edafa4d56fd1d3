//! Sorted dynamic tables as destinations.
//!
//! A [`Design`] says what a table is to be. [`DynamicTable`] creates one, adopts a filled static table, puts itself in
//! another's place, and takes rows. A [`Migration`] is what an existing table lacks for new rows or settings.
//! [`TabletSettings`] bring the copy of a dynamic table, sorted or ordered, back as one.

mod migration;
mod replica;
mod table;

pub use migration::{Migration, migrate_schema, nullable};
pub use replica::{TabletSettings, check_replaceable, finish_swap};
pub use table::{Design, DynamicTable};

use ytferry_model::schema::Schema;

/// The key columns that rows have to give: those that the cluster does not compute.
pub fn key_names(schema: &Schema) -> Vec<String> {
    schema.key_columns().iter().filter(|key| !key.is_computed()).map(|key| key.name.to_string()).collect()
}
