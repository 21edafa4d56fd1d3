use std::collections::HashSet;

use bstr::BString;

use super::{Physical, Primitive, Type};
use crate::map;
use crate::yson::{Map, Node, ShapeError, from_node};

const MAX_COLUMNS: usize = 32_768;
const MAX_KEY_COLUMNS: usize = 256;
const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SortOrder {
    Ascending,
    Descending,
}

impl SortOrder {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Ascending => "ascending",
            Self::Descending => "descending",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    pub name: BString,
    pub ty: Type,
    pub sort_order: Option<SortOrder>,
    /// The other keys, such as `group`, `lock`, `expression` and `aggregate`, as they came.
    pub extra: Map,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    /// Key columns come first.
    pub columns: Vec<Column>,
    /// Whether rows may hold only the declared columns.
    pub strict: bool,
    pub unique_keys: bool,
}

/// Removes `key` from `map` and reads it as a `T`.
fn take<T: serde::de::DeserializeOwned>(map: &mut Map, key: &str) -> Result<Option<T>, ShapeError> {
    map.remove(key).map_or(Ok(None), |node| from_node(&node).map_err(|error| error.inside(key)))
}

impl Column {
    pub fn new(name: impl Into<BString>, ty: impl Into<Type>) -> Self {
        Self { name: name.into(), ty: ty.into(), sort_order: None, extra: Map::new() }
    }

    /// Whether the cluster computes this column from an `expression`.
    pub fn is_computed(&self) -> bool {
        self.extra.contains_key("expression")
    }

    pub fn from_node(node: &Node) -> Result<Self, ShapeError> {
        let mut extra: Map = from_node(node)?;
        let name = extra.remove("name");
        let name = name.as_ref().and_then(Node::as_bytes).ok_or_else(|| ShapeError::new("a column needs a `name`"))?;
        let (legacy, required) = (take::<Type>(&mut extra, "type")?, take::<bool>(&mut extra, "required")?);
        let ty = match (take::<Type>(&mut extra, "type_v3")?, legacy) {
            (Some(ty), Some(legacy)) if legacy != ty.legacy().into() => {
                return Err(ShapeError::new(format!("`type` is {legacy}, which contradicts `type_v3`, {ty}")));
            }
            (Some(ty), _) if required == Some(ty.is_nullable()) => {
                return Err(ShapeError::new(format!("`required` contradicts `type_v3`, {ty}")));
            }
            (Some(ty), _) => ty,
            (None, Some(Type::Primitive(primitive))) => match (primitive.physical(), required.unwrap_or(false)) {
                (Physical::Any | Physical::Null, true) => {
                    return Err(ShapeError::new(format!(
                        "a column of type {} cannot be required",
                        primitive.legacy_name()
                    )));
                }
                (Physical::Null, _) | (_, true) => primitive.into(),
                (_, false) => Type::optional(primitive),
            },
            (None, _) => return Err(ShapeError::new("a column needs a `type_v3`, or a primitive `type`")),
        };
        Ok(Self { name: name.into(), ty, sort_order: take(&mut extra, "sort_order")?, extra })
    }

    /// The form that a cluster shows, with the legacy pair beside `type_v3`.
    pub fn to_node(&self) -> Node {
        let mut column = map! {
            "name" => self.name.clone(),
            "required" => !self.ty.is_nullable(),
            "type" => self.ty.legacy().legacy_name(),
            "type_v3" => self.ty.to_node(),
        };
        column.extend(self.sort_order.map(|order| ("sort_order", order.name())));
        column.extend(self.extra.clone());
        column.into()
    }
}

impl Schema {
    pub fn strict(columns: Vec<Column>) -> Self {
        Self { columns, strict: true, unique_keys: false }
    }

    /// What a table without a schema shows: no columns, and any may occur.
    pub fn schemaless() -> Self {
        Self { columns: Vec::new(), strict: false, unique_keys: false }
    }

