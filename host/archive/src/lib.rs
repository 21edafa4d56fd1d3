//! Object stores, and the `yt-s3-v2` archive format on top of them. docs/archive-format.md describes the format.
//!
//! A [`Catalog`] is one listing of an archive, sorted into nodes. A [`Folder`] is one node's place: it reads and
//! writes the node's [`Manifest`] and objects, checking hashes and applying the [`Cipher`]. [`history`] picks a
//! version by time and decides what may be pruned.

mod catalog;
mod cipher;
mod fingerprint;
mod folder;
mod frames;
pub mod history;
mod json;
mod manifest;
pub mod names;
mod objects;
pub mod store;
mod table_format;
mod tally;

pub use catalog::{Catalog, Contents};
pub use cipher::Cipher;
pub use fingerprint::{Identity, Settings, canonical, sha256};
pub use folder::{Archived, Folder, PackedFolder};
pub use frames::unpack;
pub use manifest::{Encryption, Extension, Kind, Manifest, ObjectRef, Origin, Part};
pub use names::{Generation, Layout};
pub use table_format::{RowFormat, TableFormat};
pub use tally::Tally;

/// The version of everything that ytferry adds to the format.
pub const EXTENSION_VERSION: u32 = 1;
