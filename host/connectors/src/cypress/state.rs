//! What a destination node remembers of the runs that wrote it.

use serde::{Deserialize, Serialize};
use ytferry_archive::{canonical, sha256};
use ytferry_engine::{Error, Result};
use ytferry_model::yson::{self, Node};
use ytferry_yt::Client;

use super::NodeInfo;

pub const STATE_ATTRIBUTE: &str = "ytferry_state";
const VERSION: i64 = 1;
const REMEMBERED_APPENDS: usize = 100;

/// A hash of `description` that does not depend on the order of its keys.
pub fn fingerprint(description: impl Into<Node>) -> String {
    sha256(canonical(description))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct State {
    version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    copy: Option<Stamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    appends: Vec<Append>,
}

/// Ties a source's fingerprint to one version of one node, so that any later write, or a copy of the attribute to
/// another node, voids it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Stamp {
    fingerprint: String,
    node_id: String,
    content_revision: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Append {
    fingerprint: String,
    /// The node's length and last chunk right after the append. Only a rewrite takes that chunk away.
    length: u64,
    chunk_id: Node,
}

impl Stamp {
    fn new(node: &NodeInfo, fingerprint: &str) -> Self {
        let content_revision = node.number("content_revision");
        Self { fingerprint: fingerprint.to_owned(), node_id: node.id.clone(), content_revision }
    }
}

impl State {
    const EMPTY: Self = Self { version: VERSION, copy: None, appends: Vec::new() };

    pub fn of(node: &NodeInfo) -> Result<Self> {
        let Some(stored) = node.attributes.get(STATE_ATTRIBUTE) else { return Ok(Self::EMPTY) };
        let state = yson::from_node(stored).ok().filter(|state: &Self| state.version == VERSION);
        state.ok_or_else(|| unreadable(node, STATE_ATTRIBUTE))
    }

    /// Whether `node` is an untouched copy of the source that has this `fingerprint`.
    pub fn is_copy_of(node: &NodeInfo, fingerprint: &str) -> Result<bool> {
        Ok(Self::of(node)?.copy == Some(Stamp::new(node, fingerprint)))
    }

    /// The attribute's value that makes [`State::is_copy_of`] true.
    pub fn copy_of(node: &NodeInfo, fingerprint: &str) -> Result<Node> {
        Ok(yson::to_node(&Self { copy: Some(Stamp::new(node, fingerprint)), ..Self::EMPTY })?)
    }

    /// Whether `node` still holds an append with this `fingerprint`.
    pub async fn has_append(client: &Client, node: &NodeInfo, fingerprint: &str) -> Result<bool> {
        let appends = Self::of(node)?.appends;
        let Some(append) = appends.iter().rfind(|append| append.fingerprint == fingerprint) else { return Ok(false) };
        if node.length()? < append.length {
            return Ok(false);
        }
        if chunk_ids(client, node).await?.contains(&append.chunk_id) {
            return Ok(true);
        }
        let doubt =
            "this data was appended before, but the chunks have been rewritten since, so it may or may not be there";
        Err(Error::failed(doubt)
            .context(&node.path)
            .with_hint("if it is not, `skip_unchanged = %false` appends it again"))
    }

    /// Call this in the transaction that made the append, with `node` as it is there.
    pub async fn record_append(client: &Client, node: &NodeInfo, fingerprint: &str) -> Result<()> {
        let Some(chunk_id) = chunk_ids(client, node).await?.pop() else { return Ok(()) };
        let mut appends = Self::of(node)?.appends;
        appends.push(Append { fingerprint: fingerprint.to_owned(), length: node.length()?, chunk_id });
        appends.drain(..appends.len().saturating_sub(REMEMBERED_APPENDS));
        client.set(&node.address().attribute(STATE_ATTRIBUTE), yson::to_node(&Self { appends, ..Self::EMPTY })?).await
    }
}

pub(super) fn unreadable(node: &NodeInfo, attribute: &str) -> Error {
    Error::failed(format!("{} is damaged, or was written by a newer ytferry", node.path.attribute(attribute)))
        .with_hint("upgrade ytferry, or remove that attribute")
}

async fn chunk_ids(client: &Client, node: &NodeInfo) -> Result<Vec<Node>> {
    Ok(client.get(&node.address().attribute("chunk_ids")).await?.into_list().unwrap_or_default())
}
