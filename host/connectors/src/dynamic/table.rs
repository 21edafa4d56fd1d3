use std::time::{Duration, Instant};

use ytferry_engine::{BlockStream, Error, Fault, Result, cleanup};
use ytferry_model::batch::Format;
use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node, from_node};
use ytferry_yt::{Atomicity, Client, Insert, Placement, Sharding, TabletState, code};

use crate::cypress::{Destination, NodeAttributes, NodeInfo, STORAGE_ATTRIBUTES};

/// What a new table takes over from the one that it replaces, besides its access rules and user attributes.
const INHERITED: &[&str] = &["atomicity", "in_memory_mode", "tablet_cell_bundle"];
/// These are not taken over: a `ttl` that has left the spec must stop removing rows.
const RETENTION: &[&str] =
    &["auto_compaction_period", "max_data_ttl", "max_data_versions", "min_data_ttl", "min_data_versions"];

/// How long a proxy may go on checking rows against the schema that it has cached.
const SCHEMA_CACHE_LIFE: Duration = Duration::from_secs(60);

/// What a new table is to be.
#[derive(Debug, Clone)]
pub struct Design {
    pub schema: Schema,
    pub attributes: NodeAttributes,
    pub sharding: Option<Sharding>,
}

impl Design {
    /// Fills in the attributes that are not given: from the table in the destination, and then the defaults.
    pub async fn completed_for(mut self, destination: &Destination) -> Result<Self> {
        let mut plain = map! { "atomicity" => "full", "optimize_for" => "lookup", "enable_dynamic_store_read" => true };
        let mut access = Map::new();
        if let Some(old) = &destination.existing {
            plain.extend(old.user_attributes(&destination.client).await?);
            plain.retain(|key, _| !RETENTION.iter().any(|name| key == name));
            if old.is_dynamic() {
                plain.extend(destination.client.attributes(&old.address(), INHERITED).await?);
                plain.extend(old.storage());
            }
            access = old.pick(&["account", "primary_medium"]);
            // Naming an ACL needs `administer`, even an empty one.
            let has_entries = old.attributes.get("acl").and_then(Node::as_list).is_some_and(|acl| !acl.is_empty());
            if has_entries || old.attributes.get("inherit_acl").and_then(Node::as_bool) == Some(false) {
                access.extend(old.pick(&["acl", "inherit_acl"]));
            }
        }
        if self.sharding.is_some() {
            // The balancer would join the tablets again while they are small.
            plain.insert("tablet_balancer_config", map! { "enable_auto_reshard" => false });
        }
        plain.extend(self.attributes.plain);
        access.extend(self.attributes.access);
        self.attributes = NodeAttributes { plain, access, remove_others: false };
        Ok(self)
    }

    /// The attributes of a static table that is to become this one.
    pub fn static_attributes(&self) -> NodeAttributes {
        let mut attributes = self.attributes.clone();
        attributes.plain.retain(|key, _| STORAGE_ATTRIBUTES.iter().any(|name| key == name));
        // Tablets cannot serve the large blocks that static tables usually have.
        attributes
            .plain
            .insert("chunk_writer", map! { "block_size" => 256_i64 << 10, "desired_chunk_size" => 100_i64 << 20 });
        attributes
    }
}

/// A sorted dynamic table.
#[derive(Debug, Clone)]
pub struct DynamicTable {
    pub client: Client,
    /// By id, since a proxy remembers for a while which table a path led to.
    pub address: Path,
    pub schema: Schema,
    pub atomicity: Atomicity,
    /// When this run changed the schema.
    pub altered: Option<Instant>,
}

impl DynamicTable {
    pub async fn open(client: &Client, path: &Path) -> Result<Self> {
        Self::of_sorted(client, NodeInfo::require(client, path).await?).await
    }

    pub async fn of_sorted(client: &Client, node: NodeInfo) -> Result<Self> {
        let path = &node.path;
        if !node.is_dynamic() || !node.schema.schema.is_sorted() {
            return Err(Error::failed(format!("{path} is not a sorted dynamic table, so it cannot take rows by key"))
                .with_hint("choose another path, or replace it with `cleanup_policy = drop`"));
        }
        Self::of(client, node).await
    }

    async fn of(client: &Client, node: NodeInfo) -> Result<Self> {
        let atomicity = from_node(&client.get(&node.address().attribute("atomicity")).await?)?;
        Ok(Self {
            client: client.clone(),
            address: node.address(),
            schema: node.schema.schema,
            atomicity,
            altered: None,
        })
    }

