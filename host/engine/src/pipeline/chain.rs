//! Runs batches through a table's transforms.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ytferry_model::batch::{
    BATCH_BYTES, Batch, Fault, FaultKind, Plan, Setup, Strings, Transform, Transformed, Transformer, Values,
};
use ytferry_model::schema::Schema;

use super::layout::{Layout, find};
use super::{BadRow, Culprit, Failure};

/// A transform, planned for one schema.
pub struct Step {
    pub culprit: Culprit,
    transform: Arc<dyn Transform>,
    setup: Setup,
    plan: Plan,
    layout: Layout,
    has_seen_rows: AtomicBool,
    /// For each of the layout's undeclared columns, whether any row has had it.
    has_seen_column: Vec<AtomicBool>,
}

impl Step {
    /// Opens the transform once, which shows the mistakes in its options and column names.
    pub fn plan(culprit: Culprit, transform: Arc<dyn Transform>, setup: Setup) -> Result<Self, Fault> {
        let (plan, _) = transform.open(&setup)?;
        let layout = Layout::new(&setup.schema, &plan).map_err(Fault::options)?;
        let has_seen_column = layout.undeclared.iter().map(|_| false.into()).collect();
        Ok(Self { culprit, transform, setup, plan, layout, has_seen_rows: false.into(), has_seen_column })
    }

    /// The same transform, for rows of another schema.
    pub fn planned_for(&self, schema: &Schema) -> Result<Self, Fault> {
        Self::plan(self.culprit.clone(), self.transform.clone(), Setup { schema: schema.clone(), ..self.setup.clone() })
    }

    pub fn output_schema(&self) -> &Schema {
        &self.layout.output
    }

    /// What the transform said that it reads and does.
    pub fn declared(&self) -> &Plan {
        &self.plan
    }

    /// An undeclared column that the transform names and that none of the rows so far has had.
    pub(super) fn unseen_column(&self) -> Option<&str> {
        let unseen = self.has_seen_column.iter().position(|seen| !seen.load(Relaxed));
        unseen.filter(|_| self.has_seen_rows.load(Relaxed)).map(|index| self.layout.undeclared[index].as_str())
    }

    /// As [`Step::unseen_column`], but also before any row has been seen.
    pub(super) fn lacks_columns(&self) -> bool {
        self.has_seen_column.iter().any(|seen| !seen.load(Relaxed))
    }

    fn note_columns(&self, batch: &Batch) {
        for (name, seen) in self.layout.undeclared.iter().zip(&self.has_seen_column) {
            let mut maps = batch.other.iter().flat_map(Strings::iter);
            if !seen.load(Relaxed) && maps.any(|map| find(map, name.as_bytes()).is_some()) {
                seen.store(true, Relaxed);
            }
        }
        self.has_seen_rows.store(true, Relaxed);
    }

    fn start(&self) -> Result<Box<dyn Transformer>, Fault> {
        let (plan, transformer) = self.transform.open(&self.setup)?;
        if plan != self.plan {
            return Err(Fault::new(FaultKind::Violation, "it gave two different plans for one table".into()));
        }
        Ok(transformer)
    }
}

/// A batch on its way, and for each of its rows the number of the source row that it comes from.
pub struct Rows {
    pub batch: Batch,
    pub numbers: Vec<u64>,
}

impl Rows {
    fn gather(&self, rows: &[u32]) -> Self {
        Self { batch: self.batch.gather(rows), numbers: rows.iter().map(|&row| self.numbers[row as usize]).collect() }
    }
}

/// Takes what comes out of a chain. An error stops it.
pub trait Outlet {
    fn rows(&mut self, rows: Rows) -> Result<(), Failure>;

    fn bad_row(&mut self, bad: BadRow) -> Result<(), Failure>;

    /// A transform gave no output for this many good rows.
    fn filtered(&mut self, _rows: u64) {}
}

/// The instances of one stream. Each is started when it is first needed, and again after a crash.
pub struct Chain<'a>(Vec<(&'a Step, Option<Box<dyn Transformer>>)>);

impl<'a> Chain<'a> {
    pub fn new(steps: &'a [Step]) -> Self {
        Self(steps.iter().map(|step| (step, None)).collect())
    }

