//! Writes a chunk of changes, in one tablet transaction where the cluster allows that.

use std::sync::Arc;

use futures::future::try_join_all;
use ytferry_connectors::database::TableChanges;
use ytferry_engine::{Context, Error, Fault, Result};
use ytferry_yt::{Atomicity, Client};

use super::replica::Replica;
use crate::load::{Change, Loader, Request};
use crate::transfer::DELETED_ROWS;
use crate::transfer::runner::Lease;

pub struct Applier<'a> {
    loader: &'a Loader,
    lease: Arc<Lease>,
    has_transactions: bool,
}

impl<'a> Applier<'a> {
    pub async fn new(loader: &'a Loader, lease: Arc<Lease>) -> Result<Self> {
        Ok(Self { loader, lease, has_transactions: loader.cluster.has_tablet_transactions().await? })
    }

    pub async fn apply(&self, replicas: &mut [Replica], tables: Vec<TableChanges>) -> Result<()> {
        let (loader, mut upserts, mut deletes) = (self.loader, Vec::new(), Vec::new());
        for (replica, changes) in replicas.iter_mut().zip(tables) {
            if changes.is_truncated {
                self.lease.check().await?;
                replica.truncate(loader).await?;
                replica.open(loader).await?;
            }
            if changes.old.rows + changes.new.rows == 0 {
                continue;
            }
            for (label, writes) in replica.translate(loader, changes).await.context(&replica.source.full)? {
                let writer = replica.writer(loader, label).await?;
                upserts.extend(writer.request(Change::Upsert, writes.upserts).await?);
                deletes.extend(writer.request(Change::Delete, writes.deletes).await?);
            }
        }
        if upserts.is_empty() && deletes.is_empty() {
            return Ok(());
        }
        let run = &loader.job.run;
        run.progress.timed("write", run.retry.run(|_| self.write(&upserts, &deletes))).await?;
        run.progress.update(|report| upserts.iter().for_each(|request| request.count_in(report)));
        run.progress.count(DELETED_ROWS, deletes.iter().map(|request| request.rows).sum());
        Ok(())
    }

    async fn write(&self, upserts: &[Request], deletes: &[Request]) -> Result<()> {
        // A new key comes before the old one goes, so that readers outside a transaction do not miss the row.
        let send = async |client: &Client| {
            try_join_all(upserts.iter().map(|request| request.send(client))).await?;
            try_join_all(deletes.iter().map(|request| request.send(client))).await.map(drop)
        };
        let cluster = &self.loader.cluster;
        if !self.has_transactions || upserts.iter().chain(deletes).any(|request| request.atomicity() != Atomicity::Full)
        {
            self.lease.check().await?;
            return send(cluster).await;
        }
        // The transaction starts while the lease is still ours. So if this process then stalls, its commit conflicts
        // with whatever a successor has written to the same rows, and cannot take them back in time.
        let transaction = cluster.start_tablet_transaction(Atomicity::Full).await?;
        self.lease.check().await?;
        let repeatable =
            |error: Error| if error.fault == Fault::Restart { error.with_fault(Fault::Transient) } else { error };
        send(&transaction).await.map_err(repeatable)?;
        transaction.commit().await.map_err(repeatable)
    }
}
