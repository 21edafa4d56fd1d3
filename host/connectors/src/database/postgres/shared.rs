//! One range of a snapshot, as a job reads it: on a connection of its own, which imports the launcher's snapshot.

use async_trait::async_trait;
use postgres_protocol::escape::escape_literal;
use serde::{Deserialize, Serialize};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Error, Extent, Payload, Result, Source, Unit};

use super::begin_reading;
use super::connection::Session;
use crate::database::address::PackedAddress;
use crate::database::snapshot::{STREAM_MEMORY, payload, send_rows};
use crate::database::{Address, Connection};

#[derive(Serialize, Deserialize)]
pub(in crate::database) struct RangePlan {
    /// What [`Database::export_snapshot`](crate::database::Database::export_snapshot) gave.
    pub snapshot: String,
    pub name: String,
    pub sql_name: String,
    pub query: String,
    pub extent: Extent,
}

pub struct SharedRange {
    address: Address,
    plan: RangePlan,
}

impl SharedRange {
    pub const RECIPE: &str = "range of a PostgreSQL table";

    pub fn rebuild(recipe: &Recipe, kit: &Kit) -> Result<Self> {
        let (address, plan): (PackedAddress, _) = recipe.fields()?;
        Ok(Self { address: address.unpack(kit)?, plan })
    }
}

#[async_trait]
impl Source for SharedRange {
    fn name(&self) -> String {
        self.plan.name.clone()
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        1
    }

    fn extent(&self, _index: u64) -> Extent {
        self.plan.extent.clone()
    }

    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn read(&self, _index: u64) -> Result<Payload> {
        let (mut session, query) = (Session::open(&self.address).await?, self.plan.query.clone());
        session.query(&begin_reading(&self.plan.sql_name)).await?;
        session.query(&format!("SET TRANSACTION SNAPSHOT {}", escape_literal(&self.plan.snapshot))).await?;
        Ok(payload(|sender| async move {
            tokio::select! {
                rows = send_rows(&mut session, &query, sender.clone()) => rows,
                () = sender.closed() => Err(Error::transient("the range was called off")),
            }
        }))
    }
}
