//! From a [`Node`] to any `Deserialize` type.

use std::fmt;

use bstr::BString;
use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;

use super::{Map, Node, ShapeError, Value};

/// serde's data model has no attributes, so a node that has some travels as a map with these two keys.
pub(super) const ATTRIBUTES_KEY: &str = "$yson:attributes";
pub(super) const VALUE_KEY: &str = "$yson:value";

/// Reads a typed value. Attributes reach fields of type [`Node`]; other types ignore them.
pub fn from_node<'a, T: Deserialize<'a>>(node: &'a Node) -> Result<T, ShapeError> {
    T::deserialize(node)
}

/// The keys, aliases included, of a struct that derives `Deserialize`.
pub fn field_names<'a, T: Deserialize<'a>>() -> &'static [&'static str] {
    struct Probe<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = ShapeError;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, ShapeError> {
            Err(ShapeError::new("only the field names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, ShapeError> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut names: &[&str] = &[];
    let _ = T::deserialize(Probe(&mut names));
    names
}

impl Value {
    fn visit<'de, V: Visitor<'de>>(&'de self, visitor: V) -> Result<V::Value, ShapeError> {
        match self {
            Self::Entity => visitor.visit_unit(),
            Self::Bool(value) => visitor.visit_bool(*value),
            Self::Int64(value) => visitor.visit_i64(*value),
            Self::Uint64(value) => visitor.visit_u64(*value),
            Self::Double(value) => visitor.visit_f64(*value),
            Self::String(bytes) => Text(bytes).deserialize_any(visitor),
            Self::List(items) => {
                let mut rest = Items(items.iter().enumerate());
                let value = visitor.visit_seq(&mut rest)?;
                match rest.0.len() {
                    0 => Ok(value),
                    extra => Err(ShapeError::new(format!("the list has {extra} items too many"))),
                }
            }
            Self::Map(map) => visitor.visit_map(Pairs::new(map)),
        }
    }
}

macro_rules! ignoring_attributes {
    ($($method:ident($($unused:ty),*))+) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* visitor: V) -> Result<V::Value, ShapeError> {
            self.value.visit(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = ShapeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        if self.attributes().is_empty() {
            return self.value.visit(visitor);
        }
        visitor.visit_map(Attributed { node: self, keys_read: 0 })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        if self.is_entity() && self.attributes().is_empty() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, ShapeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        match &self.value {
            // serde would fill the fields by position.
            Value::List(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &visitor)),
            value => value.visit(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        match (self.as_str(), self.as_map()) {
            (Some(name), _) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            (_, Some(map)) if map.len() == 1 => visitor.visit_enum(MapAccessDeserializer::new(Pairs::new(map))),
            _ => Err(ShapeError::new(format!("expected one of: {}; found {}", variants.join(", "), self.kind()))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        visitor.visit_unit()
    }

    ignoring_attributes! {
        deserialize_bool() deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_u8()
        deserialize_u16() deserialize_u32() deserialize_u64() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf() deserialize_unit()
        deserialize_seq() deserialize_map() deserialize_identifier() deserialize_unit_struct(&'static str)
        deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize)
    }
}

/// A string or key: text where it is UTF-8, else bytes.
struct Text<'de>(&'de [u8]);

impl<'de> Deserializer<'de> for Text<'de> {
    type Error = ShapeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        match std::str::from_utf8(self.0) {
            Ok(text) => visitor.visit_borrowed_str(text),
            Err(_) => visitor.visit_borrowed_bytes(self.0),
        }
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Items<'de>(std::iter::Enumerate<std::slice::Iter<'de, Node>>);

impl<'de> SeqAccess<'de> for Items<'de> {
    type Error = ShapeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, ShapeError> {
        self.0.next().map(|(index, item)| seed.deserialize(item).map_err(|error| error.inside(index))).transpose()
    }
}

struct Pairs<'de> {
    rest: indexmap::map::Iter<'de, BString, Node>,
    current: Option<(&'de BString, &'de Node)>,
}

impl<'de> Pairs<'de> {
    fn new(map: &'de Map) -> Self {
        Self { rest: map.iter(), current: None }
    }
}

impl<'de> MapAccess<'de> for Pairs<'de> {
    type Error = ShapeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ShapeError> {
        self.current = self.rest.next();
        self.current.map(|(key, _)| seed.deserialize(Text(key))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ShapeError> {
        let (key, value) = self.current.take().ok_or_else(|| ShapeError::new("a value was read before its key"))?;
        seed.deserialize(value).map_err(|error| error.inside(key))
    }
}

struct Attributed<'de> {
    node: &'de Node,
    keys_read: usize,
}

struct Bare<'de>(&'de Value);

impl<'de> Deserializer<'de> for Bare<'de> {
    type Error = ShapeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        self.0.visit(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Attributed<'de> {
    type Error = ShapeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ShapeError> {
        let key = [ATTRIBUTES_KEY, VALUE_KEY].get(self.keys_read).copied();
        self.keys_read += 1;
        key.map(|key| seed.deserialize(Text(key.as_bytes()))).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ShapeError> {
        match self.keys_read {
            1 => seed.deserialize(MapAccessDeserializer::new(Pairs::new(self.node.attributes()))),
            _ => seed.deserialize(Bare(&self.node.value)),
        }
    }
}

/// The node that `map` stands for: itself, unless it is the two-key form of a node with attributes.
pub(super) fn node_from_pairs(mut map: Map) -> Node {
    if map.len() == 2 && map.contains_key(ATTRIBUTES_KEY) && map.contains_key(VALUE_KEY) {
        let attributes = map.remove(ATTRIBUTES_KEY).and_then(Node::into_map).unwrap_or_default();
        return map.remove(VALUE_KEY).unwrap_or_default().with_attributes(attributes);
    }
    map.into()
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident($kind:ty))+) => {$(
        fn $method<E>(self, value: $kind) -> Result<Node, E> {
            Ok(value.into())
        }
    )+};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YSON value")
    }

    visit_scalars! { visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) visit_bytes(&[u8]) }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::ENTITY)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<Vec<Node>, _>>().map(Node::from)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Node, A::Error> {
        let mut map = Map::new();
        while let Some((key, value)) = pairs.next_entry::<Node, Node>()? {
            map.insert(key.as_bytes().ok_or_else(|| de::Error::custom("a key must be a string"))?, value);
        }
        Ok(node_from_pairs(map))
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

impl<'de> Deserialize<'de> for Map {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let kind = node.kind();
        node.into_map().ok_or_else(|| de::Error::custom(format!("expected a map in {{ }}, found {kind}")))
    }
}
