//! A one-machine cluster that speaks the YTsaurus HTTP API, as strictly as a real proxy does.
//!
//! [`Server`] puts a directory on a port, and [`connect`] does so privately for `local://DIR`.
//!
//! A request passes through `http` (messages), `proxy` (authentication, parameters, encodings) and one of the
//! `commands`. Metadata is the in-memory `master`, behind one mutex, whose committed part the `store` saves. Data
//! lies in immutable `chunks` and moves outside that mutex, checked by `rows` and spelled by `formats`.
//! `tablets` builds dynamic tables from the same chunks.

mod chunks;
mod cluster;
mod commands;
mod compatibility;
mod directory;
mod error;
mod fields;
mod formats;
mod guid;
mod http;
mod local;
mod master;
mod operations;
mod proxy;
mod query;
mod records;
mod rows;
mod server;
mod store;
mod tablets;
mod tokens;
mod upload;

pub use local::{connect, disconnect_all};
pub use server::{Endpoint, OpenError, Options, Server};
pub use tokens::Tokens;
