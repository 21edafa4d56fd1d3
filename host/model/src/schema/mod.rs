//! Table schemas, the `type_v3` type system, and the values that each type allows.

pub mod cell;
mod primitive;
mod table;
mod types;

pub use primitive::{Physical, Primitive};
pub use table::{Column, Schema, SortOrder};
pub use types::{Member, Type};

/// Implements serde for a type through its `from_node` and `to_node`.
macro_rules! serde_through_node {
    ($name:ty) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.to_node().serialize(serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_node(&crate::yson::Node::deserialize(deserializer)?).map_err(serde::de::Error::custom)
            }
        }
    };
}

serde_through_node!(Type);
serde_through_node!(Schema);
