//! `decimal_mode`, `time_mode` and `uuid_mode`: typed scalars as text, at any depth of a value.

use jiff::Timestamp;
use ytferry_model::schema::{Primitive, Type};
use ytferry_model::yson::{Format, Map, Node, Value};

use super::{choice, decimal};
use crate::error::{Result, error};

#[derive(Clone, Copy)]
pub(crate) struct TextModes {
    decimal: bool,
    time: bool,
    uuid: &'static str,
}

/// A type that one of the modes spells as text.
#[derive(Clone, Copy)]
enum Leaf {
    Decimal {
        width: usize,
        scale: usize,
    },
    /// Microseconds in a unit, and the pattern.
    Time(u64, &'static str),
    Uuid {
        yql: bool,
    },
}

impl TextModes {
    pub fn new(options: &Map) -> Result<Self> {
        Ok(Self {
            decimal: choice(options, "decimal_mode", &["binary", "text"])? == "text",
            time: choice(options, "time_mode", &["binary", "text"])? == "text",
            uuid: choice(options, "uuid_mode", &["binary", "text_yt", "text_yql"])?,
        })
    }

    fn leaf(&self, ty: &Type) -> Option<Leaf> {
        Some(match *ty {
            Type::Decimal { precision, scale } if self.decimal => {
                Leaf::Decimal { width: Type::decimal_width(precision), scale: scale.into() }
            }
            Type::Primitive(Primitive::Date) if self.time => Leaf::Time(86_400_000_000, "%Y-%m-%d"),
            Type::Primitive(Primitive::Datetime) if self.time => Leaf::Time(1_000_000, "%Y-%m-%dT%H:%M:%SZ"),
            Type::Primitive(Primitive::Timestamp) if self.time => Leaf::Time(1, "%Y-%m-%dT%H:%M:%S%.6fZ"),
            Type::Primitive(Primitive::Uuid) if self.uuid != "binary" => Leaf::Uuid { yql: self.uuid == "text_yql" },
            _ => return None,
        })
    }

    pub fn affects(&self, ty: &Type) -> bool {
        match ty {
            Type::Optional(item) | Type::List(item) | Type::Tagged { item, .. } => self.affects(item),
            Type::Tuple(elements) | Type::VariantTuple(elements) => elements.iter().any(|ty| self.affects(ty)),
            Type::Struct(members) | Type::VariantStruct(members) => members.iter().any(|it| self.affects(&it.ty)),
            Type::Dict { key, value } => self.affects(key) || self.affects(value),
            scalar => self.leaf(scalar).is_some(),
        }
    }

    /// A value with text in it as binary YSON without.
    pub fn parse(&self, ty: &Type, mut value: Node) -> Result<Vec<u8>> {
        self.convert(ty, &mut value, &|leaf, value| leaf.parse(value.as_str()?))
            .map(|()| value.to_bytes(Format::Binary))
    }

    pub fn print(&self, ty: &Type, mut value: Node) -> Result<Vec<u8>> {
        let print = |leaf: Leaf, value: &Node| leaf.print(value).map(Node::from);
        self.convert(ty, &mut value, &print).map(|()| value.to_bytes(Format::Binary))
    }

    /// Takes composites in any spelling. What has the wrong shape is left for the type check to name.
    fn convert(&self, ty: &Type, node: &mut Node, step: &dyn Fn(Leaf, &Node) -> Option<Node>) -> Result<()> {
        if let Some(leaf) = self.leaf(ty) {
            *node = step(leaf, node).ok_or_else(|| error!("expected the text of a {ty}"))?;
            return Ok(());
        }
        let mut parts: Vec<(&Type, &mut Node)> = Vec::new();
        match (ty, &mut node.value) {
            (Type::Optional(_), Value::Entity) => {}
            (Type::Optional(item), _) if !item.is_nullable() => return self.convert(item, node, step),
            (Type::Tagged { item, .. }, _) => return self.convert(item, node, step),
            (Type::Optional(item) | Type::List(item), Value::List(items)) => {
                parts.extend(std::iter::repeat(&**item).zip(items))
            }
            (Type::Tuple(elements), Value::List(items)) => parts.extend(elements.iter().zip(items)),
            (Type::Struct(members), Value::List(items)) => parts.extend(members.iter().map(|it| &it.ty).zip(items)),
            (Type::Struct(members), Value::Map(map)) => {
                return members
                    .iter()
                    .try_for_each(|it| map.get_mut(&it.name).map_or(Ok(()), |node| self.convert(&it.ty, node, step)));
            }
            (Type::VariantTuple(elements), Value::List(items)) => {
                let [tag, item] = &mut items[..] else { return Ok(()) };
                parts.extend(tag.as_u64().and_then(|index| elements.get(index as usize)).map(|ty| (ty, item)));
            }
            (Type::VariantStruct(members), Value::List(items)) => {
                let [tag, item] = &mut items[..] else { return Ok(()) };
                let named = members.iter().find(|it| tag.as_str() == Some(&it.name));
                parts.extend(named.or_else(|| members.get(tag.as_u64()? as usize)).map(|it| (&it.ty, item)));
            }
            (Type::Dict { key, value }, Value::List(pairs)) => {
                let pair = Type::Tuple(vec![Type::clone(key), Type::clone(value)]);
                return pairs.iter_mut().try_for_each(|node| self.convert(&pair, node, step));
            }
            (Type::Dict { value, .. }, Value::Map(map)) => {
                let convert = |(key, mut node)| self.convert(value, &mut node, step).map(|()| (key, node));
                *map = std::mem::take(map).into_iter().map(convert).collect::<Result<_>>()?;
            }
            _ => {}
        }
        parts.into_iter().try_for_each(|(ty, node)| self.convert(ty, node, step))
    }
}

impl Leaf {
    fn print(self, value: &Node) -> Option<String> {
        match self {
            Self::Decimal { scale, .. } => decimal::print(value.as_bytes()?, scale),
            Self::Time(unit, pattern) => {
                let microseconds = value.as_u64()?.checked_mul(unit)?.try_into().ok()?;
                Some(Timestamp::from_microsecond(microseconds).ok()?.strftime(pattern).to_string())
            }
            Self::Uuid { yql } => {
                let mut digits = hex::encode(reorder_uuid(value.as_bytes()?.try_into().ok()?, yql));
                let dashes: &[usize] = if yql { &[20, 16, 12, 8] } else { &[24, 16, 8] };
                dashes.iter().for_each(|&at| digits.insert(at, '-'));
                Some(digits)
            }
        }
    }

    fn parse(self, text: &str) -> Option<Node> {
        let value = match self {
            Self::Decimal { width, scale } => return decimal::parse(text, width, scale).map(Node::bytes),
            Self::Time(unit, _) => {
                let time: Timestamp = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok()?;
                (u64::try_from(time.as_microsecond()).ok()? / unit).into()
            }
            Self::Uuid { yql } => {
                Node::bytes(reorder_uuid(hex::decode(text.replace('-', "")).ok()?.try_into().ok()?, yql))
            }
        };
        self.print(&value)?.eq_ignore_ascii_case(text).then_some(value)
    }
}

fn reorder_uuid(mut bytes: [u8; 16], yql: bool) -> [u8; 16] {
    [0..4, 4..6, 6..8].into_iter().filter(|_| yql).for_each(|group| bytes[group].reverse());
    bytes
}
