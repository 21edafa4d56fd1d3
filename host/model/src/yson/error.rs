use std::fmt;

use bstr::ByteSlice;

/// Bytes that are not YSON.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{reason} at byte {offset}")]
pub struct SyntaxError {
    pub offset: usize,
    pub reason: String,
    /// The input ended too soon, so more of it might have made it valid.
    pub truncated: bool,
}

impl SyntaxError {
    #[cold]
    pub fn new(offset: usize, reason: impl Into<String>) -> Self {
        Self { offset, reason: reason.into(), truncated: false }
    }

    #[cold]
    pub fn truncated(offset: usize, reason: impl Into<String>) -> Self {
        Self { truncated: true, ..Self::new(offset, reason) }
    }

    /// The line and column, both from 1, in the input that was parsed.
    pub fn line_and_column(&self, input: &[u8]) -> (usize, usize) {
        let before = &input[..self.offset.min(input.len())];
        let line_start = before.rfind_byte(b'\n').map_or(0, |newline| newline + 1);
        (before.find_iter(b"\n").count() + 1, before[line_start..].chars().count() + 1)
    }
}

/// Valid YSON that does not have the expected shape.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShapeError {
    /// Keys and list indexes from the outermost value inwards, joined by `/`. Empty for the value itself.
    pub place: String,
    pub reason: String,
}

impl ShapeError {
    #[cold]
    pub fn new(reason: impl Into<String>) -> Self {
        Self { place: String::new(), reason: reason.into() }
    }

    /// Records that the fault lies under the key or index `step`.
    #[must_use]
    pub fn inside(mut self, step: impl fmt::Display) -> Self {
        self.place = if self.place.is_empty() { step.to_string() } else { format!("{step}/{}", self.place) };
        self
    }

    /// Refuses `name`, offering the nearest of `known`, or all of them if none is near.
    pub fn unknown(what: &str, name: &str, known: &[&str]) -> Self {
        Self::new(match crate::nearest_name(name, known.iter().copied()) {
            Some(nearest) => format!("unknown {what} `{name}`; did you mean `{nearest}`?"),
            None if known.is_empty() => format!("unknown {what} `{name}`; none is allowed here"),
            None => format!("unknown {what} `{name}`; expected one of: {}", known.join(", ")),
        })
    }
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.place.is_empty() {
            write!(f, "in `{}`: ", self.place)?;
        }
        f.write_str(&self.reason)
    }
}

impl std::error::Error for ShapeError {}

impl From<SyntaxError> for ShapeError {
    fn from(error: SyntaxError) -> Self {
        Self::new(error.to_string())
    }
}

impl serde::ser::Error for ShapeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }
}

impl serde::de::Error for ShapeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    // Names the kind and not the value, which may be a secret in the wrong place.
    fn invalid_type(found: serde::de::Unexpected<'_>, expected: &dyn serde::de::Expected) -> Self {
        use serde::de::Unexpected;
        let expected = expected.to_string();
        let expected = match expected.as_str() {
            "a boolean" => "%true or %false",
            "a sequence" => "a list in [ ]",
            "u8" | "u16" | "u32" | "u64" | "usize" | "i32" | "i64" => "a whole number",
            other if other.starts_with("struct ") => "a map in { }",
            other => other,
        };
        let found = match found {
            Unexpected::Str(_) | Unexpected::Bytes(_) => "a string".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a map".to_owned(),
            Unexpected::Unit => "#".to_owned(),
            other => other.to_string(),
        };
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn unknown_variant(variant: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", variant, known)
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("key", field, known)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("the key `{field}` is required"))
    }
}
