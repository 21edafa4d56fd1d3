use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use bstr::BString;
use indexmap::IndexMap;

use super::{Format, Kind, Scalar, Writer};

/// A value with its attributes.
///
/// Equality ignores the order of keys, tells `1`, `1u` and `1.` apart, and holds NaN equal to itself.
#[derive(Clone, Default)]
pub struct Node {
    attributes: Option<Box<Map>>,
    pub value: Value,
}

#[derive(Debug, Clone, Default)]
pub enum Value {
    #[default]
    Entity,
    Bool(bool),
    Int64(i64),
    Uint64(u64),
    Double(f64),
    String(BString),
    List(Vec<Node>),
    Map(Map),
}

/// Pairs with byte-string keys, in the order of insertion.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Map(IndexMap<BString, Node>);

impl Map {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&Node> {
        self.0.get(key.as_ref())
    }

    pub fn get_mut(&mut self, key: impl AsRef<[u8]>) -> Option<&mut Node> {
        self.0.get_mut(key.as_ref())
    }

    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.0.contains_key(key.as_ref())
    }

    pub fn insert(&mut self, key: impl Into<BString>, value: impl Into<Node>) -> Option<Node> {
        self.0.insert(key.into(), value.into())
    }

    /// The value under `key`, which is first set to `default` if it is absent.
    pub fn get_or_insert(&mut self, key: impl Into<BString>, default: impl Into<Node>) -> &mut Node {
        self.0.entry(key.into()).or_insert_with(|| default.into())
    }

    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Option<Node> {
        self.0.shift_remove(key.as_ref())
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&BString, &Node) -> bool) {
        self.0.retain(|key, value| keep(key, value));
    }

    pub fn keys(&self) -> impl Iterator<Item = &BString> {
        self.0.keys()
    }

    pub fn iter(&self) -> indexmap::map::Iter<'_, BString, Node> {
        self.0.iter()
    }

    /// Sorts keys bytewise, at every depth.
    pub fn sort_keys(&mut self) {
        self.0.sort_unstable_keys();
        self.0.values_mut().for_each(Node::sort_keys);
    }
}

impl<K: Into<BString>, V: Into<Node>> Extend<(K, V)> for Map {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        self.0.extend(pairs.into_iter().map(|(key, value)| (key.into(), value.into())));
    }
}

impl<K: Into<BString>, V: Into<Node>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut map = Self::new();
        map.extend(pairs);
        map
    }
}

