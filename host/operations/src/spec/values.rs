//! Values that specs of every type spell alike.

use std::time::Duration;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use ytferry_model::yson::{Node, from_node};

/// A positive size: a number of bytes, or text such as `"64MiB"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let bytes = node.as_u64().or_else(|| Some(node.as_str()?.parse::<bytesize::ByteSize>().ok()?.as_u64()));
        let bytes = bytes.filter(|&bytes| bytes > 0);
        bytes.map(Self).ok_or_else(|| Error::custom("expected a positive number of bytes, or a size such as \"64MiB\""))
    }
}

/// A length of time with its unit, such as `"30s"`, `"5m"` or `"30d"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period(pub Duration);

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&format!("{}us", self.0.as_micros()))
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let span: jiff::Span = text.parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        };
        let period = Node::deserialize(deserializer)?.as_str().and_then(parse);
        period
            .map(Self)
            .ok_or_else(|| Error::custom("expected a time with its unit, such as \"30s\", \"5m\" or \"30d\""))
    }
}

/// A list, or its only item without the brackets.
#[derive(Debug, Clone, PartialEq)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let items = node.as_list().unwrap_or(std::slice::from_ref(&node));
        items.iter().map(from_node).collect::<Result<_, _>>().map(Self).map_err(Error::custom)
    }
}

/// Glob patterns for names below a directory. `*` also crosses `/`.
#[derive(Debug, Clone, Default)]
pub struct Patterns(globset::GlobSet);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a pattern matches the node with this path below the directory, or this full path.
    pub fn matches(&self, relative: &str, full: &str) -> bool {
        self.0.is_match(relative) || self.0.is_match(full)
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut set = globset::GlobSetBuilder::new();
        for pattern in OneOrMany::<String>::deserialize(deserializer)?.0 {
            set.add(globset::Glob::new(pattern.trim_end_matches('/')).map_err(Error::custom)?);
        }
        set.build().map(Self).map_err(Error::custom)
    }
}
