//! The keys of an archive.
//!
//! ytclone gives meaning to the names `@manifest.json`, `@attributes.yson`, `@generations` and `@data` at any depth,
//! and ignores every other key. What is ours therefore lies under `@ytferry` and uses none of those.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use ytferry_model::{BString, ByteSlice};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub const PRIVATE: &str = "@ytferry";
/// At the root of an export: who is writing there, and which runs left unfinished work.
pub const WRITER: &str = "@ytferry/writer.json";
/// At the prefix of an archive whose rows went through transforms.
pub const TRANSFORMED: &str = "@ytferry/transformed.json";
pub const HISTORY: &str = "@ytferry/history/";
pub(crate) const DELETED: &str = "@ytferry/deleted/";
pub(crate) const RUNS: &str = "@ytferry/runs/";

/// A node's name as one step of a key.
pub fn encode(name: &[u8]) -> String {
    match name {
        b"." | b".." => "%2E".repeat(name.len()),
        _ => percent_encode(name, ESCAPED).to_string(),
    }
}

/// `None` for any spelling but that of [`encode`].
pub fn decode(step: &str) -> Option<BString> {
    let name: Vec<u8> = percent_decode_str(step).collect();
    (!name.is_empty() && encode(&name) == step).then(|| name.into())
}

/// The key of the node with these names above it, below an archive's prefix.
pub fn encode_path<'a>(names: impl IntoIterator<Item = &'a BString>) -> String {
    names.into_iter().map(|name| encode(name)).collect::<Vec<_>>().join("/")
}

/// Says that the node was missing from the source at `time`.
pub fn deletion(time: i64) -> String {
    format!("{DELETED}{time}.json")
}

/// Says that the export of this subtree that began at `time` was complete.
pub fn run(time: i64) -> String {
    format!("{RUNS}{time}.json")
}

/// Where a node's manifest and objects lie.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Where ytclone looks.
    Shared,
    /// Out of ytclone's sight, for links and for names that would make its restore fail.
    Private,
}

impl Layout {
    pub fn for_names<'a>(names: impl IntoIterator<Item = &'a BString>) -> Self {
        let accepted = |name: &BString| {
            name.is_utf8() && name.find_byteset(br"/\[]{}<>&*@").is_none() && !matches!(&name[..], b"." | b"..")
        };
        if names.into_iter().all(accepted) { Self::Shared } else { Self::Private }
    }

    pub const fn manifest(self) -> &'static str {
        match self {
            Self::Shared => "@manifest.json",
            Self::Private => "@ytferry/manifest.json",
        }
    }

    pub fn attributes(self, generation: &Generation, encrypted: bool) -> String {
        let suffix = if encrypted { ".enc" } else { "" };
        match self {
            Self::Shared => format!("@generations/{generation}/@attributes.yson{suffix}"),
            Self::Private => generation.private(&format!("attributes.yson{suffix}")),
        }
    }

    pub fn part(self, generation: &Generation, index: u64, extension: &str, encrypted: bool) -> String {
        let name = format!("part-{index:06}.{extension}.zst{}", if encrypted { ".enc" } else { "" });
        match self {
            Self::Shared => format!("@generations/{generation}/@data/{name}"),
            Self::Private => generation.private(&name),
        }
    }
}

/// Names one immutable copy of a node: 32 hexadecimal digits.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Generation(String);

impl Generation {
    /// Ours are the id of the run that began them, then digits of the fingerprint. So a run that takes over can tell
    /// from a listing whose a generation is, and whether it holds the same content.
    pub fn begun_by(run: &str, fingerprint: &str) -> Self {
        Self(run.chars().chain(fingerprint.chars()).take(32).collect())
    }

    pub fn is_by(&self, run: &str) -> bool {
        run.len() == 16 && self.0.starts_with(run)
    }

    /// The generation to which an object belongs, from its name within the node.
    pub fn of(name: &str) -> Option<Self> {
        let rest = name.strip_prefix("@generations/").or_else(|| name.strip_prefix("@ytferry/generations/"))?;
        rest.split_once('/')?.0.to_owned().try_into().ok()
    }

    /// Describes a stored part until the manifest does.
    pub fn receipt(&self, index: u64) -> String {
        self.private(&format!("receipt-{index:06}.json"))
    }

    /// Holds our extension for a manifest that ytclone wrote.
    pub(crate) fn annex(&self) -> String {
        self.private("annex.json")
    }

    fn private(&self, name: &str) -> String {
        format!("@ytferry/generations/{self}/{name}")
    }
}

impl TryFrom<String> for Generation {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if is_hex(&text, 32) { Ok(Self(text)) } else { Err("a generation is 32 hexadecimal digits") }
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
