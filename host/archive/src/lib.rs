//! Object stores, and the `yt-s3-v2` archive format on top of them.

pub mod store;
