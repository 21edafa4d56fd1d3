//! What every operation shares: a [`Source`] cut into ranges, and a [`Sink`] that publishes them atomically.
//!
//! [`transfer`] moves the ranges between the two, in parallel and with retries, skipping those that the sink kept
//! from an earlier run. A [`Run`] holds what the transfers of one operation have in common: the memory budget, the
//! retry policy, and the [`Progress`] from which the [`Report`] is made.

pub mod block;
pub mod blocking;
mod budget;
mod chain;
pub mod cleanup;
mod error;
mod mutex;
pub mod pipeline;
mod progress;
mod range;
pub mod remote;
mod report;
mod retry;
mod run;
mod throttle;
mod transfer;
pub mod tree;

pub use block::{Block, BlockStream, Frame};
pub use budget::Budget;
pub use chain::chain;
pub use error::{Context, Error, Fault, Result};
pub use mutex::lock;
pub use progress::Progress;
pub use range::{Count, Cuts, Extent, Payload, Sink, Source, Unit};
pub use report::{Report, Route};
pub use retry::Retry;
pub use run::Run;
pub use transfer::{WINDOW, move_range, transfer};
