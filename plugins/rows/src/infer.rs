//! Finds a schema for rows that were decoded without one.

use ytferry_sdk::schema::{Column, Member};
use ytferry_sdk::{Cell, Decoder, Input, Primitive, Result, Schema, Type, wire};

use crate::{NameMap, lines};

/// Past this, a map's keys are taken for data and not for the names of members.
const MOST_MEMBERS: usize = 200;
const MOST_DEPTH: usize = 12;
/// Every whole number up to this is exactly a double.
const EXACT_DOUBLES: u64 = 1 << 53;

/// Where the rows come from, which decides what may count as the same type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// There is one kind of number, and objects are records.
    Json,
    /// Every value has to come back as it was.
    Yson,
}

#[derive(Default)]
struct Fields {
    positions: NameMap<usize>,
    in_order: Vec<(Vec<u8>, Guess)>,
}

#[derive(Clone, Copy, Default)]
struct Numbers {
    signed: bool,
    unsigned: bool,
    double: bool,
    negative: bool,
    large: bool,
}

#[derive(Default)]
enum Guess {
    #[default]
    Nothing,
    Number(Numbers),
    Boolean,
    Text {
        is_utf8: bool,
    },
    List(Box<Guess>),
    Struct(Fields),
    Any,
}

impl Fields {
    fn see(&mut self, map: &[u8], depth: usize) {
        for (name, cell) in wire::pairs(map).into_iter().flatten() {
            let position = self.positions.get(name).copied().unwrap_or_else(|| {
                self.positions.insert(name.to_vec(), self.in_order.len());
                self.in_order.push((name.to_vec(), Guess::Nothing));
                self.in_order.len() - 1
            });
            self.in_order[position].1.see(cell, depth);
        }
    }
}

impl Guess {
    fn see(&mut self, cell: Cell<'_>, depth: usize) {
        if matches!(self, Self::Nothing) {
            *self = match cell {
                Cell::Null => return,
                Cell::Int64(_) | Cell::Uint64(_) | Cell::Double(_) => Self::Number(Numbers::default()),
                Cell::Boolean(_) => Self::Boolean,
                Cell::String(_) => Self::Text { is_utf8: true },
                Cell::Yson([b'[', ..]) if depth < MOST_DEPTH => Self::List(Box::default()),
                Cell::Yson([b'{', ..]) if depth < MOST_DEPTH => Self::Struct(Fields::default()),
                Cell::Yson(_) => Self::Any,
            };
        }
        match (&mut *self, cell) {
            (_, Cell::Null) | (Self::Boolean, Cell::Boolean(_)) => {}
            (Self::Number(seen), Cell::Int64(value)) => {
                seen.signed = true;
                seen.negative |= value < 0;
                seen.large |= value.unsigned_abs() > EXACT_DOUBLES;
            }
            (Self::Number(seen), Cell::Uint64(_)) => seen.unsigned = true,
            (Self::Number(seen), Cell::Double(_)) => seen.double = true,
            (Self::Text { is_utf8 }, Cell::String(bytes)) => *is_utf8 &= simdutf8::basic::from_utf8(bytes).is_ok(),
            (Self::List(item), Cell::Yson(node @ [b'[', ..])) => {
                wire::items(node).into_iter().flatten().for_each(|cell| item.see(cell, depth + 1));
            }
            (Self::Struct(fields), Cell::Yson(node @ [b'{', ..])) if fields.in_order.len() <= MOST_MEMBERS => {
                fields.see(node, depth + 1);
            }
            _ => *self = Self::Any,
        }
    }

    fn to_type(&self, source: Source) -> Type {
        let is_json = source == Source::Json;
        let is_record = |fields: &Fields| {
            (1..=MOST_MEMBERS).contains(&fields.in_order.len()) && !fields.positions.contains_key(&b""[..])
        };
        Type::optional(match self {
            Self::Number(seen) => Type::from(match (seen.signed, seen.unsigned, seen.double) {
                (true, false, false) => Primitive::Int64,
                (false, true, false) => Primitive::Uint64,
                (false, false, true) => Primitive::Double,
                (true, true, false) if is_json && !seen.negative => Primitive::Uint64,
                (true, false, true) if is_json && !seen.large => Primitive::Double,
                _ => Primitive::Yson,
            }),
            Self::Boolean => Primitive::Bool.into(),
            Self::Text { is_utf8: true } => Primitive::Utf8.into(),
            Self::Text { is_utf8: false } => Primitive::String.into(),
            Self::List(item) if !matches!(**item, Self::Struct(_)) || is_json => Type::list(item.to_type(source)),
            Self::Struct(fields) if is_json && is_record(fields) => {
                let member = |(name, guess): &(Vec<u8>, Self)| Member {
                    name: String::from_utf8_lossy(name).into_owned(),
                    ty: guess.to_type(source),
                };
                Type::Struct(fields.in_order.iter().map(member).collect())
            }
            _ => Primitive::Yson.into(),
        })
    }
}

/// The narrowest optional types that hold the rows at the head of `input`, which `decoder` reads without a schema.
///
/// The schema is strict. There is none at all if there are no columns, or too many, or names that it does not allow.
pub fn infer_schema(mut decoder: impl Decoder, input: &dyn Input, source: Source) -> Result<Schema> {
    let (head, is_whole) = lines::sample(input, lines::SAMPLE_BYTES)?;
    decoder.push(head)?;
    if is_whole {
        decoder.finish()?;
    }
    let mut fields = Fields::default();
    while let Some(decoded) = decoder.next_batch()? {
        decoded.batch.other.iter().flat_map(|other| other.iter()).for_each(|map| fields.see(map, 0));
    }
    let columns = fields.in_order.iter().map(|(name, guess)| Column::new(name.clone(), guess.to_type(source)));
    let schema = Schema::strict(columns.collect());
    Ok(if !schema.columns.is_empty() && schema.validate().is_ok() { schema } else { Schema::schemaless() })
}
