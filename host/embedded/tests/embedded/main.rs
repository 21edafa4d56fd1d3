//! The embedded cluster over raw HTTP, so that no test depends on what ytferry's own client happens to send.

mod access;
mod concatenate;
mod containers;
mod cypress;
mod dynamic;
mod formats;
mod harness;
mod hosting;
mod remote_copy;
mod sort_and_merge;
mod tables;
mod transactions;
mod wire;