impl IntoIterator for Map {
    type Item = (BString, Node);
    type IntoIter = indexmap::map::IntoIter<BString, Node>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = (&'a BString, &'a Node);
    type IntoIter = indexmap::map::Iter<'a, BString, Node>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Node {
    pub const ENTITY: Self = Self { attributes: None, value: Value::Entity };

    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Value::List(items.into_iter().map(Into::into).collect()).into()
    }

    /// A string of arbitrary bytes.
    pub fn bytes(bytes: impl Into<BString>) -> Self {
        Value::String(bytes.into()).into()
    }

    #[must_use]
    pub fn with_attributes(mut self, attributes: Map) -> Self {
        self.attributes = (!attributes.is_empty()).then(|| Box::new(attributes));
        self
    }

    pub fn attributes(&self) -> &Map {
        static NONE: LazyLock<Map> = LazyLock::new(Map::new);
        self.attributes.as_deref().unwrap_or_else(|| &NONE)
    }

    pub fn attributes_mut(&mut self) -> &mut Map {
        self.attributes.get_or_insert_default()
    }

    pub fn take_attributes(&mut self) -> Map {
        self.attributes.take().map(|boxed| *boxed).unwrap_or_default()
    }

    pub fn attribute(&self, key: impl AsRef<[u8]>) -> Option<&Self> {
        self.attributes.as_ref()?.get(key)
    }

    /// The value under `key`, if this is a map.
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<&Self> {
        self.as_map()?.get(key)
    }

    pub fn is_entity(&self) -> bool {
        matches!(self.value, Value::Entity)
    }

    pub fn as_scalar(&self) -> Option<Scalar<'_>> {
        Some(match &self.value {
            Value::Entity => Scalar::Entity,
            Value::Bool(value) => Scalar::Bool(*value),
            Value::Int64(value) => Scalar::Int64(*value),
            Value::Uint64(value) => Scalar::Uint64(*value),
            Value::Double(value) => Scalar::Double(*value),
            Value::String(value) => Scalar::String(Cow::Borrowed(value)),
            Value::List(_) | Value::Map(_) => return None,
        })
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Value::Bool(value) = self.value { Some(value) } else { None }
    }

    /// Either kind of integer, if it fits.
    pub fn as_i64(&self) -> Option<i64> {
        match self.value {
            Value::Int64(value) => Some(value),
            Value::Uint64(value) => value.try_into().ok(),
            _ => None,
        }
    }

    /// Either kind of integer, if it is not negative.
    pub fn as_u64(&self) -> Option<u64> {
        match self.value {
            Value::Int64(value) => value.try_into().ok(),
            Value::Uint64(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        if let Value::Double(value) = self.value { Some(value) } else { None }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Value::String(value) = &self.value { Some(value) } else { None }
    }

    /// A string that is valid UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        std::str::from_utf8(self.as_bytes()?).ok()
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    pub fn as_map(&self) -> Option<&Map> {
        if let Value::Map(map) = &self.value { Some(map) } else { None }
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Value::Map(map) = &mut self.value { Some(map) } else { None }
    }

    pub fn into_list(self) -> Option<Vec<Self>> {
        if let Value::List(items) = self.value { Some(items) } else { None }
    }

    pub fn into_map(self) -> Option<Map> {
        if let Value::Map(map) = self.value { Some(map) } else { None }
    }

    /// The kind of the value, as messages name it.
    pub fn kind(&self) -> &'static str {
        match self.as_scalar() {
            Some(scalar) => scalar.kind(),
            None if self.as_list().is_some() => "a list",
            None => "a map",
        }
    }

    /// Sorts map and attribute keys bytewise at every depth, so that equal values are written alike.
    pub fn sort_keys(&mut self) {
        if let Some(attributes) = &mut self.attributes {
            attributes.sort_keys();
        }
        match &mut self.value {
            Value::List(items) => items.iter_mut().for_each(Self::sort_keys),
            Value::Map(map) => map.sort_keys(),
            _ => {}
        }
    }

    pub fn to_bytes(&self, format: Format) -> Vec<u8> {
        let mut out = Vec::new();
        Writer::new(&mut out, format, Kind::Node).node(self);
        out
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value && self.attributes() == other.attributes()
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Entity, Self::Entity) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int64(a), Self::Int64(b)) => a == b,
            (Self::Uint64(a), Self::Uint64(b)) => a == b,
            (Self::Double(a), Self::Double(b)) => a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()),
            (Self::String(a), Self::String(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Map(a), Self::Map(b)) => a == b,
            _ => false,
        }
    }
}

/// Text YSON, which is ASCII; `{:#}` gives the pretty form.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = if f.alternate() { Format::Pretty } else { Format::Text };
        f.write_str(&String::from_utf8_lossy(&self.to_bytes(format)))
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { attributes: None, value }
    }
}

impl From<Scalar<'_>> for Node {
    fn from(scalar: Scalar<'_>) -> Self {
        match scalar {
            Scalar::Entity => Self::ENTITY,
            Scalar::Bool(value) => value.into(),
            Scalar::Int64(value) => value.into(),
            Scalar::Uint64(value) => value.into(),
            Scalar::Double(value) => value.into(),
            Scalar::String(value) => Self::bytes(value.into_owned()),
        }
    }
}

impl<T: Into<Node>> From<Option<T>> for Node {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::ENTITY, Into::into)
    }
}

macro_rules! node_from {
    ($($source:ty => $variant:ident),+) => {$(
        impl From<$source> for Node {
            fn from(value: $source) -> Self {
                Value::$variant(value.into()).into()
            }
        }
    )+};
}

node_from!(
    bool => Bool, i32 => Int64, i64 => Int64, u64 => Uint64, f64 => Double,
    &str => String, String => String, &[u8] => String, BString => String, Vec<Node> => List, Map => Map
);
