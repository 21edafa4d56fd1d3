//! The real binary, end to end.

mod backup;
mod cluster;
mod executor;
mod faults;
mod plugins;
mod remote_copy;
mod specs;
mod support;
