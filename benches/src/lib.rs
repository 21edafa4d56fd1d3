//! Criterion benchmarks and side-by-side runs against peers.

pub mod bare;
pub mod events;
