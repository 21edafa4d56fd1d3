//! A client for the HTTP API of YTsaurus.
//!
//! [`Defaults`] finds the proxy and the token as the `yt` command does, and a [`Client`] is built from explicit
//! [`Options`]. Light commands retry by themselves, and those that run at the same time share requests. Reads and
//! writes of data make one attempt each. A [`Transaction`] is a client whose commands all run inside it.
//!
//! ```no_run
//! # async fn example() -> ytferry_engine::Result<()> {
//! use ytferry_model::{map, ypath::Path};
//! use ytferry_yt::{Client, Options, Placement};
//!
//! let client = Client::new(Options::new("https://yt.example".parse()?))?;
//! let transaction = client.start_transaction("make a table").await?;
//! transaction.create("table", &Path::new("//tmp/t"), map! {}, Placement::NEW).await?;
//! transaction.commit().await
//! # }
//! ```

mod address;
mod batch;
mod client;
mod command;
mod connection;
mod container;
mod cypress;
mod defaults;
mod download;
mod failure;
mod file_cache;
mod hosts;
mod operations;
mod pinger;
mod portable;
mod rows;
mod tablets;
mod token;
mod transaction;
mod upload;

pub use address::Address;
pub use client::{Client, Options};
pub use command::Command;
pub use cypress::{Lock, LockMode, Placement};
pub use defaults::Defaults;
pub use download::{Download, ZstdSupport};
pub use failure::{code, from_report as error_from_report};
pub use portable::PackedClient;
pub use rows::{Atomicity, Insert, MAX_ROWS_PER_TRANSACTION, TabletTransaction};
pub use tablets::{Sharding, TabletState};
pub use token::Token;
pub use transaction::Transaction;
