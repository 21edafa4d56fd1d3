use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use ytferry_engine::{Error, Fault, Report, Result, Run};
use ytferry_model::map;
use ytferry_model::yson::{Map, Node};
use ytferry_operations::backup::{DYNAMIC_TABLES_SKIPPED, Moment};
use ytferry_operations::{Job, Operation, Spec};

use super::archive::Access;
use crate::console::Log;
use crate::execute::Execution;

const LOG_FORMATS: [&str; 9] =
    ["plain", "color", "stream", "json", "syslog", "journald", "rich", "rich_tb", "disabled"];
/// ytferry retries for a time rather than a number of times. This makes the two defaults agree.
const SECONDS_PER_ATTEMPT: u64 = 30;

/// Export to an archive or restore from one, with the flags of ytclone and ytclone-parallel
///
/// As with ytclone, a restore replaces nodes, an export keeps no history, and dynamic tables are skipped. The
/// s3_export and s3_restore specs have safer defaults.
#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true, allow_negative_numbers = true)]
pub struct CloneTree {
    /// //cypress/path, s3://bucket/prefix or a directory
    source: String,
    /// A path on the other side
    destination: String,
    /// The cluster
    #[arg(long, env = "YT_PROXY", value_name = "ADDRESS")]
    yt_proxy: String,
    /// Send data to that address only
    #[arg(long)]
    no_proxy_discovery: bool,
    #[command(flatten)]
    access: Access,
    /// Leave out this subtree of the source, given in full or below it; may be repeated
    #[arg(long, value_name = "PATH")]
    exclude: Vec<String>,
    /// How an export stores rows
    #[arg(long, value_parser = ["yson", "skiff"], default_value = "yson")]
    table_format: String,
    /// zstd's level, from -7 to 22
    #[arg(long, value_name = "LEVEL", default_value_t = 3, value_parser = clap::value_parser!(i64).range(-7..=22))]
    compression_level: i64,
    /// About how much of a table or file goes into one part [default: at most 256]
    #[arg(long, value_name = "MIB")]
    part_size_mib: Option<NonZeroU32>,
    /// The size of an upload's pieces, from 5 to 512 [default: 8]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(5..=512))]
    buffer_size_mib: Option<u64>,
    /// The most parts in flight [default: as many as memory allows, up to 64]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU32>,
    /// The most parts in flight during an export; 0 leaves it to --concurrency
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_streams: u32,
    /// Multiplies --concurrency and --max-streams; there is only ever one process
    #[arg(long, value_name = "N")]
    processes: Option<NonZeroU32>,
    /// How long a server may be silent before a request is retried [default: 180]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    yt_read_timeout: Option<Duration>,
    /// Failures are retried for 30 seconds for each of these [default: 10]
    #[arg(long, value_name = "N")]
    yt_read_attempts: Option<NonZeroU32>,
    /// Append the log to this file, and print progress to standard output
    #[arg(long, value_name = "FILE")]
    log_file: Option<PathBuf>,
    /// The time between progress lines with --log-file
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = seconds)]
    progress_interval: Duration,
    /// The least that is logged
    #[arg(long, value_name = "LEVEL", value_parser = ["debug", "info", "warning", "error"])]
    log_level: Option<String>,
    /// json, disabled, or any other of ytclone's formats for plain lines
    #[arg(long, value_name = "FORMAT", env = "AIOMISC_LOG_FORMAT", value_parser = LOG_FORMATS, hide_possible_values = true)]
    log_format: Option<String>,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    unneeded: Unneeded,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Accepted for ytclone's sake, and without effect")]
struct Unneeded {
    #[arg(long, value_parser = ["zstd"])]
    compression: Option<String>,
    #[arg(long)]
    yt_zstd_passthrough: bool,
    #[arg(long, value_name = "N")]
    queue_size: Option<NonZeroU32>,
    #[arg(long, value_name = "N")]
    discovery_concurrency: Option<NonZeroU32>,
    #[arg(long, value_name = "MIB")]
    small_table_mib: Option<u32>,
    #[arg(long, value_name = "N")]
    worker_restarts: Option<u32>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| time.as_millis() > 0).ok_or("expected a positive number of seconds")
}

impl CloneTree {
    pub fn log(&self) -> Log {
        let level = match (self.log_format.as_deref(), self.log_level.as_deref()) {
            (Some("disabled"), _) => Some(LevelFilter::OFF),
            (_, Some("warning")) => Some(LevelFilter::WARN),
            (_, level) => level.and_then(|level| level.parse().ok()),
        };
        Log { level, file: self.log_file.clone(), json: self.log_format.as_deref() == Some("json") }
    }

