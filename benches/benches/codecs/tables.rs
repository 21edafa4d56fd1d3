//! The tables on which codecs are compared.

use fastrand::Rng;
use ytferry_benches::events;
use ytferry_model::batch::{Batch, Cell, Codec, Format, Part, decode_all, wire};
use ytferry_model::map;
use ytferry_model::schema::{Column, Member, Primitive, Schema, Type};
use ytferry_model::yson::Node;
use ytferry_skiff::Wire;

/// The size of each table as binary YSON.
const TABLE_BYTES: usize = 16 << 20;
const WORDS: [&str; 10] = ["ferry", "table", "of", "replica", "north", "chunk", "a", "transaction", "pool", "river"];
const SCALARS: [Primitive; 5] =
    [Primitive::Int64, Primitive::Utf8, Primitive::Double, Primitive::Uint64, Primitive::Bool];

pub struct Table {
    pub name: &'static str,
    pub schema: Schema,
    pub batches: Vec<Batch>,
}

/// How a table's values are drawn.
#[derive(Clone, Copy)]
struct Style {
    most_words: usize,
    /// How many of a hundred optional values are there.
    fill: u8,
}

impl Style {
    fn value(self, ty: &Type, rng: &mut Rng, out: &mut Vec<u8>) {
        let mut list = |types: Vec<&Type>, rng: &mut Rng| {
            out.push(b'[');
            for ty in types {
                self.value(ty, rng, out);
                out.push(b';');
            }
            out.push(b']');
        };
        let (magnitude, mut words) = (rng.u32(24..60), String::new());
        let cell = match ty {
            Type::Optional(item) if rng.u8(..100) < self.fill => return self.value(item, rng, out),
            Type::List(item) => return list(vec![item; rng.usize(..6)], rng),
            Type::Struct(members) => return list(members.iter().map(|member| &member.ty).collect(), rng),
            Type::Primitive(Primitive::Int64) => Cell::Int64(rng.i64(..) >> magnitude),
            Type::Primitive(Primitive::Uint64) => Cell::Uint64(rng.u64(..) >> magnitude),
            Type::Primitive(Primitive::Double) => Cell::Double(f64::from(rng.u32(..1_000_000)) / 100.0),
            Type::Primitive(Primitive::Bool) => Cell::Boolean(rng.bool()),
            Type::Primitive(_) => {
                (0..rng.usize(1..=self.most_words)).for_each(|_| words.extend([WORDS[rng.usize(..WORDS.len())], " "]));
                Cell::String(words.trim_end().as_bytes())
            }
            _ => Cell::Null,
        };
        wire::write_cell(out, cell);
    }

    fn table(self, name: &'static str, types: impl IntoIterator<Item = Type>) -> Table {
        let columns = types.into_iter().enumerate().map(|(index, ty)| Column::new(format!("column_{index}"), ty));
        let (mut rng, mut node) = (Rng::with_seed(1), Vec::new());
        Table::new(name, Schema::strict(columns.collect()), |schema, _, out| {
            out.push(b'{');
            for column in &schema.columns {
                node.clear();
                self.value(&column.ty, &mut rng, &mut node);
                if node != b"#" {
                    wire::write_pair(out, &column.name, Cell::Yson(&node));
                }
            }
            out.extend_from_slice(b"};");
        })
    }
}

pub const NAMES: [&str; 6] = ["narrow", "wide", "strings", "sparse", "nested", "events"];

impl Table {
    fn new(name: &'static str, schema: Schema, mut write_row: impl FnMut(&Schema, u64, &mut Vec<u8>)) -> Self {
        let (mut yson, mut index) = (Vec::new(), 0);
        while yson.len() < TABLE_BYTES {
            write_row(&schema, index, &mut yson);
            index += 1;
        }
        let mut decoder = ytferry_yson::Yson.decoder(&Format::table_yson(), &schema, Part::default()).unwrap();
        let batches = decode_all(&mut *decoder, [&yson[..]]).unwrap().into_iter().map(|it| it.batch).collect();
        Self { name, schema, batches }
    }

    pub fn named(name: &'static str) -> Self {
        let plain = Style { most_words: 3, fill: 100 };
        let scalars = |count| SCALARS.into_iter().cycle().take(count).map(Type::from);
        let record = |types: Vec<Type>| {
            Type::Struct(WORDS.iter().zip(types).map(|(name, ty)| Member { name: (*name).into(), ty }).collect())
        };
        match name {
            "narrow" => plain.table(name, scalars(5)),
            "wide" => plain.table(name, scalars(500)),
            "strings" => {
                Style { most_words: 30, ..plain }.table(name, scalars(1).chain(vec![Primitive::Utf8.into(); 7]))
            }
            "sparse" => Style { fill: 10, ..plain }.table(name, scalars(1).chain(scalars(100).map(Type::optional))),
            "nested" => {
                let (tags, item) = (Type::list(Primitive::Utf8), record(scalars(3).collect()));
                let owner = record(vec![Primitive::Utf8.into(), Type::list(Primitive::Int64), item.clone()]);
                Style { fill: 80, ..plain }
                    .table(name, scalars(1).chain([tags, Type::list(item), Type::optional(owner)]))
            }
            _ => Self::new(name, events::schema(), events::write_row),
        }
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(|batch| batch.rows).sum()
    }

    /// A sparse table's optional columns travel as `$sparse_columns`.
    pub fn skiff_schema(&self) -> Node {
        let wire = |columns: Vec<Column>| Wire::of_table(&Schema::strict(columns)).to_node();
        let children = |columns| wire(columns).get("children").unwrap().as_list().unwrap().to_vec();
        if self.name != "sparse" {
            return wire(self.schema.columns.clone());
        }
        let (dense, optional) = self.schema.columns.split_at(1);
        let bare = optional.iter().map(|column| Column::new(column.name.clone(), column.ty.non_null().clone()));
        let sparse = Node::list(children(bare.collect()));
        let sparse = map! { "name" => "$sparse_columns", "wire_type" => "repeated_variant16", "children" => sparse };
        let all = Node::list(children(dense.to_vec()).into_iter().chain([sparse.into()]));
        map! { "wire_type" => "tuple", "children" => all }.into()
    }

    /// The format in which this table is measured with a codec, if it can hold the table. Nulls are left out where
    /// they can be. The events table is read as a copy between clusters reads it.
    pub fn format(&self, codec: &str) -> Option<Format> {
        let text = match (codec, self.name) {
            ("yson", "events") => return Some(Format::table_yson()),
            (_, "events") | ("dsv" | "schemaful_dsv", "nested") => return None,
            ("yson" | "json", _) => format!("<skip_null_values={}>{codec}", Node::from(self.name == "sparse")),
            ("text_yson", _) => "<format=text;skip_null_values=%true>yson".into(),
            ("skiff", _) => format!("<table_skiff_schemas=[{}]>skiff", self.skiff_schema()),
            ("schemaful_dsv", _) => "<missing_value_mode=print_sentinel>schemaful_dsv".into(),
            _ => codec.into(),
        };
        Some(Format::parse(&text).unwrap())
    }
}
