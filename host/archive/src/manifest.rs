//! The record that makes a generation a node's current copy.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ytferry_engine::{Error, Result};

use crate::names::is_hex;
use crate::{EXTENSION_VERSION, Generation, Layout, RowFormat, TableFormat, json, sha256};

pub(crate) const FORMAT: &str = "yt-s3-v2";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Table,
    File,
    Document,
    MapNode,
    /// Only in the private layout.
    Link,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub kind: Kind,
    pub generation: Generation,
    pub fingerprint: String,
    pub source: Origin,
    pub attributes: ObjectRef,
    pub parts: Vec<Part>,
    #[serde(default)]
    pub row_count: u64,
    /// The length of a file or a document; for a table, only a hint.
    #[serde(default)]
    pub data_size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table_format: Option<TableFormat>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The proxy, as the user spelled it.
    pub cluster: String,
    pub path: String,
    pub node_id: String,
    pub content_revision: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attribute_revision: Option<u64>,
    /// `source` is the one place in a manifest where ytclone tolerates a key of ours.
    #[serde(default, rename = "ytferry", skip_serializing_if = "Option::is_none")]
    pub extension: Option<Extension>,
}

/// What ytferry records beyond ytclone. Times are milliseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Extension {
    pub version: u32,
    /// When the snapshot was taken.
    pub time: i64,
    /// The time of the node's first version, even if that has been pruned.
    pub since: i64,
    /// See [`Manifest::checksum`].
    pub checksum: String,
    /// Text YSON: the attributes that a restore applies only on request, such as `acl`.
    pub placement: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weak_schema: bool,
    /// The digest of the transforms of the export, if it had any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transforms: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_target: Option<String>,
    /// Text YSON: the settings of a table that was dynamic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tablets: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObjectRef {
    /// Recorded for ytclone. We derive keys from the node's place, so that an archive can be moved.
    pub key: String,
    pub size: u64,
    pub sha256: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plaintext_size: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plaintext_sha256: Option<String>,
}

/// Rows of a table, or bytes of anything else.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub object: ObjectRef,
    pub start: u64,
    pub stop: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Encryption {
    pub format: String,
    pub iterations: u32,
    pub key_id: String,
}

impl Kind {
    /// The node's type in Cypress.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::File => "file",
            Self::Document => "document",
            Self::MapNode => "map_node",
            Self::Link => "link",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Table, Self::File, Self::Document, Self::MapNode, Self::Link]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    pub(crate) fn encoding(self, format: Option<&TableFormat>) -> Value {
        let skiff = format.is_some_and(|format| format.name == RowFormat::Skiff);
        let tables = if skiff { "skiff" } else { "binary_yson_list_fragment" };
        let mut encoding = json!({ "compression": "zstd", "files": "bytes", "tables": tables });
        if self == Self::Document {
            encoding["documents"] = "binary_yson_node".into();
        }
        encoding
    }
}

impl ObjectRef {
    /// The hash of the content before any encryption.
    pub fn content_sha256(&self) -> &str {
        self.plaintext_sha256.as_ref().unwrap_or(&self.sha256)
    }
}

