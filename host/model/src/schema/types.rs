use std::collections::HashSet;
use std::fmt;

use super::{Physical, Primitive};
use crate::map;
use crate::yson::{Node, ShapeError, from_node};

const MAX_NESTING: usize = 32;
const MAX_PRECISION: u8 = 76;
const COMPOSITE_NAMES: &[&str] = &["decimal", "optional", "list", "struct", "tuple", "variant", "dict", "tagged"];

/// A `type_v3`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Type {
    Primitive(Primitive),
    Decimal { precision: u8, scale: u8 },
    Optional(Box<Type>),
    List(Box<Type>),
    Struct(Vec<Member>),
    Tuple(Vec<Type>),
    VariantStruct(Vec<Member>),
    VariantTuple(Vec<Type>),
    Dict { key: Box<Type>, value: Box<Type> },
    Tagged { tag: String, item: Box<Type> },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Member {
    pub name: String,
    pub ty: Type,
}

impl From<Primitive> for Type {
    fn from(primitive: Primitive) -> Self {
        Self::Primitive(primitive)
    }
}

impl Type {
    pub fn optional(item: impl Into<Self>) -> Self {
        Self::Optional(Box::new(item.into()))
    }

    pub fn list(item: impl Into<Self>) -> Self {
        Self::List(Box::new(item.into()))
    }

    #[inline]
    pub fn untagged(&self) -> &Self {
        let mut bare = self;
        while let Self::Tagged { item, .. } = bare {
            bare = item;
        }
        bare
    }

    #[inline]
    pub fn is_nullable(&self) -> bool {
        matches!(self.untagged(), Self::Optional(_) | Self::Primitive(Primitive::Null | Primitive::Void))
    }

    /// The type of the values other than null, without tags. A nested optional stays whole, being a composite.
    pub fn non_null(&self) -> &Self {
        match self.untagged() {
            Self::Optional(item) if !item.is_nullable() => item.untagged(),
            other => other,
        }
    }

    /// What a column's legacy `type` shows: a decimal is a string, and a composite is `yson`.
    pub fn legacy(&self) -> Primitive {
        match self.non_null() {
            Self::Primitive(primitive) => *primitive,
            Self::Decimal { .. } => Primitive::String,
            _ => Primitive::Yson,
        }
    }

    pub fn physical(&self) -> Physical {
        self.legacy().physical()
    }

    pub fn is_composite(&self) -> bool {
        !matches!(self.non_null(), Self::Primitive(_) | Self::Decimal { .. })
    }

    /// The size of the string that holds a decimal of `precision` digits.
    pub const fn decimal_width(precision: u8) -> usize {
        match precision {
            ..=9 => 4,
            10..=18 => 8,
            19..=38 => 16,
            _ => 32,
        }
    }

