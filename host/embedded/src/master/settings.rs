//! Writing attributes, and the rules for the system ones that can be set.

use ytferry_model::schema::Schema;
use ytferry_model::yson::{Format, Map, Node, Value, from_node};
use ytferry_model::{BStr, ByteSlice};

use super::attributes::is_computed;
use super::{Actor, Content, Master, NodeType, Permission, Scope};
use crate::error::{Result, bail, error};
use crate::fields::{count, instant, parse_instant};
use crate::guid::Guid;
use crate::tablets::{self, TabletState};

const MAX_ATTRIBUTE_BYTES: usize = 16 << 20;
const MAX_VALUE_DEPTH: usize = 128;

const OF_EVERY_NODE: &[&str] = &["account", "expiration_time", "expiration_timeout", "annotation", "opaque"];
/// Each with a table's default and a file's. A directory may hold them too, for the nodes created below it.
const OF_STORAGE: &[(&str, &str, Option<&str>)] = &[
    ("compression_codec", "lz4", Some("none")),
    ("erasure_codec", "none", Some("none")),
    ("primary_medium", "default", Some("default")),
    ("replication_factor", "3", Some("3")),
    ("optimize_for", "lookup", None),
    ("tablet_cell_bundle", "default", None),
    ("atomicity", "full", None),
    ("commit_ordering", "weak", None),
    ("in_memory_mode", "none", None),
    ("enable_dynamic_store_read", "%false", None),
    ("chunk_merger_mode", "none", None),
    ("tablet_balancer_config", "{}", None),
    ("mount_config", "{}", None),
];
/// The numbers that tablets take from their table when it is mounted.
#[rustfmt::skip]
const OF_TABLETS: &[&str] = &[
    "min_data_versions", "max_data_versions", "min_data_ttl", "max_data_ttl", "auto_compaction_period",
    "forced_compaction_revision", "dynamic_store_auto_flush_period", "max_unversioned_block_size",
];
const ERASURE_CODECS: &[&str] = &[
    "none",
    "reed_solomon_6_3",
    "reed_solomon_3_3",
    "lrc_12_2_2",
    "isa_reed_solomon_6_3",
    "isa_reed_solomon_3_3",
    "isa_lrc_12_2_2",
];

/// Whether `key` is a stored system attribute of such nodes.
pub(super) fn is_setting(kind: NodeType, key: &[u8]) -> bool {
    let of_storage = |&(name, _, for_files): &(&str, &str, Option<&str>)| {
        name.as_bytes() == key
            && (matches!(kind, NodeType::Table | NodeType::MapNode) || kind == NodeType::File && for_files.is_some())
    };
    OF_EVERY_NODE.iter().any(|name| name.as_bytes() == key)
        || OF_STORAGE.iter().any(of_storage)
        || kind == NodeType::Table
            && (OF_TABLETS.iter().any(|name| name.as_bytes() == key) || key == b"merge_rows_on_flush")
        || kind == NodeType::File && matches!(key, b"executable" | b"file_name")
}

fn is_compression_codec(name: &str) -> bool {
    match name.rsplit_once('_').and_then(|(family, level)| Some((family, level.parse::<u8>().ok()?))) {
        Some(leveled) => matches!(
            leveled,
            ("zstd", 1..=21) | ("zstd_fast", 1..=7) | ("brotli", 1..=11) | ("zlib" | "bzip2", 1..=9) | ("lzma", 0..=9)
        ),
        None => matches!(name, "none" | "snappy" | "lz4" | "lz4_high_compression"),
    }
}

