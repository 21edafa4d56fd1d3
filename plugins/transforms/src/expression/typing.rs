//! Builds the nodes of an expression, giving each its type and refusing those that make no sense.

use std::cmp::Ordering;

use ytferry_sdk::{Cell, Fault, Kind, Primitive, Result, Type};

use super::{Expression, Function, Node, Value};
use crate::convert::{Conversion, Scratch, is_any, is_time, nullable};

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Number,
    Text,
    Boolean,
    /// `yson` and null: only the row can tell.
    Unknown,
    /// Times, decimals and uuids, which compare with their own type and with literals; and composites.
    Special,
}

fn class(ty: &Type) -> Class {
    match (ty.non_null(), Kind::of(ty)) {
        (Type::Primitive(Primitive::String | Primitive::Utf8 | Primitive::Json), _) => Class::Text,
        (Type::Primitive(_), Kind::Yson) => Class::Unknown,
        (_, Kind::Boolean) => Class::Boolean,
        (_, Kind::Int64 | Kind::Uint64 | Kind::Double) if !is_time(ty) => Class::Number,
        _ => Class::Special,
    }
}

fn require(operand: &Expression, wanted: Class, what: &str) -> Result<()> {
    if [wanted, Class::Unknown].contains(&class(&operand.ty)) {
        return Ok(());
    }
    Err(Fault::options(format!("expected {what}, found {}", operand.ty.non_null())))
}

/// `ty`, made optional if any operand may be null.
fn after<'a>(operands: impl IntoIterator<Item = &'a Expression>, ty: impl Into<Type>) -> Type {
    if operands.into_iter().any(|operand| operand.ty.is_nullable()) { nullable(ty.into()) } else { ty.into() }
}

impl Expression {
    pub fn check_is_condition(&self) -> Result<()> {
        require(self, Class::Boolean, "a condition")
    }

    fn is_null_literal(&self) -> bool {
        matches!(self.node, Node::Literal(Value::Null))
    }
}

pub fn literal(value: Value<'static>) -> Expression {
    let ty = match value {
        Value::Integer(integer) if integer > i64::MAX.into() => Primitive::Uint64,
        Value::Integer(_) => Primitive::Int64,
        Value::Double(_) => Primitive::Double,
        Value::Boolean(_) => Primitive::Bool,
        Value::String(_) => Primitive::Utf8,
        Value::Null | Value::Node(_) => Primitive::Null,
    };
    Expression { node: Node::Literal(value), ty: ty.into() }
}

pub fn not(operand: Expression) -> Result<Expression> {
    operand.check_is_condition()?;
    Ok(Expression { ty: after([&operand], Primitive::Bool), node: Node::Not(operand.into()) })
}

pub fn is_null(operand: Expression) -> Expression {
    Expression { ty: Primitive::Bool.into(), node: Node::IsNull(operand.into()) }
}

pub fn logic(decisive: bool, mut operands: Vec<Expression>) -> Result<Expression> {
    if operands.len() == 1 {
        return Ok(operands.remove(0));
    }
    operands.iter().try_for_each(Expression::check_is_condition)?;
    Ok(Expression { ty: after(&operands, Primitive::Bool), node: Node::Logic { decisive, operands } })
}

/// Reads a literal such as '2024-01-31' or 9.99 as a value of the special type that it meets.
fn adapt(operand: Expression, other: &Type) -> Result<Expression> {
    let (Node::Literal(value), Class::Special) = (&operand.node, class(other)) else { return Ok(operand) };
    if value.is_null() || other.is_composite() {
        return Ok(operand);
    }
    let mut scratch = Scratch::default();
    let value = match Conversion::new(&operand.ty, other)?.apply(value.cell(&operand.ty)?, &mut scratch)? {
        Cell::Int64(count) => Value::Integer(count.into()),
        Cell::Uint64(count) => Value::Integer(count.into()),
        Cell::String(bytes) => Value::String(bytes.to_vec().into()),
        _ => return Ok(operand),
    };
    Ok(Expression { node: Node::Literal(value), ty: other.non_null().clone() })
}

fn check_comparable(left: &Expression, right: &Expression) -> Result<()> {
    if left.is_null_literal() || right.is_null_literal() {
        return Err(Fault::options("a comparison with null is never true; write `is null` or `is not null`"));
    }
    let (a, b) = (left.ty.non_null(), right.ty.non_null());
    let is_comparable = match (class(a), class(b)) {
        (Class::Special, _) | (_, Class::Special) => a == b && !a.is_composite(),
        (a, b) => a == b || a == Class::Unknown || b == Class::Unknown,
    };
    if is_comparable { Ok(()) } else { Err(Fault::options(format!("{a} cannot be compared with {b}"))) }
}

pub fn compare(holds: fn(Option<Ordering>) -> bool, left: Expression, right: Expression) -> Result<Expression> {
    let left = adapt(left, &right.ty)?;
    let right = adapt(right, &left.ty)?;
    check_comparable(&left, &right)?;
    Ok(Expression { ty: after([&left, &right], Primitive::Bool), node: Node::Compare(holds, [left, right].into()) })
}

