//! `COLUMNS from [TABLE] where COMPARISON and ... order by KEY limit N`.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::ops::ControlFlow;

use ytferry_model::BString;
use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::cell::convert_number;
use ytferry_model::schema::{Column, Primitive, Schema, SortOrder, Type};
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node, binary, from_node};

use super::tokens::Tokens;
use crate::error::{Error, Result, bail, error};
use crate::rows::{Cut, Key, compare_cells};
use crate::tablets::View;

/// Each relation with the outcomes of a comparison that satisfy it, longer symbols first.
const RELATIONS: &[(&str, &[Ordering])] = &[
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("!=", &[Less, Greater]),
    ("<", &[Less]),
    (">", &[Greater]),
    ("=", &[Equal]),
];

pub(crate) struct Select {
    pub table: Path,
    /// `None` is `*`.
    pub columns: Option<Vec<BString>>,
    conditions: Vec<Condition>,
    order_by: Vec<BString>,
    limit: Option<usize>,
}

/// Holds when the columns stand in the relation to any of the tuples.
struct Condition {
    columns: Vec<BString>,
    relation: &'static [Ordering],
    tuples: Vec<Vec<Node>>,
}

/// A condition with its columns' positions, and values of their types.
struct Filter {
    positions: Vec<usize>,
    relation: &'static [Ordering],
    tuples: Vec<Key>,
}

#[derive(serde::Deserialize)]
#[serde(default)]
pub(crate) struct Limits {
    input_row_limit: usize,
    output_row_limit: usize,
    fail_on_incomplete_result: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self { input_row_limit: 1_000_000, output_row_limit: 1_000_000, fail_on_incomplete_result: true }
    }
}

impl Select {
    pub fn parse(query: &str, placeholders: &Map) -> Result<Self> {
        let mut tokens = Tokens::new(query);
        tokens.skip("select");
        let columns = if tokens.skip("*") { None } else { Some(tokens.list(Tokens::name)?) };
        tokens.expect("from")?;
        let table = Path::from_bytes(&tokens.name()?);
        let mut select = Self { table, columns, conditions: Vec::new(), order_by: Vec::new(), limit: None };
        while tokens.skip(if select.conditions.is_empty() { "where" } else { "and" }) {
            select.conditions.push(Condition::parse(&mut tokens, placeholders)?);
        }
        if tokens.skip("order") {
            tokens.expect("by")?;
            select.order_by = tokens.list(Tokens::name)?;
        }
        if tokens.skip("limit") {
            select.limit = Some(from_node(&tokens.literal(placeholders)?)?);
        }
        tokens.finish()?;
        if !select.order_by.is_empty() && select.limit.is_none() {
            bail!("ORDER BY used without LIMIT");
        }
        Ok(select)
    }

    /// The matching rows with all their columns, and the schema that they have.
    pub fn run(&self, view: &View, limits: &Limits) -> Result<(Schema, Vec<Vec<u8>>)> {
        let schema = query_schema(&view.schema);
        self.columns.iter().flatten().try_for_each(|name| position(&schema, name).map(drop))?;
        let keys: Vec<_> = schema.key_columns().iter().map(|column| column.name.clone()).collect();
        if !keys.starts_with(&self.order_by) {
            return Err(Error::unsupported("ordering by anything but the first key columns"));
        }
        let filters = self.conditions.iter().map(|condition| condition.bind(&schema)).collect::<Result<Vec<_>>>()?;
        let cut = |excluded| filters.iter().find_map(|filter| filter.cut(keys.len(), excluded));
        let (start, end, mut read, mut rows) = (cut(Less), cut(Greater), 0, Vec::new());
        let incomplete = |error| if limits.fail_on_incomplete_result { Err(error) } else { Ok(ControlFlow::Break(())) };
        let mut visit = |row: &[u8]| {
            read += 1;
            if self.limit == Some(rows.len()) {
                return Ok(ControlFlow::Break(()));
            }
            if read > limits.input_row_limit {
                return incomplete(error!(INPUT_ROW_LIMIT, "Query terminated prematurely due to excessive input"));
            }
            let cells: Vec<_> = wire::pairs(row).into_iter().flatten().map(|(_, cell)| cell).collect();
            if filters.iter().all(|filter| filter.holds(&cells)) {
                if rows.len() == limits.output_row_limit {
                    return incomplete(error!(
                        OUTPUT_ROW_LIMIT,
                        "Query terminated prematurely due to excessive output"
                    ));
                }
                rows.push(row.to_vec());
            }
            Ok(ControlFlow::Continue(()))
        };
        if view.schema.is_sorted() {
            view.scan_keys(start.as_ref(), |key, row| match &end {
                Some(end) if !end.is_after(&view.order, key) => Ok(ControlFlow::Break(())),
                _ => visit(row),
            })?;
        } else {
            view.scan_queues(None, |(tablet, index), row| {
                let mut keyed = vec![b'{'];
                wire::write_pair(&mut keyed, &keys[0], Cell::Int64(tablet));
                wire::write_pair(&mut keyed, &keys[1], Cell::Int64(index));
                keyed.extend_from_slice(&row[1..]);
                visit(&keyed)
            })?;
        }
        Ok((schema, rows))
    }
}

