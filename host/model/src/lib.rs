//! The data model of YTsaurus, without I/O, so that plugins can use it too.
//!
//! [`yson`] is the notation of specs, attributes and rows, [`ypath`] names nodes and parts of tables, and
//! [`schema`] says what a table's rows hold. Strings, keys and column names are bytes throughout.

pub mod batch;
pub mod schema;
pub mod ypath;
pub mod yson;

pub use bstr::{BStr, BString, ByteSlice};

/// The heaviest row that a cluster can be told to accept.
pub const MAX_ROW_BYTES: usize = 128 << 20;

/// The name in `known` that `typed` is most likely a misspelling of.
pub fn nearest_name<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness > 0.7)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