pub fn among(operand: Expression, candidates: Vec<Expression>) -> Result<Expression> {
    let candidates =
        candidates.into_iter().map(|candidate| adapt(candidate, &operand.ty)).collect::<Result<Vec<_>>>()?;
    candidates.iter().try_for_each(|candidate| check_comparable(&operand, candidate))?;
    let ty = after(candidates.iter().chain([&operand]), Primitive::Bool);
    Ok(Expression { ty, node: Node::In(operand.into(), candidates) })
}

pub fn like(text: Expression, pattern: Expression) -> Result<Expression> {
    let pair = [text, pattern];
    pair.iter().try_for_each(|operand| require(operand, Class::Text, "a string"))?;
    Ok(Expression { ty: after(&pair, Primitive::Bool), node: Node::Like(pair.into()) })
}

fn number_type(operands: &[&Expression]) -> Primitive {
    let has = |kind| operands.iter().any(|operand| Kind::of(&operand.ty) == kind);
    let is_signed = |operand: &&Expression| {
        Kind::of(&operand.ty) == Kind::Int64 && !matches!(operand.node, Node::Literal(Value::Integer(0..)))
    };
    match () {
        () if operands.iter().any(|operand| is_any(&operand.ty)) => Primitive::Yson,
        () if has(Kind::Double) => Primitive::Double,
        () if has(Kind::Uint64) && !operands.iter().any(is_signed) => Primitive::Uint64,
        () => Primitive::Int64,
    }
}

pub fn arithmetic(operator: char, left: Expression, right: Expression) -> Result<Expression> {
    let pair = [left, right];
    pair.iter().try_for_each(|operand| require(operand, Class::Number, "a number"))?;
    let ty = match number_type(&[&pair[0], &pair[1]]) {
        Primitive::Uint64 if operator == '-' => Primitive::Int64,
        ty => ty,
    };
    Ok(Expression { ty: after(&pair, ty), node: Node::Arithmetic(operator, pair.into()) })
}

pub fn negative(operand: Expression) -> Result<Expression> {
    match operand.node {
        Node::Literal(Value::Integer(number)) => Ok(literal(Value::Integer(-number))),
        Node::Literal(Value::Double(number)) => Ok(literal(Value::Double(-number))),
        _ => arithmetic('*', literal(Value::Integer(-1)), operand),
    }
}

/// The type that holds every alternative, nulls apart.
fn common_type(alternatives: &[Expression]) -> Result<Type> {
    let values: Vec<_> = alternatives.iter().filter(|alternative| !alternative.is_null_literal()).collect();
    let types: Vec<_> = values.iter().map(|value| value.ty.non_null()).collect();
    let all = |wanted| types.iter().all(|ty| class(ty) == wanted);
    Ok(match types[..] {
        [] => Primitive::Null.into(),
        [first, ..] if types.iter().all(|ty| *ty == first) => first.clone(),
        _ if all(Class::Number) => number_type(&values).into(),
        _ if all(Class::Text) => Primitive::String.into(),
        _ if types.iter().any(|ty| is_any(ty)) && types.iter().all(|ty| class(ty) != Class::Special) => {
            Primitive::Yson.into()
        }
        _ => return Err(Fault::options("the alternatives have different types")),
    })
}

pub fn call(function: Function, mut arguments: Vec<Expression>) -> Result<Expression> {
    let ty = match (function, arguments.len()) {
        (Function::If, 3) | (Function::Coalesce, _) => {
            let mut alternatives = arguments.split_off(usize::from(function == Function::If));
            arguments.iter().try_for_each(Expression::check_is_condition)?;
            if let Some(special) =
                alternatives.iter().map(|other| other.ty.clone()).find(|ty| class(ty) == Class::Special)
            {
                alternatives = alternatives.into_iter().map(|other| adapt(other, &special)).collect::<Result<_>>()?;
            }
            let ty = common_type(&alternatives)?;
            let has_value = function == Function::Coalesce && alternatives.iter().any(|other| !other.ty.is_nullable());
            let ty = if has_value { ty } else { after(&alternatives, ty) };
            arguments.append(&mut alternatives);
            ty
        }
        (Function::Concat, _) | (Function::Lower | Function::Upper | Function::Length, 1) => {
            arguments.iter().try_for_each(|argument| require(argument, Class::Text, "a string"))?;
            let is_text = |ty: &Type| matches!(ty.non_null(), Type::Primitive(Primitive::Utf8 | Primitive::Json));
            let text = if arguments.iter().all(|argument| is_text(&argument.ty)) {
                Primitive::Utf8
            } else {
                Primitive::String
            };
            after(&arguments, if function == Function::Length { Primitive::Int64 } else { text })
        }
        _ => return Err(Fault::options("the function takes another number of arguments")),
    };
    Ok(Expression { ty, node: Node::Call(function, arguments) })
}
