//! A snapshot of a dynamic table that holds every row committed before one moment, and none after.
//!
//! A snapshot lock fixes only the chunks. So the table must be at rest, or be readable at a timestamp that no
//! unflushed row precedes.

use ytferry_engine::{Context, Error, Fault, Result, cleanup};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Client, TabletState, code};

use super::{NodeInfo, Snapshot};

/// Stands on a table for as long as ytferry has it frozen, so that the next run finishes what a killed one began.
pub(super) const FROZEN_ATTRIBUTE: &str = "ytferry_frozen";
const SETTINGS: &[&str] = &["atomicity", "enable_dynamic_store_read", "min_data_ttl", "mount_config", FROZEN_ATTRIBUTE];

/// What to do with a table that has to be frozen for a moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Freezing {
    Refuse,
    Allow,
    /// For a dry run: the snapshot may then lack rows.
    Pretend,
}

pub(super) async fn take(client: &Client, path: &Path, freezing: Freezing) -> Result<Snapshot> {
    let (client, path) = (client.outside_transaction(), path.clone());
    // An interrupt must not leave the table frozen.
    cleanup::open_guarded(async move {
        let attempt = |_| async {
            let moved = |error: &Error| error.has_code(code::INVALID_TABLET_STATE);
            let taken = Table::inspect(&client, &path).await?.cut(freezing).await;
            taken.map_err(|error| if moved(&error) { error.with_fault(Fault::Restart) } else { error })
        };
        client.options().retry.run_restarting(attempt).await
    })
    .await
}

struct Table<'a> {
    client: &'a Client,
    node: NodeInfo,
    state: TabletState,
    settings: Map,
}

impl<'a> Table<'a> {
    async fn inspect(client: &'a Client, path: &Path) -> Result<Self> {
        let node = NodeInfo::require(client, path).await?;
        let state = client.settled_tablet_state(&node.address()).await?;
        let mut settings = client.attributes(&node.address(), SETTINGS).await?;
        let newer = settings.remove("mount_config").and_then(Node::into_map);
        settings.extend(newer.unwrap_or_default());
        Ok(Self { client, node, state, settings })
    }

    async fn cut(&self, freezing: Freezing) -> Result<Snapshot> {
        let was_left_frozen = self.settings.contains_key(FROZEN_ATTRIBUTE) && freezing == Freezing::Allow;
        let obstacle = match self.state {
            TabletState::Frozen | TabletState::Mounted if was_left_frozen => return self.lock_frozen().await,
            TabletState::Frozen | TabletState::Unmounted => return self.lock(self.state).await,
            TabletState::Mounted => match self.obstacle() {
                Some(obstacle) => obstacle,
                None => {
                    let snapshot = self.lock(TabletState::Mounted).await?;
                    if self.holds_every_row(&snapshot).await? {
                        return Ok(snapshot);
                    }
                    "it may hold unflushed rows, which cannot be read without @enable_dynamic_store_read"
                }
            },
            TabletState::Mixed | TabletState::Transient => {
                return Err(Error::failed(format!("the tablets of {} are not all in one state", self.node.path))
                    .with_hint("mount, freeze or unmount all of them"));
            }
        };
        match freezing {
            Freezing::Allow => self.lock_frozen().await,
            Freezing::Pretend => {
                let mut snapshot = self.lock(TabletState::Mounted).await?;
                snapshot.node.attributes.extend(map! { "tablet_state" => "frozen", FROZEN_ATTRIBUTE => true });
                Ok(snapshot)
            }
            Freezing::Refuse => Err(Error::failed(format!(
                "the dynamic table {} cannot be read whole and as of one moment while it takes writes: {obstacle}",
                self.node.path
            ))
            .with_hint("freeze it first; in a spec, `allow_freeze = %true` does so for the length of one flush")),
        }
    }

    /// What rules out a read at a timestamp.
    fn obstacle(&self) -> Option<&'static str> {
        if !self.node.schema.schema.is_sorted() {
            Some("it is ordered")
        } else if self.settings.get("atomicity").and_then(Node::as_str) == Some("none") {
            Some("its @atomicity is none")
        } else if self.settings.get("min_data_ttl").and_then(Node::as_u64) == Some(0) {
            Some("with a @min_data_ttl of 0 it keeps no earlier versions")
        } else {
            None
        }
    }

    async fn holds_every_row(&self, Snapshot { transaction, node }: &Snapshot) -> Result<bool> {
        if self.settings.get("enable_dynamic_store_read").and_then(Node::as_bool) == Some(true) {
            return Ok(true);
        }
        let unflushed = transaction.get(&node.address().attribute("unflushed_timestamp")).await?;
        Ok(unflushed.as_u64() > node.cut_timestamp())
    }

    /// The snapshot outlasts the freeze, so writers wait only for the flush.
    async fn lock_frozen(&self) -> Result<Snapshot> {
        let (client, address, path) = (self.client, self.node.address(), &self.node.path);
        let note = address.attribute(FROZEN_ATTRIBUTE);
        client.set(&note, map! { "version" => 1 }).await.with_context(|| format!("cannot freeze {path}"))?;
        let locked = async {
            client.freeze_table(&address).await.with_context(|| format!("cannot freeze {path}"))?;
            self.lock(TabletState::Frozen).await
        };
        let snapshot = locked.await;
        if client.settled_tablet_state(&address).await? == TabletState::Frozen {
            client.unfreeze_table(&address).await.with_context(|| format!("{path} is left frozen"))?;
        }
        client.remove(&note).await?;
        snapshot
    }

    /// The timestamp comes first: the lock then covers every store that holds an earlier commit.
    async fn lock(&self, state: TabletState) -> Result<Snapshot> {
        let (client, address, path) = (self.client, self.node.address(), &self.node.path);
        let timestamp = client.generate_timestamp().await?;
        let transaction = client.start_transaction(&format!("read {path}")).await?;
        let mut snapshot = Snapshot::lock(transaction.into(), &address).await?;
        if client.settled_tablet_state(&address).await? != state {
            return Err(Error::new(Fault::Restart, format!("the tablets of {path} keep changing state")));
        }
        snapshot.node.path = path.clone();
        // The table's own revision ignores its rows, so the moment of the cut takes its place.
        let attributes = &mut snapshot.node.attributes;
        attributes.extend(map! { "content_revision" => timestamp, "tablet_state" => state.to_string() });
        Ok(snapshot)
    }
}

impl NodeInfo {
    /// In a snapshot of a dynamic table, the timestamp to read at. A table at rest needs none.
    pub(super) fn cut_timestamp(&self) -> Option<u64> {
        let is_mounted = self.attributes.get("tablet_state").and_then(Node::as_str) == Some("mounted");
        is_mounted.then(|| self.number("content_revision"))
    }

    /// In a snapshot, whether ytferry freezes the table to take it.
    pub fn needs_freeze(&self) -> bool {
        self.attributes.contains_key(FROZEN_ATTRIBUTE)
    }
}
