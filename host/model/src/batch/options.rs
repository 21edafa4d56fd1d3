//! How users name a format and configure a plugin.

use serde::de::DeserializeOwned;

use super::{Fault, Result};
use crate::yson::{self, Map, Node, ShapeError};

/// A plugin's options, as the spec gives them.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(transparent)]
pub struct Options(pub Map);

impl Options {
    pub fn from_yson(map: impl AsRef<[u8]>) -> Result<Self> {
        yson::from_node(&yson::parse(map).map_err(Fault::options)?).map_err(Fault::options)
    }

    pub fn to_yson(&self) -> Vec<u8> {
        Node::from(self.0.clone()).to_bytes(yson::Format::Binary)
    }

    /// Reads them as a struct of the plugin's own. A key that it has no field for is refused.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let known = yson::field_names::<T>();
        let mut keys = self.0.keys().map(|key| String::from_utf8_lossy(key));
        // A struct with flattened fields does not tell its keys.
        if let Some(key) = keys.find(|key| !known.is_empty() && !known.contains(&&**key)) {
            return Err(Fault::options(ShapeError::unknown("option", &key, known)));
        }
        yson::from_node(&self.0.clone().into()).map_err(Fault::options)
    }
}

/// A format as YTsaurus writes it: `<columns=[a;b]>schemaful_dsv`.
#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub name: String,
    pub options: Options,
}

impl Format {
    /// What tables store, and so the cheapest format to read from a cluster and to write to one.
    pub fn table_yson() -> Self {
        let options = crate::map! { "format" => "binary", "complex_type_mode" => "positional" };
        Self { name: "yson".into(), options: Options(options) }
    }

    pub fn parse(text: &str) -> Result<Self> {
        Self::from_node(&yson::parse(text).map_err(Fault::options)?)
    }

    pub fn from_node(node: &Node) -> Result<Self> {
        let name = node.as_str().ok_or_else(|| Fault::options("a format is a name, as in <format=text>yson"))?;
        Ok(Self { name: name.into(), options: Options(node.attributes().clone()) })
    }

    pub fn to_node(&self) -> Node {
        Node::from(self.name.as_str()).with_attributes(self.options.0.clone())
    }

    /// See [`Options::parse`].
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        self.options.parse()
    }
}
