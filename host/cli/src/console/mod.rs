//! Everything on stderr: log lines, errors, progress and summaries.

mod progress;
mod summary;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::LazyLock;

use indicatif::MultiProgress;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use ytferry_engine::{Context, Error, Result};

pub use progress::with_progress;
pub use summary::summary;

/// Lines are printed through this, so that they appear above a progress bar and not inside it.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

#[derive(clap::Args, Clone, Copy)]
pub struct Verbosity {
    /// Also show requests and retries
    #[arg(short, long, global = true, action = clap::ArgAction::Count, conflicts_with = "quiet")]
    verbose: u8,
    /// Show only warnings and errors
    #[arg(short, long, global = true)]
    quiet: bool,
}

#[derive(Default)]
pub struct Log {
    /// In place of what the verbosity says.
    pub level: Option<LevelFilter>,
    /// Appended to, in place of stderr.
    pub file: Option<PathBuf>,
    pub json: bool,
}

pub fn start(verbosity: Verbosity, log: Log) -> Result<()> {
    let level = match verbosity {
        Verbosity { quiet: true, .. } => Level::WARN,
        Verbosity { verbose: 0, .. } => Level::INFO,
        Verbosity { verbose: 1, .. } => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Libraries stay silent at every level, since their logs may show headers and so tokens.
    let only_ours = Targets::new().with_target("ytferry", log.level.unwrap_or(level.into()));
    let writer = match &log.file {
        Some(path) => BoxMakeWriter::new(File::options().append(true).create(true).open(path).context(path.display())?),
        None => BoxMakeWriter::new(|| AboveBars),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer);
    let lines = match log {
        Log { json: true, .. } => lines.json().flatten_event(true).with_target(false).boxed(),
        Log { file: Some(_), .. } => lines.with_ansi(false).with_target(false).boxed(),
        _ => lines.event_format(PlainLine).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(only_ours).init();
    Ok(())
}

pub fn show_error(error: &Error) {
    tracing::error!("{error}{}", error.hint.as_ref().map(|hint| format!("\n  hint: {hint}")).unwrap_or_default());
}

/// Writes to stdout. A closed pipe is a normal end.
pub fn print(lines: impl IntoIterator<Item = String>) -> ytferry_engine::Result<()> {
    match lines.into_iter().try_for_each(|line| writeln!(io::stdout(), "{line}")) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A closed stderr is no reason to stop a copy.
        let _ = BARS.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct PlainLine;

impl<S, N> FormatEvent<S, N> for PlainLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        line.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            Level::INFO => "",
            _ => "debug: ",
        })?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
