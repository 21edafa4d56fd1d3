use std::convert::Infallible;
use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::time::{Instant, interval_at};
use ytferry_engine::Progress;

use super::BARS;

const REDRAW_EVERY: Duration = Duration::from_millis(100);
const LOG_EVERY: Duration = Duration::from_secs(5);
const BAR: &str = "{wide_bar} {percent:>3}% {bytes:>11} {bytes_per_sec:>13} {eta:>4} left{msg}";

/// Shows `progress` while `work` runs: as a bar on a terminal, and as a line now and then in a log.
pub async fn with_progress<T>(progress: &Progress, work: impl Future<Output = T>) -> T {
    tokio::select! {
        outcome = work => outcome,
        never = show(progress) => match never {},
    }
}

async fn show(progress: &Progress) -> Infallible {
    let style = ProgressStyle::with_template(BAR).expect("the template is constant");
    let bar = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
    let bar = if tracing::enabled!(tracing::Level::INFO) { BARS.add(bar) } else { bar };
    let period = if bar.is_hidden() { LOG_EVERY } else { REDRAW_EVERY };
    let mut ticks = interval_at(Instant::now() + period, period);
    let mut shown = (0, 0, 0);
    loop {
        ticks.tick().await;
        let (done, expected) = progress.position();
        let nodes = progress.update(|report| report.copied_nodes + report.unchanged_nodes + report.failed_nodes);
        // A transfer that keeps running has nothing to show between its loads.
        if std::mem::replace(&mut shown, (done, expected, nodes)) == shown && done == expected {
            continue;
        }
        let nodes = if nodes > 0 { format!(", {nodes} nodes") } else { String::new() };
        bar.set_length(expected);
        bar.set_position(done);
        if bar.is_hidden() {
            let (rate, left) = (HumanBytes(bar.per_sec() as u64), HumanDuration(bar.eta()));
            tracing::info!("{} of {}, {rate}/s, {left} left{nodes}", HumanBytes(done), HumanBytes(expected));
        }
        bar.set_message(nodes);
    }
}
