//! Transforms. A plugin implements these traits, and so does the sandbox on its behalf.

use super::{Column, Description, Fault, Options, Plan, Result, Transformed};
use crate::schema::{Primitive, Schema, Type};

/// What a transform is opened with. It has no `Debug`, because it holds secrets.
#[derive(Clone)]
pub struct Setup {
    pub options: Options,
    pub secrets: Vec<(String, Vec<u8>)>,
    pub schema: Schema,
}

impl Setup {
    pub fn secret(&self, name: &str) -> Result<&[u8]> {
        let secret = self.secrets.iter().find(|(known, _)| known == name).map(|(_, secret)| &secret[..]);
        secret.ok_or_else(|| Fault::options(format!("it needs `secrets = {{{name} = {{env = VARIABLE}}}}`")))
    }

    /// The type that an input column arrives in: `optional<yson>` if a non-strict schema does not declare it.
    pub fn column_type(&self, name: &str) -> Result<Type> {
        match self.schema.column(name) {
            Some(column) => Ok(column.ty.clone()),
            None if self.schema.strict => Err(Fault::options(self.schema.unknown_column(name))),
            None => Ok(Type::optional(Primitive::Yson)),
        }
    }
}

pub trait Transform: Send + Sync {
    fn describe(&self) -> Description;

    /// Checks the options against the schema. It runs at planning, and again for every stream of rows.
    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)>;
}

/// It keeps nothing from row to row: batches are cut anywhere, and a row may be shown twice.
pub trait Transformer: Send {
    /// `columns` are the plan's `reads`. A bad row goes in the answer's `faults`; an error ends the run.
    fn apply(&mut self, rows: usize, columns: Vec<Column>) -> Result<Transformed>;
}

impl<F: FnMut(usize, Vec<Column>) -> Result<Transformed> + Send> Transformer for F {
    fn apply(&mut self, rows: usize, columns: Vec<Column>) -> Result<Transformed> {
        self(rows, columns)
    }
}
