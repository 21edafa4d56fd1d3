use serde::{Deserialize, Serialize};

use crate::yson::Node;

/// One item of a rich path's `ranges`. Without limits it is the whole table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Range {
    /// Inclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lower_limit: Option<Limit>,
    /// Exclusive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upper_limit: Option<Limit>,
    /// One row, or every row whose key starts with the given one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact: Option<Limit>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row_index: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Vec<Node>>,
    /// A relation (`>`, `>=`, `<` or `<=`) and a key prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_bound: Option<(String, Vec<Node>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tablet_index: Option<i64>,
}

impl Range {
    pub fn rows(rows: std::ops::Range<u64>) -> Self {
        Self { lower_limit: Some(Limit::row(rows.start)), upper_limit: Some(Limit::row(rows.end)), exact: None }
    }
}

impl Limit {
    pub fn row(index: u64) -> Self {
        Self { row_index: Some(index.try_into().unwrap_or(i64::MAX)), ..Self::default() }
    }

    pub fn key(key: Vec<Node>) -> Self {
        Self { key: Some(key), ..Self::default() }
    }
}
