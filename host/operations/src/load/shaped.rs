//! Rows on their way into a static table, after changes that depend on where in the source they stand.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use ytferry_engine::pipeline::{Batches, Order, Rows};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Count, Error, Extent, Payload, Progress, Result, Run, Source, Unit, lock};
use ytferry_model::batch::{Batch, Cell, Column, Values};
use ytferry_model::schema::{self, Primitive, Schema, Type};

use super::encoder::RowEncoder;
use super::limits::DISCARDED_VALUES;
use super::{Limits, Loader};
use crate::transforms::{LoadedFormat, TablePlan};

/// Rises with a row's place in the source. Rows that a table already had hold null there, and so come first.
pub const POSITION_COLUMN: &str = "__ytferry_position";
pub const LABEL_COLUMN: &str = "__ytferry_table";
/// A position is a range's number, followed by this many bits for the row's number in the range.
const ROW_BITS: u32 = 40;
/// Compression is the dearest stage, and a file that cannot be cut is a single range.
const COMPRESSED_AT_ONCE: usize = 2;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shape {
    pub limits: Option<Limits>,
    pub adds_label: bool,
    pub adds_position: bool,
    /// Of neighbours that are equal in these columns, only the last stays. Each range but the final one must end
    /// with the first row of the next, which is looked at and left out.
    pub keeps_last_of: Vec<usize>,
}

impl Shape {
    pub fn changes_nothing(&self) -> bool {
        self.limits.is_none() && !self.adds_label && !self.adds_position && self.keeps_last_of.is_empty()
    }

    fn checking(&self, mut plan: TablePlan) -> Result<TablePlan> {
        if let Some(limits) = &self.limits {
            plan.push_step(limits.step()?);
        }
        Ok(plan)
    }

    /// `schema` with the columns that this adds.
    pub fn applied_to(&self, mut schema: Schema) -> Schema {
        let column = |name: &str, ty| schema::Column::new(name, Type::optional(ty));
        schema.columns.extend(self.adds_label.then(|| column(LABEL_COLUMN, Primitive::String)));
        schema.columns.extend(self.adds_position.then(|| column(POSITION_COLUMN, Primitive::Uint64)));
        schema
    }
}

#[derive(Clone)]
pub struct Shaped {
    batches: Batches,
    /// The same rows without the shape, which give their recipe. In a job there are none.
    unshaped: Option<Arc<dyn Source>>,
    /// In a job, the place of its one range in the whole source.
    place: Option<Place>,
    shape: Arc<Shape>,
    format: LoadedFormat,
    progress: Arc<Progress>,
    /// The ranges whose stubs are in the report, since a retry meets them again.
    counted: Arc<Mutex<HashSet<u64>>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    range: u64,
    is_final: bool,
}

impl Shaped {
    pub const RECIPE: &str = "shaped rows";

    /// The two `plans` are alike.
    pub fn new(loader: &Loader, plans: [TablePlan; 2], source: Arc<dyn Source>, shape: Shape) -> Result<Self> {
        let [plan, twin] = plans;
        Ok(Self {
            unshaped: Some(twin.wrap(source.clone())),
            batches: shape.checking(plan)?.into_batches(source),
            place: None,
            shape: shape.into(),
            format: loader.table_yson.clone(),
            progress: loader.job.run.progress.clone(),
            counted: Arc::default(),
        })
    }

    pub async fn rebuild(
        (shape, place): (Shape, Place),
        plan: TablePlan,
        source: Arc<dyn Source>,
        run: &Run,
    ) -> Result<Self> {
        Ok(Self {
            unshaped: None,
            batches: shape.checking(plan)?.batches_in_job(source),
            place: Some(place),
            shape: shape.into(),
            format: LoadedFormat::table_yson().await?,
            progress: run.progress.clone(),
            counted: Arc::default(),
        })
    }

    fn place(&self, range: u64) -> Place {
        self.place.unwrap_or(Place { range, is_final: range + 1 == self.range_count() })
    }
}

#[async_trait]
impl Source for Shaped {
    fn name(&self) -> String {
        self.batches.source().name()
    }

