//! What a table remembers of a load whose run has not ended. A run that ends well takes its marks away.

use serde::{Deserialize, Serialize};
use ytferry_engine::{Error, Result};
use ytferry_model::yson::{self, Node};

use super::NodeInfo;

pub const LOAD_ATTRIBUTE: &str = "ytferry_load";
const VERSION: i64 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoadMark {
    version: i64,
    pub fingerprint: String,
    /// Whether the load was told to drop the old rows.
    pub drops: bool,
    /// What was cut into ranges, and how.
    cut: String,
    /// This many leading ranges are written, and hold `rows`.
    pub ranges: u64,
    pub rows: u64,
    pub is_complete: bool,
}

impl LoadMark {
    pub fn new(fingerprint: String, drops: bool) -> Self {
        Self { version: VERSION, fingerprint, drops, cut: String::new(), ranges: 0, rows: 0, is_complete: false }
    }

    pub fn of(node: &NodeInfo) -> Result<Option<Self>> {
        let Some(stored) = node.attributes.get(LOAD_ATTRIBUTE) else { return Ok(None) };
        let mark = yson::from_node(stored).ok().filter(|mark: &Self| mark.version == VERSION);
        mark.map(Some).ok_or_else(|| super::state::unreadable(node, LOAD_ATTRIBUTE))
    }

    /// Keeps the progress only if it was made over the same ranges.
    #[must_use]
    pub fn over(self, cut: String) -> Self {
        if self.cut == cut { self } else { Self { cut, ..Self::new(self.fingerprint, self.drops) } }
    }

    #[must_use]
    pub fn completed(self) -> Self {
        Self { is_complete: true, ..self }
    }

    pub fn to_node(&self) -> Result<Node> {
        yson::to_node(self).map_err(Error::from)
    }
}
