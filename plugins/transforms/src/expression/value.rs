//! Values during evaluation. A `yson` column may hold any kind, so kinds are checked here too.

use std::borrow::Cow;
use std::cmp::Ordering;

use ytferry_sdk::{Cell, Fault, Kind, Result, Type};

#[derive(Clone)]
pub enum Value<'a> {
    Null,
    /// Signed or not.
    Integer(i128),
    Double(f64),
    Boolean(bool),
    String(Cow<'a, [u8]>),
    Node(&'a [u8]),
}

impl<'a> From<Cell<'a>> for Value<'a> {
    fn from(cell: Cell<'a>) -> Self {
        match cell.unwrapped() {
            Cell::Null => Self::Null,
            Cell::Int64(value) => Self::Integer(value.into()),
            Cell::Uint64(value) => Self::Integer(value.into()),
            Cell::Double(value) => Self::Double(value),
            Cell::Boolean(value) => Self::Boolean(value),
            Cell::String(bytes) => Self::String(bytes.into()),
            Cell::Yson(node) => Self::Node(node),
        }
    }
}

impl From<Option<bool>> for Value<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Self::Null, Self::Boolean)
    }
}

impl Value<'_> {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::String(bytes) => Value::String(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    /// The value as a cell of the expression's type.
    pub fn cell(&self, ty: &Type) -> Result<Cell<'_>> {
        Ok(match self {
            Self::Null => Cell::Null,
            Self::Integer(value) => match (Kind::of(ty), i64::try_from(*value), u64::try_from(*value)) {
                (Kind::Double, ..) => Cell::Double(*value as f64),
                (Kind::Int64 | Kind::Yson, Ok(signed), _) => Cell::Int64(signed),
                (Kind::Uint64 | Kind::Yson, _, Ok(unsigned)) => Cell::Uint64(unsigned),
                _ => return Err(Fault::data(format!("the result is out of range for {}", ty.non_null()))),
            },
            Self::Double(value) => Cell::Double(*value),
            Self::Boolean(value) => Cell::Boolean(*value),
            Self::String(bytes) => Cell::String(bytes),
            Self::Node(node) => Cell::Yson(node),
        })
    }

    fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Integer(_) | Self::Double(_) => "a number",
            Self::Boolean(_) => "a boolean",
            Self::String(_) => "a string",
            Self::Node(_) => "a list or a map",
        }
    }

    pub fn is_not(&self, expected: &str) -> Fault {
        Fault::data(format!("expected {expected}, found {}", self.kind()))
    }

    pub fn bytes(&self) -> Result<&[u8]> {
        if let Self::String(bytes) = self { Ok(bytes) } else { Err(self.is_not("a string")) }
    }

    fn double(&self) -> Result<f64> {
        match *self {
            Self::Integer(value) => Ok(value as f64),
            Self::Double(value) => Ok(value),
            _ => Err(self.is_not("a number")),
        }
    }

    pub fn compare(&self, other: &Value<'_>) -> Result<Option<Ordering>> {
        Ok(match (self, other) {
            (Self::Integer(a), Value::Integer(b)) => Some(a.cmp(b)),
            (Self::Double(a), Value::Double(b)) => a.partial_cmp(b),
            // Two integers can round to one double, so a tie is settled among integers.
            (Self::Integer(a), Value::Double(b)) => {
                (*a as f64).partial_cmp(b).map(|order| order.then(a.cmp(&(*b as i128))))
            }
            (Self::Double(_), Value::Integer(_)) => other.compare(self)?.map(Ordering::reverse),
            (Self::Boolean(a), Value::Boolean(b)) => Some(a.cmp(b)),
            (Self::String(a), Value::String(b)) => Some(a[..].cmp(b)),
            _ => return Err(Fault::data(format!("{} cannot be compared with {}", self.kind(), other.kind()))),
        })
    }

    pub fn calculate(&self, operator: char, other: &Value<'_>) -> Result<Value<'static>> {
        if let (&Self::Integer(a), &Value::Integer(b)) = (self, other) {
            let result = match operator {
                '+' => a.checked_add(b),
                '-' => a.checked_sub(b),
                '*' => a.checked_mul(b),
                '/' => a.checked_div(b),
                _ => a.checked_rem(b),
            };
            return result
                .map(Value::Integer)
                .ok_or_else(|| Fault::data(if b == 0 { "division by zero" } else { "overflow" }));
        }
        let (a, b) = (self.double()?, other.double()?);
        Ok(Value::Double(match operator {
            '+' => a + b,
            '-' => a - b,
            '*' => a * b,
            _ if b == 0.0 => return Err(Fault::data("division by zero")),
            '/' => a / b,
            _ => a % b,
        }))
    }
}

/// `%` is any text, `_` is one character, and a backslash makes the next one plain.
pub fn like(mut text: &[u8], mut pattern: &[u8]) -> bool {
    fn after_character(text: &[u8]) -> &[u8] {
        &text[1 + text[1..].iter().take_while(|byte| *byte & 0xC0 == 0x80).count()..]
    }
    // Only the last `%` ever has to take more, so no pattern takes exponential time.
    let mut retry = None;
    loop {
        match (pattern, text) {
            ([b'%', rest @ ..], _) => (pattern, retry) = (rest, Some((rest, text))),
            ([], []) => return true,
            ([b'_', rest @ ..], [_, ..]) => (pattern, text) = (rest, after_character(text)),
            ([b'\\', wanted, rest @ ..], [found, more @ ..]) if wanted == found => (pattern, text) = (rest, more),
            ([wanted, rest @ ..], [found, more @ ..]) if wanted == found && *wanted != b'\\' => {
                (pattern, text) = (rest, more)
            }
            _ => match retry {
                Some((rest, from @ [_, ..])) => {
                    (pattern, text) = (rest, after_character(from));
                    retry = Some((pattern, text));
                }
                _ => return false,
            },
        }
    }
}
