//! Write ytferry codecs and transforms in Rust.
