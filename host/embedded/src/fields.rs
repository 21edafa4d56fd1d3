//! Typed access to the keys of parameters, specs and attributes.

use serde::de::DeserializeOwned;
use ytferry_model::BString;
use ytferry_model::yson::{Map, Node, from_node};

use crate::error::{Error, Result, bail, error};

pub(crate) trait Fields {
    /// The value under `key`, unless it is absent or `#`.
    fn node(&self, key: &str) -> Option<&Node>;

    fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let read = |node| from_node(node).map_err(|cause| error!("Error reading parameter /{key}").caused_by(cause));
        self.node(key).map(read).transpose()
    }

    fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| error!("Missing required parameter /{key}"))
    }

    /// A boolean, which may also be the string `true` or `false`.
    fn flag_or(&self, key: &str, default: bool) -> Result<bool> {
        match self.node(key).and_then(Node::as_str).map(str::parse) {
            Some(Ok(flag)) => Ok(flag),
            _ => Ok(self.optional(key)?.unwrap_or(default)),
        }
    }

    fn flag(&self, key: &str) -> Result<bool> {
        self.flag_or(key, false)
    }

    /// A nested map, which is empty when absent.
    fn section(&self, key: &str) -> Result<Map> {
        match self.node(key).map(Node::as_map) {
            None => Ok(Map::new()),
            Some(Some(map)) => Ok(map.clone()),
            Some(None) => bail!("Error reading parameter /{key}: expected a map"),
        }
    }

    /// A string of any bytes.
    fn bytes(&self, key: &str) -> Result<Option<BString>> {
        self.node(key).map(|node| name(node, key)).transpose()
    }

    fn names(&self, key: &str) -> Result<Option<Vec<BString>>> {
        let names = self.optional::<Vec<Node>>(key)?;
        names.map(|names| names.iter().map(|node| name(node, key)).collect()).transpose()
    }

    /// Refuses keys that a real cluster acts on, since ignoring them would give a different result.
    fn refuse(&self, keys: &[&str]) -> Result<()> {
        let asks = |key: &&&str| self.node(key).is_some_and(|node| node.as_bool() != Some(false));
        keys.iter().find(asks).map_or(Ok(()), |key| Err(Error::unsupported(format_args!("{key:?}"))))
    }
}

fn name(node: &Node, key: &str) -> Result<BString> {
    node.as_bytes().map(BString::from).ok_or_else(|| error!("Error reading parameter /{key}: expected a string"))
}

impl Fields for Map {
    fn node(&self, key: &str) -> Option<&Node> {
        self.get(key).filter(|node| !node.is_entity())
    }
}

/// A count as a cluster shows it, which is signed.
pub(crate) fn count(value: impl TryInto<i64>) -> Node {
    value.try_into().unwrap_or(i64::MAX).into()
}

pub(crate) fn instant(time: jiff::Timestamp) -> Node {
    format!("{time:.6}").into()
}

/// Reads an ISO time or a number of milliseconds since 1970.
pub(crate) fn parse_instant(node: &Node) -> Result<jiff::Timestamp> {
    let time = match node.as_i64() {
        Some(milliseconds) => jiff::Timestamp::from_millisecond(milliseconds),
        None => node.as_str().unwrap_or_default().parse(),
    };
    time.map_err(|cause| error!("Error parsing the instant {node}: {cause}"))
}
