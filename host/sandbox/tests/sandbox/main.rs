//! The row path without a cluster: built-in plugins, natively and sandboxed, and the pipeline around them.

mod mask;
mod pipeline;
mod row_functions;
mod support;
mod transforms;
mod yson;