/// Queries see an ordered table as sorted by each row's place.
fn query_schema(table: &Schema) -> Schema {
    let key =
        |name| Column { sort_order: Some(SortOrder::Ascending), ..Column::new(name, Type::optional(Primitive::Int64)) };
    let place = ["$tablet_index", "$row_index"].into_iter().filter(|_| !table.is_sorted()).map(key);
    Schema::strict(place.chain(table.columns.iter().cloned()).collect())
}

fn position(schema: &Schema, name: &BString) -> Result<usize> {
    schema.position(name).ok_or_else(|| error!("Undefined reference {name:?}"))
}

impl Condition {
    fn parse(tokens: &mut Tokens, placeholders: &Map) -> Result<Self> {
        let columns = tokens.tuple(Tokens::name)?;
        let tuple = |tokens: &mut Tokens| tokens.tuple(|tokens| tokens.literal(placeholders));
        if tokens.skip("in") {
            return Ok(Self { columns, relation: &[Equal], tuples: tokens.tuple(tuple)? });
        }
        match RELATIONS.iter().find(|(symbol, _)| tokens.skip(symbol)) {
            Some((_, relation)) => Ok(Self { columns, relation, tuples: vec![tuple(tokens)?] }),
            None => Err(tokens.unexpected("a comparison")),
        }
    }

    fn bind(&self, schema: &Schema) -> Result<Filter> {
        let positions = self.columns.iter().map(|name| position(schema, name)).collect::<Result<Vec<_>>>()?;
        let typed = |tuple: &Vec<Node>| {
            if tuple.len() != positions.len() {
                bail!("Tuples of different lengths are compared");
            }
            let mut key = Key::default();
            for (value, column) in tuple.iter().zip(positions.iter().map(|&position| &schema.columns[position])) {
                let physical = column.ty.physical();
                match value.as_scalar().map(|scalar| convert_number(physical, scalar)) {
                    _ if value.is_entity() => key.0.push(b'#'),
                    Some(scalar) if physical.holds(&scalar) => binary::write_scalar(&mut key.0, &scalar),
                    _ => bail!("Type mismatch in expression: column {:?} is compared with {value}", column.name),
                }
            }
            Ok(key)
        };
        let tuples = self.tuples.iter().map(typed).collect::<Result<_>>()?;
        Ok(Filter { positions, relation: self.relation, tuples })
    }
}

impl Filter {
    fn holds(&self, cells: &[Cell]) -> bool {
        self.tuples.iter().any(|tuple| {
            let mut orders =
                self.positions.iter().zip(tuple.cells()).map(|(&at, value)| compare_cells(cells[at], value));
            self.relation.contains(&orders.find(|order| order.is_ne()).unwrap_or(Equal))
        })
    }

    /// Where the keys on the `excluded` side of the tuple end or begin, if the filter is on a prefix of the key.
    fn cut(&self, key_length: usize, excluded: Ordering) -> Option<Cut> {
        let [prefix] = &self.tuples[..] else { return None };
        let is_prefix =
            self.positions.len() <= key_length && self.positions.iter().copied().eq(0..self.positions.len());
        (is_prefix && !self.relation.contains(&excluded))
            .then(|| Cut { prefix: prefix.clone(), passes_prefix: excluded == Greater })
    }
}
