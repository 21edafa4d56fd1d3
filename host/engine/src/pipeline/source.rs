//! A source whose rows have been through a pipeline.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt, future};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use ytferry_model::batch::Part;
use ytferry_model::schema::Schema;

use super::decode::Reading;
use super::encode::{self, Message};
use super::{Failure, Pipeline, Rows, Step, TRANSCODED_RECIPE, Venue};
use crate::cleanup::spawn_blocking;
use crate::remote::{Kit, Recipe, out_of_reach};
use crate::throttle::{Debt, Throttle};
use crate::{Block, Count, Error, Extent, Payload, Progress, Result, Source, Unit, block, lock};

/// The batches between the stages and inside the plugins, with their compression contexts.
const STREAM_MEMORY: u64 = 24 << 20;
const MEMORY_PER_STEP: u64 = 4 << 20;
const MEMORY_PER_COLUMN: u64 = 12 << 10;

/// What any attempt at a range has already accounted for, since a retry meets the same rows again.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    /// Bad rows.
    pub counted: u64,
    pub logged: u64,
    /// Rows that transforms left out.
    pub filtered: u64,
}

/// How many files of a bundle are opened before their turn.
const MEMBERS_AHEAD: usize = 4;

/// What one decoder is given.
pub(super) struct Input {
    /// The name of a bundle's member.
    pub member: Option<String>,
    pub part: Part,
    pub payload: Payload,
}

/// How the ranges that are read at once are taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Any,
    /// One after another, so that none may wait for a later one.
    InTurn,
}

pub(super) type Inputs = BoxStream<'static, Result<Input>>;

/// What the readings of all ranges share.
pub(super) struct Table {
    pub pipeline: Pipeline,
    pub venue: Venue,
    pub source: Arc<dyn Source>,
    pub progress: Arc<Progress>,
    pub tallies: Mutex<HashMap<u64, Tally>>,
    /// Held while the table is searched for an undeclared column, with the first range yet to search.
    pub search: Mutex<u64>,
}

impl Table {
    pub async fn open(&self, range: u64, throttle: Throttle) -> Result<Inputs> {
        let open = move |source: Arc<dyn Source>, index, member: Option<String>| {
            let throttle = throttle.clone();
            async move {
                let payload = source.read(index).await.map_err(|error| member.iter().fold(error, Error::context))?;
                let payload = Payload { blocks: throttle.apply(payload.blocks), ..payload };
                Ok::<_, Error>(Input { member, part: source.part(index), payload })
            }
        };
        let Some(members) = self.source.members(range) else {
            return Ok(stream::iter([Ok(open(self.source.clone(), range, None).await?)]).boxed());
        };
        let opening = (0..members.range_count()).map(move |index| {
            let mut opening = open(members.clone(), index, Some(members.range_name(index))).boxed();
            // A local file is read here and now. A request has to go on while this thread decodes.
            match (&mut opening).now_or_never() {
                Some(opened) => future::ready(opened).boxed(),
                None => AbortOnDropHandle::new(tokio::spawn(opening)).map(|joined| joined?).boxed(),
            }
        });
        Ok(stream::iter(opening).buffered(MEMBERS_AHEAD).boxed())
    }

    /// A row's index in the whole source, if that is known.
    pub fn row_index(&self, range: u64, number: u64) -> Option<u64> {
        match (self.source.unit(), self.source.extent(range).span) {
            (Unit::Rows, Some(span)) => Some(span.start + number),
            _ => self.source.starts_input(range).then_some(number),
        }
    }

    /// A table's rows are named as in a path, from #0, and a file's as people count them.
    pub fn name_row(&self, range: u64, number: u64) -> String {
        match (self.source.unit(), self.row_index(range, number)) {
            (Unit::Rows, Some(index)) => format!("row #{index}"),
            (Unit::Bytes, Some(index)) => format!("row {}", index + 1),
            (_, None) => format!("row {} of this range", number + 1),
        }
    }

    pub fn explain(&self, range: u64, failure: Failure) -> Error {
        failure.into_error(|number| Some(self.name_row(range, number)))
    }

    pub fn timed<T>(&self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.progress.add_time(stage, started.elapsed());
        result
    }
}

#[derive(Clone)]
pub(super) struct Transcoded(Arc<Table>);

impl Transcoded {
    pub fn new(pipeline: Pipeline, venue: Venue, source: Arc<dyn Source>, progress: Arc<Progress>) -> Self {
        Self(Arc::new(Table { pipeline, venue, source, progress, tallies: Mutex::default(), search: Mutex::default() }))
    }
}

#[async_trait]
impl Source for Transcoded {
    fn name(&self) -> String {
        self.0.source.name()
    }

