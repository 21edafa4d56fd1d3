//! Project chores: rebuilding plugins, interop tests, comparisons and packages.

mod dist;
mod interop;
mod package;
mod plugins;
mod process;
mod python;

use std::path::Path;

use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Rebuild the committed plugin components
    Plugins(plugins::Arguments),
    /// Test ytferry with real clients and servers, which are installed under target/
    Interop(interop::Tests),
    /// Measure ytferry side by side with its peers, and print a Markdown table
    Compare(interop::Comparison),
    /// Build the Linux binary that runs on old nodes too, and print its path
    Dist(dist::Arguments),
    /// Write a wheel and a tarball to target/dist
    Package(package::Arguments),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Plugins(arguments) => plugins::run(&arguments),
        Task::Interop(arguments) => interop::test(arguments),
        Task::Compare(arguments) => interop::compare(arguments),
        Task::Dist(arguments) => dist::build(&arguments),
        Task::Package(arguments) => package::write(&arguments),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}
