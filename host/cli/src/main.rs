//! Runs YSON operation specs for YTsaurus clusters.

fn main() {}