/// Refuses a value that is nested too deeply for Cypress.
pub(crate) fn check_value(value: &Node) -> Result<()> {
    fn depth(node: &Node) -> usize {
        let deepest = |map: &Map| 1 + map.iter().map(|(_, value)| depth(value)).max().unwrap_or(0);
        let own = match &node.value {
            Value::List(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Map(map) => deepest(map),
            _ => 0,
        };
        if node.attributes().is_empty() { own } else { own.max(deepest(node.attributes())) }
    }
    if depth(value) > MAX_VALUE_DEPTH {
        bail!("Depth limit of {MAX_VALUE_DEPTH} exceeded while parsing YSON")
    } else {
        Ok(())
    }
}

pub(crate) fn parse_schema(node: &Node) -> Result<Schema> {
    let schema =
        Schema::from_node(node).map_err(|cause| error!(BAD_SCHEMA, "Invalid table schema").caused_by(cause))?;
    match schema.columns.iter().find(|column| matches!(column.name.first(), Some(b'$' | b'@'))) {
        Some(column) => bail!(BAD_SCHEMA, "Column name {:?} starts with a reserved prefix", column.name),
        None => Ok(schema),
    }
}

impl Master {
    /// The settings that a new child of `parent` starts with.
    pub(super) fn initial_settings(&self, kind: NodeType, parent: Guid, transaction: Option<Guid>) -> Map {
        let inherited = |key: &str| self.lineage(parent).find_map(|id| self.attribute(id, transaction, key.as_bytes()));
        let mut settings = Map::from_iter(inherited("account").map(|account| ("account", account)));
        for &(key, for_tables, for_files) in OF_STORAGE.iter().filter(|_| kind.has_chunks()) {
            if let Some(default) = if kind == NodeType::Table { Some(for_tables) } else { for_files } {
                settings.insert(key, inherited(key).or_else(|| ytferry_model::yson::parse(default).ok()));
            }
        }
        settings
    }

    /// Sets an attribute, or with `None` removes it, checking the user's permission to.
    pub fn set_attribute(&mut self, actor: Actor, id: Guid, key: &[u8], value: Option<Node>) -> Result<()> {
        let controls_access = matches!(key, b"acl" | b"inherit_acl" | b"owner");
        self.require(actor.user, id, if controls_access { Permission::Administer } else { Permission::Write })?;
        let binds_tablets = matches!(key, b"atomicity" | b"commit_ordering" | b"enable_dynamic_store_read");
        let is_sorted = |content: &Content| matches!(content, Content::Data(data) if data.schema.is_sorted());
        if key == b"commit_ordering" && is_sorted(&self.state(id, actor.transaction).content) {
            bail!("Builtin attribute \"commit_ordering\" cannot be set");
        }
        let places_chunks = matches!(key, b"account" | b"primary_medium" | b"replication_factor");
        if (binds_tablets || places_chunks || matches!(key, b"in_memory_mode" | b"tablet_cell_bundle"))
            && let Some(tablets) = self.state(id, actor.transaction).tablets()
        {
            tablets.expect_state(&[TabletState::Unmounted], &format!("change {:?}", key.as_bstr()))?;
        }
        if (controls_access || binds_tablets || places_chunks && self.node(id).kind.has_chunks())
            && self.is_in_transaction(actor.transaction)
        {
            bail!("Operation cannot be performed in transaction: setting {:?}", key.as_bstr());
        }
        if value.is_some() && matches!(key, b"expiration_time" | b"expiration_timeout") {
            let mut subtree = self.subtree(id, actor.transaction).into_iter();
            subtree.try_for_each(|id| self.require(actor.user, id, Permission::Remove))?;
        }
        self.store_attribute(actor, id, key, value)
    }

    /// Removes the attributes that a real cluster keeps inside `@mount_config`, as setting that anew does.
    pub fn clear_mount_config(&mut self, actor: Actor, id: Guid) -> Result<()> {
        let mut aliases = OF_TABLETS.iter().chain(&["merge_rows_on_flush"]);
        aliases.try_for_each(|alias| match self.attribute(id, actor.transaction, alias.as_bytes()) {
            Some(_) => self.set_attribute(actor, id, alias.as_bytes(), None),
            None => Ok(()),
        })
    }

    /// As [`Master::set_attribute`], for a node that the user is creating or has been cleared to write.
    pub fn store_attribute(&mut self, actor: Actor, id: Guid, key: &[u8], value: Option<Node>) -> Result<()> {
        let (kind, key) = (self.node(id).kind, key.as_bstr());
        value.as_ref().map_or(Ok(()), check_value)?;
        let value = match value {
            _ if key.is_empty() => bail!("Attribute key cannot be empty"),
            Some(value) if kind == NodeType::Document && key == "value" => {
                return self.set_content(id, actor.transaction, Content::Value(value));
            }
            _ if kind == NodeType::Group && key == "members" => bail!("Builtin attribute {key:?} cannot be set"),
            Some(value) if is_computed(kind, key) => return self.set_access(actor, id, key, &value),
            None if is_computed(kind, key) || key == "account" || kind.has_chunks() && is_storage(key) => {
                bail!("Builtin attribute {key:?} cannot be removed")
            }
            Some(value) if is_setting(kind, key) => Some(
                self.check_setting(actor.user, key, value)
                    .map_err(|cause| error!("Error setting builtin attribute {key:?}").caused_by(cause))?,
            ),
            Some(value) if value.to_bytes(Format::Binary).len() > MAX_ATTRIBUTE_BYTES => {
                bail!(ATTRIBUTE_TOO_LARGE, "Attribute size limit exceeded: {key:?} is over {MAX_ATTRIBUTE_BYTES} bytes")
            }
            value => value,
        };
        self.write_attribute(id, actor.transaction, key, value)
    }

    pub(super) fn write_attribute(
        &mut self,
        id: Guid,
        transaction: Option<Guid>,
        key: &BStr,
        value: Option<Node>,
    ) -> Result<()> {
        let revision = self.next_revision();
        let change = self.change(id, transaction, Scope::Attribute(key.to_owned()))?;
        change.attributes.push((key.to_owned(), value));
        change.attribute_revision = revision;
        Ok(())
    }

    fn set_access(&mut self, actor: Actor, id: Guid, key: &BStr, value: &Node) -> Result<()> {
        let mut access = self.node(id).access.clone();
        match key.as_bytes() {
            b"acl" => access.acl = self.parse_acl(value)?,
            b"inherit_acl" => access.inherit_acl = from_node(value)?,
            b"owner" => {
                access.owner = from_node(value)?;
                self.subject(&access.owner)?;
                if access.owner != actor.user && !self.is_superuser(actor.user) {
                    bail!(ACCESS_DENIED, "Access denied: can only set owner to self");
                }
            }
            _ => bail!("Builtin attribute {key:?} cannot be set"),
        }
        let revision = self.next_revision();
        let node = self.node_mut(id);
        node.access = access;
        node.trunk.state.attribute_revision = revision;
        self.trunk_changed(id);
        Ok(())
    }

    /// The value as it is stored.
    fn check_setting(&self, user: &str, key: &[u8], value: Node) -> Result<Node> {
        let name = || from_node::<&str>(&value);
        let known = match key {
            b"expiration_time" => return Ok(instant(parse_instant(&value)?)),
            b"expiration_timeout" => return Ok(count(from_node::<u64>(&value)?)),
            b"account" => return self.require_account(user, name()?).map(|()| value.clone()),
            b"compression_codec" => is_compression_codec(name()?),
            b"erasure_codec" => ERASURE_CODECS.contains(&name()?),
            b"optimize_for" => matches!(name()?, "lookup" | "scan"),
            b"primary_medium" => self.find(&["sys", "media", name()?]).is_some(),
            b"replication_factor" => (1..=20).contains(&from_node::<i64>(&value)?),
            b"tablet_cell_bundle" => self.require_bundle(user, name()?, Permission::Use).map(|_| true)?,
            b"atomicity" => matches!(name()?, "full" | "none"),
            b"commit_ordering" => matches!(name()?, "weak" | "strong"),
            b"in_memory_mode" => matches!(name()?, "none" | "compressed" | "uncompressed"),
            b"tablet_balancer_config" | b"mount_config" => value.as_map().is_some(),
            // Whatever is given stands for the present moment.
            b"forced_compaction_revision" => return Ok(tablets::now().into()),
            b"auto_compaction_period" | b"dynamic_store_auto_flush_period" if value.is_entity() => true,
            _ if OF_TABLETS.iter().any(|name| name.as_bytes() == key) => value.as_u64().is_some(),
            b"opaque" | b"executable" | b"enable_dynamic_store_read" | b"merge_rows_on_flush" => {
                value.as_bool().is_some()
            }
            _ => value.as_bytes().is_some(),
        };
        if known { Ok(value) } else { bail!("{value} is not a valid value") }
    }

    pub(super) fn require_account(&self, user: &str, name: &str) -> Result<()> {
        match self.find(&["sys", "accounts", name]) {
            Some(account) => self.require(user, account, Permission::Use),
            // A new cluster's first nodes are made before their account's own.
            None if name == "sys" => Ok(()),
            None => bail!("No such account {name:?}"),
        }
    }
}

fn is_storage(key: &[u8]) -> bool {
    OF_STORAGE.iter().any(|(name, ..)| name.as_bytes() == key)
}
