//! A write as a dry run shows and checks it.

use ytferry_connectors::cypress::{Destination, NodeAttributes};
use ytferry_engine::{Error, Result};
use ytferry_model::ypath::Path;

use crate::Job;

impl Job {
    /// For a dry run: says what a write of `content` would do, and fails if a permission for it is missing.
    pub async fn plan_write(&self, destination: &Destination, write: PlannedWrite<'_>) -> Result<()> {
        let path = &destination.path;
        let now = destination.existing.as_ref().map(|existing| match existing.attributes.get("row_count") {
            Some(_) => format!("{} rows, {}", existing.number("row_count"), bytesize::ByteSize(existing.weight())),
            None => format!("a {}", existing.kind),
        });
        self.run.progress.plan(match now {
            Some(now) if write.append => format!("append to {path} ({now}) {}", write.content),
            Some(now) => format!("replace {path} ({now}) with {}", write.content),
            None => format!("create {path} from {}", write.content),
        });
        let user = destination.client.current_user().await?;
        refuse_missing(&user, path, &destination.missing_permissions(&user, write.attributes, write.staged).await?)
    }
}

pub fn refuse_missing(user: &str, path: &Path, missing: &[String]) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::failed(format!("{user} lacks permission to write {path}: {}", missing.join(", ")))
        .with_hint("ask the owner for that permission, or use the token of a user who has it"))
}

pub struct PlannedWrite<'a> {
    /// As in "//home/a (10 rows)".
    pub content: String,
    pub append: bool,
    pub staged: bool,
    pub attributes: &'a NodeAttributes,
}
