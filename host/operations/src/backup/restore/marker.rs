//! The note by which ytferry and ytclone know a node that they restored, and that nobody has changed since.
//!
//! It names the node's revision, which is known only after the commit. So a node is committed with a provisional
//! note that names its sizes or its value instead, and a run that is killed just then leaves no stranger behind.

use ytferry_archive::{canonical, sha256};
use ytferry_connectors::cypress::{NodeInfo, NodeKind};
use ytferry_engine::{Error, Result};
use ytferry_model::map;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::Client;

use crate::backup::attributes::{self, MARKER};

#[derive(Debug, PartialEq, Eq)]
pub enum Standing {
    /// No restore wrote it.
    Foreign,
    Changed,
    Untouched {
        fingerprint: String,
        provisional: bool,
    },
}

impl Standing {
    /// Without `overwrite`, only a restore's own work is replaced. `what` is what `overwrite` would replace.
    pub fn check_replaceable(&self, existing: &NodeInfo, what: &str) -> Result<()> {
        let fault = match self {
            Self::Untouched { .. } => return Ok(()),
            Self::Foreign => "was not written by a restore",
            Self::Changed => "has changed since it was restored",
        };
        Err(Error::failed(format!("the {} {} {fault}", existing.kind, existing.path))
            .with_hint(format!("restore to another path, or set `overwrite = %true` to replace {what}")))
    }
}

/// `user` holds the node's user attributes.
pub fn standing(node: &NodeInfo, user: &Map) -> Standing {
    let Some(marker) = node.attributes.get(MARKER) else { return Standing::Foreign };
    let text = |key| marker.get(key).and_then(Node::as_str);
    let (fingerprint, provisional) = (text("fingerprint"), text("ytferry_fingerprint"));
    let holds = if provisional.is_some() {
        marker.get("content") == Some(&node.content_measures().into())
            && text("user_attributes_hash") == Some(&hash(user.clone()))
    } else {
        let revision = marker.get("content_revision").and_then(Node::as_u64);
        text("attributes_hash") == Some(&hash(attributes::of_node(node, user.clone())))
            && (node.kind == NodeKind::Directory || revision == Some(node.number("content_revision")))
    };
    match fingerprint.or(provisional) {
        _ if text("node_id") != Some(&node.id) => Standing::Foreign,
        Some(found) if holds => {
            Standing::Untouched { fingerprint: found.to_owned(), provisional: provisional.is_some() }
        }
        _ => Standing::Changed,
    }
}

/// Whether a restore of `fingerprint` made this dynamic table, whose note stays provisional.
pub fn is_from(table: &NodeInfo, fingerprint: &str) -> bool {
    table.attributes.get(MARKER).and_then(|marker| marker.get("ytferry_fingerprint")?.as_str()) == Some(fingerprint)
}

/// The sink adds `node_id` and `content`.
pub fn provisional(fingerprint: &str, user: &Map) -> Map {
    map! { "ytferry_fingerprint" => fingerprint, "user_attributes_hash" => hash(user.clone()) }
}

pub fn provisional_for_value(fingerprint: &str, user: &Map, value: &Node) -> Map {
    let mut marker = provisional(fingerprint, user);
    marker.insert("value_hash", sha256(canonical(value.clone())));
    marker
}

/// As [`standing`], for any node: a document's provisional note is checked against its value.
pub async fn standing_by_value(client: &Client, node: &NodeInfo, user: &Map) -> Result<Standing> {
    let marker = node.attributes.get(MARKER).filter(|marker| marker.get("value_hash").is_some());
    let Some(fingerprint) = marker.and_then(|marker| marker.get("ytferry_fingerprint")?.as_str()) else {
        return Ok(standing(node, user));
    };
    let holds = marker == Some(&provisional_for_value(fingerprint, user, &node.value(client).await?).into());
    Ok(if holds {
        Standing::Untouched { fingerprint: fingerprint.to_owned(), provisional: true }
    } else {
        Standing::Changed
    })
}

pub fn confirmed(node: &NodeInfo, user: &Map, fingerprint: &str) -> Map {
    map! {
        "fingerprint" => fingerprint,
        "node_id" => node.id.as_str(),
        "content_revision" => node.number("content_revision"),
        "attributes_hash" => hash(attributes::of_node(node, user.clone())),
    }
}

fn hash(attributes: Map) -> String {
    sha256(canonical(attributes))
}
