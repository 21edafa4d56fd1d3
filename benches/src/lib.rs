//! Criterion benchmarks and side-by-side runs against peers.

pub mod events;
