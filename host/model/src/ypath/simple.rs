use std::fmt::{self, Write};

use bstr::{BString, ByteSlice};

use super::PathError;
use crate::yson::Node;

const SPECIAL: &[u8] = b"\\/@&*[{";

/// A path with its escapes, as the API takes it. Build it with [`Path::child`], so that names stay names.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Path(String);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Root {
    Cypress,
    Object(String),
}

/// One step of a path, with escapes undone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// `/name`
    Child(BString),
    /// `/@name`; the name is empty for `/@`, which is all attributes.
    Attribute(BString),
    /// `&`: the link itself rather than its target.
    NoFollow,
    /// `/*`
    AllChildren,
}

impl Path {
    /// Takes text that is already escaped. [`Path::steps`] checks it.
    pub fn new(escaped: impl Into<String>) -> Self {
        Self(escaped.into())
    }

    /// As [`Path::new`], for text in which bytes that are not UTF-8 may stand unescaped.
    pub fn from_bytes(escaped: &[u8]) -> Self {
        let mut path = String::with_capacity(escaped.len());
        for chunk in escaped.utf8_chunks() {
            path.push_str(chunk.valid());
            chunk.invalid().iter().for_each(|byte| push_hex(&mut path, *byte));
        }
        Self(path)
    }

    pub fn root() -> Self {
        Self::new("/")
    }

    pub fn object(id: &str) -> Self {
        Self(format!("#{id}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[must_use]
    pub fn child(&self, name: impl AsRef<[u8]>) -> Self {
        self.with_name("/", name.as_ref())
    }

    #[must_use]
    pub fn attribute(&self, name: impl AsRef<[u8]>) -> Self {
        self.with_name("/@", name.as_ref())
    }

    /// The map of all attributes.
    #[must_use]
    pub fn attributes(&self) -> Self {
        self.attribute("")
    }

    /// Addresses a link itself rather than its target.
    #[must_use]
    pub fn no_follow(&self) -> Self {
        Self(format!("{}&", self.0))
    }

    fn with_name(&self, separator: &str, name: &[u8]) -> Self {
        let mut path = self.0.clone() + separator;
        for chunk in name.utf8_chunks() {
            for character in chunk.valid().chars() {
                match u8::try_from(character) {
                    Ok(byte) if SPECIAL.contains(&byte) => path.extend(['\\', character]),
                    Ok(byte) if byte.is_ascii_control() => push_hex(&mut path, byte),
                    _ => path.push(character),
                }
            }
            chunk.invalid().iter().for_each(|byte| push_hex(&mut path, *byte));
        }
        Self(path)
    }

    /// The parent and the last name, if the path ends in a child's name.
    pub fn split_last(&self) -> Option<(Self, BString)> {
        let (root, mut steps) = self.steps().ok()?;
        let Step::Child(name) = steps.pop()? else { return None };
        Some((Self::from_steps(&root, &steps), name))
    }

    /// Where this path leads once `from` has moved to `to`, if it is `from` or lies below it.
    pub fn moved(&self, from: &Self, to: &Self) -> Option<Self> {
        let ((root, steps), (from_root, from_steps), (to_root, to_steps)) =
            (self.steps().ok()?, from.steps().ok()?, to.steps().ok()?);
        let below = steps.strip_prefix(&from_steps[..]).filter(|_| root == from_root)?;
        Some(Self::from_steps(&to_root, &[&to_steps[..], below].concat()))
    }

    pub fn from_steps(root: &Root, steps: &[Step]) -> Self {
        let start = match root {
            Root::Cypress => Self::root(),
            Root::Object(id) => Self::object(id),
        };
        steps.iter().fold(start, |path, step| match step {
            Step::Child(name) => path.child(name),
            Step::Attribute(name) => path.attribute(name),
            Step::NoFollow => path.no_follow(),
            Step::AllChildren => Self(path.0 + "/*"),
        })
    }

    pub fn steps(&self) -> Result<(Root, Vec<Step>), PathError> {
        let text = self.0.as_bytes();
        let fail = |reason: &str| PathError::new(text, reason);
        let (root, mut rest) = match text.split_first() {
            Some((b'/', rest)) if rest.is_empty() || rest[0] == b'/' || rest[0] == b'&' => (Root::Cypress, rest),
            Some((b'#', rest)) => {
                let (id, rest) = rest.split_at(rest.find_byteset(b"/&").unwrap_or(rest.len()));
                (Root::Object(id.to_str_lossy().into_owned()), rest)
            }
            _ => return Err(fail("a path starts with `//`, as in //home/table")),
        };
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let (step, after) = match rest {
                [b'&', after @ ..] => (Step::NoFollow, after),
                [b'/', b'*', after @ ..] => (Step::AllChildren, after),
                [b'/', b'@', after @ ..] => {
                    let (name, after) = read_name(after).map_err(fail)?;
                    (Step::Attribute(name), after)
                }
                [b'/', after @ ..] => match read_name(after).map_err(fail)? {
                    (name, []) if name.is_empty() => return Err(fail("a path cannot end with `/`")),
                    (name, _) if name.is_empty() => return Err(fail("a name is empty")),
                    (name, after) => (Step::Child(name), after),
                },
                _ => return Err(fail("each of \\ / @ & * [ { in a name needs a backslash before it")),
            };
            steps.push(step);
            rest = after;
        }
        Ok((root, steps))
    }
}

fn push_hex(path: &mut String, byte: u8) {
    let _ = write!(path, "\\x{byte:02x}");
}

/// Reads up to the first unescaped special byte, and gives the name and what follows it.
pub(super) fn read_name(mut rest: &[u8]) -> Result<(BString, &[u8]), &'static str> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).ok_or("`\\x` needs two hexadecimal digits");
    let mut name = BString::default();
    loop {
        let (byte, after) = match rest {
            [b'\\', b'x', high, low, after @ ..] => ((digit(high)? << 4 | digit(low)?) as u8, after),
            [b'\\', escaped, after @ ..] if SPECIAL.contains(escaped) => (*escaped, after),
            [b'\\', ..] => return Err("a backslash must stand before one of \\ / @ & * [ { or xHH"),
            [byte, after @ ..] if !SPECIAL.contains(byte) => (*byte, after),
            _ => return Ok((name, rest)),
        };
        name.push(byte);
        rest = after;
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<&str> for Path {
    fn from(escaped: &str) -> Self {
        Self::new(escaped)
    }
}

impl From<&Path> for Node {
    fn from(path: &Path) -> Self {
        path.as_str().into()
    }
}
