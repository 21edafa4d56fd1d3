//! Nodes of a YTsaurus cluster as sources and destinations.
//!
//! A [`Snapshot`] freezes a node, and a [`NodeSource`] reads it in ranges. A [`Destination`] is what a path holds
//! now, and [`write_node`] replaces or extends it with a source's content, as the [`Target`] says.

mod access;
mod attributes;
mod cut;
mod destination;
mod key_ranges;
mod load_mark;
mod node;
mod part;
mod selection;
mod sink;
mod small_nodes;
mod source;
mod staging;
mod state;
mod target;
mod workspace;

pub use attributes::NodeAttributes;
pub use cut::Freezing;
pub use destination::{Claim, Destination};
pub use load_mark::{LOAD_ATTRIBUTE, LoadMark};
pub use node::{NodeInfo, NodeKind, STORAGE_ATTRIBUTES, TableSchema, child_count, children};
pub use part::StagedPart;
pub use selection::Selection;
pub use sink::{Published, empty_source, link_rows, write_node};
pub use source::{NodeSource, Reading, Snapshot};
pub use state::{STATE_ATTRIBUTE, State, fingerprint};
pub use target::Target;
pub use workspace::Workspace;