    /// Whether every value of this type is, unchanged, a value of `wider` with the same meaning.
    pub fn widens_to(&self, wider: &Self) -> bool {
        let all = |a: &[Self], b: &[Self]| a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.widens_to(b));
        let prefix = |a: &[Member], b: &[Member]| {
            a.len() <= b.len() && a.iter().zip(b).all(|(a, b)| a.name == b.name && a.ty.widens_to(&b.ty))
        };
        match (self.untagged(), wider.untagged()) {
            (Self::Primitive(a), Self::Primitive(b)) => a.widens_to(*b),
            (Self::Optional(a), Self::Optional(b)) => a.is_nullable() == b.is_nullable() && a.widens_to(b),
            (a, Self::Optional(b)) => !a.is_nullable() && !b.is_nullable() && a.widens_to(b),
            (Self::List(a), Self::List(b)) => a.widens_to(b),
            (Self::Tuple(a), Self::Tuple(b)) | (Self::VariantTuple(a), Self::VariantTuple(b)) => all(a, b),
            (Self::Struct(a), Self::Struct(b)) => {
                prefix(a, b) && b[a.len()..].iter().all(|added| added.ty.is_nullable())
            }
            (Self::VariantStruct(a), Self::VariantStruct(b)) => prefix(a, b),
            (Self::Dict { key, value }, Self::Dict { key: wider_key, value: wider_value }) => {
                key.widens_to(wider_key) && value.widens_to(wider_value)
            }
            (a, b) => a == b,
        }
    }

    pub fn from_node(node: &Node) -> Result<Self, ShapeError> {
        Self::parse(node, 1)
    }

    fn parse(node: &Node, depth: usize) -> Result<Self, ShapeError> {
        if depth > MAX_NESTING {
            return Err(ShapeError::new(format!("types are nested more than {MAX_NESTING} deep")));
        }
        let name: &str = if node.as_map().is_some() { field(node, "type_name")? } else { from_node(node)? };
        let nested = |parent: &Node, key: &str| {
            Self::parse(required(parent, key)?, depth + 1).map_err(|error| error.inside(key))
        };
        let elements = || each(node, "elements", |element| nested(element, "type"));
        let members = || {
            let mut names = HashSet::new();
            each(node, "members", |member| {
                let name: String = field(member, "name")?;
                if name.is_empty() || !names.insert(name.clone()) {
                    return Err(ShapeError::new(format!("the member name `{name}` is empty or repeated")));
                }
                Ok(Member { name, ty: nested(member, "type")? })
            })
        };
        Ok(match name {
            "decimal" => {
                let (precision, scale) = (field(node, "precision")?, field(node, "scale")?);
                if !(1..=MAX_PRECISION).contains(&precision) || scale > precision {
                    let rule = format!("a decimal needs a precision of 1 to {MAX_PRECISION}, and a scale not above it");
                    return Err(ShapeError::new(rule));
                }
                Self::Decimal { precision, scale }
            }
            "optional" => Self::optional(nested(node, "item")?),
            "list" => Self::list(nested(node, "item")?),
            "struct" => Self::Struct(members()?),
            "tuple" => Self::Tuple(elements()?),
            "variant" if node.get("members").is_some() => Self::VariantStruct(members()?),
            "variant" => Self::VariantTuple(elements()?),
            "dict" => Self::Dict { key: nested(node, "key")?.into(), value: nested(node, "value")?.into() },
            "tagged" => match field::<String>(node, "tag")? {
                tag if tag.is_empty() => return Err(ShapeError::new("a tag cannot be empty")),
                tag => Self::Tagged { tag, item: nested(node, "item")?.into() },
            },
            _ => Self::Primitive(Primitive::from_name(name).ok_or_else(|| {
                let known =
                    Primitive::ALL.iter().map(|primitive| primitive.name()).chain(COMPOSITE_NAMES.iter().copied());
                ShapeError::unknown("type", name, &known.collect::<Vec<_>>())
            })?),
        })
    }

    pub fn to_node(&self) -> Node {
        let members = |all: &[Member]| {
            Node::list(all.iter().map(|member| map! { "name" => member.name.as_str(), "type" => member.ty.to_node() }))
        };
        let elements = |all: &[Self]| Node::list(all.iter().map(|element| map! { "type" => element.to_node() }));
        Node::from(match self {
            Self::Primitive(primitive) => return primitive.name().into(),
            Self::Decimal { precision, scale } => {
                map! { "type_name" => "decimal", "precision" => i64::from(*precision), "scale" => i64::from(*scale) }
            }
            Self::Optional(item) => map! { "type_name" => "optional", "item" => item.to_node() },
            Self::List(item) => map! { "type_name" => "list", "item" => item.to_node() },
            Self::Struct(all) => map! { "type_name" => "struct", "members" => members(all) },
            Self::Tuple(all) => map! { "type_name" => "tuple", "elements" => elements(all) },
            Self::VariantStruct(all) => map! { "type_name" => "variant", "members" => members(all) },
            Self::VariantTuple(all) => map! { "type_name" => "variant", "elements" => elements(all) },
            Self::Dict { key, value } => {
                map! { "type_name" => "dict", "key" => key.to_node(), "value" => value.to_node() }
            }
            Self::Tagged { tag, item } => {
                map! { "type_name" => "tagged", "tag" => tag.as_str(), "item" => item.to_node() }
            }
        })
    }
}

fn required<'a>(parent: &'a Node, key: &str) -> Result<&'a Node, ShapeError> {
    parent.get(key).ok_or_else(|| ShapeError::new(format!("the key `{key}` is required")))
}

fn field<'a, T: serde::Deserialize<'a>>(parent: &'a Node, key: &str) -> Result<T, ShapeError> {
    from_node(required(parent, key)?).map_err(|error| error.inside(key))
}

fn each<T>(
    parent: &Node,
    key: &str,
    mut parse: impl FnMut(&Node) -> Result<T, ShapeError>,
) -> Result<Vec<T>, ShapeError> {
    let items = required(parent, key)?.as_list().ok_or_else(|| ShapeError::new("expected a list").inside(key))?;
    items.iter().enumerate().map(|(index, item)| parse(item).map_err(|error| error.inside(index).inside(key))).collect()
}

/// A short form for messages, such as `optional<list<int64>>`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members =
            |all: &[Member]| all.iter().map(|m| format!("{}: {}", m.name, m.ty)).collect::<Vec<_>>().join(", ");
        let elements = |all: &[Self]| all.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
        match self {
            Self::Primitive(primitive) => f.write_str(primitive.name()),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Optional(item) => write!(f, "optional<{item}>"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Struct(all) => write!(f, "struct<{}>", members(all)),
            Self::Tuple(all) => write!(f, "tuple<{}>", elements(all)),
            Self::VariantStruct(all) => write!(f, "variant<{}>", members(all)),
            Self::VariantTuple(all) => write!(f, "variant<{}>", elements(all)),
            Self::Dict { key, value } => write!(f, "dict<{key}, {value}>"),
            Self::Tagged { tag, item } => write!(f, "tagged<{item}, {tag}>"),
        }
    }
}
