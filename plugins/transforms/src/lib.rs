//! The built-in transforms, except for `regex_replace`. They share one component, and use nothing that another plugin
//! could not.

mod cast;
mod columns;
mod computed;
mod convert;
mod explode;
mod expression;
mod extract;
mod mask;
mod split;

use cast::Cast;
use columns::{Drop, Rename, Select};
use computed::{Add, Filter};
use explode::Explode;
use extract::Extract;
pub use mask::Mask;
use split::Split;

ytferry_sdk::export_transforms![Select, Drop, Rename, Filter, Cast, Add, Mask, Extract, Explode, Split];