    pub fn position(&self, name: impl AsRef<[u8]>) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name.as_ref())
    }

    pub fn column(&self, name: impl AsRef<[u8]>) -> Option<&Column> {
        self.position(name).map(|index| &self.columns[index])
    }

    pub fn key_columns(&self) -> &[Column] {
        &self.columns[..self.columns.iter().take_while(|column| column.sort_order.is_some()).count()]
    }

    pub fn is_sorted(&self) -> bool {
        !self.key_columns().is_empty()
    }

    /// Keeps the sort order of at most the first `count` columns.
    #[must_use]
    pub fn with_key_prefix(mut self, count: usize) -> Self {
        self.unique_keys &= self.key_columns().len() <= count;
        self.columns.iter_mut().skip(count).for_each(|column| column.sort_order = None);
        self
    }

    #[must_use]
    pub fn unsorted(self) -> Self {
        self.with_key_prefix(0)
    }

    /// The schema of rows cut down to the columns that `keep` accepts. They stay sorted by the keys that still lead.
    #[must_use]
    pub fn project(&self, keep: impl Fn(&Column) -> bool) -> Self {
        let leading_keys = self.key_columns().iter().take_while(|column| keep(column)).count();
        let mut projected = self.clone().with_key_prefix(leading_keys);
        projected.columns.retain(keep);
        projected
    }

    /// The message for a column that this schema lacks, with the nearest one that it has.
    pub fn unknown_column(&self, name: impl AsRef<[u8]>) -> ShapeError {
        let names: Vec<_> = self.columns.iter().map(|column| column.name.to_string()).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        ShapeError::unknown("column", &String::from_utf8_lossy(name.as_ref()), &names)
    }

    pub fn from_node(node: &Node) -> Result<Self, ShapeError> {
        let items = node.as_list().ok_or_else(|| ShapeError::new("a schema is a list of columns"))?;
        let mut flags = node.attributes().clone();
        // A cluster keeps a trace of each dropped column in the list.
        let live =
            items.iter().enumerate().filter(|(_, item)| item.get("deleted").and_then(Node::as_bool) != Some(true));
        let schema = Self {
            columns: live
                .map(|(index, item)| Column::from_node(item).map_err(|error| error.inside(index)))
                .collect::<Result<_, _>>()?,
            strict: take(&mut flags, "strict")?.unwrap_or(true),
            unique_keys: take(&mut flags, "unique_keys")?.unwrap_or(false),
        };
        schema.validate().map(|()| schema)
    }

    pub fn to_node(&self) -> Node {
        Node::list(self.columns.iter().map(Column::to_node))
            .with_attributes(map! { "strict" => self.strict, "unique_keys" => self.unique_keys })
    }

    /// Checks the rules that hold for every table.
    pub fn validate(&self) -> Result<(), ShapeError> {
        let keys = self.key_columns().len();
        if self.columns.len() > MAX_COLUMNS || keys > MAX_KEY_COLUMNS {
            let limits = format!("a schema holds at most {MAX_COLUMNS} columns, {MAX_KEY_COLUMNS} of them in the key");
            return Err(ShapeError::new(limits));
        }
        if self.unique_keys && keys == 0 {
            return Err(ShapeError::new("`unique_keys` needs a column with a `sort_order`"));
        }
        let mut names = HashSet::new();
        for (index, column) in self.columns.iter().enumerate() {
            let fault = if !(1..=MAX_NAME_BYTES).contains(&column.name.len()) {
                "must have a name of 1 to 256 bytes"
            } else if !names.insert(&column.name) {
                "occurs twice"
            } else if index >= keys && column.sort_order.is_some() {
                "has a `sort_order`, so it must come before the columns without one"
            } else if *column.ty.untagged() == Primitive::Yson.into() {
                "has the type yson, which must be optional"
            } else {
                continue;
            };
            return Err(ShapeError::new(format!("column `{}` {fault}", column.name)));
        }
        Ok(())
    }
}
