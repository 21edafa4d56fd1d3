//! The built-in codecs, each natively and in the sandbox.

mod arrow;
mod csv;
mod json;
mod limits;
mod properties;
mod random;
mod support;
