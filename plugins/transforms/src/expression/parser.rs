//! Recursive descent, from the loosest operator to the tightest.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use ytferry_sdk::yson::ShapeError;
use ytferry_sdk::{Fault, Result, Setup};

use super::tokens::{Token, mistake, tokens};
use super::{Expression, Function, Node, Value, typing};

/// Keeps parsing and evaluation far from the end of the stack.
const MAX_DEPTH: usize = 100;

type Holds = fn(Option<Ordering>) -> bool;

const COMPARISONS: [(&[&str], Holds); 6] = [
    (&["=", "=="], |order| order == Some(Equal)),
    (&["!=", "<>"], |order| order != Some(Equal)),
    (&["<"], |order| order == Some(Less)),
    (&[">"], |order| order == Some(Greater)),
    (&["<="], |order| order.is_some_and(Ordering::is_le)),
    (&[">="], |order| order.is_some_and(Ordering::is_ge)),
];

const FUNCTIONS: [(&str, Function); 6] = [
    ("lower", Function::Lower),
    ("upper", Function::Upper),
    ("length", Function::Length),
    ("concat", Function::Concat),
    ("coalesce", Function::Coalesce),
    ("if", Function::If),
];

/// Gives the expression and the columns that it reads.
pub fn parse(text: &str, setup: &Setup) -> Result<(Expression, Vec<String>)> {
    let mut parser = Parser { tokens: tokens(text)?, next: 0, depth: 0, setup, reads: Vec::new() };
    let parsed = parser.either().and_then(|expression| match parser.advance() {
        Token::End => Ok(expression),
        _ => Err(Fault::options("expected an operator")),
    });
    match parsed {
        Ok(expression) => Ok((expression, parser.reads)),
        Err(fault) => Err(mistake(text, parser.tokens[parser.next.clamp(1, parser.tokens.len()) - 1].1, fault)),
    }
}

struct Parser<'a> {
    tokens: Vec<(Token<'a>, &'a str)>,
    next: usize,
    depth: usize,
    setup: &'a Setup,
    reads: Vec<String>,
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Token<'a> {
        self.next += 1;
        self.tokens.get(self.next - 1).map_or(Token::End, |(token, _)| token.clone())
    }

    /// Steps over a keyword or a symbol, if it comes next.
    fn take(&mut self, wanted: &str) -> bool {
        let found = matches!(self.tokens.get(self.next), Some((Token::Word(text) | Token::Symbol(text), _)) if text.eq_ignore_ascii_case(wanted));
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        if self.take(wanted) {
            return Ok(());
        }
        self.advance();
        Err(Fault::options(format!("expected `{wanted}`")))
    }

    fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(Fault::options("it is nested too deeply")) } else { Ok(()) }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        let depth = self.depth;
        self.deepen().and_then(|()| parse(self)).inspect(|_| self.depth = depth)
    }

    fn separated(&mut self, separator: &str, parse: fn(&mut Self) -> Result<Expression>) -> Result<Vec<Expression>> {
        let mut items = vec![self.nested(parse)?];
        while self.take(separator) {
            items.push(self.nested(parse)?);
        }
        Ok(items)
    }

    fn either(&mut self) -> Result<Expression> {
        typing::logic(
            true,
            self.separated("or", |parser| typing::logic(false, parser.separated("and", Self::negation)?))?,
        )
    }

    fn negation(&mut self) -> Result<Expression> {
        if self.take("not") { typing::not(self.nested(Self::negation)?) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Result<Expression> {
        let left = self.sum()?;
        if let Some((_, holds)) = COMPARISONS.iter().find(|(symbols, _)| symbols.iter().any(|symbol| self.take(symbol)))
        {
            return typing::compare(*holds, left, self.sum()?);
        }
        let is_null_test = self.take("is");
        let is_negated = self.take("not");
        let test = if is_null_test {
            self.expect("null").map(|()| typing::is_null(left))?
        } else if self.take("like") {
            typing::like(left, self.sum()?)?
        } else if self.take("in") {
            self.expect("(")?;
            typing::among(left, self.arguments()?)?
        } else if is_negated {
            return Err(Fault::options("expected `in` or `like` after `not`"));
        } else {
            return Ok(left);
        };
        if is_negated { typing::not(test) } else { Ok(test) }
    }

    fn arguments(&mut self) -> Result<Vec<Expression>> {
        let arguments = self.separated(",", Self::either)?;
        self.expect(")").map(|()| arguments)
    }

    fn chain(&mut self, operators: &[&str], operand: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        let mut left = self.nested(operand)?;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            self.deepen()?;
            left = match (operator.as_bytes()[0], self.nested(operand)?) {
                (b'|', right) => typing::call(Function::Concat, vec![left, right])?,
                (operator, right) => typing::arithmetic(operator.into(), left, right)?,
            };
        }
        Ok(left)
    }

    fn sum(&mut self) -> Result<Expression> {
        self.chain(&["+", "-", "||"], |parser| parser.chain(&["*", "/", "%"], Self::primary))
    }

    fn primary(&mut self) -> Result<Expression> {
        match self.advance() {
            Token::Symbol("(") => {
                let inner = self.either()?;
                self.expect(")").map(|()| inner)
            }
            Token::Symbol("-") => typing::negative(self.nested(Self::primary)?),
            // YSON's spelling of the booleans.
            Token::Symbol("%") if self.take("true") => Ok(typing::literal(Value::Boolean(true))),
            Token::Symbol("%") if self.take("false") => Ok(typing::literal(Value::Boolean(false))),
            Token::Text(text) => Ok(typing::literal(Value::String(text.into_bytes().into()))),
            Token::Number(digits) => {
                let number = match digits.strip_suffix('u').unwrap_or(digits).parse() {
                    Ok(integer) => Value::Integer(integer),
                    Err(_) => Value::Double(digits.parse().map_err(|_| Fault::options("the number is malformed"))?),
                };
                Ok(typing::literal(number))
            }
            Token::Name(name) => self.column(name),
            Token::Word(word) => match word.to_lowercase().as_str() {
                "null" => Ok(typing::literal(Value::Null)),
                truth @ ("true" | "false") => Ok(typing::literal(Value::Boolean(truth == "true"))),
                name if self.take("(") => {
                    let unknown =
                        || Fault::options(ShapeError::unknown("function", name, &FUNCTIONS.map(|(name, _)| name)));
                    let (_, function) = FUNCTIONS.iter().find(|(known, _)| *known == name).ok_or_else(unknown)?;
                    typing::call(*function, self.arguments()?)
                }
                _ => self.column(word.into()),
            },
            _ => Err(Fault::options("expected a value or a column")),
        }
    }

    fn column(&mut self, name: String) -> Result<Expression> {
        let ty = self.setup.column_type(&name)?;
        let index = self.reads.iter().position(|read| *read == name).unwrap_or_else(|| {
            self.reads.push(name);
            self.reads.len() - 1
        });
        Ok(Expression { node: Node::Column(index), ty })
    }
}