    pub async fn run(self) -> Result<()> {
        let (spec, run) = (Spec::new(self.keys()?, "command line".to_owned(), PathBuf::new())?, OnceLock::new());
        let work = async |job: &Job, operation: &Operation| {
            tokio::select! {
                outcome = job.execute(operation) => outcome,
                never = self.keep_printing(run.get_or_init(|| job.run.clone())) => match never {},
            }
        };
        let outcome = self.execution.run_with(&[spec], work).await;
        let mut report = run.get().map(Run::report).unwrap_or_default();
        let state = match &outcome {
            Ok(()) => "finished",
            Err(Error { fault: Fault::Interrupted, .. }) => "cancelled",
            Err(_) => {
                report.failed_nodes = report.failed_nodes.max(1);
                "failed"
            }
        };
        self.print_progress(state, &report);
        let Report { copied_nodes, unchanged_nodes, failed_nodes, seconds, .. } = report;
        let skipped = unchanged_nodes + left_out(&report);
        tracing::info!(
            "copy_finished completed={copied_nodes} skipped={skipped} failed={failed_nodes} seconds={seconds:.3}"
        );
        outcome
    }

    fn keys(&self) -> Result<Map> {
        let mut keys = match (self.source.starts_with("//"), self.destination.starts_with("//")) {
            (true, false) => self.export_keys()?,
            (false, true) => self.restore_keys()?,
            _ => return Err(Error::spec("name one //cypress/path and one s3:// URL, the source first")),
        };
        let mut s3 = map! { "path_style" => true };
        s3.extend(self.buffer_size_mib.map(|size| ("piece_size_mib", size)));
        keys.extend(self.access.keys(s3));
        keys.insert("proxy", self.yt_proxy.as_str());
        keys.extend(self.no_proxy_discovery.then_some(("proxy_discovery", false)));
        let number = |number: NonZeroU32| u64::from(number.get());
        let streams = NonZeroU32::new(self.max_streams).or(self.concurrency).map(number);
        keys.extend(streams.map(|streams| ("max_streams", streams * self.processes.map_or(1, number))));
        keys.extend(self.yt_read_timeout.map(|time| ("idle_timeout", format!("{}ms", time.as_millis()))));
        keys.extend(
            self.yt_read_attempts.map(|attempts| ("retry_for", format!("{}s", number(attempts) * SECONDS_PER_ATTEMPT))),
        );
        Ok(keys)
    }

    fn export_keys(&self) -> Result<Map> {
        let exclude: Result<Vec<_>> = self.exclude.iter().map(|path| self.exclusion(path)).collect();
        let mut keys = map! {
            "type" => "s3_export",
            "input_paths" => self.source.as_str(),
            "output_url" => self.destination.as_str(),
            "exclude" => Node::list(exclude?),
            "table_format" => self.table_format.as_str(),
            "compression_level" => self.compression_level,
            "keep_history" => false,
            "dynamic_tables" => "skip",
        };
        keys.extend(self.part_size_mib.map(|size| ("part_size", u64::from(size.get()) << 20)));
        Ok(keys)
    }

    fn restore_keys(&self) -> Result<Map> {
        let export_only = [
            ("--max-streams", self.max_streams != 0),
            ("--table-format", self.table_format != "yson"),
            ("--yt-zstd-passthrough", self.unneeded.yt_zstd_passthrough),
            ("--exclude", !self.exclude.is_empty()),
        ];
        if let Some((flag, _)) = export_only.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Error::spec(format!("{flag} applies to an export only")));
        }
        Ok(map! {
            "type" => "s3_restore",
            "input_url" => self.source.as_str(),
            "output_path" => self.destination.as_str(),
            "overwrite" => true,
        })
    }

    /// The pattern that matches just this path.
    fn exclusion(&self, path: &str) -> Result<String> {
        let inside = format!("{}/", self.source.trim_end_matches('/'));
        let relative = path.strip_prefix(&inside).unwrap_or(path).trim_end_matches('/');
        if relative.split('/').any(|name| matches!(name, "" | "." | "..") || name.contains('*')) {
            return Err(Error::spec(format!(
                "--exclude {path} must name one node below {}, without wildcards",
                self.source
            )));
        }
        Ok(globset::escape(relative))
    }

    async fn keep_printing(&self, run: &Run) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(self.progress_interval).await;
            self.print_progress("running", &run.report());
        }
    }

    fn print_progress(&self, state: &str, report: &Report) {
        if self.log_file.is_some() {
            let Report { seconds, copied_nodes, unchanged_nodes, failed_nodes, .. } = report;
            let (now, skipped, bytes) = (Moment::now(), left_out(report), bytesize::ByteSize(report.compressed_bytes));
            let direction = if self.source.starts_with("//") { "uploaded" } else { "downloaded" };
            // A closed stdout is no reason to stop a copy.
            let _ = writeln!(
                io::stdout(),
                "{now} {state} elapsed={seconds:.0}s copied={copied_nodes} unchanged={unchanged_nodes} skipped={skipped} \
                 errors={failed_nodes} {direction}={bytes}"
            );
        }
    }
}

fn left_out(report: &Report) -> u64 {
    report.counts.get(DYNAMIC_TABLES_SKIPPED).copied().unwrap_or(0)
}
