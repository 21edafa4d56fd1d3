//! The batches of all ranges in order, with the next ranges decoded ahead.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::stream::{self, BoxStream, Stream};
use futures::{StreamExt, TryStreamExt, future};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::pipeline::{Batches, Order, Rows};
use ytferry_engine::{Context, Error, Result, Run, cleanup};

/// How many batches of a range may wait.
const WAITING_BATCHES: usize = 16;

/// A batch and its range.
pub(super) type Item = (u64, Rows);

pub(super) fn rows(batches: &Batches, run: &Run) -> BoxStream<'static, Result<Item>> {
    let (batches, run, ranges) = (batches.clone(), run.clone(), batches.source().range_count());
    let total = (0..ranges).map(|range| batches.source().extent(range).bytes).sum();
    let waiting = if ranges > 1 { WAITING_BATCHES } else { 2 };
    let start = move |range| {
        let (batches, run) = (batches.clone(), run.clone());
        produced(waiting, |sender| async move {
            read_range(&batches, &run, range, &sender).await.with_context(|| batches.source().range_name(range))?;
            run.progress.set_position(run.progress.position().0 + batches.source().extent(range).bytes, total);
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
async fn read_range(batches: &Batches, run: &Run, range: u64, sender: &mpsc::Sender<Item>) -> Result<()> {
    let sent = AtomicUsize::new(0);
    let attempt = |_| async {
        let (mut stream, mut repeated) = (batches.read(range, Order::InTurn).await?, sent.load(Relaxed));
        while let Some(Rows { mut batch, mut numbers }) = stream.try_next().await? {
            let skipped = repeated.min(batch.rows);
            repeated -= skipped;
            if skipped > 0 {
                batch = batch.gather(&(skipped as u32..batch.rows as u32).collect::<Vec<_>>());
                numbers.drain(..skipped);
            }
            if batch.rows > 0 {
                sent.fetch_add(batch.rows, Relaxed);
                sender.send((range, Rows { batch, numbers })).await.map_err(Error::failed)?;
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
