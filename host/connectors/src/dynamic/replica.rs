//! Bringing a copy of a dynamic table back as one: written as a static table, converted, swapped in and mounted.

use std::sync::Arc;

use ytferry_engine::{Result, Run, Source};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Sharding, TabletState};

use super::{Design, DynamicTable};
use crate::cypress::{Destination, NodeInfo, NodeKind, Snapshot, Target, Workspace, write_node};

/// The bundle and the medium are left out, since their names belong to one cluster.
const PORTABLE: &[&str] = &[
    "atomicity",
    "auto_compaction_period",
    "commit_ordering",
    "enable_dynamic_store_read",
    "in_memory_mode",
    "max_data_ttl",
    "max_data_versions",
    "merge_rows_on_flush",
    "min_data_ttl",
    "min_data_versions",
    "mount_config",
    "pivot_keys",
    "tablet_balancer_config",
    "tablet_count",
];

/// What makes a dynamic table what it is, beside its schema and its rows.
#[derive(Debug, Clone)]
pub struct TabletSettings(Map);

impl TabletSettings {
    pub fn new(mut settings: Map) -> Self {
        settings.retain(|key, _| PORTABLE.iter().any(|name| key == name));
        Self(settings)
    }

    /// `None` for anything but a dynamic table.
    pub async fn of(Snapshot { transaction, node }: &Snapshot) -> Result<Option<Self>> {
        if !node.is_dynamic() {
            return Ok(None);
        }
        Ok(Some(Self(transaction.attributes(&node.address(), PORTABLE).await?)))
    }

    pub fn to_node(&self) -> Node {
        self.0.clone().into()
    }

    /// Pivot keys are cells of the original rows, which a transformed copy must not show. It is cut by its own rows.
    #[must_use]
    pub fn for_copy(mut self, is_transformed: bool) -> Self {
        if is_transformed && self.0.contains_key("pivot_keys") {
            self.0.insert("pivot_keys", Node::list([Node::from(Vec::<Node>::new())]));
        }
        self
    }

    /// Whether rows of `schema` can fill such a table. A selection or a transform may have taken its key apart.
    pub fn suit(&self, schema: &Schema) -> bool {
        let is_sorted = self.0.contains_key("pivot_keys");
        schema.strict
            && schema.columns.len() > schema.key_columns().len()
            && (schema.is_sorted(), schema.unique_keys) == (is_sorted, is_sorted)
    }

    /// Replaces the destination with a mounted dynamic table that holds the source's rows.
    pub async fn write(
        self,
        run: &Run,
        source: Arc<dyn Source>,
        destination: Destination,
        target: Target,
    ) -> Result<()> {
        check_replaceable(&destination)?;
        let (client, asked) = (&destination.client, target.attributes.clone());
        let design = self.design(&target, &destination).await?;
        let workspace = Workspace::open(&destination, &design.attributes, &target.fingerprint).await?;
        let step = workspace.step("table").await?;
        if step.existing.is_none() {
            let target = Target { attributes: design.static_attributes(), note: None, ..target };
            write_node(run, source, step.clone(), target).await?;
        }
        let publish = async {
            let table = DynamicTable::convert(client, &NodeInfo::require(client, &step.path).await?, &design).await?;
            table.seal(&design).await?;
            if destination.existing.is_some() {
                // A table that cannot be mounted must not take the old one's place.
                table.mount().await?;
                client.bring_tablets_to(&table.address, TabletState::Unmounted).await?;
            }
            workspace.confirm_lock().await?;
            DynamicTable::swap(&step.path, &destination).await
        };
        run.progress.timed("publish", publish).await?;
        workspace.remove().await?;
        asked.hand_over(&Destination::vacant(&destination.client, &destination.path), &destination.path).await
    }

    async fn design(mut self, target: &Target, destination: &Destination) -> Result<Design> {
        let count = self.0.remove("tablet_count").and_then(|count| count.as_u64());
        let keys = self.0.remove("pivot_keys").and_then(Node::into_list);
        let keys = keys.filter(|keys| keys.len() > 1 || count.is_none_or(|count| count <= 1));
        let sharding = keys.map(Sharding::PivotKeys).or(count.map(Sharding::TabletCount));
        let mut attributes = target.attributes.clone();
        attributes.access.remove("owner");
        if target.schema.schema.is_sorted() {
            // A sorted table shows this attribute, and refuses to be given it.
            self.0.remove("commit_ordering");
        }
        attributes.plain.extend(self.0);
        attributes.plain.extend(target.note.clone());
        let given = attributes.plain.clone();
        let mut design =
            Design { schema: target.schema.schema.clone(), attributes, sharding }.completed_for(destination).await?;
        if let Some(old) = destination.existing.as_ref().filter(|_| target.attributes.remove_others) {
            let old_keys = old.user_attribute_keys();
            design.attributes.plain.retain(|key, _| given.contains_key(key) || !old_keys.contains(key));
        }
        Ok(design)
    }
}

/// A dynamic table takes the place of any table, and of nothing else.
pub fn check_replaceable(destination: &Destination) -> Result<()> {
    match &destination.existing {
        Some(existing) if existing.kind != NodeKind::Table => destination.check_kind(&NodeKind::Table),
        _ => Ok(()),
    }
}

/// Mounts `table` if the run that swapped it in was interrupted before it had.
pub async fn finish_swap(destination: &Destination, table: &NodeInfo) -> Result<()> {
    if destination.client.settled_tablet_state(&table.address()).await? == TabletState::Unmounted {
        destination.client.mount_table(&table.address()).await?;
    }
    Workspace::discard(destination).await
}
