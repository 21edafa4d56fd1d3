//! A source whose rows have been through a pipeline.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::decode::Reading;
use super::{Failure, Pipeline, encode};
use crate::{Count, Error, Extent, Payload, Progress, Result, Source, Unit};

/// The batches between the stages and inside the plugins, with their compression contexts.
const STREAM_MEMORY: u64 = 24 << 20;
const MEMORY_PER_STEP: u64 = 4 << 20;

/// What the readings of all ranges share.
pub(super) struct Table {
    pub pipeline: Pipeline,
    pub source: Arc<dyn Source>,
    pub progress: Arc<Progress>,
    /// For each range, how many of its bad rows have been counted and how many logged. A retry meets them again.
    pub rejected: Mutex<HashMap<u64, (u64, u64)>>,
    /// Held while the table is searched for an undeclared column, with the first range yet to search.
    pub search: Mutex<u64>,
}

impl Table {
    /// A row's index in the whole source, if that is known.
    pub fn row_index(&self, range: u64, number: u64) -> Option<u64> {
        match (self.source.unit(), self.source.extent(range).span) {
            (Unit::Rows, Some(span)) => Some(span.start + number),
            _ => (range == 0).then_some(number),
        }
    }

    /// A table's rows are named as in a path, from #0, and a file's as people count them.
    pub fn explain(&self, range: u64, failure: Failure) -> Error {
        failure.into_error(|number| {
            Some(match (self.source.unit(), self.row_index(range, number)) {
                (Unit::Rows, Some(index)) => format!("row #{index}"),
                (Unit::Bytes, Some(index)) => format!("row {}", index + 1),
                (_, None) => format!("row {} of this range", number + 1),
            })
        })
    }

    pub fn timed<T>(&self, stage: &'static str, work: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = work();
        self.progress.add_time(stage, started.elapsed());
        result
    }
}

pub(super) struct Transcoded(Arc<Table>);

impl Transcoded {
    pub fn new(pipeline: Pipeline, source: Arc<dyn Source>, progress: Arc<Progress>) -> Self {
        Self(Arc::new(Table { pipeline, source, progress, rejected: Mutex::default(), search: Mutex::default() }))
    }
}

#[async_trait]
impl Source for Transcoded {
    fn name(&self) -> String {
        self.0.source.name()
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
        self.0.source.stream_memory() + STREAM_MEMORY + MEMORY_PER_STEP * self.0.pipeline.steps.len() as u64
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let input = self.0.source.read(index).await?;
        let (batches_in, batches) = mpsc::channel(1);
        let (blocks_in, mut blocks) = mpsc::channel(2);
        let (decoding, encoding) = (self.0.clone(), self.0.clone());
        let abandoned = tokio_util::sync::CancellationToken::new();
        let abandon_on_drop = abandoned.clone().drop_guard();
        let decoder = spawn_blocking(move || Reading::run(&decoding, index, input, &batches_in, &abandoned));
        let encoder = spawn_blocking(move || encode::run(&encoding, index, batches, &blocks_in));

        let count = Count::default();
        let settle = count.clone();
        let verdict = async move {
            let _abandon_on_drop = abandon_on_drop;
            // The encoder gives no count if the decoder stopped early, and then the decoder says why.
            if let Some(rows) = encoder.await?? {
                settle.set(rows);
            }
            decoder.await?
        };
        let errors = stream::once(verdict).filter_map(async |verdict: Result<()>| verdict.err().map(Err));
        let blocks = stream::poll_fn(move |context| blocks.poll_recv(context)).map(Ok).chain(errors).boxed();
        Ok(Payload { blocks, count })
    }
}
