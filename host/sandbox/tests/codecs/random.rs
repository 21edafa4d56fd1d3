//! Seeded tables of every type, with the awkward values first in line.

use fastrand::Rng;
use ytferry_model::batch::{Batch, Cell, wire};
use ytferry_model::schema::{Column, Member, Physical, Primitive, Schema, Type};

/// What a format can hold.
#[derive(Clone, Copy)]
pub struct Reach {
    /// Strings that are not UTF-8.
    pub bytes: bool,
    /// Composites, `yson`, `null` and `void`.
    pub nodes: bool,
    pub nulls: bool,
    pub undeclared_columns: bool,
    /// Decimals that are NaN or infinite.
    pub special_decimals: bool,
}

impl Reach {
    pub const ALL: Self =
        Self { bytes: true, nodes: true, nulls: true, undeclared_columns: true, special_decimals: true };
}

const PIECES: [&str; 28] = [
    "",
    " ",
    "a",
    "Zz",
    "007",
    "1.5",
    "1,5",
    "true",
    "null",
    "#",
    "\"",
    "\"\"",
    ",",
    ";",
    "|",
    "\t",
    "\n",
    "\r",
    "\r\n",
    "\\",
    "=",
    "\0",
    "};",
    "$value",
    "я",
    "日本語",
    "🚢",
    "a fairly long stretch of plain text, which passes sixty-four bytes",
];
const NAMES: [&str; 10] = [
    "a",
    "id",
    "Name",
    "имя",
    "two words",
    "$ref",
    "k=v",
    "comma, quote\"",
    "seventeen_letters",
    "a_name_that_is_longer_than_the_window_of_the_fast_path",
];
const DOUBLES: [f64; 12] =
    [0.0, -0.0, 1.0, -1.5, 0.1, 1.234, 1e21, 1e-300, f64::MAX, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

pub struct Random {
    pub rng: Rng,
    reach: Reach,
}

impl Random {
    pub fn new(seed: u64, reach: Reach) -> Self {
        Self { rng: Rng::with_seed(seed), reach }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn name(&mut self, index: usize) -> String {
        format!("{}{index}", self.pick(&NAMES))
    }

    fn scalar_type(&mut self) -> Type {
        if self.rng.u8(..8) == 0 {
            let precision = self.pick(&[1, 9, 10, 18, 19, 38, 39, 76]);
            return Type::Decimal { precision, scale: self.rng.u8(..=precision) };
        }
        match self.pick(Primitive::ALL) {
            Primitive::Yson | Primitive::Null | Primitive::Void if !self.reach.nodes => self.scalar_type(),
            primitive => primitive.into(),
        }
    }

    fn ty(&mut self, depth: u32) -> Type {
        let count = self.rng.usize(..4);
        let elements = |this: &mut Self, count| (0..count).map(|_| this.ty(depth - 1)).collect();
        let members = |this: &mut Self, count| {
            (0..count).map(|at| Member { name: this.name(at), ty: this.ty(depth - 1) }).collect()
        };
        match self.rng.u8(..if depth > 0 && self.reach.nodes { 16 } else { 7 }) {
            0..3 if self.reach.nulls => Type::optional(self.scalar_type()),
            0..7 => self.scalar_type(),
            7 | 8 => Type::optional(self.ty(depth - 1)),
            9 => Type::list(self.ty(depth - 1)),
            10 => Type::Struct(members(self, count)),
            11 => Type::Tuple(elements(self, count)),
            12 => Type::VariantStruct(members(self, count + 1)),
            13 => Type::VariantTuple(elements(self, count + 1)),
            14 => {
                let key = if self.rng.bool() { Primitive::Utf8.into() } else { self.ty(depth - 1) };
                Type::Dict { key: key.into(), value: self.ty(depth - 1).into() }
            }
            _ => Type::Tagged { tag: "tag".into(), item: self.ty(depth - 1).into() },
        }
    }

    pub fn schema(&mut self) -> Schema {
        let width = self.pick(&[1, 2, 3, 5, 8, 70]);
        let columns = (0..width).map(|index| {
            let ty = self.ty(if width > 8 { 1 } else { 3 });
            let is_bare_yson = *ty.untagged() == Primitive::Yson.into();
            Column::new(self.name(index), if is_bare_yson { Type::optional(ty) } else { ty })
        });
        let mut schema = Schema::strict(columns.collect());
        schema.strict = !self.reach.undeclared_columns || self.rng.u8(..3) > 0;
        schema
    }

    fn text(&mut self) -> Vec<u8> {
        (0..self.rng.u8(..4)).flat_map(|_| self.pick(&PIECES).bytes()).collect()
    }

    fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = self.text();
        bytes.extend((0..self.rng.u8(..3) * u8::from(self.reach.bytes)).map(|_| self.rng.u8(..)));
        bytes
    }

    fn decimal(&mut self, precision: u8) -> Vec<u8> {
        let mut bytes = vec![0; Type::decimal_width(precision)];
        if self.reach.special_decimals && self.rng.u8(..10) == 0 {
            bytes.fill(0xFF);
            bytes[Type::decimal_width(precision) - 1] -= self.rng.u8(..2);
            return bytes;
        }
        let (digits, all_nines) = (self.rng.u8(..=precision), self.rng.u8(..4) == 0);
        let multiply_add = |bytes: &mut [u8], factor: u32, mut carry: u32| {
            for byte in bytes.iter_mut().rev() {
                carry += u32::from(*byte) * factor;
                (*byte, carry) = (carry as u8, carry >> 8);
            }
        };
        for _ in 0..if all_nines { precision } else { digits } {
            multiply_add(&mut bytes, 10, if all_nines { 9 } else { self.rng.u32(..10) });
        }
        if self.rng.bool() {
            bytes.iter_mut().for_each(|byte| *byte = !*byte);
            multiply_add(&mut bytes, 1, 1);
        }
        bytes[0] ^= 0x80;
        bytes
    }

    fn scalar(&mut self, primitive: Primitive, out: &mut Vec<u8>) {
        let (shift, string) = (self.rng.u32(..64), self.text());
        let cell = match (primitive, primitive.physical()) {
            (_, Physical::Int64) => {
                let (range, any) = (primitive.signed_range(), self.rng.i64(primitive.signed_range()));
                Cell::Int64(self.pick(&[*range.start(), *range.end(), any, any >> shift]))
            }
            (_, Physical::Uint64) => {
                let any = self.rng.u64(..=primitive.unsigned_max());
                Cell::Uint64(self.pick(&[0, primitive.unsigned_max(), any, any >> shift]))
            }
            (_, Physical::Double) => {
                let any = Some(f64::from_bits(self.rng.u64(..))).filter(|it| !it.is_nan() && self.rng.bool());
                let value = any.unwrap_or_else(|| self.pick(&DOUBLES));
                Cell::Double(if primitive == Primitive::Float { f64::from(value as f32) } else { value })
            }
            (_, Physical::Boolean) => Cell::Boolean(self.rng.bool()),
            (Primitive::Uuid, _) => Cell::String(&self.rng.u128(..).to_le_bytes()),
            (Primitive::Utf8, _) => Cell::String(&string),
            (Primitive::Json, _) => Cell::String(self.pick(&["null", "1e400", r#"{"a": [1, "я"]}"#]).as_bytes()),
            (_, Physical::String) => Cell::String(&self.bytes()),
            _ => Cell::Null,
        };
        wire::write_cell(out, cell);
    }

    /// Any YSON, with attributes only inside it.
    fn node(&mut self, depth: u32, out: &mut Vec<u8>) {
        use Primitive::*;
        match self.rng.u8(..if depth > 0 { 4 } else { 2 }) {
            2 => self.list(out, |this, out| {
                if this.rng.u8(..4) == 0 {
                    this.pairs(*b"<>", 1, depth - 1, out);
                }
                this.node(depth - 1, out);
            }),
            3 => self.pairs(*b"{}", 0, depth - 1, out),
            _ => {
                let primitive = self.pick(&[Int64, Uint64, Double, Bool, String]);
                self.scalar(primitive, out);
            }
        }
    }

    fn pairs(&mut self, [open, close]: [u8; 2], least: usize, depth: u32, out: &mut Vec<u8>) {
        out.push(open);
        for index in 0..self.rng.usize(least..4) {
            wire::write_key(out, format!("{}_{index}", self.pick(&NAMES)).as_bytes());
            if self.rng.u8(..5) == 0 {
                out.push(b'#')
            } else {
                self.node(depth, out)
            }
            out.push(b';');
        }
        out.push(close);
    }

    fn list(&mut self, out: &mut Vec<u8>, mut item: impl FnMut(&mut Self, &mut Vec<u8>)) {
        out.push(b'[');
        for _ in 0..self.rng.u8(..4) {
            item(self, out);
            out.push(b';');
        }
        out.push(b']');
    }

    fn tuple<'a>(&mut self, tag: Option<usize>, types: impl IntoIterator<Item = &'a Type>, out: &mut Vec<u8>) {
        out.push(b'[');
        if let Some(tag) = tag {
            wire::write_cell(out, Cell::Int64(tag as i64));
            out.push(b';');
        }
        for ty in types {
            self.value(ty, out);
            out.push(b';');
        }
        out.push(b']');
    }

    fn value(&mut self, ty: &Type, out: &mut Vec<u8>) {
        match ty {
            Type::Primitive(Primitive::Yson) if self.rng.u8(..8) == 0 => out.push(b'#'),
            Type::Primitive(Primitive::Yson) => self.node(2, out),
            Type::Primitive(primitive) => self.scalar(*primitive, out),
            Type::Decimal { precision, .. } => wire::write_cell(out, Cell::String(&self.decimal(*precision))),
            Type::Optional(_) if self.rng.u8(..3) == 0 => out.push(b'#'),
            Type::Optional(item) if item.is_nullable() => self.tuple(None, [&**item], out),
            Type::Optional(item) | Type::Tagged { item, .. } => self.value(item, out),
            Type::List(item) => self.list(out, |this, out| this.value(item, out)),
            Type::Dict { key, value } => self.list(out, |this, out| this.tuple(None, [&**key, value], out)),
            Type::Struct(members) => self.tuple(None, members.iter().map(|member| &member.ty), out),
            Type::Tuple(elements) => self.tuple(None, elements, out),
            Type::VariantStruct(members) => {
                let tag = self.rng.usize(..members.len());
                self.tuple(Some(tag), [&members[tag].ty], out);
            }
            Type::VariantTuple(elements) => {
                let tag = self.rng.usize(..elements.len());
                self.tuple(Some(tag), [&elements[tag]], out);
            }
        }
    }

    /// The sizes lie around the blocks in which decoders gather rows.
    pub fn batches(&mut self, schema: &Schema) -> Vec<Batch> {
        let sizes: &[usize] = if schema.columns.len() > 8 { &[0, 1, 3] } else { &[0, 1, 2, 7, 9, 64, 65] };
        (0..self.rng.u8(1..4))
            .map(|_| self.pick(sizes))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|rows| self.batch(schema, rows))
            .collect()
    }

    fn batch(&mut self, schema: &Schema, rows: usize) -> Batch {
        let mut batch = Batch { rows, ..Batch::new(schema) };
        for _ in 0..rows {
            for (declared, column) in schema.columns.iter().zip(&mut batch.columns) {
                let mut node = Vec::new();
                self.value(&declared.ty, &mut node);
                column.push(Cell::Yson(&node).unwrapped()).unwrap();
            }
            if let Some(other) = &mut batch.other {
                self.pairs(*b"{}", 0, 2, &mut other.data);
                other.end_string();
            }
        }
        batch.validate(schema).unwrap();
        batch
    }
}
