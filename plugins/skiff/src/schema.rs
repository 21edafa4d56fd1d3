//! Wire schemas, and how they correspond to table schemas when only one of the two is known.

use ytferry_sdk::model::{BString, map};
use ytferry_sdk::schema::{Column, Member};
use ytferry_sdk::yson::{Map, Node, ShapeError};
use ytferry_sdk::{Fault, Primitive, Result, Schema, Type};

pub(crate) const SPARSE_COLUMNS: &str = "$sparse_columns";
pub(crate) const OTHER_COLUMNS: &str = "$other_columns";

/// Registry entries may refer to each other, so a short schema can stand for an endless or a vast one.
const MOST_DEPTH: usize = 80;
const MOST_NODES: usize = 1 << 20;

/// Widths are in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WireType {
    Nothing,
    Boolean,
    Int(usize),
    Uint(usize),
    Double,
    String32,
    Yson32,
    Tuple,
    Variant(usize),
    Repeated(usize),
}

const NAMES: [(&str, WireType); 21] = [
    ("nothing", WireType::Nothing),
    ("boolean", WireType::Boolean),
    ("int8", WireType::Int(1)),
    ("int16", WireType::Int(2)),
    ("int32", WireType::Int(4)),
    ("int64", WireType::Int(8)),
    ("int128", WireType::Int(16)),
    ("int256", WireType::Int(32)),
    ("uint8", WireType::Uint(1)),
    ("uint16", WireType::Uint(2)),
    ("uint32", WireType::Uint(4)),
    ("uint64", WireType::Uint(8)),
    ("uint128", WireType::Uint(16)),
    ("double", WireType::Double),
    ("string32", WireType::String32),
    ("yson32", WireType::Yson32),
    ("tuple", WireType::Tuple),
    ("variant8", WireType::Variant(1)),
    ("variant16", WireType::Variant(2)),
    ("repeated_variant8", WireType::Repeated(1)),
    ("repeated_variant16", WireType::Repeated(2)),
];

impl WireType {
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(_, known)| *known == self).map_or("", |(name, _)| name)
    }
}

/// One node of a Skiff schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wire {
    pub(crate) ty: WireType,
    pub(crate) name: BString,
    pub(crate) children: Vec<Wire>,
}

impl Wire {
    fn new(ty: WireType, children: impl IntoIterator<Item = Self>) -> Self {
        Self { ty, name: BString::default(), children: children.into_iter().collect() }
    }

    fn named(self, name: impl AsRef<[u8]>) -> Self {
        Self { name: name.as_ref().into(), ..self }
    }

    /// The `T` of `variant8<nothing, T>`.
    pub(crate) fn optional_item(&self) -> Option<&Self> {
        match (self.ty, &self.children[..]) {
            (WireType::Variant(1), [none, item]) if none.ty == WireType::Nothing => Some(item),
            _ => None,
        }
    }

    pub fn from_node(node: &Node, registry: &Map) -> Result<Self> {
        Self::parse(node, registry, 0, &mut 0).map_err(|error| Fault::options(format!("table_skiff_schemas: {error}")))
    }

    fn parse(node: &Node, registry: &Map, depth: usize, nodes: &mut usize) -> Result<Self, ShapeError> {
        *nodes += 1;
        if depth > MOST_DEPTH || *nodes > MOST_NODES {
            return Err(ShapeError::new("the schema is too large, or refers to itself"));
        }
        if let Some(reference) = node.as_str() {
            let entry = reference.strip_prefix('$').and_then(|key| registry.get(key));
            let entry = entry.ok_or_else(|| ShapeError::new(format!("skiff_schema_registry lacks `{reference}`")))?;
            return Self::parse(entry, registry, depth + 1, nodes);
        }
        let name = node.get("wire_type").and_then(Node::as_str);
        let name = name.ok_or_else(|| ShapeError::new("every node needs a `wire_type`"))?;
        let known = NAMES.iter().find(|(known, _)| *known == name);
        let ty = known.ok_or_else(|| ShapeError::unknown("wire type", name, &NAMES.map(|(name, _)| name)))?.1;
        let children = node.get("children").and_then(Node::as_list).unwrap_or_default();
        let most_children = match ty {
            WireType::Tuple => usize::MAX,
            WireType::Variant(width) => 1 << (8 * width),
            WireType::Repeated(width) => (1 << (8 * width)) - 1,
            _ => 0,
        };
        if children.len() > most_children {
            return Err(ShapeError::new(format!("a {name} has at most {most_children} children")));
        }
        let children: Result<Vec<_>, _> =
            children.iter().map(|it| Self::parse(it, registry, depth + 1, nodes)).collect();
        Ok(Self::new(ty, children?).named(node.get("name").and_then(Node::as_bytes).unwrap_or_default()))
    }

    pub fn to_node(&self) -> Node {
        let mut node = map! { "wire_type" => self.ty.name() };
        if !self.name.is_empty() {
            node.insert("name", self.name.clone());
        }
        if matches!(self.ty, WireType::Tuple | WireType::Variant(_) | WireType::Repeated(_)) {
            node.insert("children", Node::list(self.children.iter().map(Self::to_node)));
        }
        node.into()
    }

