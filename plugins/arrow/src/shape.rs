//! YTsaurus's types in Arrow's terms.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};
use ytferry_sdk::{Primitive, Type};

/// The key of the schema's metadata that holds the table's schema, as text YSON.
pub(crate) const SCHEMA_KEY: &str = "ytferry.schema.v1";
/// The field that holds the undeclared columns of each row, as a binary YSON map.
pub(crate) const OTHER_COLUMNS: &str = "$other_columns";
/// The field metadata with which a cluster marks YSON.
pub(crate) const YSON_MARK: (&str, &str) = ("YtType", "yson");
/// Parquet has no group without fields, so an empty struct gets this one, which is always null.
pub(crate) const FILLER: &str = "$empty";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    Ipc,
    /// Has no timestamp in seconds.
    Parquet,
}

pub(crate) struct Shape {
    pub ty: Type,
    pub body: Body,
}

pub(crate) enum Body {
    Leaf,
    List(Box<Shape>),
    /// With its key-value struct.
    Map(Box<Shape>),
    /// A struct, a tuple, or the one item of an optional of something nullable.
    Struct(Vec<(String, Shape)>),
    /// A struct in which one field is set. An alternative that is itself nullable is an optional of it.
    Variant(Vec<(String, Shape)>),
}

impl Shape {
    pub(crate) fn new(ty: &Type) -> Self {
        let numbered = |types: &[Type]| types.iter().enumerate().map(|(at, ty)| (at.to_string(), ty.clone())).collect();
        let named =
            |all: &[ytferry_sdk::schema::Member]| all.iter().map(|it| (it.name.clone(), it.ty.clone())).collect();
        let record = |all: Vec<(String, Type)>| all.into_iter().map(|(name, ty)| (name, Self::new(&ty))).collect();
        let choice = |all: Vec<(String, Type)>| {
            all.into_iter().map(|(name, ty)| (name, Self::new(&Type::optional(ty)))).collect()
        };
        let body = match ty.non_null() {
            Type::Optional(item) => Body::Struct(record(vec![("value".into(), (**item).clone())])),
            Type::List(item) => Body::List(Box::new(Self::new(item))),
            Type::Struct(members) => Body::Struct(record(named(members))),
            Type::Tuple(elements) => Body::Struct(record(numbered(elements))),
            Type::VariantStruct(members) => Body::Variant(choice(named(members))),
            Type::VariantTuple(elements) => Body::Variant(choice(numbered(elements))),
            Type::Dict { key, value } => {
                let pair = vec![("key".into(), (**key).clone()), ("value".into(), (**value).clone())];
                let pair = Self {
                    ty: Type::Tuple(vec![(**key).clone(), (**value).clone()]),
                    body: Body::Struct(record(pair)),
                };
                // The keys of an Arrow map cannot be null.
                if key.is_nullable() { Body::List(Box::new(pair)) } else { Body::Map(Box::new(pair)) }
            }
            _ => Body::Leaf,
        };
        Self { ty: ty.clone(), body }
    }

    /// Whether this is an optional of something nullable, which YSON spells `[item]`.
    pub(crate) fn is_wrapped(&self) -> bool {
        matches!(self.ty.non_null(), Type::Optional(_))
    }

    pub(crate) fn field(&self, name: &str, flavor: Flavor) -> Field {
        let data_type = match &self.body {
            Body::Leaf => leaf_type(self.ty.non_null(), flavor),
            Body::List(item) => DataType::List(Arc::new(item.field("element", flavor))),
            Body::Map(pair) => DataType::Map(Arc::new(pair.field("key_value", flavor)), false),
            Body::Struct(all) | Body::Variant(all) if all.is_empty() => {
                DataType::Struct(Fields::from(vec![Field::new(FILLER, DataType::Null, true)]))
            }
            Body::Struct(all) | Body::Variant(all) => {
                DataType::Struct(all.iter().map(|(name, shape)| shape.field(name, flavor)).collect())
            }
        };
        let marks: &[_] = match self.ty.non_null() {
            Type::Primitive(Primitive::Yson) => &[YSON_MARK],
            Type::Primitive(Primitive::Uuid) => {
                &[("ARROW:extension:name", "arrow.uuid"), ("ARROW:extension:metadata", "")]
            }
            _ => &[],
        };
        let marks: std::collections::HashMap<_, _> =
            marks.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        Field::new(name, data_type, self.ty.is_nullable()).with_metadata(marks)
    }
}

fn leaf_type(ty: &Type, flavor: Flavor) -> DataType {
    use Primitive::*;
    match *ty {
        Type::Decimal { precision: precision @ ..=38, scale } => DataType::Decimal128(precision, scale as i8),
        Type::Decimal { precision, scale } => DataType::Decimal256(precision, scale as i8),
        _ => match ty.legacy() {
            Int8 => DataType::Int8,
            Int16 => DataType::Int16,
            Int32 => DataType::Int32,
            Int64 => DataType::Int64,
            Uint8 => DataType::UInt8,
            Uint16 => DataType::UInt16,
            Uint32 => DataType::UInt32,
            Uint64 => DataType::UInt64,
            Float => DataType::Float32,
            Double => DataType::Float64,
            Bool => DataType::Boolean,
            Utf8 | Json => DataType::Utf8,
            Uuid => DataType::FixedSizeBinary(16),
            Date | Date32 => DataType::Date32,
            Datetime | Datetime64 if flavor == Flavor::Parquet => DataType::Timestamp(TimeUnit::Millisecond, None),
            Datetime | Datetime64 => DataType::Timestamp(TimeUnit::Second, None),
            Timestamp | Timestamp64 => DataType::Timestamp(TimeUnit::Microsecond, None),
            Interval | Interval64 => DataType::Duration(TimeUnit::Microsecond),
            Null | Void => DataType::Null,
            String | Yson | TzDate | TzDatetime | TzTimestamp | TzDate32 | TzDatetime64 | TzTimestamp64 => {
                DataType::Binary
            }
        },
    }
}