impl Manifest {
    /// Accepts only a manifest that is whole and consistent.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let damaged = |reason: &dyn std::fmt::Display| Error::failed(format!("the manifest is damaged: {reason}"));
        let mut fields: serde_json::Map<_, _> = serde_json::from_slice(bytes).map_err(|error| damaged(&error))?;
        let (format, encoding) = (fields.remove("format").unwrap_or_default(), fields.remove("encoding"));
        if format != FORMAT {
            return Err(unsupported_format(format.as_str().unwrap_or("unknown")));
        }
        let manifest = Self::deserialize(Value::Object(fields)).map_err(|error| damaged(&error))?;
        if manifest.source.extension.as_ref().is_some_and(|extension| extension.version != EXTENSION_VERSION) {
            return Err(Error::failed("a newer ytferry wrote the manifest").with_hint("upgrade ytferry"));
        }
        if encoding != Some(manifest.kind.encoding(manifest.table_format.as_ref())) {
            return Err(damaged(&"its `encoding` is not that of its kind"));
        }
        manifest.fault().map_or(Ok(manifest), |fault| Err(damaged(&fault)))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut fields = json!(self);
        fields["format"] = FORMAT.into();
        fields["encoding"] = self.kind.encoding(self.table_format.as_ref());
        json::indented(fields)
    }

    pub fn layout(&self) -> Layout {
        if self.attributes.key.contains("@ytferry/generations/") { Layout::Private } else { Layout::Shared }
    }

    /// Older archives record none, and hold YSON.
    pub fn row_format(&self) -> TableFormat {
        self.table_format.clone().unwrap_or_else(TableFormat::yson)
    }

    pub fn attributes_name(&self) -> String {
        self.layout().attributes(&self.generation, self.encryption.is_some())
    }

    pub fn part_name(&self, index: u64) -> String {
        let extension = match self.kind {
            Kind::File => "bin",
            _ => self.table_format.as_ref().map_or(RowFormat::Yson, |format| format.name).name(),
        };
        self.layout().part(&self.generation, index, extension, self.encryption.is_some())
    }

    /// Every object, with its name within the node.
    pub fn objects(&self) -> impl Iterator<Item = (String, &ObjectRef)> {
        let parts = (0..).zip(&self.parts).map(|(index, part)| (self.part_name(index), &part.object));
        std::iter::once((self.attributes_name(), &self.attributes)).chain(parts)
    }

    /// Covers the manifest and `extension`, but for the objects' keys, which change when an archive is relocated.
    pub fn checksum(&self, extension: &Extension) -> String {
        let mut covered = self.clone();
        covered.source.extension = Some(Extension { checksum: String::new(), ..extension.clone() });
        covered.attributes.key.clear();
        covered.parts.iter_mut().for_each(|part| part.object.key.clear());
        sha256(json::compact(json!(covered)))
    }

    fn fault(&self) -> Option<&'static str> {
        let folder = self.attributes.key.strip_suffix(&self.attributes_name());
        let stays_inside =
            |(name, object): (String, &ObjectRef)| folder.is_some() && object.key.strip_suffix(&name) == folder;
        let is_hashed = |(_, object): (String, &ObjectRef)| {
            let plaintext = [object.plaintext_size.is_some(), object.plaintext_sha256.is_some()];
            is_hex(&object.sha256, 64) && plaintext == [self.encryption.is_some(); 2]
        };
        let end =
            self.parts.iter().try_fold(0, |end, part| (part.start == end && part.stop > end).then_some(part.stop));
        let (length, part_count_fits) = match self.kind {
            Kind::Table => (self.row_count, true),
            Kind::File => (self.data_size, true),
            Kind::Document => (self.data_size, self.parts.len() == 1),
            Kind::MapNode | Kind::Link => (0, true),
        };
        let extension = self.source.extension.as_ref();
        let checks = [
            (self.objects().all(stays_inside), "it names an object outside its own generation"),
            (self.objects().all(is_hashed) && is_hex(&self.fingerprint, 64), "a hash is missing or malformed"),
            (end == Some(length) && part_count_fits, "its parts do not cover the node"),
            (
                self.table_format.as_ref().is_none_or(|format| self.kind == Kind::Table && format.is_valid()),
                "its `table_format` is not a known one",
            ),
            (
                (self.kind == Kind::Link) == extension.is_some_and(|extension| extension.link_target.is_some()),
                "only a link has a target, and every link has one",
            ),
            (
                extension.is_none_or(|extension| extension.checksum == self.checksum(extension)),
                "its checksum does not match",
            ),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, fault)| fault)
    }
}

pub(crate) fn unsupported_format(format: &str) -> Error {
    Error::failed(format!("the archive's format is {format}, and only {FORMAT} is supported"))
        .with_hint("restore it with the ytclone that wrote it, or export the source again to a new prefix")
}
