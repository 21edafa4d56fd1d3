//! What the host and its plugins hand each other besides batches. `wit/plugin.wit` documents every field.

use super::{Batch, Column, Fault, Strings};
use crate::schema::Type;

/// One format or transform that a plugin offers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    pub name: String,
    pub summary: String,
    /// Each option's name and what it does.
    pub options: Vec<(String, String)>,
    /// The format's decoder reads its [`Input`] at offsets and is pushed no bytes.
    pub random_access: bool,
}

impl Description {
    pub fn new(name: &str, summary: &str) -> Self {
        Self { name: name.into(), summary: summary.into(), ..Self::default() }
    }

    pub fn option(mut self, name: &str, summary: &str) -> Self {
        self.options.push((name.into(), summary.into()));
        self
    }

    pub fn random_access(self) -> Self {
        Self { random_access: true, ..self }
    }
}

/// Bytes that a codec may read at any offset.
pub trait Input: Send + Sync {
    fn size(&self) -> u64;

    /// False if this is only the head of a stream, which may then end in the middle of a row.
    fn is_complete(&self) -> bool {
        true
    }

    /// Returns fewer bytes than asked only at the end.
    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Fault>;
}

impl Input for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Fault> {
        let rest = &self[offset.min(self.size()) as usize..];
        Ok(rest[..length.min(rest.len())].to_vec())
    }
}

/// The first bytes of a longer stream.
pub struct Head(pub Vec<u8>);

impl Input for Head {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn is_complete(&self) -> bool {
        false
    }

    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Fault> {
        self.0.read(offset, length)
    }
}

/// A stretch of the input that can be decoded alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    pub start: u64,
    pub end: u64,
    /// Whatever the decoder needs to start there, such as a header row.
    pub context: Vec<u8>,
}

/// A record that a decoder stepped over. Its fault's `row` is the number of rows before it in the batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject {
    pub fault: Fault,
    /// The record as it stood in the input.
    pub raw: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decoded {
    pub batch: Batch,
    pub rejects: Vec<Reject>,
}

impl From<Batch> for Decoded {
    fn from(batch: Batch) -> Self {
        Self { batch, rejects: Vec::new() }
    }
}

/// What a transform reads and how it changes the schema. The edits apply in the order of these fields.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// The only columns that the transform is given. One that a non-strict schema leaves undeclared arrives as YSON.
    pub reads: Vec<String>,
    /// The columns it returns. Each replaces the column of its name, or is added at the end.
    pub writes: Vec<(String, Type)>,
    pub drops: Vec<String>,
    /// Old and new names.
    pub renames: Vec<(String, String)>,
    /// If given, only these columns remain, in this order.
    pub selects: Option<Vec<String>>,
    /// An input row may give several output rows.
    pub multiplies: bool,
    /// Every output row gets the name of the table that it belongs in.
    pub labels: bool,
}

impl Plan {
    /// Finds a column by name among those that a transform is given.
    pub fn input<'a>(&self, columns: &'a [Column], name: &str) -> Result<&'a Column, Fault> {
        let column = self.reads.iter().zip(columns).find(|(read, _)| *read == name).map(|(_, column)| column);
        column.ok_or_else(|| {
            Fault::data("a transform is given only the columns that it declares in `reads`").in_column(name)
        })
    }
}

/// A transform's answer to one batch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Transformed {
    /// The input row that each output row comes from, ascending. `None`: every input row gives one output row.
    pub origins: Option<Vec<u32>>,
    /// The plan's `writes`, with a cell for each output row.
    pub columns: Vec<Column>,
    pub labels: Option<Strings>,
    /// Bad rows, each with its input `row`. The host discards whatever else is returned for them.
    pub faults: Vec<Fault>,
}
