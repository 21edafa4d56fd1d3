//! The part of a path that goes on inside a value: a document, a list or an attribute.

use ytferry_model::BString;
use ytferry_model::ypath::Step;
use ytferry_model::yson::{Map, Node, Value};

use crate::error::{Error, Result, bail, error};

fn missing(step: &Step) -> Error {
    match step {
        Step::Child(key) => error!(RESOLVE, "Value has no child with key {key:?}"),
        Step::Attribute(key) => error!(RESOLVE, "Attribute {key:?} is not found"),
        _ => error!("Unexpected \"&\" or \"*\" in a path inside a value"),
    }
}

/// A negative index counts from the end.
fn position(key: &BString, length: usize) -> Option<usize> {
    let index: isize = std::str::from_utf8(key).ok()?.parse().ok()?;
    usize::try_from(index).ok().or_else(|| length.checked_add_signed(index)).filter(|&index| index < length)
}

fn step_into<'a>(value: &'a mut Node, step: &Step) -> Option<&'a mut Node> {
    match step {
        Step::Attribute(key) => value.attributes_mut().get_mut(key),
        Step::Child(key) => match &mut value.value {
            Value::Map(map) => map.get_mut(key),
            Value::List(items) => position(key, items.len()).map(|index| &mut items[index]),
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn get(value: Node, steps: &[Step]) -> Result<Node> {
    steps.iter().try_fold(value, |mut value, step| match step {
        Step::Attribute(key) if key.is_empty() => Ok(value.take_attributes().into()),
        step => step_into(&mut value, step).map(std::mem::take).ok_or_else(|| missing(step)),
    })
}

/// With `recursive`, missing maps on the way are made.
pub(super) fn set(value: &mut Node, steps: &[Step], new: Node, recursive: bool) -> Result<()> {
    let Some((step, rest)) = steps.split_first() else {
        *value = new;
        return Ok(());
    };
    match (step, &mut value.value) {
        (Step::Child(key), Value::Map(map)) if recursive || rest.is_empty() => {
            map.get_or_insert(key.clone(), Map::new());
        }
        (Step::Attribute(key), _) if rest.is_empty() => drop(value.attributes_mut().insert(key.clone(), Node::ENTITY)),
        (Step::Child(key), Value::List(items)) if rest.is_empty() && (key == "begin" || key == "end") => {
            items.insert(if key == "end" { items.len() } else { 0 }, new);
            return Ok(());
        }
        _ => {}
    }
    set(step_into(value, step).ok_or_else(|| missing(step))?, rest, new, recursive)
}

pub(super) fn remove(value: &mut Node, steps: &[Step]) -> Result<()> {
    let [step, rest @ ..] = steps else { bail!("A value cannot be removed from itself") };
    if !rest.is_empty() {
        return remove(step_into(value, step).ok_or_else(|| missing(step))?, rest);
    }
    let removed = match (step, &mut value.value) {
        (Step::Child(key), Value::Map(map)) => map.remove(key),
        (Step::Child(key), Value::List(items)) => position(key, items.len()).map(|index| items.remove(index)),
        (Step::AllChildren, Value::Map(map)) => Some(std::mem::take(map).into()),
        (Step::AllChildren, Value::List(items)) => Some(std::mem::take(items).into()),
        (Step::Attribute(key), _) => value.attributes_mut().remove(key),
        _ => None,
    };
    removed.map(drop).ok_or_else(|| missing(step))
}
