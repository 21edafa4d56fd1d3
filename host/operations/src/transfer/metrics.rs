//! A running transfer's figures, in Prometheus's text format.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, header};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::{Context, Result, Run};

use super::state::Progress;
use super::{DELETED_ROWS, RESTARTS};

/// Without free descriptors, accepting fails at once for as long as a connection waits.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

/// Answers any request with the metrics, until the handle is dropped.
pub async fn serve(
    address: SocketAddr,
    id: &str,
    run: Run,
    progress: watch::Receiver<Progress>,
) -> Result<AbortOnDropHandle<()>> {
    let listener = TcpListener::bind(address).await.context(format!("metrics_address {address}"))?;
    tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
    let id = id.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let service = service_fn(move |_| {
        let mut response = Response::new(render(&id, &run, &progress.borrow()));
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain; version=0.0.4"));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                continue;
            };
            let mut server = http1::Builder::new();
            tokio::spawn(server.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service.clone()));
        }
    })))
}

fn render(id: &str, run: &Run, progress: &Progress) -> String {
    let report = run.report();
    let count = |name| Some(report.counts.get(name).copied().unwrap_or_default() as f64);
    let seconds = |time: Option<&String>| Some(time?.parse::<Timestamp>().ok()?.as_second() as f64);
    let figures = [
        ("rows_total", "counter", Some(report.rows as f64)),
        ("deleted_rows_total", "counter", count(DELETED_ROWS)),
        ("rejected_rows_total", "counter", count("rejected_rows")),
        ("retries_total", "counter", Some(report.retries as f64)),
        ("restarts_total", "counter", count(RESTARTS)),
        ("lag_seconds", "gauge", progress.lag_seconds),
        ("updated_timestamp_seconds", "gauge", seconds(Some(&progress.updated_at))),
        ("last_success_timestamp_seconds", "gauge", seconds(progress.last_success_at.as_ref())),
        ("last_error_timestamp_seconds", "gauge", seconds(progress.last_error_at.as_ref())),
    ];
    let phase = progress.phase.name();
    let mut text = format!("# TYPE ytferry_phase gauge\nytferry_phase{{transfer=\"{id}\",phase=\"{phase}\"}} 1\n");
    for (name, kind, value) in figures {
        text.extend(
            value.map(|value| format!("# TYPE ytferry_{name} {kind}\nytferry_{name}{{transfer=\"{id}\"}} {value}\n")),
        );
    }
    text
}
