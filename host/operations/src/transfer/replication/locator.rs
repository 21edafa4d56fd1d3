//! Finds where a row that has left the source stands in the destination: its table, and its key after the transforms.
//!
//! The log may have only the primary key of such a row, so just the transforms that decide those two are run.

use std::collections::BTreeSet;
use std::sync::Arc;

use ytferry_connectors::database::{Table, Tuples, decode_old_rows};
use ytferry_connectors::dynamic::nullable;
use ytferry_engine::pipeline::{BadRow, Chain, Failure, Outlet, Rows, Step};
use ytferry_engine::{Error, Result};
use ytferry_model::batch::{self, Column, Description, Kind, Plan, Setup, Transform, Transformed, Transformer};
use ytferry_model::schema::Schema;

pub struct Locator {
    /// For each of the source's columns, whether it is needed.
    pub locates: Vec<bool>,
    table: Arc<Table>,
    steps: Vec<Step>,
    /// Columns that these steps are given as nulls, whatever the rows held.
    blanked: BTreeSet<String>,
}

impl Locator {
    /// Refuses transforms that changes cannot pass through correctly. It blocks.
    pub fn plan(table: &Arc<Table>, steps: &[Step], are_built_in: &[bool], key: &[String]) -> Result<Self> {
        let (mut needed, mut blanked) = (BTreeSet::from_iter(key.iter().cloned()), BTreeSet::new());
        let mut is_run: Vec<_> = steps
            .iter()
            .zip(are_built_in)
            .rev()
            .map(|(step, &is_built_in)| trace(step, is_built_in, &mut needed, &mut blanked))
            .collect::<Result<_>>()?;
        is_run.reverse();
        let key = table.key_names();
        if let Some(unlogged) = needed.iter().find(|name| !table.logs_old_rows && !key.contains(name)) {
            let reason = format!("a row's key or table depends on `{unlogged}`, which the log leaves out of old rows");
            let remedy = format!("ALTER TABLE {} REPLICA IDENTITY FULL", table.sql_name);
            return Err(Error::spec(format!("its deletes cannot be replicated: {reason}")).with_hint(remedy));
        }
        let is_needed = |(index, column): (usize, &ytferry_connectors::database::Column)| {
            table.key.contains(&index) || needed.contains(&column.name)
        };
        let locates: Vec<_> = table.columns.iter().enumerate().map(is_needed).collect();
        let mut schema = table.schema();
        for (column, _) in schema.columns.iter_mut().zip(&locates).filter(|(_, locates)| !**locates) {
            column.ty = nullable(&column.ty);
        }
        let mut own = Vec::<Step>::new();
        for (step, is_run) in steps.iter().zip(is_run) {
            let schema = own.last().map_or(&schema, Step::output_schema);
            let planned = if is_run { step.planned_for(schema) } else { idle(step, schema) };
            own.push(planned.map_err(|fault| step.culprit.error(fault))?);
        }
        Ok(Self { locates, table: table.clone(), steps: own, blanked })
    }

    /// The rows have the output's columns. One that a transform refuses or leaves out was never written. It blocks.
    pub fn run(&self, old: &Tuples) -> Result<Vec<Rows>> {
        let batch = decode_old_rows(&self.table, old, &self.locates);
        let mut located = Located { blanked: &self.blanked, rows: Vec::new() };
        let ran = Chain::new(&self.steps).run(Rows { numbers: (0..batch.rows as u64).collect(), batch }, &mut located);
        ran.map_err(|failure| failure.into_error(|_| Some("a deleted row".to_owned())))?;
        Ok(located.rows)
    }
}

/// Turns the `needed` columns of the step's output into those of its input, and says whether the step has to run.
fn trace(
    step: &Step,
    is_built_in: bool,
    needed: &mut BTreeSet<String>,
    blanked: &mut BTreeSet<String>,
) -> Result<bool> {
    let plan = step.declared();
    if plan.multiplies {
        let reason = "it turns one row into several, which a later change could not find again";
        return Err(Error::spec(format!("{} cannot be replicated: {reason}", step.culprit.name)));
    }
    let former = |name: &String| plan.renames.iter().find(|(_, new)| new == name).map_or(name, |(old, _)| old).clone();
    *needed = needed.iter().map(former).collect();
    let written: BTreeSet<_> = plan.writes.iter().map(|(name, _)| name.clone()).collect();
    if !plan.labels && written.is_disjoint(needed) {
        return Ok(false);
    }
    // The built-in transforms that rewrite the columns that they read take each by itself.
    if !plan.labels && is_built_in && written == plan.reads.iter().cloned().collect() {
        blanked.extend(written.difference(needed).cloned());
    } else {
        *needed = needed.difference(&written).chain(&plan.reads).cloned().collect();
    }
    Ok(true)
}

/// Changes the columns as `step` does, but keeps every row and writes nulls.
fn idle(step: &Step, schema: &Schema) -> batch::Result<Step> {
    let mut plan = step.declared().clone();
    plan.writes.iter_mut().for_each(|(_, ty)| *ty = nullable(ty));
    let setup = Setup { options: Default::default(), secrets: Vec::new(), schema: schema.clone() };
    Step::plan(step.culprit.clone(), Arc::new(Idle(plan)), setup)
}

struct Idle(Plan);

impl Transform for Idle {
    fn describe(&self) -> Description {
        Description::new("idle", "Writes nulls")
    }

    fn open(&self, _: &Setup) -> batch::Result<(Plan, Box<dyn Transformer>)> {
        let kinds: Vec<_> = self.0.writes.iter().map(|(_, ty)| Kind::of(ty)).collect();
        let apply = move |rows: usize, _: Vec<Column>| {
            let mut columns: Vec<_> = kinds.iter().copied().map(Column::new).collect();
            columns.iter_mut().for_each(|column| (0..rows).for_each(|_| column.push_null()));
            Ok(Transformed { origins: None, columns, labels: None, faults: Vec::new() })
        };
        Ok((self.0.clone(), Box::new(apply)))
    }
}

struct Located<'a> {
    blanked: &'a BTreeSet<String>,
    rows: Vec<Rows>,
}

impl Outlet for Located<'_> {
    fn rows(&mut self, rows: Rows) -> Result<(), Failure> {
        self.rows.push(rows);
        Ok(())
    }

    fn bad_row(&mut self, bad: BadRow) -> Result<(), Failure> {
        let is_our_doing = bad.fault.column.as_ref().is_some_and(|column| self.blanked.contains(column));
        if is_our_doing { Err(bad.into()) } else { Ok(()) }
    }
}
