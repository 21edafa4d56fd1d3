//! Write ytferry codecs and transforms in Rust.
//!
//! A plugin is an ordinary library, which `cargo test` runs natively. One line, [`export_codec!`] or
//! [`export_transforms!`], makes it a component when it is built for WebAssembly.
//!
//! Most transforms are one function of a row: see [`transform!`] and [`columns!`]. One whose columns depend on its
//! options, or that works on whole columns, implements [`Transform`], perhaps with [`by_row`]. A format implements
//! [`Codec`].

#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod guest;

#[doc(hidden)]
pub mod cells;
mod output;
#[doc(hidden)]
pub mod rows;

pub use cells::{Date, Datetime, FromCell, Timestamp, ToCell, Yson, named_node};
pub use output::{Output, by_row};
pub use rows::{Columns, NoOptions, Outcome, RowResult, Secret};
pub use ytferry_model::batch::*;
pub use ytferry_model::schema::{Primitive, Schema, Type};
pub use ytferry_model::{self as model, schema, yson};

/// Shows a line to the user, formatted as by `format!`. What a plugin may log for one batch is capped.
#[macro_export]
macro_rules! log {
    ($($format:tt)+) => { $crate::log_line(&::std::format!($($format)+)) };
}

#[doc(hidden)]
pub fn log_line(line: &str) {
    #[cfg(target_family = "wasm")]
    guest::write_log(line);
    #[cfg(not(target_family = "wasm"))]
    eprintln!("{line}");
}

/// Makes the crate a component that serves the given [`Codec`] value.
#[macro_export]
macro_rules! export_codec {
    ($codec:expr) => {
        const _: &dyn $crate::Codec = &$codec;

        #[cfg(target_family = "wasm")]
        const _: () = {
            struct Exported;

            impl $crate::guest::codec::Exported for Exported {
                const CODEC: &'static dyn $crate::Codec = &$codec;
            }

            type Component = $crate::guest::codec::Component<Exported>;
    $crate::guest::codec::export_codec_world!(Component with_types_in $crate::guest::codec);
        };
    };
}

/// Makes the crate a component that serves the named [`Transform`]s, each a struct without fields.
#[macro_export]
macro_rules! export_transforms {
    ($($transform:ident),+ $(,)?) => {
        /// What this plugin offers.
        pub const TRANSFORMS: &[&dyn $crate::Transform] = &[$(&$transform {}),+];

        #[cfg(target_family = "wasm")]
        const _: () = {
            struct Exported;

            impl $crate::guest::transform::Exported for Exported {
                const TRANSFORMS: &'static [&'static dyn $crate::Transform] = TRANSFORMS;
            }

            type Component = $crate::guest::transform::Component<Exported>;
            $crate::guest::transform::export_transform_world!(Component with_types_in $crate::guest::transform);
        };
    };
}