    /// It is empty and unmounted.
    pub async fn create(client: &Client, path: &Path, design: &Design) -> Result<Self> {
        let mut attributes = design.attributes.at_creation();
        attributes.extend(map! { "dynamic" => true, "schema" => design.schema.to_node() });
        if let Some(Sharding::PivotKeys(keys)) = &design.sharding {
            attributes.insert("pivot_keys", keys.clone());
        }
        let id = client.create("table", path, attributes, Placement::NEW.with_parents()).await?;
        Self::open(client, &Path::object(&id)).await
    }

    /// Turns a static table with the design's schema and static attributes into this one. It is safe to repeat.
    pub async fn convert(client: &Client, table: &NodeInfo, design: &Design) -> Result<Self> {
        let address = table.address();
        if !table.is_dynamic() {
            client.alter_table(&address, map! { "dynamic" => true }).await?;
        }
        client.bring_tablets_to(&address, TabletState::Unmounted).await?;
        // One large value makes a block that a tablet would otherwise refuse to read.
        let mut attributes = map! { "max_unversioned_block_size" => 2 * ytferry_model::MAX_ROW_BYTES as i64 };
        attributes.extend(design.attributes.plain.clone());
        configure(client, &address, attributes).await?;
        if let Some(sharding @ Sharding::PivotKeys(_)) = &design.sharding {
            client.reshard_table(&address, sharding).await?;
        }
        Self::of(client, table.clone()).await
    }

    pub async fn mount(&self) -> Result<()> {
        self.client.bring_tablets_to(&self.address, TabletState::Mounted).await
    }

    /// Flushes a table that has been filled, and gives it the tablets that depend on its rows.
    pub async fn seal(&self, design: &Design) -> Result<()> {
        self.client.bring_tablets_to(&self.address, TabletState::Unmounted).await?;
        match &design.sharding {
            None | Some(Sharding::PivotKeys(_)) => Ok(()),
            Some(by_rows) => self.client.reshard_table(&self.address, by_rows).await,
        }
    }

    /// Puts the sealed table at `from` in the destination's place. The old one serves until that moment.
    pub async fn swap(from: &Path, destination: &Destination) -> Result<()> {
        let (from, destination) = (from.clone(), destination.clone());
        // An interrupt must not leave the table unmounted.
        cleanup::open_guarded(async move {
            let (client, to) = (&destination.client, destination.resolved_path());
            let placement = if destination.existing.is_some() { Placement::REPLACE } else { Placement::NEW };
            let preserve = ["account", "expiration_time", "expiration_timeout"];
            let id = destination.waiting_for_locks(|| client.move_node(&from, &to, placement, &preserve)).await?;
            client.mount_table(&Path::object(&id)).await
        })
        .await
    }

    /// Whether a dynamic table has any row, flushed or not.
    pub async fn holds_rows(client: &Client, table: &NodeInfo) -> Result<bool> {
        let address = table.address();
        if !matches!(client.settled_tablet_state(&address).await?, TabletState::Mounted | TabletState::Frozen) {
            return Ok(client.get(&address.attribute("chunk_count")).await?.as_u64() != Some(0));
        }
        Ok(!client.select_rows(&format!("* from [{address}] limit 1"), Map::new(), None).await?.is_empty())
    }

    /// Makes one attempt. With `update`, the columns that the rows lack keep their values.
    pub async fn upsert(&self, rows: BlockStream, update: bool) -> Result<()> {
        let how = Insert { atomicity: self.atomicity, update };
        self.client
            .insert_rows(&self.address, &Format::table_yson().to_node(), rows, how)
            .await
            .map_err(|error| self.excuse(error))
    }

    /// Makes one attempt.
    pub async fn delete(&self, keys: BlockStream) -> Result<()> {
        self.client
            .delete_rows(&self.address, &Format::table_yson().to_node(), keys, self.atomicity)
            .await
            .map_err(|error| self.excuse(error))
    }

    fn excuse(&self, error: Error) -> Error {
        let may_be_stale = self.altered.is_some_and(|altered| altered.elapsed() < SCHEMA_CACHE_LIFE);
        if may_be_stale && error.has_code(code::SCHEMA_VIOLATION) { error.with_fault(Fault::Transient) } else { error }
    }
}

/// The TTL and its kin live in `@mount_config`, and setting that as a whole would erase them.
pub(super) async fn configure(client: &Client, table: &Path, mut settings: Map) -> Result<()> {
    for (key, value) in settings.remove("mount_config").and_then(Node::into_map).unwrap_or_default() {
        client.set(&table.attribute("mount_config").child(key), value).await?;
    }
    client.multiset_attributes(table, settings).await
}
