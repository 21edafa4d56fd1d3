//! The real binary, end to end.

mod backup;
mod cluster;
mod dynamic_sources;
mod examples;
mod executor;
mod faults;
mod files;
mod loads;
mod messages;
mod plugins;
mod remote_copy;
mod specs;
mod support;
