//! The one pass that every written row gets: is it canonical, does it fit the schema, and what does it weigh?

use std::collections::HashMap;

use serde::de::IgnoredAny;
use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::{Physical, Primitive, Schema, Type, cell};

use super::Key;
use super::key::is_comparable;

const MAX_COLUMN_NAMES: usize = 32_768;
const MAX_NAME_BYTES: usize = 256;

/// A type, reduced to what is tested of its values.
enum Rule {
    Null,
    Signed(i64, i64),
    Unsigned(u64),
    Double,
    Float,
    Boolean,
    String,
    Utf8,
    Json,
    Uuid,
    Decimal(u8),
    Any,
    Optional(Box<Rule>),
    List(Box<Rule>),
    /// A list of these, which may end after `least` of them.
    Tuple {
        items: Vec<Rule>,
        least: usize,
    },
    Variant(Vec<Rule>),
}

impl Rule {
    fn of(ty: &Type) -> Self {
        let tuple = |items: Vec<Self>| Self::Tuple { least: items.len(), items };
        match ty {
            Type::Primitive(primitive) => match (primitive, primitive.physical()) {
                (Primitive::Float, _) => Self::Float,
                (Primitive::Utf8, _) => Self::Utf8,
                (Primitive::Json, _) => Self::Json,
                (Primitive::Uuid, _) => Self::Uuid,
                (_, Physical::Null) => Self::Null,
                (_, Physical::Int64) => {
                    Self::Signed(*primitive.signed_range().start(), *primitive.signed_range().end())
                }
                (_, Physical::Uint64) => Self::Unsigned(primitive.unsigned_max()),
                (_, Physical::Double) => Self::Double,
                (_, Physical::Boolean) => Self::Boolean,
                (_, Physical::String) => Self::String,
                (_, Physical::Any) => Self::Any,
            },
            Type::Decimal { precision, .. } => Self::Decimal(*precision),
            Type::Optional(item) if item.is_nullable() => Self::Optional(tuple(vec![Self::of(item)]).into()),
            Type::Optional(item) => Self::Optional(Self::of(item).into()),
            Type::List(item) => Self::List(Self::of(item).into()),
            Type::Struct(members) => Self::Tuple {
                items: members.iter().map(|member| Self::of(&member.ty)).collect(),
                least: members.iter().rposition(|member| !member.ty.is_nullable()).map_or(0, |last| last + 1),
            },
            Type::Tuple(elements) => tuple(elements.iter().map(Self::of).collect()),
            Type::VariantStruct(members) => Self::Variant(members.iter().map(|member| Self::of(&member.ty)).collect()),
            Type::VariantTuple(elements) => Self::Variant(elements.iter().map(Self::of).collect()),
            Type::Dict { key, value } => Self::List(tuple(vec![Self::of(key), Self::of(value)]).into()),
            Type::Tagged { item, .. } => Self::of(item),
        }
    }

    /// The weight and the end of the value at `at`.
    #[inline(always)]
    fn value(&self, bytes: &[u8], at: usize) -> Option<(usize, usize)> {
        let marker = *bytes.get(at)?;
        let rule = match self {
            Self::Optional(_) if marker == b'#' => return Some((0, at + 1)),
            Self::Optional(item) => item,
            other => other,
        };
        match (rule, marker) {
            (Self::Signed(least, most), wire::INT64) => {
                let (value, end) = wire::read_varint(bytes, at + 1)?;
                (*least..=*most).contains(&wire::unzigzag(value)).then_some((8, end))
            }
            (Self::Unsigned(most), wire::UINT64) => {
                let (value, end) = wire::read_varint(bytes, at + 1)?;
                (value <= *most).then_some((8, end))
            }
            (Self::Double, wire::DOUBLE) => Some((8, at + 9)),
            (Self::Boolean, wire::FALSE | wire::TRUE) => Some((1, at + 1)),
            (Self::String, _) => wire::read_string(bytes, at).map(|(string, end)| (string.len(), end)),
            (Self::Utf8, _) => {
                let (string, end) = wire::read_string(bytes, at)?;
                (string.is_ascii() || simdutf8::basic::from_utf8(string).is_ok()).then_some((string.len(), end))
            }
            _ => rule.rarer_value(bytes, at),
        }
    }

