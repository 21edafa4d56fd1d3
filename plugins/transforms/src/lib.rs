//! The built-in transforms. They share one component, and use nothing that another plugin could not.

mod mask;

pub use mask::Mask;

ytferry_sdk::export_transforms![Mask];
