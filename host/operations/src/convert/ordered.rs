//! The rows of all ranges in order, with the next ranges read ahead.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, Stream};
use futures::{StreamExt, TryStreamExt, future};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::pipeline::{Batches, Order, Rows};
use ytferry_engine::{Context, Error, Result, Run, Source, cleanup};

/// How many pieces of a range may wait.
const WAITING_PIECES: usize = 16;

/// A batch and its range.
pub(super) type Item = (u64, Rows);

/// Reads a source in pieces of whole rows.
#[async_trait]
pub(super) trait Reader: Send + Sync + 'static {
    type Piece: Send + 'static;

    fn source(&self) -> &dyn Source;

    /// Makes one attempt, which leaves out the first `skipped` rows. Each piece comes with the number of its rows.
    async fn pieces(&self, range: u64, skipped: usize) -> Result<BoxStream<'static, Result<(usize, Self::Piece)>>>;
}

#[async_trait]
impl Reader for Batches {
    type Piece = Item;

    fn source(&self) -> &dyn Source {
        self.source()
    }

    async fn pieces(&self, range: u64, mut skipped: usize) -> Result<BoxStream<'static, Result<(usize, Item)>>> {
        let rest = move |Rows { mut batch, mut numbers }| {
            let first = skipped.min(batch.rows);
            skipped -= first;
            if first > 0 {
                batch = batch.gather(&(first as u32..batch.rows as u32).collect::<Vec<_>>());
                numbers.drain(..first);
            }
            (batch.rows, (range, Rows { batch, numbers }))
        };
        Ok(self.read(range, Order::InTurn).await?.map_ok(rest).boxed())
    }
}

pub(super) fn rows<R: Reader>(reader: R, run: &Run) -> BoxStream<'static, Result<R::Piece>> {
    let (ranges, total) = (reader.source().range_count(), reader.source().estimated_bytes());
    let (reader, run) = (Arc::new(reader), run.clone());
    let waiting = if ranges > 1 { WAITING_PIECES } else { 2 };
    let start = move |range| {
        let (reader, run) = (reader.clone(), run.clone());
        produced(waiting, |sender| async move {
            read_range(&*reader, &run, range, &sender).await.with_context(|| reader.source().range_name(range))?;
            run.progress.set_position(run.progress.position().0 + reader.source().extent(range).bytes, total);
            Ok(())
        })
    };
    // A range starts when it enters the window, and the window moves when its first range has been passed on.
    let mut started = (0..ranges).map(start);
    let window: VecDeque<_> = started.by_ref().take(super::workers()).collect();
    let in_turn = stream::unfold((window, started), |(mut window, mut started)| async move {
        loop {
            if let Some(item) = window.front_mut()?.next().await {
                return Some((item, (window, started)));
            }
            window.pop_front();
            window.extend(started.next());
        }
    });
    in_turn.boxed()
}

/// An attempt after a failure leaves out the rows that have been sent.
async fn read_range<R: Reader>(reader: &R, run: &Run, range: u64, sender: &mpsc::Sender<R::Piece>) -> Result<()> {
    let sent = AtomicUsize::new(0);
    let attempt = |_| async {
        let mut pieces = reader.pieces(range, sent.load(Relaxed)).await?;
        while let Some((rows, piece)) = pieces.try_next().await? {
            if rows > 0 {
                sent.fetch_add(rows, Relaxed);
                sender.send(piece).await.map_err(Error::failed)?;
            }
        }
        Ok(())
    };
    run.retry.run(attempt).await
}

/// Keeps `items` coming, up to `waiting` of them, while their reader is busy.
pub(super) fn ahead<T: Send + 'static>(
    items: impl Stream<Item = Result<T>> + Send + 'static,
    waiting: usize,
) -> BoxStream<'static, Result<T>> {
    produced(waiting, |sender| async move {
        let mut items = std::pin::pin!(items);
        while let Some(item) = items.try_next().await? {
            sender.send(item).await.map_err(Error::failed)?;
        }
        Ok(())
    })
}

/// What a task sends, and then its error if it fails. The task starts now, and stops when the stream is dropped.
fn produced<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    waiting: usize,
    produce: impl FnOnce(mpsc::Sender<T>) -> F,
) -> BoxStream<'static, Result<T>> {
    let (sender, mut items) = mpsc::channel(waiting);
    let task = AbortOnDropHandle::new(tokio::spawn(cleanup::track(produce(sender))));
    let failure = stream::once(async { task.await? }).filter_map(|end: Result<()>| future::ready(end.err().map(Err)));
    stream::poll_fn(move |context| items.poll_recv(context)).map(Ok).chain(failure).boxed()
}
