//! `extract`: a field of a JSON or YSON value as a column of its own.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use ytferry_rows::same_name;
use ytferry_sdk::yson::{self, Node};
use ytferry_sdk::{
    Cell, Description, Fault, Kind, Plan, Primitive, Result, Setup, Transform, Transformer, Type, by_row, check_cell,
    named_node, wire,
};

use crate::convert::{Conversion, Scratch, is_any, is_time, nullable};

pub struct Extract;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Syntax {
    #[default]
    Json,
    Yson,
}

#[derive(Deserialize)]
struct Options {
    column: String,
    path: String,
    into: String,
    #[serde(rename = "type")]
    ty: Option<Type>,
    #[serde(default)]
    format: Syntax,
}

impl Transform for Extract {
    fn describe(&self) -> Description {
        Description::new("extract", "Copies a field of a JSON or YSON value to a column; a missing field gives null")
            .option("column", "a string that holds JSON or YSON, a `yson` or a composite")
            .option("path", "keys and list indexes, as in \"/user/tags/0\"")
            .option("into", "the new column")
            .option("type", "its type_v3; yson by default")
            .option("format", "what strings hold: json (default) or yson")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let Options { column, path, into, ty, format } = setup.options.parse()?;
        let (from, to) = (setup.column_type(&column)?, nullable(ty.unwrap_or(Primitive::Yson.into())));
        if !matches!(Kind::of(&from), Kind::String | Kind::Yson) {
            return Err(Fault::options(format!("its type is {from}, which has no fields")).in_column(&column));
        }
        if into != column && setup.schema.column(&into).is_some() {
            return Err(Fault::options("the table has it already").in_column(&into));
        }
        let steps =
            path.strip_prefix('/').ok_or_else(|| Fault::options("`path` starts with /, as in \"/user/tags/0\""))?;
        let steps: Vec<_> = steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect();
        let (conversion, mut scratch) = (Conversion::new(&Type::optional(Primitive::Yson), &to)?, Scratch::default());
        let plan = Plan { reads: vec![column.clone()], writes: vec![(into, to.clone())], ..Plan::default() };
        let plain_kind = holds_its_whole_kind(&to).then(|| Kind::of(&to));
        by_row(plan, move |columns, row, output| {
            let mut extract = || {
                let cell = columns[0].get(row).unwrapped();
                match stored_scalar(cell, &from, &steps) {
                    Some(Cell::Null) => return output.push(0, Cell::Null),
                    Some(scalar) if scalar.kind() == plain_kind => return output.push(0, scalar),
                    _ => {}
                }
                let field = match (cell, format) {
                    (Cell::String(text), Syntax::Json) => json_field(text, &steps, &to)?,
                    (Cell::String(text), Syntax::Yson) => yson_field(&yson::parse(text).map_err(Fault::data)?, &steps),
                    (cell, _) => yson_field(&named_node(cell, &from)?, &steps),
                };
                let field = field.unwrap_or(Node::ENTITY).to_bytes(yson::Format::Binary);
                let cell = conversion.apply(Cell::Yson(&field), &mut scratch)?;
                check_cell(&to, cell).and_then(|()| output.push(0, cell))
            };
            extract().map_err(|fault| fault.in_column(&column))?;
            output.end_row();
            Ok(())
        })
    }
}

fn holds_its_whole_kind(ty: &Type) -> bool {
    use Primitive::{Bool, Double, Int64, String, Uint64};
    matches!(ty.non_null(), Type::Primitive(Int64 | Uint64 | Double | Bool | String))
}

/// The fast path: a scalar or a null, found without building the tree. It gives `None` for whatever is less plain.
fn stored_scalar<'a>(mut cell: Cell<'a>, mut ty: &Type, steps: &[String]) -> Option<Cell<'a>> {
    for step in steps {
        let item = |node, index| Some(wire::items(node)?.nth(index).unwrap_or(Cell::Null));
        (cell, ty) = match (cell, ty.non_null()) {
            (Cell::Null, _) => break,
            (Cell::Yson(map @ [b'{', ..]), Type::Primitive(Primitive::Yson)) => {
                let last = wire::pairs(map)?.filter(|(key, _)| same_name(key, step.as_bytes())).last();
                (last.map_or(Cell::Null, |(_, value)| value), ty)
            }
            (Cell::Yson(list), Type::Primitive(Primitive::Yson)) => (item(list, step.parse().ok()?)?, ty),
            (Cell::Yson(list), Type::List(items)) => (item(list, step.parse().ok()?)?, &**items),
            (Cell::Yson(list), Type::Struct(members)) => {
                let index = members.iter().position(|member| same_name(member.name.as_bytes(), step.as_bytes()))?;
                (item(list, index)?, &members[index].ty)
            }
            _ => return None,
        };
    }
    (!matches!(cell, Cell::Yson(_))).then_some(cell)
}

fn yson_field(root: &Node, steps: &[String]) -> Option<Node> {
    let step =
        |node, step: &String| Node::get(node, step).or_else(|| Node::as_list(node)?.get(step.parse::<usize>().ok()?));
    steps.iter().try_fold(root, step).cloned()
}

/// Only the containers on the path are parsed, and a number stays text until its type is known, so it stays exact.
fn json_field(text: &[u8], steps: &[String], to: &Type) -> Result<Option<Node>> {
    let not_json = |error: serde_json::Error| Fault::data(format!("it is not JSON, from its byte {}", error.column()));
    let mut value: &RawValue = serde_json::from_slice(text).map_err(not_json)?;
    for step in steps {
        let inner = match value.get().as_bytes()[0] {
            b'{' => serde_json::from_str::<BTreeMap<String, _>>(value.get()).map_err(not_json)?.remove(step),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(value.get()).map_err(not_json)?;
                step.parse().ok().and_then(|index: usize| items.get(index).copied())
            }
            _ => None,
        };
        let Some(inner) = inner else { return Ok(None) };
        value = inner;
    }
    let text = value.get();
    let is_number = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    if text != "null" && *to.non_null() == Primitive::Json.into() || is_number && !is_any(to) && !is_time(to) {
        return Ok(Some(text.into()));
    }
    if has_oversized_integer(text) {
        return Err(Fault::data("it holds an integer of more than 64 bits; take it as a string, a decimal or json"));
    }
    serde_json::from_str(text).map(|node| Some(signed_where_possible(node))).map_err(not_json)
}

/// serde_json would round it to a double.
fn has_oversized_integer(json: &str) -> bool {
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    let outside_strings = unescaped.split('"').step_by(2);
    let mut words =
        outside_strings.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)));
    words.any(|word| {
        let is_integer = word.len() > 18 && word.bytes().skip(1).all(|byte| byte.is_ascii_digit());
        is_integer && word.parse::<i64>().is_err() && word.parse::<u64>().is_err()
    })
}

/// serde_json gives every positive integer as unsigned, where a cluster reads int64.
fn signed_where_possible(node: Node) -> Node {
    match node.value {
        yson::Value::Uint64(number) => i64::try_from(number).map_or(number.into(), Node::from),
        yson::Value::List(items) => Node::list(items.into_iter().map(signed_where_possible)),
        yson::Value::Map(map) => {
            map.into_iter().map(|(key, item)| (key, signed_where_possible(item))).collect::<yson::Map>().into()
        }
        _ => node,
    }
}
