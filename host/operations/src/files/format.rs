//! The format of a file: the codec, and the text encoding that the host undoes for it.

use std::path::Path;

use serde::{Deserialize, Deserializer};
use ytferry_connectors::files::{Compression, Text};
use ytferry_engine::{Error, Result};
use ytferry_model::batch::{Format, Options};
use ytferry_model::yson::Node;

use crate::transforms::LoadedFormat;

/// Each format's usual extension comes first.
const EXTENSIONS: [(&str, &[&str]); 8] = [
    ("csv", &["csv"]),
    ("tsv", &["tsv", "tab"]),
    ("json", &["jsonl", "json", "ndjson"]),
    ("yson", &["yson"]),
    ("parquet", &["parquet", "pq"]),
    ("arrow", &["arrows", "arrow", "feather"]),
    ("skiff", &["skiff"]),
    ("dsv", &["dsv", "tskv"]),
];
/// The built-in formats whose files may start with a byte order mark.
const TEXT_FORMATS: [&str; 6] = ["csv", "tsv", "json", "yson", "dsv", "schemaful_dsv"];

/// A format as the user writes it, with `encoding` among its options.
#[derive(Debug, Clone, PartialEq)]
pub struct FileFormat(pub Format);

impl FileFormat {
    /// What a file's extension says, if it says anything.
    pub fn of_name(name: &str) -> Option<Self> {
        let extension = Compression::of_name(name).1.rsplit_once('.')?.1.to_ascii_lowercase();
        let (format, _) = EXTENSIONS.iter().find(|(_, extensions)| extensions.contains(&&*extension))?;
        let mut options = Options::default();
        if matches!(&*extension, "arrow" | "feather") {
            options.0.insert("file", true);
        }
        Some(Self(Format { name: (*format).into(), options }))
    }

    /// Without its dot.
    pub fn extension(&self) -> &'static str {
        EXTENSIONS.iter().find(|(format, _)| *format == self.0.name).map_or("dat", |(_, extensions)| extensions[0])
    }

    /// `directory` is what the path of a component is relative to.
    pub async fn load(&self, directory: &Path) -> Result<(LoadedFormat, Text)> {
        let mut format = self.0.clone();
        let is_text = TEXT_FORMATS.contains(&&*format.name);
        let encoding = format.options.0.remove("encoding");
        let loaded = LoadedFormat::load(format, directory).await?;
        let is_binary = loaded.description().random_access || !is_text && loaded.is_built_in();
        let text = match encoding.as_ref().map(Node::as_str) {
            Some(_) if is_binary => return Err(Error::spec(format!("{} has no `encoding`", self.0.name))),
            Some(label) => Text::named(label.unwrap_or_default())?,
            None if is_text => Text::UTF_8,
            None => Text::Binary,
        };
        Ok((loaded, text))
    }
}

impl std::str::FromStr for FileFormat {
    type Err = Error;

    /// The name needs no quotes, though it may be a path.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let (options, name) = text.split_at(text.rfind('>').filter(|_| text.starts_with('<')).map_or(0, |end| end + 1));
        let spelled =
            if name.contains('"') { text.to_owned() } else { format!("{options}{}", Node::from(name.trim())) };
        Format::parse(&spelled).map(Self).map_err(Error::spec)
    }
}

impl std::fmt::Display for FileFormat {
    /// As it is typed.
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let spelled = |(key, value): (_, &Node)| match value.as_str() {
            Some(word) if word.bytes().all(|byte| byte.is_ascii_lowercase()) && !word.is_empty() => {
                format!("{key}={word}")
            }
            _ => format!("{key}={value}"),
        };
        let options: Vec<_> = self.0.options.0.iter().map(spelled).collect();
        if !options.is_empty() {
            write!(out, "<{}>", options.join(";"))?;
        }
        out.write_str(&self.0.name)
    }
}

impl<'de> Deserialize<'de> for FileFormat {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        match node.as_str() {
            Some(quoted) if quoted.starts_with('<') => quoted.parse().map_err(serde::de::Error::custom),
            _ => Format::from_node(&node).map(Self).map_err(serde::de::Error::custom),
        }
    }
}
