//! Mounting and resharding dynamic tables. The cluster answers these commands before it has done the work, so each
//! method waits for the outcome. None of them joins a transaction.

use std::fmt;
use std::time::{Duration, Instant};

use serde::Deserialize;
use ytferry_engine::{Error, Result};
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node, from_node};

use crate::{Client, Command, failure};

const FIRST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(500);

/// A table's `@tablet_state`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TabletState {
    Mounted,
    Frozen,
    Unmounted,
    /// The tablets disagree.
    Mixed,
    /// A command is under way.
    #[serde(other)]
    Transient,
}

impl fmt::Display for TabletState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// How a table is divided into tablets.
#[derive(Debug, Clone, PartialEq)]
pub enum Sharding {
    /// Each tablet's first key, as a list of values. The first is the empty list.
    PivotKeys(Vec<Node>),
    /// A small sorted table may get fewer.
    TabletCount(u64),
}

impl Client {
    /// The state once no command is under way.
    pub async fn settled_tablet_state(&self, table: &Path) -> Result<TabletState> {
        self.wait_for_tablets(table, "settle", |state| state != TabletState::Transient).await
    }

    /// Takes the table to `goal` from whatever state it is in, with as many commands as that needs.
    pub async fn bring_tablets_to(&self, table: &Path, goal: TabletState) -> Result<()> {
        use TabletState::{Frozen, Mounted, Unmounted};
        match (self.settled_tablet_state(table).await?, goal) {
            (state, goal) if state == goal => Ok(()),
            (_, Unmounted) => self.unmount_table(table).await,
            (Frozen, Mounted) => self.unfreeze_table(table).await,
            (Mounted, Frozen) => self.freeze_table(table).await,
            (state, goal) => {
                if state != Unmounted {
                    self.unmount_table(table).await?;
                }
                self.change_tablets("mount_table", table, map! { "freeze" => goal == Frozen }, goal).await
            }
        }
    }

    /// Fails on a frozen table.
    pub async fn mount_table(&self, table: &Path) -> Result<()> {
        self.change_tablets("mount_table", table, map! {}, TabletState::Mounted).await
    }

    /// Flushes every row first. It is never forced, since that can lose rows.
    pub async fn unmount_table(&self, table: &Path) -> Result<()> {
        self.change_tablets("unmount_table", table, map! {}, TabletState::Unmounted).await
    }

    pub async fn freeze_table(&self, table: &Path) -> Result<()> {
        self.change_tablets("freeze_table", table, map! {}, TabletState::Frozen).await
    }

    pub async fn unfreeze_table(&self, table: &Path) -> Result<()> {
        self.change_tablets("unfreeze_table", table, map! {}, TabletState::Mounted).await
    }

    /// Hands changed settings to the tablets, which go on serving.
    pub async fn remount_table(&self, table: &Path) -> Result<()> {
        self.command_tablets("remount_table", table, map! {}).await
    }

    /// The table must be unmounted.
    pub async fn reshard_table(&self, table: &Path, sharding: &Sharding) -> Result<()> {
        let parameters = match sharding {
            Sharding::PivotKeys(keys) => map! { "pivot_keys" => keys.clone() },
            Sharding::TabletCount(count) => map! { "tablet_count" => *count },
        };
        self.change_tablets("reshard_table", table, parameters, TabletState::Unmounted).await
    }

    /// A timestamp later than that of every commit acknowledged so far.
    pub async fn generate_timestamp(&self) -> Result<u64> {
        let command = Command::query("generate_timestamp", map! {});
        let timestamp = self.outside_transaction().call_for("timestamp", command).await?;
        timestamp.as_u64().ok_or_else(|| self.unexpected("generate_timestamp", "timestamp"))
    }

    async fn command_tablets(&self, name: &'static str, table: &Path, mut parameters: Map) -> Result<()> {
        parameters.insert("path", table);
        self.outside_transaction().call(Command::mutation(name, parameters)).await.map(drop)
    }

    async fn change_tablets(&self, name: &'static str, table: &Path, parameters: Map, goal: TabletState) -> Result<()> {
        self.command_tablets(name, table, parameters).await?;
        self.wait_for_tablets(table, &format!("become {goal}"), |state| state == goal).await.map(drop)
    }

    async fn wait_for_tablets(
        &self,
        table: &Path,
        goal: &str,
        is_reached: impl Fn(TabletState) -> bool,
    ) -> Result<TabletState> {
        let (client, started, mut pause) = (self.outside_transaction(), Instant::now(), FIRST_POLL);
        loop {
            let state = from_node(&client.get(&table.attribute("tablet_state")).await?)?;
            if is_reached(state) {
                return Ok(state);
            }
            if started.elapsed() > self.options().tablet_timeout {
                let seconds = started.elapsed().as_secs();
                let reason = client.tablet_error(table).await.map(|error| format!(": {error}")).unwrap_or_default();
                let message = format!("its tablets did not {goal} in {seconds} s, and are {state}{reason}");
                return Err(self
                    .blame(table.as_str(), Error::failed(message))
                    .with_hint("check the health of the table's bundle and its quotas, then run again"));
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(LONGEST_POLL);
        }
    }

    /// One of the errors that keep the tablets from flushing or mounting, if the cluster tells any.
    async fn tablet_error(&self, table: &Path) -> Option<Error> {
        let command = Command::query("get_tablet_errors", map! { "path" => table });
        let by_tablet = self.call_for("tablet_errors", command).await.ok()?.into_map()?;
        by_tablet.iter().find_map(|(_, errors)| errors.as_list()?.first().map(failure::from_report))
    }
}
