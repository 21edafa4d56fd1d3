//! From any `Serialize` type to a [`Node`].

use serde::ser::{self, Serialize, SerializeMap, Serializer};

use super::de::{ATTRIBUTES_KEY, VALUE_KEY, node_from_pairs};
use super::{Map, Node, ShapeError, Value};

/// Builds the YSON form of `value`. Unsigned Rust integers become uint64, and `None` becomes `#`.
pub fn to_node<T: Serialize + ?Sized>(value: &T) -> Result<Node, ShapeError> {
    value.serialize(NodeSerializer)
}

impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.attributes().is_empty() {
            return self.value.serialize(serializer);
        }
        let mut pairs = serializer.serialize_map(Some(2))?;
        pairs.serialize_entry(ATTRIBUTES_KEY, self.attributes())?;
        pairs.serialize_entry(VALUE_KEY, &self.value)?;
        pairs.end()
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Entity => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Int64(value) => serializer.serialize_i64(*value),
            Self::Uint64(value) => serializer.serialize_u64(*value),
            Self::Double(value) => serializer.serialize_f64(*value),
            Self::String(bytes) => Text(bytes).serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Map(map) => map.serialize(serializer),
        }
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (Text(key), value)))
    }
}

struct Text<'a>(&'a [u8]);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match std::str::from_utf8(self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.serialize_bytes(self.0),
        }
    }
}

struct NodeSerializer;

type Built = Result<Node, ShapeError>;

macro_rules! scalars {
    ($($method:ident($kind:ty => $widened:ty))+) => {$(
        fn $method(self, value: $kind) -> Built {
            Ok(<$widened>::from(value).into())
        }
    )+};
}

impl Serializer for NodeSerializer {
    type Ok = Node;
    type Error = ShapeError;
    type SerializeSeq = Builder;
    type SerializeTuple = Builder;
    type SerializeTupleStruct = Builder;
    type SerializeTupleVariant = Builder;
    type SerializeMap = Builder;
    type SerializeStruct = Builder;
    type SerializeStructVariant = Builder;

    scalars! {
        serialize_bool(bool => bool) serialize_i8(i8 => i64) serialize_i16(i16 => i64) serialize_i32(i32 => i64)
        serialize_i64(i64 => i64) serialize_u8(u8 => u64) serialize_u16(u16 => u64) serialize_u32(u32 => u64)
        serialize_u64(u64 => u64) serialize_f32(f32 => f64) serialize_f64(f64 => f64) serialize_char(char => String)
        serialize_str(&str => String) serialize_bytes(&[u8] => bstr::BString)
    }

    fn serialize_none(self) -> Built {
        Ok(Node::ENTITY)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Built {
        to_node(value)
    }

    fn serialize_unit(self) -> Built {
        Ok(Node::ENTITY)
    }

    fn serialize_unit_struct(self, _: &'static str) -> Built {
        Ok(Node::ENTITY)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Built {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Built {
        to_node(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Built {
        Ok(crate::map! { variant => to_node(value)? }.into())
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Builder, ShapeError> {
        Ok(Builder::default())
    }

    fn serialize_tuple(self, _: usize) -> Result<Builder, ShapeError> {
        Ok(Builder::default())
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Builder, ShapeError> {
        Ok(Builder::default())
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Builder, ShapeError> {
        Ok(Builder { variant: Some(name), ..Builder::default() })
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Builder, ShapeError> {
        Ok(Builder::default())
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Builder, ShapeError> {
        Ok(Builder::default())
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<Builder, ShapeError> {
        Ok(Builder { variant: Some(name), ..Builder::default() })
    }
}

/// Collects the parts of a list or a map; a map's key waits in `items` for its value.
#[derive(Default)]
struct Builder {
    variant: Option<&'static str>,
    items: Vec<Node>,
    pairs: Map,
}

fn under_variant(variant: Option<&'static str>, node: Node) -> Built {
    Ok(match variant {
        Some(name) => crate::map! { name => node }.into(),
        None => node,
    })
}

macro_rules! list_builders {
    ($($builder:ident::$method:ident)+) => {$(
        impl ser::$builder for Builder {
            type Ok = Node;
            type Error = ShapeError;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), ShapeError> {
                to_node(value).map(|item| self.items.push(item))
            }

            fn end(self) -> Built {
                under_variant(self.variant, self.items.into())
            }
        }
    )+};
}

list_builders! {
    SerializeSeq::serialize_element SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field SerializeTupleVariant::serialize_field
}

macro_rules! struct_builders {
    ($($builder:ident)+) => {$(
        impl ser::$builder for Builder {
            type Ok = Node;
            type Error = ShapeError;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, key: &'static str, value: &T) -> Result<(), ShapeError> {
                self.pairs.insert(key, to_node(value)?);
                Ok(())
            }

            fn end(self) -> Built {
                under_variant(self.variant, self.pairs.into())
            }
        }
    )+};
}

struct_builders! { SerializeStruct SerializeStructVariant }

impl SerializeMap for Builder {
    type Ok = Node;
    type Error = ShapeError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), ShapeError> {
        to_node(key).map(|key| self.items.push(key))
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), ShapeError> {
        let Some(Value::String(key)) = self.items.pop().map(|key| key.value) else {
            return Err(ShapeError::new("a key must be a string"));
        };
        self.pairs.insert(key, to_node(value)?);
        Ok(())
    }

    fn end(self) -> Built {
        Ok(node_from_pairs(self.pairs))
    }
}