    pub fn run(&mut self, rows: Rows, outlet: &mut dyn Outlet) -> Result<(), Failure> {
        self.run_from(0, rows, outlet)
    }

    fn run_from(&mut self, index: usize, rows: Rows, outlet: &mut dyn Outlet) -> Result<(), Failure> {
        if rows.batch.rows == 0 {
            return Ok(());
        }
        let Some((step, instance)) = self.0.get_mut(index) else { return outlet.rows(rows) };
        let step = *step;
        step.note_columns(&rows.batch);
        let transformer = match instance {
            Some(transformer) => transformer,
            None => instance.insert(step.start().map_err(|fault| step.culprit.blame(fault, None))?),
        };
        match transformer.apply(rows.batch.rows, step.layout.read(&rows.batch)) {
            Ok(transformed) => self.pass_on(index, rows, transformed, outlet),
            Err(fault) if fault.kind == FaultKind::Crash => {
                *instance = None;
                if let [number] = rows.numbers[..] {
                    return outlet.bad_row(BadRow { culprit: step.culprit.clone(), fault, number });
                }
                // Halving finds the rows that crash it, and lets the others through.
                let all: Vec<u32> = (0..rows.batch.rows as u32).collect();
                let mut halves = all.chunks(all.len().div_ceil(2));
                halves.try_for_each(|half| self.run_from(index, rows.gather(half), outlet))
            }
            Err(fault) => Err(step.culprit.blame(fault, None)),
        }
    }

    fn pass_on(
        &mut self,
        index: usize,
        rows: Rows,
        answer: Transformed,
        outlet: &mut dyn Outlet,
    ) -> Result<(), Failure> {
        let step = self.0[index].0;
        let Transformed { origins, columns, labels, mut faults } = answer;
        faults.extend(step.layout.collisions(&rows.batch));
        if origins.is_none() && faults.is_empty() {
            let batch = step.layout.assemble(rows.batch, columns, labels);
            return self.run_from(index + 1, Rows { batch, numbers: rows.numbers }, outlet);
        }
        let mut is_bad = vec![false; rows.batch.rows];
        faults.sort_by_key(|fault| fault.row);
        for fault in faults {
            let row = fault.row.unwrap_or_default() as usize;
            if !std::mem::replace(&mut is_bad[row], true) {
                outlet.bad_row(BadRow { culprit: step.culprit.clone(), fault, number: rows.numbers[row] })?;
            }
        }
        // A row that is multiplied takes its other cells along, so the output is assembled a batch at a time.
        let weights = step.plan.multiplies.then(|| row_weights(&rows.batch));
        let origins = origins.unwrap_or_else(|| (0..rows.batch.rows as u32).collect());
        let kept = origins.chunk_by(|a, b| a == b).filter(|run| !is_bad[run[0] as usize]).count();
        outlet.filtered((is_bad.iter().filter(|is_bad| !**is_bad).count() - kept) as u64);
        let mut good = origins.into_iter().zip(0..).filter(|(origin, _)| !is_bad[*origin as usize]).peekable();
        while good.peek().is_some() {
            let (mut from, mut outputs, mut weight) = (Vec::new(), Vec::new(), 0);
            while let Some((origin, output)) = good.next_if(|_| weight < BATCH_BYTES) {
                weight += weights.as_ref().map_or(0, |weights| weights[origin as usize]);
                from.push(origin);
                outputs.push(output);
            }
            let Rows { batch, numbers } = rows.gather(&from);
            let written = columns.iter().map(|column| column.gather(&outputs)).collect();
            let batch = step.layout.assemble(batch, written, labels.as_ref().map(|labels| labels.gather(&outputs)));
            self.run_from(index + 1, Rows { batch, numbers }, outlet)?;
        }
        Ok(())
    }
}

fn row_weights(batch: &Batch) -> Vec<usize> {
    let mut weights = vec![8 * (batch.columns.len() + 1); batch.rows];
    let strings = batch.columns.iter().filter_map(|column| match &column.values {
        Values::String(strings) | Values::Yson(strings) => Some(strings),
        _ => None,
    });
    for strings in strings.chain(&batch.other) {
        weights.iter_mut().zip(strings.iter()).for_each(|(weight, string)| *weight += string.len());
    }
    weights
}
