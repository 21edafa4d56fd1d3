//! The expressions of `filter` and `add`: a small part of SQL, with its three-valued logic.
//!
//! [`parser`] reads the text and has [`typing`] build each node, so a mistake shows before any row is read.

mod parser;
mod tokens;
mod typing;
mod value;

use std::borrow::Cow;
use std::cmp::Ordering;

pub use parser::parse;
pub use value::Value;
use ytferry_sdk::model::ByteSlice;
use ytferry_sdk::{Column, Fault, Result, Type};

pub struct Expression {
    node: Node,
    pub ty: Type,
}

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Lower,
    Upper,
    Length,
    Concat,
    Coalesce,
    If,
}

enum Node {
    Literal(Value<'static>),
    /// A position in the plan's `reads`.
    Column(usize),
    Not(Box<Expression>),
    IsNull(Box<Expression>),
    /// `and` is decided by the first false operand, `or` by the first true one.
    Logic {
        decisive: bool,
        operands: Vec<Expression>,
    },
    /// The function says which orders make it true; a NaN has none.
    Compare(fn(Option<Ordering>) -> bool, Box<[Expression; 2]>),
    In(Box<Expression>, Vec<Expression>),
    Like(Box<[Expression; 2]>),
    Arithmetic(char, Box<[Expression; 2]>),
    Call(Function, Vec<Expression>),
}

impl Expression {
    pub fn truth(&self, columns: &[Column], row: usize) -> Result<Option<bool>> {
        match self.evaluate(columns, row)? {
            Value::Null => Ok(None),
            Value::Boolean(truth) => Ok(Some(truth)),
            other => Err(other.is_not("a boolean")),
        }
    }

    pub fn evaluate<'a>(&'a self, columns: &'a [Column], row: usize) -> Result<Value<'a>> {
        let both = |pair: &'a [Expression; 2]| {
            let (left, right) = (pair[0].evaluate(columns, row)?, pair[1].evaluate(columns, row)?);
            Ok::<_, Fault>((!left.is_null() && !right.is_null()).then_some((left, right)))
        };
        Ok(match &self.node {
            Node::Literal(value) => value.borrowed(),
            Node::Column(index) => columns[*index].get(row).into(),
            Node::Not(operand) => operand.truth(columns, row)?.map(|truth| !truth).into(),
            Node::IsNull(operand) => Value::Boolean(operand.evaluate(columns, row)?.is_null()),
            Node::Logic { decisive, operands } => {
                decide(*decisive, operands.iter().map(|operand| operand.truth(columns, row)))?
            }
            Node::Compare(holds, pair) => both(pair)?.map(|(a, b)| a.compare(&b).map(holds)).transpose()?.into(),
            Node::In(operand, candidates) => {
                let value = operand.evaluate(columns, row)?;
                let equals = |candidate: &'a Expression| match candidate.evaluate(columns, row)? {
                    other if other.is_null() || value.is_null() => Ok(None),
                    other => Ok(Some(value.compare(&other)? == Some(Ordering::Equal))),
                };
                decide(true, candidates.iter().map(equals))?
            }
            Node::Like(pair) => match both(pair)? {
                Some((text, pattern)) => Value::Boolean(value::like(text.bytes()?, pattern.bytes()?)),
                None => Value::Null,
            },
            Node::Arithmetic(operator, pair) => {
                both(pair)?.map_or(Ok(Value::Null), |(a, b)| a.calculate(*operator, &b))?
            }
            Node::Call(function, arguments) => call(*function, arguments, columns, row)?,
        })
    }
}

fn decide(decisive: bool, truths: impl Iterator<Item = Result<Option<bool>>>) -> Result<Value<'static>> {
    let mut outcome = Some(!decisive);
    for truth in truths {
        match truth? {
            Some(truth) if truth == decisive => return Ok(Value::Boolean(decisive)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome.into())
}

/// Bytes that are not UTF-8 stay as they are.
fn change_case(bytes: &[u8], change: fn(&str) -> String) -> Vec<u8> {
    <[u8]>::utf8_chunks(bytes).flat_map(|chunk| [change(chunk.valid()).as_bytes(), chunk.invalid()].concat()).collect()
}

fn call<'a>(function: Function, arguments: &'a [Expression], columns: &'a [Column], row: usize) -> Result<Value<'a>> {
    let mut values = arguments.iter().map(|argument| argument.evaluate(columns, row));
    let owned = |bytes: Vec<u8>| Value::String(Cow::Owned(bytes));
    match function {
        Function::If => {
            arguments[if arguments[0].truth(columns, row)? == Some(true) { 1 } else { 2 }].evaluate(columns, row)
        }
        Function::Coalesce => values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null)),
        Function::Concat => {
            let mut joined = Vec::new();
            for value in values {
                match value? {
                    Value::Null => return Ok(Value::Null),
                    value => joined.extend_from_slice(value.bytes()?),
                }
            }
            Ok(owned(joined))
        }
        Function::Lower | Function::Upper | Function::Length => {
            let value = values.next().unwrap_or(Ok(Value::Null))?;
            Ok(match function {
                _ if value.is_null() => Value::Null,
                Function::Lower => owned(change_case(value.bytes()?, str::to_lowercase)),
                Function::Upper => owned(change_case(value.bytes()?, str::to_uppercase)),
                _ => Value::Integer(value.bytes()?.chars().count() as i128),
            })
        }
    }
}
