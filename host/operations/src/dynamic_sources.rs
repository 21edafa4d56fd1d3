//! What the operations that copy dynamic tables share.

use std::sync::Arc;

use ytferry_connectors::cypress::{Freezing, Snapshot};
use ytferry_connectors::dynamic::TabletSettings;
use ytferry_engine::{Error, Result};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_yt::{Client, Transaction};

use crate::Job;

impl Job {
    /// A snapshot for which a dynamic table may be frozen, if the spec allows it and this is no dry run.
    pub(crate) async fn snapshot(
        &self,
        reading: Arc<Transaction>,
        path: &Path,
        allow_freeze: bool,
    ) -> Result<Snapshot> {
        let freezing = match (allow_freeze, self.dry_run) {
            (false, _) => Freezing::Refuse,
            (true, false) => Freezing::Allow,
            (true, true) => Freezing::Pretend,
        };
        let snapshot = Snapshot::take_freezing(reading, path, freezing).await?;
        match freezing {
            Freezing::Allow if snapshot.node.needs_freeze() => {
                self.run.progress.count("dynamic tables frozen briefly", 1)
            }
            Freezing::Pretend if snapshot.node.needs_freeze() => {
                self.run.progress.plan(format!("freeze {path}, take its snapshot and unfreeze it"));
                check_may_freeze(&snapshot.transaction, path).await?;
            }
            _ => {}
        }
        Ok(snapshot)
    }

    /// `tablets` if rows of `schema` can fill such a table. Otherwise it says that `copy` is to be static.
    pub(crate) fn tablets_for(
        &self,
        tablets: Option<TabletSettings>,
        schema: &Schema,
        copy: &Path,
    ) -> Option<TabletSettings> {
        let tablets = tablets?;
        if !tablets.suit(schema) {
            self.run
                .progress
                .note(format!("{copy} is static, since its rows no longer have the dynamic table's key and a value"));
            return None;
        }
        Some(tablets)
    }
}

async fn check_may_freeze(client: &Client, path: &Path) -> Result<()> {
    let user = client.current_user().await?;
    for permission in ["write", "mount"] {
        if !client.check_permission(&user, path, permission).await? {
            return Err(Error::failed(format!("{user} lacks `{permission}` on {path}, and so cannot freeze it")));
        }
    }
    Ok(())
}
