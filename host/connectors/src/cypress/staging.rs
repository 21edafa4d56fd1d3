//! The directory beside a destination in which each range is committed on its own, so that a rerun can resume.
//!
//! ```text
//! .ytferry-staging-HASH/WINDOW/RANGE    a range; it is complete if it exists
//! .ytferry-staging-HASH/WINDOW.joined   all ranges of a window, once the next window has begun
//! ```

use std::collections::HashSet;
use std::ops::Range;

use ytferry_engine::{Error, Result, WINDOW};
use ytferry_model::ByteSlice;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Client, Placement, code};

use super::access::{ACL_KEYS, matching_acl};
use super::sink::check_length;
use super::workspace::{Expiring, PREFIX, beside};
use super::{Claim, STORAGE_ATTRIBUTES, StagedPart, Target};

/// A directory holds 50,000 children, and a few windows are there twice while they are joined.
const MOST_RANGES: u64 = 49_000 * WINDOW;

/// An empty node that every part starts as a copy of, which spares each the sending of a wide schema.
const TEMPLATE: &str = "template";

pub(super) fn is_staging(name: &[u8]) -> bool {
    name.starts_with(PREFIX.as_bytes())
}

pub(super) struct Staging {
    client: Client,
    directory: Expiring,
    target: Target,
    ranges: u64,
}

impl Staging {
    /// Adopts what an earlier run of the same work left, or starts afresh.
    pub async fn open(claim: &Claim, destination: &Path, target: Target, ranges: u64) -> Result<Self> {
        if ranges > MOST_RANGES {
            let refusal =
                Error::spec(format!("{destination} would take {ranges} ranges, and {MOST_RANGES} is the most"));
            return Err(refusal.with_hint("raise `range_size`"));
        }
        let keys = [ACL_KEYS, STORAGE_ATTRIBUTES, &["account", "chunk_writer", "primary_medium"]].concat();
        let mut part_attributes = claim.transaction.attributes(&claim.address, &keys).await?;
        let mut attributes = matching_acl(&part_attributes);
        part_attributes.retain(|key, _| !ACL_KEYS.iter().any(|name| key == name));
        part_attributes.extend(target.schema_attribute());
        attributes.extend(part_attributes.get("account").map(|account| ("account", account.clone())));

        let work = Node::list([target.fingerprint.as_str().into(), Node::from(part_attributes.clone())]);
        let ((parent, name), client) = (beside(destination, "")?, claim.transaction.outside_transaction());
        let directory = Expiring::open(&client, &parent.child(name), work, attributes).await;
        let directory = directory.map_err(|error| refusal(error, &parent))?;
        let template = directory.address.child(TEMPLATE);
        client.create(target.kind.type_name(), &template, part_attributes, Placement::KEEP_EXISTING).await?;
        Ok(Self { client, directory, target, ranges })
    }

    pub async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        if self.client.exists(&self.joined(window.start)).await? {
            return Ok(window.collect());
        }
        let directory = self.window(window.start);
        self.client.create("map_node", &directory, Map::new(), Placement::KEEP_EXISTING).await?;
        let names = self.client.list(&directory, &[]).await?;
        Ok(names.iter().filter_map(|(name, _)| name.to_str().ok()?.parse().ok()).collect())
    }

    pub fn part(&self, index: u64) -> StagedPart {
        let (path, template) = (self.window(index).child(format!("{index:012}")), self.template());
        let (kind, format) = (self.target.kind.clone(), self.target.format.clone());
        StagedPart { client: self.client.clone(), path, template, kind, format, launcher: None }
    }

    /// Joins a window's ranges into one node, unless the window is the only one.
    pub async fn seal(&self, window: Range<u64>) -> Result<()> {
        let (joined, kind) = (self.joined(window.start), &self.target.kind);
        if self.ranges <= WINDOW || self.client.exists(&joined).await? {
            return Ok(());
        }
        let directory = self.window(window.start);
        let (parts, length) = self.contents(&directory, window.end - window.start).await?;
        let transaction = self.client.start_transaction("join staged ranges").await?;
        let stored = async {
            transaction.copy(&self.template(), &joined, Placement::NEW, &["account"]).await?;
            transaction.concatenate(&parts, &RichPath::from(&joined)).await?;
            check_length(&transaction, &joined, kind, length).await?;
            transaction.remove(&directory).await
        };
        transaction.finish(stored.await).await
    }

    /// Links all staged chunks into the claimed node, and gives the number of their rows or bytes.
    pub async fn concatenate_into(&self, claim: &Claim) -> Result<u64> {
        let (parts, length) = match self.ranges {
            ..=WINDOW => self.contents(&self.window(0), self.ranges).await?,
            _ => self.contents(&self.directory.address, self.ranges.div_ceil(WINDOW)).await?,
        };
        for (index, group) in parts.chunks(WINDOW as usize).enumerate() {
            let destination = RichPath::from(&claim.address).with("append", self.target.append || index > 0);
            claim.transaction.concatenate(group, &destination).await?;
        }
        Ok(length)
    }

    /// In the claim's transaction, so that the ranges go only when they are published.
    pub async fn remove(&self, claim: &Claim) -> Result<()> {
        claim.transaction.remove(&self.directory.address).await
    }

    /// The nodes in `directory`, in order, and their length together.
    async fn contents(&self, directory: &Path, expected: u64) -> Result<(Vec<Path>, u64)> {
        let key = self.target.kind.length_attribute();
        let mut listing = self.client.list(directory, &[key]).await?;
        listing.retain(|(name, _)| name != TEMPLATE);
        let lengths: Vec<_> = listing.iter().filter_map(|(_, attributes)| attributes.get(key)?.as_u64()).collect();
        if lengths.len() as u64 != expected || listing.len() != lengths.len() {
            return Err(Error::failed(format!("the staging directory holds {} parts, not {expected}", listing.len()))
                .with_hint(format!(
                    "something else changed it; remove the {PREFIX}* directory beside the destination"
                )));
        }
        Ok((listing.iter().map(|(name, _)| directory.child(name)).collect(), lengths.iter().sum()))
    }

    fn template(&self) -> Path {
        self.directory.address.child(TEMPLATE)
    }

    fn window(&self, index: u64) -> Path {
        self.directory.address.child(format!("{:09}", index / WINDOW))
    }

    fn joined(&self, index: u64) -> Path {
        self.directory.address.child(format!("{:09}.joined", index / WINDOW))
    }
}

fn refusal(error: Error, parent: &Path) -> Error {
    if !error.has_code(code::ACCESS_DENIED) {
        return error;
    }
    error.context("cannot stage the data beside its destination").with_hint(format!(
        "that needs `write` and `remove` on {parent}, and `administer` too if the destination is less readable than \
         it; a `range_size` larger than the data needs no staging, but gives up parallelism and resuming"
    ))
}
