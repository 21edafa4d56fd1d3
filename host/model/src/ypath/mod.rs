//! Paths of Cypress nodes ([`Path`]), and rich paths that also select rows and columns ([`RichPath`]).

mod range;
mod rich;
mod simple;
mod suffix;

pub use range::{Limit, Range};
pub use rich::RichPath;
pub use simple::{Path, Root, Step};

/// A path that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("bad path `{path}`: {reason}")]
pub struct PathError {
    pub path: String,
    pub reason: String,
}

impl PathError {
    fn new(path: &[u8], reason: impl ToString) -> Self {
        Self { path: String::from_utf8_lossy(path).into_owned(), reason: reason.to_string() }
    }
}
