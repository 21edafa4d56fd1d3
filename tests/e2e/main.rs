//! The real binary, end to end.

mod cluster;
mod remote_copy;
mod specs;
mod support;
