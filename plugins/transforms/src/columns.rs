//! `select`, `drop` and `rename`. They only have a plan: the host does the work, and no cell enters the plugin.

use std::collections::BTreeMap;

use serde::Deserialize;
use ytferry_sdk::{Description, Fault, Plan, Result, Setup, Transform, Transformed, Transformer};

#[derive(Deserialize)]
pub struct Columns<T = Vec<String>> {
    pub columns: T,
}

/// Reads the only option, `columns`, which must name some.
pub fn named<T: for<'de> Deserialize<'de> + Default + PartialEq>(setup: &Setup) -> Result<T> {
    let Columns::<T> { columns } = setup.options.parse()?;
    if columns == T::default() { Err(Fault::options("`columns` is empty")) } else { Ok(columns) }
}

fn only(plan: Plan) -> Result<(Plan, Box<dyn Transformer>)> {
    Ok((plan, Box::new(|_, _| Ok(Transformed::default()))))
}

pub struct Select;

impl Transform for Select {
    fn describe(&self) -> Description {
        Description::new("select", "Keeps only some columns").option("columns", "their names, in the order wanted")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        only(Plan { selects: Some(named(setup)?), ..Plan::default() })
    }
}

pub struct Drop;

impl Transform for Drop {
    fn describe(&self) -> Description {
        Description::new("drop", "Removes columns").option("columns", "their names")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        only(Plan { drops: named(setup)?, ..Plan::default() })
    }
}

pub struct Rename;

impl Transform for Rename {
    fn describe(&self) -> Description {
        Description::new("rename", "Renames columns").option("columns", "{old = new; ...}")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        only(Plan { renames: named::<BTreeMap<_, _>>(setup)?.into_iter().collect(), ..Plan::default() })
    }
}
