//! The expression of a computed column: `farm_hash(a, b)`, with an optional `% N`.

use std::num::NonZeroU64;

use ytferry_model::batch::Cell;
use ytferry_model::schema::{Column, Schema};
use ytferry_model::yson::{Map, from_node};

use super::tokens::Tokens;
use crate::error::{Result, error};
use crate::fields::Fields;

const MULTIPLIER: u64 = 0x9ddf_ea08_eb38_2d69;

pub(crate) struct Expression {
    /// Positions in the schema.
    pub arguments: Vec<usize>,
    modulus: Option<NonZeroU64>,
}

impl Expression {
    pub fn of(schema: &Schema, column: &Column) -> Result<Self> {
        let text: String = column.extra.required("expression")?;
        let mut tokens = Tokens::new(&text);
        tokens.expect("farm_hash")?;
        let arguments = tokens.tuple(|tokens| {
            let name = tokens.name()?;
            schema.position(&name).ok_or_else(|| error!("Undefined reference {name:?}"))
        })?;
        let modulus = if tokens.skip("%") { Some(from_node(&tokens.literal(&Map::new())?)?) } else { None };
        tokens.finish().map(|()| Self { arguments, modulus })
    }

    pub fn evaluate<'a>(&self, cell_at: impl Fn(usize) -> Cell<'a>) -> u64 {
        let fold = |hash, &index| fingerprint_pair(hash, fingerprint(cell_at(index)));
        let hash = self.arguments.iter().fold(0xdead_c0de, fold) ^ self.arguments.len() as u64;
        self.modulus.map_or(hash, |modulus| hash % modulus)
    }
}

fn fingerprint(cell: Cell) -> u64 {
    scramble(match cell {
        Cell::String(bytes) | Cell::Yson(bytes) => return farmhash::fingerprint64(bytes),
        Cell::Null => 0,
        Cell::Int64(value) => value.cast_unsigned(),
        Cell::Uint64(value) => value,
        Cell::Double(value) => value.to_bits(),
        Cell::Boolean(value) => value.into(),
    })
}

fn fingerprint_pair(low: u64, high: u64) -> u64 {
    let mixed = (low ^ high).wrapping_mul(MULTIPLIER);
    scramble(high ^ mixed ^ mixed >> 47)
}

fn scramble(value: u64) -> u64 {
    [44, 41]
        .iter()
        .fold(value.wrapping_mul(MULTIPLIER), |value, shift| (value ^ value >> shift).wrapping_mul(MULTIPLIER))
}
