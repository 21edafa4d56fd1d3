use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Report, Route, lock};

const MOST_NOTES: usize = 100;

/// The counters of one operation. A progress bar reads them while transfers write them.
#[derive(Debug)]
pub struct Progress {
    started: Instant,
    expected: Arc<AtomicU64>,
    done: Arc<AtomicU64>,
    report: Mutex<Report>,
}

impl Default for Progress {
    fn default() -> Self {
        Self { started: Instant::now(), expected: Arc::default(), done: Arc::default(), report: Mutex::default() }
    }
}

impl Progress {
    /// Estimated bytes: those done, and all that are known of so far.
    pub fn position(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.expected.load(Relaxed))
    }

    /// For work whose progress another system measures.
    pub fn set_position(&self, done: u64, expected: u64) {
        self.done.store(done, Relaxed);
        self.expected.store(expected, Relaxed);
    }

    /// Moves the same bar, and has a report of its own.
    pub(crate) fn uncounted(&self) -> Self {
        Self { expected: self.expected.clone(), done: self.done.clone(), ..Self::default() }
    }

    pub fn expect(&self, bytes: u64) {
        self.expected.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn forget(&self, bytes: u64) {
        self.expected.fetch_sub(bytes, Relaxed);
    }

    pub fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn retreat(&self, bytes: u64) {
        self.done.fetch_sub(bytes, Relaxed);
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Report) -> T) -> T {
        change(&mut lock(&self.report))
    }

    /// Records the route and tells the user.
    pub fn set_route(&self, route: Route, reason: impl Into<String>) {
        let reason = reason.into();
        tracing::info!("route {route}: {reason}");
        self.update(|report| (report.route, report.route_reason) = (Some(route), Some(reason)));
    }

    /// Adds to one of the report's `counts`.
    pub fn count(&self, what: &str, amount: u64) {
        self.update(|report| *report.counts.entry(what.to_owned()).or_default() += amount);
    }

    /// Tells the user, now and in the report.
    pub fn note(&self, note: impl Into<String>) {
        let note = note.into();
        tracing::warn!("{note}");
        self.update(|report| report.notes.extend((report.notes.len() < MOST_NOTES).then_some(note)));
    }

    /// Shows a step that a dry run would take.
    pub fn plan(&self, step: impl Into<String>) {
        let step = step.into();
        tracing::info!("would {step}");
        self.update(|report| report.plan.extend((report.plan.len() < MOST_NOTES).then_some(step)));
    }

    pub fn add_time(&self, stage: &'static str, time: Duration) {
        self.update(|report| *report.stage_seconds.entry(stage.into()).or_default() += time.as_secs_f64());
    }

    pub async fn timed<T>(&self, stage: &'static str, work: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let result = work.await;
        self.add_time(stage, started.elapsed());
        result
    }

    /// Adds what a job did for one range.
    pub(crate) fn absorb(&self, figures: Report) {
        figures.notes.into_iter().for_each(|note| self.note(note));
        figures.counts.iter().for_each(|(what, amount)| self.count(what, *amount));
        self.update(|report| {
            report.ranges += figures.ranges;
            report.rows += figures.rows;
            report.bytes += figures.bytes;
            report.compressed_bytes += figures.compressed_bytes;
            report.retries += figures.retries;
            for (stage, seconds) in figures.stage_seconds {
                *report.stage_seconds.entry(stage).or_default() += seconds;
            }
        });
    }

    pub(crate) fn report(&self) -> Report {
        Report { seconds: self.started.elapsed().as_secs_f64(), ..self.update(|report| report.clone()) }
    }
}