    fn range_name(&self, index: u64) -> String {
        self.0.source.range_name(index)
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        self.0.source.range_count()
    }

    fn extent(&self, index: u64) -> Extent {
        let Extent { span, bytes } = self.0.source.extent(index);
        Extent { span: span.filter(|_| self.0.source.unit() == Unit::Rows), bytes }
    }

    fn stream_memory(&self) -> u64 {
        let Table { source, pipeline, .. } = &*self.0;
        let (steps, columns) = (pipeline.steps.len() as u64, pipeline.input_schema.columns.len() as u64);
        source.stream_memory() + STREAM_MEMORY + MEMORY_PER_STEP * steps + MEMORY_PER_COLUMN * columns
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let Table { pipeline, venue: Venue::Anywhere(origin), source, .. } = &*self.0 else {
            return Err(out_of_reach(format_args!("the pipeline of {}", self.name())));
        };
        let (input, plan) = (source.recipe(index, kit).await?, origin.recipe(pipeline, kit)?);
        if pipeline.steps.iter().any(Step::lacks_columns) {
            let (table, abandoned) = (self.0.clone(), CancellationToken::new());
            let _abandon_on_drop = abandoned.clone().drop_guard();
            spawn_blocking(move || Reading::search(&table, &abandoned)).await??;
        }
        Recipe::new(TRANSCODED_RECIPE, input.index, &(&input, plan))
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let (batches, decoded) = start_decoding(&self.0, index, Order::Any).await?;
        let (blocks_in, blocks) = mpsc::channel(2);
        let table = self.0.clone();
        let encoder = spawn_blocking(move || encode::run(&table, index, batches, &blocks_in));
        let count = Count::default();
        let settle = count.clone();
        let verdict = async move {
            // The encoder gives no count if the decoder stopped early, and then the decoder says why.
            if let Some(rows) = encoder.await?? {
                settle.set(rows);
            }
            decoded.await
        };
        let (plain, table) = (followed_by(blocks, verdict), self.0.clone());
        let Some(level) = table.pipeline.zstd_level else { return Ok(Payload { blocks: plain, count }) };
        let frames = block::compressed_timing(plain, level, move |time| table.progress.add_time("compress", time));
        Ok(Payload { blocks: frames.map_ok(Block::Zstd).boxed(), count })
    }
}

/// Gives the batches of a range, and how its reading ended. Dropping either stops the thread.
async fn start_decoding(
    table: &Arc<Table>,
    range: u64,
    order: Order,
) -> Result<(mpsc::Receiver<Message>, impl Future<Output = Result<()>> + use<>)> {
    let (table, input) = (table.clone(), table.open(range, Throttle::of_input()).await?);
    let (sender, batches) = mpsc::channel(1);
    let abandoned = CancellationToken::new();
    let abandon_on_drop = abandoned.clone().drop_guard();
    let debt = Debt::new(Throttle::of_input());
    let decoder = spawn_blocking(move || Reading::run(&table, range, input, (debt, order), &sender, &abandoned));
    let verdict = async move {
        let _abandon_on_drop = abandon_on_drop;
        decoder.await?
    };
    Ok((batches, verdict))
}

/// The items, and then the verdict if it is an error.
fn followed_by<T: Send + 'static>(
    mut items: mpsc::Receiver<T>,
    verdict: impl Future<Output = Result<()>> + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let error = stream::once(verdict).filter_map(async |verdict: Result<()>| verdict.err().map(Err));
    stream::poll_fn(move |context| items.poll_recv(context)).map(Ok).chain(error).boxed()
}

/// The rows of a source as batches, for sinks that look at cells or labels. It is cheap to clone.
#[derive(Clone)]
pub struct Batches(pub(super) Transcoded);

impl Batches {
    /// For its name, ranges and memory.
    pub fn source(&self) -> &dyn Source {
        &self.0
    }

    pub fn schema(&self) -> &Schema {
        self.0.0.pipeline.output_schema()
    }

    /// Makes one attempt. The stream ends without an error only if the range was read whole and checked.
    pub async fn read(&self, range: u64, order: Order) -> Result<BoxStream<'static, Result<Rows>>> {
        let (messages, verdict) = start_decoding(&self.0.0, range, order).await?;
        let rows = async |message| Ok(if let Message::Rows(rows) = message { Some(*rows) } else { None });
        Ok(followed_by(messages, verdict).try_filter_map(rows).boxed())
    }

    /// The range's next reading has other rows, so it is not taken for a retry.
    pub fn forget(&self, range: u64) {
        lock(&self.0.0.tallies).remove(&range);
    }

    /// As messages name the source row with this number in [`Rows::numbers`].
    pub fn name_row(&self, range: u64, number: u64) -> String {
        self.0.0.name_row(range, number)
    }
}
