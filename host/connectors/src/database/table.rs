//! A source table, and the types that its columns get.

use serde::{Deserialize, Serialize};
use ytferry_model::schema::{self, Member, Primitive, Schema, Type};

/// The widest decimal that every release of YTsaurus takes.
const MAX_PRECISION: i64 = 35;

/// What a column's values are, which decides how they are read and the type that holds them without loss.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Integer(#[serde(with = "as_type")] Primitive),
    Float,
    Double,
    Boolean,
    /// Also any type that has no better form than the server's text for it.
    Text,
    Json,
    Bytes,
    /// Bytes whose text is `\x` and hex digits.
    HexBytes,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// A decimal whose text has a currency sign and separators.
    Money {
        scale: u8,
    },
    Date,
    Timestamp,
    /// A time of day, or a signed number of hours, minutes and seconds.
    Time,
    /// Months, days and microseconds, none of which converts to another.
    Interval,
    List(Box<Shape>),
}

mod as_type {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use ytferry_model::schema::{Primitive, Type};

    pub fn serialize<S: Serializer>(primitive: &Primitive, serializer: S) -> Result<S::Ok, S::Error> {
        Type::Primitive(*primitive).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Primitive, D::Error> {
        match Type::deserialize(deserializer)? {
            Type::Primitive(primitive) => Ok(primitive),
            _ => Err(serde::de::Error::custom("expected a primitive type")),
        }
    }
}

impl Shape {
    pub(super) const MONEY_PRECISION: u8 = 19;

    pub(super) fn decimal(precision: i64, scale: i64) -> Self {
        if (1..=MAX_PRECISION).contains(&precision) && (0..=precision).contains(&scale) {
            Self::Decimal { precision: precision as u8, scale: scale as u8 }
        } else {
            Self::Text
        }
    }

    pub fn ty(&self) -> Type {
        Type::Primitive(match *self {
            Self::Integer(primitive) => primitive,
            Self::Float => Primitive::Float,
            Self::Double => Primitive::Double,
            Self::Boolean => Primitive::Bool,
            Self::Text => Primitive::Utf8,
            Self::Json => Primitive::Json,
            Self::Bytes | Self::HexBytes => Primitive::String,
            Self::Date => Primitive::Date32,
            Self::Timestamp => Primitive::Timestamp64,
            Self::Time => Primitive::Interval64,
            Self::Decimal { precision, scale } => return Type::Decimal { precision, scale },
            Self::Money { scale } => return Type::Decimal { precision: Self::MONEY_PRECISION, scale },
            Self::List(ref item) => return Type::list(Type::optional(item.ty())),
            Self::Interval => {
                let parts =
                    [("months", Primitive::Int32), ("days", Primitive::Int32), ("microseconds", Primitive::Int64)];
                return Type::Struct(parts.map(|(name, ty)| Member { name: name.into(), ty: ty.into() }).into());
            }
        })
    }

    /// Whether its values only grow as rows are written, if they come from a sequence or a clock.
    pub fn can_be_cursor(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::Decimal { .. } | Self::Date | Self::Timestamp)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub sql_name: String,
    /// What a query selects to get the value's exact text.
    pub sql_value: String,
    pub shape: Shape,
    /// As the server names it.
    pub source_type: String,
    /// Changes when the values may have changed without any entry in the log.
    pub version: String,
    pub is_nullable: bool,
    /// Whether rows may have got a value when the column was added.
    pub has_default: bool,
    /// What the log's reader needs to know of the type.
    pub(super) log_type: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    pub namespace: String,
    pub name: String,
    /// Without the namespace, if that is the usual one.
    pub short_name: String,
    /// What follows `FROM`.
    pub sql_name: String,
    pub columns: Vec<Column>,
    /// The positions of the primary key's columns, in its order.
    pub key: Vec<usize>,
    /// Changes when the rows may have changed without any entry in the log.
    pub version: String,
    /// A statement that rewrites values without any entry in the log changes both of these, and others at most one.
    pub rewrite_marks: [String; 2],
    /// Whether the log has whole old rows, and not just their keys.
    pub logs_old_rows: bool,
    /// An estimate.
    pub bytes: u64,
    /// Why it cannot be read, with the remedy.
    pub read_obstacle: Option<String>,
    /// Why its changes cannot be followed, with the remedy.
    pub log_obstacle: Option<String>,
}

impl Table {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.namespace, self.name)
    }

    pub fn key_names(&self) -> Vec<String> {
        self.key.iter().map(|&index| self.columns[index].name.clone()).collect()
    }

    pub fn schema(&self) -> Schema {
        let declare = |(index, column): (usize, &Column)| {
            let ty = match column.shape.ty() {
                // A key cannot be a decimal, but the bytes of one sort as the numbers do.
                Type::Decimal { .. } if self.key.contains(&index) => Primitive::String.into(),
                ty => ty,
            };
            schema::Column::new(column.name.as_str(), if column.is_nullable { Type::optional(ty) } else { ty })
        };
        Schema::strict(self.columns.iter().enumerate().map(declare).collect())
    }

    /// Whether the rows of the two are read and followed in the same way.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.read_obstacle, &self.log_obstacle) == (&other.read_obstacle, &other.log_obstacle)
            && (&self.sql_name, &self.columns, &self.key, &self.version, &self.rewrite_marks, self.logs_old_rows)
                == (
                    &other.sql_name,
                    &other.columns,
                    &other.key,
                    &other.version,
                    &other.rewrite_marks,
                    other.logs_old_rows,
                )
    }

    pub(super) fn select(&self, condition: &str) -> String {
        let values: Vec<_> = self.columns.iter().map(|column| column.sql_value.as_str()).collect();
        format!("SELECT {} FROM {} WHERE {condition}", values.join(", "), self.sql_name)
    }
}

type NameTest = Box<dyn Fn(&str, &str) -> bool + Send + Sync>;

/// What a spec asks for. Each test is given a short name and a full one.
pub struct Selection {
    /// Given `table` and `namespace.table`.
    pub takes_table: NameTest,
    /// Given `table.column` and `namespace.table.column`.
    pub takes_as_text: NameTest,
}

impl Selection {
    pub(super) fn has_table(&self, namespace: &str, table: &str) -> bool {
        (self.takes_table)(table, &format!("{namespace}.{table}"))
    }

    pub(super) fn wants_text(&self, namespace: &str, table: &str, column: &str) -> bool {
        (self.takes_as_text)(&format!("{table}.{column}"), &format!("{namespace}.{table}.{column}"))
    }
}
