//! Nodes of an archive as sources and destinations.

mod part;
mod sink;
mod source;

pub use part::PartWriter;
pub use sink::{GenerationSink, Replacement};
pub use source::{ArchiveSource, PartSource};
