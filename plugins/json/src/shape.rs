use ytferry_rows::text::{Form, Modes};
use ytferry_sdk::schema::Member;
use ytferry_sdk::{Primitive, Type};

/// A type as JSON sees it.
pub(crate) enum Shape {
    Scalar(Form),
    Any,
    Null,
    /// An optional of something that is not nullable; one of something nullable holds a tuple of one.
    Optional(Box<Shape>),
    List(Box<Shape>),
    /// With its `[key, value]` tuple.
    Dict {
        pair: Box<Shape>,
        has_string_keys: bool,
    },
    /// `names` is empty for a tuple.
    Record {
        names: Vec<String>,
        items: Vec<Shape>,
    },
    Variant {
        names: Vec<String>,
        items: Vec<Shape>,
    },
}

impl Shape {
    pub(crate) fn new(ty: &Type, modes: Modes) -> Self {
        let of = |ty: &Type| Self::new(ty, modes);
        let names = |members: &[Member]| members.iter().map(|member| member.name.clone()).collect();
        let items = |members: &[Member]| members.iter().map(|member| of(&member.ty)).collect();
        let tuple = |items| Self::Record { names: Vec::new(), items };
        match ty {
            Type::Primitive(Primitive::Yson) => Self::Any,
            Type::Primitive(Primitive::Null | Primitive::Void) => Self::Null,
            Type::Primitive(_) | Type::Decimal { .. } => Self::Scalar(Form::new(ty, modes)),
            Type::Optional(item) if item.is_nullable() => Self::Optional(Box::new(tuple(vec![of(item)]))),
            Type::Optional(item) => Self::Optional(Box::new(of(item))),
            Type::List(item) => Self::List(Box::new(of(item))),
            Type::Dict { key, value } => Self::Dict {
                pair: Box::new(tuple(vec![of(key), of(value)])),
                has_string_keys: matches!(key.untagged(), Type::Primitive(Primitive::String | Primitive::Utf8)),
            },
            Type::Struct(members) => Self::Record { names: names(members), items: items(members) },
            Type::Tuple(elements) => tuple(elements.iter().map(of).collect()),
            Type::VariantStruct(members) => Self::Variant { names: names(members), items: items(members) },
            Type::VariantTuple(elements) => {
                Self::Variant { names: Vec::new(), items: elements.iter().map(of).collect() }
            }
            Type::Tagged { item, .. } => of(item),
        }
    }

    /// The shape of a column's values other than null.
    pub(crate) fn of_column(ty: &Type, modes: Modes) -> Self {
        match Self::new(ty, modes) {
            Self::Optional(item) => *item,
            shape => shape,
        }
    }

    pub(crate) fn is_nullable(&self) -> bool {
        matches!(self, Self::Optional(_) | Self::Null)
    }

    /// The items of a record or a variant.
    pub(crate) fn items(&self) -> &[Self] {
        if let Self::Record { items, .. } | Self::Variant { items, .. } = self { items } else { &[] }
    }
}