    fn range_name(&self, index: u64) -> String {
        self.batches.source().range_name(index)
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        self.batches.source().range_count()
    }

    fn extent(&self, index: u64) -> Extent {
        self.batches.source().extent(index)
    }

    fn stream_memory(&self) -> u64 {
        self.batches.source().stream_memory()
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let unshaped = self.unshaped.as_ref().ok_or_else(|| Error::failed("a job cannot start jobs"))?;
        let unshaped = unshaped.recipe(index, kit).await?;
        Recipe::new(Self::RECIPE, unshaped.index, &(&unshaped, (&*self.shape, self.place(index))))
    }

    async fn read(&self, range: u64) -> Result<Payload> {
        let encoder = RowEncoder::new(&self.format, &self.shape.applied_to(self.batches.schema().clone())).await?;
        let (input, count) = (self.batches.read(range, Order::Any).await?, Count::default());
        let reading =
            Reading { source: self.clone(), range, input, count: count.clone(), rows: 0, stubs: 0, held: None };
        let encode = move |batch| {
            let encoder = encoder.clone();
            async move { encoder.encode(batch).await }
        };
        let blocks = stream::try_unfold(reading, Reading::next).map_ok(encode).try_buffered(COMPRESSED_AT_ONCE);
        Ok(Payload { blocks: blocks.boxed(), count })
    }
}

struct Reading {
    source: Shaped,
    range: u64,
    input: BoxStream<'static, Result<Rows>>,
    count: Count,
    rows: u64,
    stubs: u64,
    /// A batch whose last row is judged by the row that comes next.
    held: Option<Batch>,
}

impl Reading {
    async fn next(mut self) -> Result<Option<(Batch, Self)>> {
        while self.count.get().is_none() {
            let next = self.input.try_next().await?.map(|rows| rows.batch);
            let is_end = next.is_none();
            let output = self.thin(next).filter(|batch| batch.rows > 0).map(|batch| self.complete(batch));
            if is_end {
                self.finish();
            }
            if let Some(batch) = output {
                return Ok(Some((batch, self)));
            }
        }
        Ok(None)
    }

    /// Gives the rows that are known to stay, once `next` has been seen.
    fn thin(&mut self, next: Option<Batch>) -> Option<Batch> {
        let key = &self.source.shape.keeps_last_of;
        if key.is_empty() {
            return next;
        }
        let batch = std::mem::replace(&mut self.held, next)?;
        let differs = |row, other: &Batch, other_row| {
            key.iter().any(|&at| key_cell(&batch.columns[at], row) != key_cell(&other.columns[at], other_row))
        };
        let stays = |&row: &usize| match &self.held {
            _ if row + 1 < batch.rows => differs(row, &batch, row + 1),
            Some(next) => differs(row, next, 0),
            None => self.source.place(self.range).is_final,
        };
        let staying: Vec<_> = (0..batch.rows).filter(stays).map(|row| row as u32).collect();
        Some(if staying.len() == batch.rows { batch } else { batch.gather(&staying) })
    }

    fn complete(&mut self, mut batch: Batch) -> Batch {
        let Shape { limits, adds_label, adds_position, .. } = &*self.source.shape;
        self.stubs += limits.as_ref().map_or(0, |limits| limits.stub(&mut batch));
        let labels = batch.labels.take().filter(|_| *adds_label);
        batch.columns.extend(labels.map(|labels| Column::from(Values::String(labels))));
        let (first, rows) = (self.source.place(self.range).range << ROW_BITS | self.rows, batch.rows as u64);
        batch.columns.extend(adds_position.then(|| Column::from(Values::Uint64((first..first + rows).collect()))));
        self.rows += rows;
        batch
    }

    fn finish(&self) {
        self.count.set(self.rows);
        if self.stubs > 0 && lock(&self.source.counted).insert(self.range) {
            self.source.progress.count(DISCARDED_VALUES, self.stubs);
        }
    }
}

/// A cell as keys are compared: the two zeros are one key.
pub fn key_cell(column: &Column, row: usize) -> Cell<'_> {
    match column.get(row) {
        Cell::Double(value) => Cell::Double(value + 0.0),
        cell => cell,
    }
}