    /// The natural wire schema of a table.
    pub fn of_table(schema: &Schema) -> Self {
        let columns = schema.columns.iter().map(|column| Self::of_type(&column.ty).named(&column.name));
        let other = (!schema.strict).then(|| Self::new(WireType::Yson32, []).named(OTHER_COLUMNS));
        Self::new(WireType::Tuple, columns.chain(other))
    }

    fn of_type(ty: &Type) -> Self {
        let members =
            |all: &[Member]| -> Vec<_> { all.iter().map(|it| Self::of_type(&it.ty).named(&it.name)).collect() };
        let variant = |count: usize| WireType::Variant(if count <= 256 { 1 } else { 2 });
        match ty {
            Type::Primitive(primitive) => Self::new(natural(*primitive), []),
            Type::Decimal { precision, .. } => Self::new(WireType::Int(Type::decimal_width(*precision)), []),
            Type::Optional(item) => {
                Self::new(WireType::Variant(1), [Self::new(WireType::Nothing, []), Self::of_type(item)])
            }
            Type::List(item) => Self::new(WireType::Repeated(1), [Self::of_type(item)]),
            Type::Struct(all) => Self::new(WireType::Tuple, members(all)),
            Type::Tuple(all) => Self::new(WireType::Tuple, all.iter().map(Self::of_type)),
            Type::VariantStruct(all) => Self::new(variant(all.len()), members(all)),
            Type::VariantTuple(all) => Self::new(variant(all.len()), all.iter().map(Self::of_type)),
            Type::Dict { key, value } => Self::new(
                WireType::Repeated(1),
                [Self::new(WireType::Tuple, [Self::of_type(key), Self::of_type(value)])],
            ),
            Type::Tagged { item, .. } => Self::of_type(item),
        }
    }

    /// The plainest table schema that holds these rows.
    pub(crate) fn to_table_schema(&self) -> Result<Schema> {
        let mut schema = Schema::strict(Vec::new());
        for child in &self.children {
            let (fields, is_sparse) = match child.name.as_slice() {
                name if name == SPARSE_COLUMNS.as_bytes() => (&child.children[..], true),
                [b'$', ..] => (&[][..], false),
                _ => (std::slice::from_ref(child), false),
            };
            schema.strict &= child.name != OTHER_COLUMNS;
            for field in fields {
                let ty = field.to_type();
                let is_optional = !ty.is_nullable() && (is_sparse || field.ty == WireType::Yson32);
                schema.columns.push(Column::new(field.name.clone(), if is_optional { Type::optional(ty) } else { ty }));
            }
        }
        schema.validate().map(|()| schema).map_err(Fault::options)
    }

    pub(crate) fn to_type(&self) -> Type {
        let elements = || self.children.iter().map(Self::to_type).collect();
        let members =
            || self.children.iter().map(|it| Member { name: it.name.to_string(), ty: it.to_type() }).collect();
        let is_named = !self.children.is_empty() && self.children.iter().all(|child| !child.name.is_empty());
        match (self.ty, self.optional_item()) {
            (_, Some(item)) => Type::optional(item.to_type()),
            (WireType::Tuple, _) if is_named => Type::Struct(members()),
            (WireType::Tuple, _) => Type::Tuple(elements()),
            (WireType::Variant(_), _) if is_named => Type::VariantStruct(members()),
            (WireType::Variant(_), _) => Type::VariantTuple(elements()),
            (WireType::Repeated(_), _) => {
                Type::list(self.children.first().map_or(Primitive::Null.into(), Self::to_type))
            }
            (WireType::Int(width @ 16..), _) => {
                Type::Decimal { precision: if width == 16 { 38 } else { 76 }, scale: 0 }
            }
            (WireType::Uint(16), _) => Primitive::Uuid.into(),
            (WireType::Double, _) => Primitive::Double.into(),
            (plain, _) => {
                Primitive::ALL.iter().copied().find(|it| natural(*it) == plain).unwrap_or(Primitive::Null).into()
            }
        }
    }
}

pub(crate) fn natural(primitive: Primitive) -> WireType {
    use Primitive::*;
    match primitive {
        Int8 => WireType::Int(1),
        Int16 => WireType::Int(2),
        Int32 | Date32 => WireType::Int(4),
        Int64 | Interval | Datetime64 | Timestamp64 | Interval64 => WireType::Int(8),
        Uint8 => WireType::Uint(1),
        Uint16 | Date => WireType::Uint(2),
        Uint32 | Datetime => WireType::Uint(4),
        Uint64 | Timestamp => WireType::Uint(8),
        Float | Double => WireType::Double,
        Bool => WireType::Boolean,
        String | Utf8 | Json | Uuid => WireType::String32,
        TzDate | TzDatetime | TzTimestamp | TzDate32 | TzDatetime64 | TzTimestamp64 => WireType::String32,
        Yson => WireType::Yson32,
        Null | Void => WireType::Nothing,
    }
}
