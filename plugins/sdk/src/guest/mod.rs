//! The component side of the contract. Only the export macros refer to it.

#![allow(unsafe_code, reason = "the generated bindings")]

pub mod codec;
pub mod transform;

use codec::ytferry::plugin::{log, types};

use crate::{Fault, Result, Schema, yson};

ytferry_model::bridge_wit_types!(types);

pub(crate) fn write_log(line: &str) {
    log::write(line);
}

/// A panic traps without a word, so its message goes to the log, where the host looks for it.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| write_log(&panic.to_string().replace('\n', " "))));
}

fn read_schema(schema: &[u8]) -> Result<Schema> {
    Schema::from_node(&yson::parse(schema).map_err(Fault::options)?).map_err(Fault::options)
}
