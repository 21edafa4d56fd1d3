use std::fmt;

use bstr::{BString, ByteSlice};
use serde::de::DeserializeOwned;

use super::simple::read_name;
use super::{Path, PathError, Range, suffix};
use crate::yson::{self, Kind, Map, Node, Parser, ShapeError};

/// A path with attributes. A `cluster:` prefix and a `{columns}[ranges]` suffix become attributes too.
#[derive(Debug, Clone, PartialEq)]
pub struct RichPath {
    pub path: Path,
    pub attributes: Map,
}

impl RichPath {
    pub fn parse(text: impl AsRef<[u8]>) -> Result<Self, PathError> {
        let text = text.as_ref();
        let fail = |reason: String| PathError::new(text, reason);
        let mut attributes = Map::new();
        let mut rest = text;
        if text.trim_ascii_start().starts_with(b"<") {
            let mut parser = Parser::new(text, Kind::Node);
            attributes = parser.event().and_then(|_| parser.pairs()).map_err(|error| fail(error.to_string()))?;
            rest = text[parser.position()..].trim_ascii_start();
        }
        if let Some((cluster, path)) = split_cluster(rest).map_err(fail)? {
            attributes.insert("cluster", cluster);
            rest = path;
        }

        if rest.is_empty() {
            return Err(fail("the path is empty".to_owned()));
        }

        let mut tail = rest;
        loop {
            match read_name(tail).map_err(|reason| fail(reason.to_owned()))?.1 {
                end @ ([] | [b'{' | b'[', ..]) => break tail = end,
                [_, after @ ..] => tail = after,
            }
        }
        let suffix = suffix::parse(tail).map_err(|error| fail(error.reason))?;
        let mut rich = Self { path: Path::from_bytes(&rest[..rest.len() - tail.len()]), attributes };
        if let Some(columns) = suffix.columns {
            rich.attributes.insert("columns", columns);
        }
        Ok(match suffix.ranges {
            Some(ranges) => rich.with_ranges(&ranges),
            None => rich,
        })
    }

    /// Reads a string with attributes. Those spelled inside the string win.
    pub fn from_node(node: &Node) -> Result<Self, PathError> {
        let not_text = || PathError::new(node.to_string().as_bytes(), "a path must be a string");
        let parsed = Self::parse(node.as_bytes().ok_or_else(not_text)?)?;
        let mut attributes = node.attributes().clone();
        attributes.extend(parsed.attributes);
        Ok(Self { path: parsed.path, attributes })
    }

    pub fn to_node(&self) -> Node {
        Node::from(&self.path).with_attributes(self.attributes.clone())
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: impl Into<Node>) -> Self {
        self.attributes.insert(key, value);
        self
    }

    #[must_use]
    pub fn with_ranges(self, ranges: &[Range]) -> Self {
        self.with("ranges", yson::to_node(ranges).expect("a range has only string keys"))
    }

    /// The attribute `key`, read as a `T`.
    pub fn attribute<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, ShapeError> {
        self.attributes.get(key).map(|node| yson::from_node(node).map_err(|error| error.inside(key))).transpose()
    }

    pub fn ranges(&self) -> Result<Option<Vec<Range>>, ShapeError> {
        self.attribute("ranges")
    }

    pub fn columns(&self) -> Result<Option<Vec<BString>>, ShapeError> {
        let name = |node: Node| {
            node.as_bytes().map(BString::from).ok_or_else(|| ShapeError::new("expected a name").inside("columns"))
        };
        self.attribute::<Vec<Node>>("columns")?.map(|names| names.into_iter().map(name).collect()).transpose()
    }

    pub fn append(&self) -> Result<bool, ShapeError> {
        Ok(self.attribute("append")?.unwrap_or(false))
    }
}

type ClusterAndPath<'a> = (&'a [u8], &'a [u8]);

fn split_cluster(text: &[u8]) -> Result<Option<ClusterAndPath<'_>>, String> {
    if matches!(text.first(), Some(b'/' | b'#')) {
        return Ok(None);
    }
    let Some((cluster, path)) = text.split_once_str(":") else { return Ok(None) };
    if cluster.is_empty() || !cluster.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(byte)) {
        return Err("a cluster's name has only letters, digits, `_` and `-`".to_owned());
    }
    if !matches!(path.first(), Some(b'/' | b'#')) {
        return Err("a path must follow the cluster's name, as in east://home/table".to_owned());
    }
    Ok(Some((cluster, path)))
}

impl From<Path> for RichPath {
    fn from(path: Path) -> Self {
        Self { path, attributes: Map::new() }
    }
}

impl From<&Path> for RichPath {
    fn from(path: &Path) -> Self {
        path.clone().into()
    }
}

impl std::str::FromStr for RichPath {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        Self::parse(text)
    }
}

/// The form that [`RichPath::parse`] reads.
impl fmt::Display for RichPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = Node::ENTITY.with_attributes(self.attributes.clone()).to_string();
        write!(f, "{}{}", prefix.trim_end_matches('#'), self.path)
    }
}

impl serde::Serialize for RichPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_node().serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for RichPath {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_node(&Node::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