    fn rarer_value(&self, bytes: &[u8], start: usize) -> Option<(usize, usize)> {
        let item = |rule: &Self, at| wire::expect(bytes, rule.value(bytes, at)?.1, b';');
        let mut at = start + 1;
        match (self, *bytes.get(start)?) {
            (Self::List(rule), b'[') => {
                while *bytes.get(at)? != b']' {
                    at = item(rule, at)?;
                }
            }
            (Self::Tuple { items, least }, b'[') => {
                for (index, rule) in items.iter().enumerate() {
                    if index >= *least && *bytes.get(at)? == b']' {
                        break;
                    }
                    at = item(rule, at)?;
                }
            }
            (Self::Variant(rules), b'[') => {
                let (Cell::Int64(index), end) = wire::read_scalar(bytes, at)? else { return None };
                at = item(rules.get(usize::try_from(index).ok()?)?, wire::expect(bytes, end, b';')?)?;
            }
            // One level of nesting is the row's own.
            (Self::Any, b'[' | b'{' | b'<') => {
                return wire::skip_within(bytes, start, wire::MAX_DEPTH - 1).map(|end| (end - start, end));
            }
            _ => {
                let (scalar, end) = wire::read_scalar(bytes, start)?;
                return self.allows(scalar).then(|| (weight(scalar), end));
            }
        }
        wire::expect(bytes, at, b']').map(|end| (end - start, end))
    }

    fn allows(&self, scalar: Cell) -> bool {
        match (self, scalar) {
            (Self::Any, _) | (Self::Null, Cell::Null) => true,
            (Self::Float, Cell::Double(value)) => !value.is_finite() || value.abs() <= f32::MAX.into(),
            (Self::Uuid, Cell::String(bytes)) => bytes.len() == 16,
            (Self::Decimal(precision), Cell::String(bytes)) => cell::check_decimal(*precision, bytes).is_ok(),
            (Self::Json, Cell::String(bytes)) => {
                simdutf8::basic::from_utf8(bytes).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok())
            }
            _ => false,
        }
    }
}

fn weight(scalar: Cell) -> usize {
    match scalar {
        Cell::Null => 0,
        Cell::Boolean(_) => 1,
        Cell::String(bytes) | Cell::Yson(bytes) => bytes.len(),
        Cell::Int64(_) | Cell::Uint64(_) | Cell::Double(_) => 8,
    }
}

pub(crate) fn weight_of(row: &[u8]) -> usize {
    1 + wire::pairs(row).into_iter().flatten().map(|(_, cell)| weight(cell)).sum::<usize>()
}

/// The bytes that must lead up to a column's value: `{` or `;`, the name, and `=`.
struct Lead {
    bytes: Vec<u8>,
    /// The first 16 bytes and their mask, which most names fit, so that one comparison does.
    word: u128,
    mask: u128,
}

impl Lead {
    fn new(mark: u8, name: &[u8]) -> Self {
        let mut bytes = vec![mark];
        wire::write_key(&mut bytes, name);
        let head = &bytes[..bytes.len().min(16)];
        let word = head.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte));
        Self { word, mask: u128::MAX >> (128 - 8 * head.len()), bytes }
    }

    #[inline(always)]
    fn skip(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = bytes.get(at..)?;
        let matches = match rest.first_chunk() {
            Some(word) if self.bytes.len() <= 16 => u128::from_le_bytes(*word) & self.mask == self.word,
            _ => rest.starts_with(&self.bytes),
        };
        matches.then_some(at + self.bytes.len())
    }
}

pub(crate) struct CheckedRow {
    /// Its size, with the `;` that ends it.
    pub length: usize,
    pub weight: usize,
    pub key_weight: usize,
}

