//! The hash by which ytferry and ytclone both tell that a node is already archived.

use serde_json::json;
use sha2::{Digest, Sha256};
use ytferry_model::yson::{Format, Node};

use crate::manifest::FORMAT;
use crate::{Encryption, Kind, TableFormat, json};

/// The settings of an export that shape what it stores.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The proxy as the user spelled it, without final slashes.
    pub cluster: String,
    pub compression_level: i32,
    /// About how many bytes of the source go into one part.
    pub part_size: u64,
    pub encryption: Option<Encryption>,
    /// The digest of the transforms, if there are any.
    pub transforms: Option<String>,
}

/// One state of one node.
#[derive(Debug, Clone, Copy)]
pub struct Identity<'a> {
    pub kind: Kind,
    pub node_id: &'a str,
    pub content_revision: u64,
    /// Of the attributes object, unencrypted.
    pub attributes_sha256: &'a str,
    pub table_format: Option<&'a TableFormat>,
}

impl Settings {
    pub fn fingerprint(&self, node: Identity<'_>) -> String {
        let mut fields = json!({
            "format": FORMAT,
            "encoding": node.kind.encoding(node.table_format),
            "cluster": self.cluster,
            "kind": node.kind,
            "node_id": node.node_id,
            "content_revision": (node.kind != Kind::MapNode).then_some(node.content_revision),
            "attributes": node.attributes_sha256,
            "compression_level": self.compression_level,
            "part_size": self.part_size,
        });
        if node.kind == Kind::Table {
            fields["table_format"] = json!(node.table_format.cloned().unwrap_or_else(TableFormat::yson));
            fields["table_compression"] = "yt-zstd-passthrough".into();
        }
        if let Some(encryption) = &self.encryption {
            fields["encryption"] = json!(encryption);
        }
        if let Some(transforms) = &self.transforms {
            fields["ytferry_transforms"] = json!(transforms);
        }
        sha256(json::compact(fields))
    }
}

/// Binary YSON with sorted keys, which ytclone compares byte for byte.
pub fn canonical(value: impl Into<Node>) -> Vec<u8> {
    let mut value = value.into();
    value.sort_keys();
    value.to_bytes(Format::Binary)
}

/// In lower-case hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
