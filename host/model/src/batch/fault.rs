//! What a codec or a transform says when it cannot go on, or cannot take a row.

use std::fmt;

use super::{Cell, KindMismatch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The options or the schema do not suit the plugin.
    Options,
    /// The data is at fault.
    Data,
    /// The plugin panicked or trapped, which a row may have caused. Only the host reports this.
    Crash,
    /// The plugin passed a limit or broke the contract. Only the host reports this.
    Violation,
}

pub type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FaultDetails {
    pub kind: FaultKind,
    /// The reason. It quotes no cell: that goes in `value`, which the host hides when secrets are in use.
    pub message: String,
    /// The row's index in the batch.
    pub row: Option<u32>,
    pub column: Option<String>,
    pub value: Option<String>,
    /// Where it is in a decoder's input, such as "line 3".
    pub place: Option<String>,
}

/// One pointer wide, so that a `Result` stays cheap in hot loops.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault(pub Box<FaultDetails>);

/// How much of a value a message shows.
const QUOTED_BYTES: usize = 80;

impl Fault {
    #[cold]
    pub fn new(kind: FaultKind, message: String) -> Self {
        Self(Box::new(FaultDetails { kind, message, row: None, column: None, value: None, place: None }))
    }

    pub fn options(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Options, message.to_string())
    }

    pub fn data(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Data, message.to_string())
    }

    pub fn in_row(mut self, row: usize) -> Self {
        self.row = Some(row as u32);
        self
    }

    pub fn in_column(mut self, name: impl AsRef<[u8]>) -> Self {
        self.column = Some(String::from_utf8_lossy(name.as_ref()).into_owned());
        self
    }

    pub fn at(mut self, place: impl fmt::Display) -> Self {
        self.place = Some(place.to_string());
        self
    }

    /// Quotes the start of the offending value, if it is a scalar.
    pub fn with_value(mut self, cell: Cell<'_>) -> Self {
        self.value = match cell.unwrapped() {
            Cell::Null | Cell::Yson(_) => None,
            Cell::Int64(value) => Some(value.to_string()),
            Cell::Uint64(value) => Some(format!("{value}u")),
            Cell::Double(value) => Some(format!("{value:?}")),
            Cell::Boolean(value) => Some(format!("%{value}")),
            Cell::String(bytes) => {
                let ellipsis = if bytes.len() > QUOTED_BYTES { "..." } else { "" };
                Some(format!("{:?}{ellipsis}", bstr::BStr::new(&bytes[..bytes.len().min(QUOTED_BYTES)])))
            }
        };
        self
    }
}

impl std::ops::Deref for Fault {
    type Target = FaultDetails;

    fn deref(&self) -> &FaultDetails {
        &self.0
    }
}

impl std::ops::DerefMut for Fault {
    fn deref_mut(&mut self) -> &mut FaultDetails {
        &mut self.0
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(out, "{place}: ")?;
        }
        if let Some(column) = &self.column {
            write!(out, "column {column:?}: ")?;
        }
        out.write_str(&self.message)?;
        match &self.value {
            Some(value) => write!(out, " (the value is {value})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Fault {}

impl From<crate::yson::ShapeError> for Fault {
    fn from(error: crate::yson::ShapeError) -> Self {
        Self::data(error)
    }
}

impl From<KindMismatch> for Fault {
    fn from(mismatch: KindMismatch) -> Self {
        Self::data(mismatch)
    }
}
