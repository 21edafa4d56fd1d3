//! `--set KEY=YSON`.

use std::str::FromStr;

use ytferry_engine::{Error, Result};
use ytferry_model::yson::{self, Map, Node, Value};

/// A value that replaces, or adds to, what a spec says. `a/b` or `a.b` is the key `b` in the map `a`.
#[derive(Debug, Clone)]
pub struct Override {
    keys: Vec<String>,
    value: Node,
}

impl Override {
    pub fn new(key: &str, value: impl Into<Node>) -> Self {
        Self { keys: key.split(['/', '.']).map(str::to_owned).collect(), value: value.into() }
    }

    pub fn apply(&self, spec: Map) -> Result<Map> {
        let mut root = Node::from(spec);
        let mut place = &mut root;
        for key in &self.keys {
            let missing = || Error::spec(format!("--set {}: the spec has no place for `{key}`", self.keys.join("/")));
            place = match &mut place.value {
                Value::Map(map) => map.get_or_insert(key.as_str(), Map::new()),
                Value::List(items) => {
                    key.parse().ok().and_then(|index: usize| items.get_mut(index)).ok_or_else(missing)?
                }
                _ => return Err(missing()),
            };
        }
        *place = self.value.clone();
        Ok(root.into_map().unwrap_or_default())
    }
}

impl FromStr for Override {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, value) = text.split_once('=').ok_or("expected KEY=YSON, as in route=relay")?;
        let value = value.trim();
        let value = match yson::parse(value) {
            Ok(node) => node,
            Err(error) if value.is_empty() || value.starts_with(['[', '{', '"', '%']) => {
                return Err(format!("the value is not YSON: {error}"));
            }
            // A shell eats the quotes around paths and addresses, which cannot be meant as anything but text.
            Err(_) => value.into(),
        };
        Ok(Self::new(key.trim(), value))
    }
}
