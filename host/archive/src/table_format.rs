//! How the rows in a table's parts are spelled.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ytferry_engine::{Error, Result};
use ytferry_model::schema::{Column, Schema, Type};
use ytferry_model::yson::Node;

const OTHER_COLUMNS: &str = "$other_columns";
const WIRE_TYPES: [&str; 6] = ["int64", "uint64", "double", "boolean", "string32", "yson32"];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RowFormat {
    #[default]
    Yson,
    Skiff,
}

/// The format that a table was read in, which is also the one to write it in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableFormat {
    pub name: RowFormat,
    attributes: Value,
}

impl RowFormat {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Yson => "yson",
            Self::Skiff => "skiff",
        }
    }
}

impl TableFormat {
    pub fn yson() -> Self {
        let attributes = json!({
            "format": "binary", "decimal_mode": "binary", "time_mode": "binary", "uuid_mode": "binary",
            "complex_type_mode": "positional", "string_keyed_dict_mode": "positional",
        });
        Self { name: RowFormat::Yson, attributes }
    }

    pub fn new(name: RowFormat, schema: &Schema) -> Self {
        match name {
            RowFormat::Yson => Self::yson(),
            RowFormat::Skiff => Self::skiff(schema.columns.iter().filter_map(skiff_column).collect()),
        }
    }

    fn skiff(mut children: Vec<Value>) -> Self {
        children.push(field(OTHER_COLUMNS, "yson32", false));
        let attributes = json!({ "table_skiff_schemas": [{ "wire_type": "tuple", "children": children }] });
        Self { name: RowFormat::Skiff, attributes }
    }

    /// The format goes to a cluster as it stands, so only the known shapes pass.
    pub(crate) fn is_valid(&self) -> bool {
        let is_column = |child: &&Value| {
            let name = child["name"].as_str().filter(|name| fits_skiff(name));
            let shapes = |name| {
                WIRE_TYPES.iter().flat_map(move |wire| [true, false].map(|optional| field(name, wire, optional)))
            };
            name.is_some_and(|name| shapes(name).any(|shape| shape == **child))
        };
        let children = self.attributes["table_skiff_schemas"][0]["children"].as_array();
        *self
            == children
                .map_or_else(Self::yson, |children| Self::skiff(children.iter().filter(is_column).cloned().collect()))
    }

    /// As the API takes it.
    pub fn to_node(&self) -> Result<Node> {
        let attributes = Node::deserialize(&self.attributes).map_err(Error::failed)?;
        Ok(Node::from(self.name.name()).with_attributes(attributes.into_map().unwrap_or_default()))
    }
}

/// `None` for a column that travels in `$other_columns`.
fn skiff_column(column: &Column) -> Option<Value> {
    let name = std::str::from_utf8(&column.name).ok().filter(|name| fits_skiff(name))?;
    let (item, optional) = match &column.ty {
        Type::Optional(item) => (&**item, true),
        required => (required, false),
    };
    let Type::Primitive(primitive) = item else { return None };
    let wire_type = match primitive.legacy_name() {
        same @ ("int64" | "uint64" | "double" | "boolean") => same,
        "string" | "utf8" => "string32",
        "any" => "yson32",
        _ => return None,
    };
    Some(field(name, wire_type, optional))
}

fn fits_skiff(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('$') && !name.contains('\0')
}

fn field(name: &str, wire_type: &str, optional: bool) -> Value {
    if optional {
        json!({ "name": name, "wire_type": "variant8", "children": [{ "wire_type": "nothing" }, { "wire_type": wire_type }] })
    } else {
        json!({ "name": name, "wire_type": wire_type })
    }
}
