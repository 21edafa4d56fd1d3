//! The `ytferry` command: arguments, progress, messages and exit codes.

mod commands;
mod console;
mod execute;
mod interrupt;
mod local;

use std::time::Duration;

use clap::Parser;
use ytferry_engine::{Error, Fault, Result, cleanup};

/// How long the process stays to abort what a failed or interrupted command left open.
const CLEANUP_LIMIT: Duration = Duration::from_secs(10);

/// The stages of a range wait for each other, so none of them may have to wait for a thread. `max_streams` limits them.
const MOST_THREADS: usize = 16_384;

/// Copies, backs up and loads YTsaurus data, as YSON operation specs say.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 done, 1 failed, 2 bad spec or arguments, 130 interrupted.")]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    verbosity: console::Verbosity,
}

fn main() {
    let Arguments { command, verbosity } = Arguments::parse();
    if let Err(error) = console::start(verbosity, command.log()) {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
    let code = match tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MOST_THREADS).enable_all().build()
    {
        // Exits inside the runtime, whose drop would wait for a thread that is blocked on stdin.
        Ok(runtime) => runtime.block_on(async { std::process::exit(run(command).await) }),
        Err(error) => exit_code(Err(error.into())),
    };
    std::process::exit(code);
}

async fn run(command: commands::Command) -> i32 {
    let code = exit_code(command.run().await);
    tokio::select! {
        () = cleanup::finish(CLEANUP_LIMIT) => {}
        _ = interrupt::requested() => {}
    }
    local::disconnect();
    code
}

/// Shows the error, if there is one.
fn exit_code(outcome: Result<()>) -> i32 {
    let Err(error) = outcome else { return 0 };
    console::show_error(&error);
    match error {
        Error { fault: Fault::Spec, .. } => 2,
        Error { fault: Fault::Interrupted, .. } => 130,
        _ => 1,
    }
}
