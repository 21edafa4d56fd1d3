//! Nodes of an archive as sources and destinations.

mod sink;
mod source;

pub use sink::{GenerationSink, Replacement};
pub use source::ArchiveSource;
