//! A type matched with its wire type.

use ytferry_sdk::schema::{Member, Physical};
use ytferry_sdk::{Fault, Primitive, Result, Type};

use crate::schema::{Wire, WireType, natural};

/// Widths are in bytes.
#[derive(Debug)]
pub(crate) enum Layout {
    Nothing,
    Boolean,
    Signed {
        width: usize,
        min: i64,
        max: i64,
    },
    Unsigned {
        width: usize,
        max: u64,
    },
    Double(Primitive),
    String(Primitive),
    /// Little-endian, where a cell is big-endian: a uuid, or a decimal with its precision.
    Reversed {
        width: usize,
        precision: Option<u8>,
    },
    Yson(Type),
    /// `wrapped` if the item is nullable too, so that a cell spells it `[item]`.
    Optional {
        item: Box<Layout>,
        wrapped: bool,
    },
    List(Box<Layout>),
    Tuple(Vec<Layout>),
    Variant {
        tag_width: usize,
        alternatives: Vec<Layout>,
    },
}

impl Layout {
    /// Matches a column, whose optionality on the wire need not be that of the table.
    pub(crate) fn of_column(ty: &Type, wire: &Wire) -> Result<Self> {
        let bare = ty.non_null();
        match (wire.optional_item(), bare) {
            _ if wire.ty == WireType::Yson32 && !ty.is_composite() => Ok(Self::Yson(ty.clone())),
            (Some(item), Type::Primitive(_) | Type::Decimal { .. }) => {
                let item = if item.ty == WireType::Yson32 { Self::Yson(ty.clone()) } else { Self::new(bare, item)? };
                Ok(Self::Optional { item: Box::new(item), wrapped: false })
            }
            (None, Type::Primitive(_) | Type::Decimal { .. }) => Self::new(bare, wire),
            _ => Self::new(ty, wire),
        }
    }

    /// Matches a child of `$sparse_columns`, which has no optional wrapper.
    pub(crate) fn of_sparse_column(ty: &Type, wire: &Wire) -> Result<Self> {
        match ty.non_null() {
            Type::Optional(item) => Ok(Self::Tuple(vec![Self::new(item, wire)?])),
            bare => Self::new(bare, wire),
        }
    }

    fn new(ty: &Type, wire: &Wire) -> Result<Self> {
        let mismatch = || Fault::options(format!("the wire type {} cannot stand for {ty}", wire.ty.name()));
        let pair_up = |types: Vec<&Type>| -> Result<Vec<Self>> {
            if types.len() != wire.children.len() {
                return Err(Fault::options(format!("{ty} needs {} children on the wire", types.len())));
            }
            types.into_iter().zip(&wire.children).map(|(ty, child)| Self::new(ty, child)).collect()
        };
        let members = |all: &[Member]| match all.iter().zip(&wire.children).find(|(it, child)| child.name != it.name) {
            Some((member, _)) => {
                Err(Fault::options(format!("the wire schema must name `{}` in its place", member.name)))
            }
            None => pair_up(all.iter().map(|member| &member.ty).collect()),
        };
        Ok(match (ty.untagged(), wire.ty, &wire.children[..]) {
            (Type::Primitive(_) | Type::Decimal { .. }, WireType::Yson32, _) => Self::Yson(ty.clone()),
            (Type::Primitive(primitive), wire, _) => Self::of_primitive(*primitive, wire).ok_or_else(mismatch)?,
            (&Type::Decimal { precision, .. }, WireType::Int(width), _) if width == Type::decimal_width(precision) => {
                Self::Reversed { width, precision: Some(precision) }
            }
            (Type::Optional(item), ..) => {
                let layout = Self::new(item, wire.optional_item().ok_or_else(mismatch)?)?;
                Self::Optional { item: Box::new(layout), wrapped: item.is_nullable() }
            }
            (Type::List(item), WireType::Repeated(1), [child]) => Self::List(Box::new(Self::new(item, child)?)),
            (Type::Dict { key, value }, WireType::Repeated(1), [pair]) => {
                Self::List(Box::new(Self::new(&Type::Tuple(vec![(**key).clone(), (**value).clone()]), pair)?))
            }
            (Type::Struct(all), WireType::Tuple, _) => Self::Tuple(members(all)?),
            (Type::Tuple(all), WireType::Tuple, _) => Self::Tuple(pair_up(all.iter().collect())?),
            (Type::VariantStruct(all), WireType::Variant(tag_width), _) => {
                Self::Variant { tag_width, alternatives: members(all)? }
            }
            (Type::VariantTuple(all), WireType::Variant(tag_width), _) => {
                Self::Variant { tag_width, alternatives: pair_up(all.iter().collect())? }
            }
            _ => return Err(mismatch()),
        })
    }

    fn of_primitive(primitive: Primitive, wire: WireType) -> Option<Self> {
        Some(match (primitive.physical(), wire) {
            (Physical::Int64, WireType::Int(width @ ..=8)) => {
                let (range, spare) = (primitive.signed_range(), 64 - 8 * width);
                Self::Signed {
                    width,
                    min: (*range.start()).max(i64::MIN >> spare),
                    max: (*range.end()).min(i64::MAX >> spare),
                }
            }
            (Physical::Uint64, WireType::Uint(width @ ..=8)) => {
                Self::Unsigned { width, max: primitive.unsigned_max().min(u64::MAX >> (64 - 8 * width)) }
            }
            (_, WireType::Uint(16)) if primitive == Primitive::Uuid => Self::Reversed { width: 16, precision: None },
            _ if wire != natural(primitive) => return None,
            (Physical::Double, _) => Self::Double(primitive),
            (Physical::Boolean, _) => Self::Boolean,
            (Physical::String, _) => Self::String(primitive),
            _ => Self::Nothing,
        })
    }
}
