//! Project chores: rebuilding plugins and running interop tests.

fn main() {}
