//! Project chores: rebuilding plugins and running interop tests.

mod plugins;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Rebuild the committed plugin components
    Plugins(plugins::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Plugins(arguments) => plugins::run(&arguments),
    }
}