pub(crate) struct RowChecker {
    columns: Vec<(Lead, Rule)>,
    key_length: usize,
    strict: bool,
    /// The schema's names and then the others met so far, each with the last attempt that met it.
    names: Vec<(Vec<u8>, u64)>,
    name_indexes: HashMap<Vec<u8>, usize>,
    attempt: u64,
}

impl RowChecker {
    pub fn new(schema: &Schema) -> Self {
        let marks = std::iter::once(b'{').chain(std::iter::repeat(b';'));
        let columns = schema.columns.iter().zip(marks).map(|(c, mark)| (Lead::new(mark, &c.name), Rule::of(&c.ty)));
        let names = schema.columns.iter().map(|column| column.name.to_vec());
        Self {
            columns: columns.collect(),
            key_length: schema.key_columns().len(),
            strict: schema.strict,
            names: names.clone().map(|name| (name, u64::MAX)).collect(),
            name_indexes: names.zip(0..).collect(),
            attempt: 0,
        }
    }

    /// Checks the row that `bytes` start with, and puts its key in `key`. A row that is incomplete, not canonical or
    /// not valid gives the position of the name of the column at fault.
    #[inline]
    pub fn check(&mut self, bytes: &[u8], key: &mut Key) -> Result<CheckedRow, usize> {
        let (keys, others) = self.columns.split_at(self.key_length);
        let (mut at, mut key_weight) = (0, 0);
        key.0.clear();
        for (lead, rule) in keys {
            let start = lead.skip(bytes, at).ok_or(at + 1)?;
            let (weight, end) = rule.value(bytes, start).ok_or(at + 1)?;
            match bytes.get(start..end).ok_or(at + 1)? {
                node @ [b'[' | b'{' | b'<', ..] if !is_comparable(Cell::Yson(node)) => return Err(at + 1),
                value => key.0.extend_from_slice(value),
            }
            (at, key_weight) = (end, key_weight + weight);
        }
        let mut row_weight = 1 + key_weight;
        for (lead, rule) in others {
            let start = lead.skip(bytes, at).filter(|&start| bytes.get(start) != Some(&b'<')).ok_or(at + 1)?;
            let (weight, end) = rule.value(bytes, start).ok_or(at + 1)?;
            (at, row_weight) = (end, row_weight + weight);
        }
        at = wire::expect(bytes, at, if self.columns.is_empty() { b'{' } else { b';' }).ok_or(at)?;
        self.attempt += 1;
        let mut expected = self.columns.len();
        while !self.strict && bytes.get(at) != Some(&b'}') {
            let (weight, end) = self.undeclared_pair(bytes, at, &mut expected).ok_or(at)?;
            (at, row_weight) = (end, row_weight + weight);
        }
        match bytes.get(at..at + 2) {
            Some(b"};") => Ok(CheckedRow { length: at + 2, weight: row_weight, key_weight }),
            _ => Err(at),
        }
    }

    /// `expected` is the index of the name that most likely comes next.
    fn undeclared_pair(&mut self, bytes: &[u8], at: usize, expected: &mut usize) -> Option<(usize, usize)> {
        let (name, end) = wire::read_string(bytes, at)?;
        let index = match self.names.get(*expected) {
            Some((known, _)) if known == name => *expected,
            _ => self.name_indexes.get(name).copied().or_else(|| self.add_name(name))?,
        };
        if self.names[index].1 >= self.attempt {
            return None;
        }
        self.names[index].1 = self.attempt;
        *expected = index + 1;
        let start = wire::expect(bytes, end, b'=').filter(|&start| bytes.get(start) != Some(&b'<'))?;
        let (weight, end) = Rule::Any.rarer_value(bytes, start)?;
        Some((weight, wire::expect(bytes, end, b';')?))
    }

    fn add_name(&mut self, name: &[u8]) -> Option<usize> {
        let index = self.names.len();
        (index < MAX_COLUMN_NAMES && (1..=MAX_NAME_BYTES).contains(&name.len())).then(|| {
            self.names.push((name.to_vec(), 0));
            self.name_indexes.insert(name.to_vec(), index);
            index
        })
    }
}
