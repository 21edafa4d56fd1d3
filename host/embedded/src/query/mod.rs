//! The small part of YTsaurus's query language that this cluster knows. The rest is refused.

mod expression;
mod select;
mod tokens;

pub(crate) use expression::Expression;
pub(crate) use select::Select;
