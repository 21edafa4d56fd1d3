//! Writes a table or a file in place, in one transaction.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::StreamExt;
use ytferry_engine::remote::{Kit, RangeWriter, Recipe, out_of_reach};
use ytferry_engine::{BlockStream, Error, Fault, Payload, Result, Run, Sink, Source, transfer};
use ytferry_model::map;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::Node;
use ytferry_yt::{Client, code};

use super::staging::Staging;
use super::{Claim, Destination, NodeInfo, NodeKind, STATE_ATTRIBUTE, StagedPart, State, TableSchema, Target};

/// The buffers of one request.
pub(super) const STREAM_MEMORY: u64 = 8 << 20;

/// A node as it was committed.
#[derive(Debug)]
pub struct Published {
    client: Client,
    node: NodeInfo,
}

/// Replaces or extends the destination's content with the source's. `None` means an append that is already there.
pub async fn write_node(
    run: &Run,
    source: Arc<dyn Source>,
    destination: Destination,
    mut target: Target,
) -> Result<Option<Published>> {
    destination.check_kind(&target.kind)?;
    if let Some(existing) = destination.existing.as_ref().filter(|_| target.append && !target.repeat_append)
        && State::has_append(&destination.client, existing, &target.fingerprint).await?
    {
        return Ok(None);
    }
    let ranges = source.range_count();
    let was_strong = destination.existing.as_ref().is_some_and(|existing| existing.schema.strong);
    // No command makes a strong schema weak, and concatenation forgets a weak table's order.
    if !target.schema.strong && (was_strong || ranges > 1 && target.schema.schema.is_sorted()) {
        target.schema = TableSchema::strong(target.schema.schema);
        run.progress.count("weak schemas made strong", 1);
    }

    run.check_reach(&*source).await?;
    // Jobs always stage, which would cost a weak table of one range its order or its weak schema.
    let needs_direct_write = !target.schema.strong && target.schema.schema.is_sorted();
    let run = &Run { executor: run.executor.clone().filter(|_| !needs_direct_write), ..run.clone() };
    let staged = ranges > 1 || ranges == 1 && run.executor.is_some();
    let sink = Arc::new(run.progress.timed("prepare", NodeSink::open(destination, target, ranges, staged)).await?);
    transfer(run, source, sink.clone()).await?;
    Ok(sink.published.get().map(|node| Published { client: sink.destination.client.clone(), node: node.clone() }))
}

/// Replaces the destination's rows with those of a table that nobody else writes. The two share its chunks.
pub async fn link_rows(table: &NodeInfo, destination: Destination, target: Target) -> Result<()> {
    destination.check_kind(&target.kind)?;
    let sink = NodeSink::open(destination, target, 0, false).await?;
    sink.claim.transaction.concatenate(&[table.address()], &RichPath::from(&sink.claim.address)).await?;
    let _ = sink.written.set(table.length()?);
    sink.publish().await
}

pub fn empty_source() -> Error {
    Error::failed("the source has no rows, so the table keeps the ones it has")
        .with_hint("`allow_empty = %true` lets an empty source replace them")
}

impl Published {
    /// Sets `attribute` to what `value` makes of the node, unless someone has written the node since.
    ///
    /// A commit gives a node a new revision, so a note that names the revision can only be added afterwards.
    pub async fn stamp(&self, attribute: &str, value: impl FnOnce(&NodeInfo) -> Result<Node>) -> Result<()> {
        match NodeInfo::fetch_as(&self.client, &self.node.address(), &self.node.path).await? {
            Some(now) if now.content_measures() == self.node.content_measures() => {
                match self.client.set(&now.address().attribute(attribute), value(&now)?).await {
                    Err(error) if error.has_code(code::LOCK_CONFLICT) => Ok(()),
                    set => set,
                }
            }
            _ => Ok(()),
        }
    }
}

struct NodeSink {
    destination: Destination,
    target: Target,
    claim: Claim,
    /// A single range that this process moves is written straight into the claimed node.
    staging: Option<Staging>,
    written: OnceLock<u64>,
    published: OnceLock<NodeInfo>,
}

impl NodeSink {
    async fn open(destination: Destination, target: Target, ranges: u64, staged: bool) -> Result<Self> {
        target.attributes.restrict(&destination).await?;
        let mut attributes = target.attributes.at_creation();
        attributes.extend(target.schema_attribute());
        let claim = destination.claim(&target.kind, attributes).await?;
        let mut sink =
            Self { destination, target, claim, staging: None, written: OnceLock::new(), published: OnceLock::new() };
        let Self { destination, target, claim, .. } = &sink;
        if let Some(existing) = &destination.existing {
            sink.update(existing).await?;
        }
        if staged {
            let path = destination.resolved_path();
            let staging = destination.waiting_for_locks(|| Staging::open(claim, &path, target.clone(), ranges)).await?;
            sink.staging = Some(staging);
        }
        Ok(sink)
    }

    /// Gives an existing node its new schema and attributes, before any chunk is written under them.
    async fn update(&self, existing: &NodeInfo) -> Result<()> {
        let Claim { transaction, address } = &self.claim;
        if self.target.schema.strong && self.target.schema != existing.schema {
            // Only an empty table takes any schema. One that is appended to can only widen.
            if !self.target.append {
                self.write_nothing(&RichPath::from(address)).await?;
            }
            transaction.alter_table(address, self.target.schema_attribute()).await?;
        }
        if !self.target.append && existing.attributes.contains_key(STATE_ATTRIBUTE) {
            transaction.remove(&address.attribute(STATE_ATTRIBUTE)).await?;
        }
        self.target.attributes.update(transaction, existing).await
    }

    /// The claimed node, with the path attributes that a direct write needs.
    fn direct_path(&self) -> RichPath {
        let mut path = RichPath::from(&self.claim.address).with("append", self.target.append);
        let keys = self.target.schema.schema.key_columns();
        if !self.target.schema.strong && !keys.is_empty() {
            let keys = keys.iter().map(
                |key| map! { "name" => key.name.clone(), "sort_order" => key.sort_order.map(|order| order.name()) },
            );
            path = path.with("sorted_by", Node::list(keys));
        }
        path
    }

    async fn write_nothing(&self, path: &RichPath) -> Result<()> {
        let transaction = &self.claim.transaction;
        transaction
            .options()
            .retry
            .run(|_| {
                upload(transaction, path, &self.target.kind, &self.target.format, futures::stream::empty().boxed())
            })
            .await
    }

    async fn write_directly(&self, payload: Payload) -> Result<()> {
        let (path, outer) = (self.direct_path(), &self.claim.transaction);
        if self.target.append {
            // An attempt whose reply is lost may have been applied, and only an abort takes that back.
            let attempt = outer.start_transaction("append").await?;
            attempt
                .finish(upload(&attempt, &path, &self.target.kind, &self.target.format, payload.blocks).await)
                .await?;
        } else {
            upload(outer, &path, &self.target.kind, &self.target.format, payload.blocks).await?;
        }
        let _ = self.written.set(payload.count.settled()?);
        Ok(())
    }
}

#[async_trait]
impl Sink for NodeSink {
    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        match &self.staging {
            Some(staging) => staging.finished(window).await,
            None => Ok(HashSet::new()),
        }
    }

    async fn write(&self, index: u64, payload: Payload) -> Result<()> {
        match &self.staging {
            Some(staging) => staging.part(index).write(index, payload).await,
            None => self.write_directly(payload).await,
        }
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let part = self.staging.as_ref().ok_or_else(|| out_of_reach(&self.destination.path))?.part(index);
        StagedPart { launcher: Some(self.claim.transaction.id().to_owned()), ..part }.recipe(index, kit)
    }

    async fn seal(&self, window: Range<u64>) -> Result<()> {
        match &self.staging {
            Some(staging) => self.destination.waiting_for_locks(|| staging.seal(window.clone())).await,
            None => Ok(()),
        }
    }

    async fn publish(&self) -> Result<()> {
        let Self { destination, target, claim, .. } = self;
        let written = match (&self.staging, self.written.get()) {
            (Some(staging), _) => staging.concatenate_into(claim).await?,
            (None, Some(written)) => *written,
            (None, None) if target.append => 0,
            (None, None) => self.write_nothing(&self.direct_path()).await.map(|()| 0)?,
        };
        if written == 0 && target.needs_rows {
            return Err(empty_source());
        }
        if let Some(expected) = target.expected_length.filter(|expected| *expected != written) {
            return Err(miscount(&target.kind, written, expected));
        }
        let gone = || Error::failed(format!("{} vanished while it was written", destination.path));
        let node = NodeInfo::fetch_as(&claim.transaction, &claim.address, &destination.path).await?.ok_or_else(gone)?;
        let kept = destination.existing.as_ref().filter(|_| target.append).map_or(Ok(0), NodeInfo::length)?;
        if node.length()? != kept + written {
            return Err(miscount(&target.kind, node.length()?, kept + written).context(&destination.path));
        }

        if target.append && written > 0 {
            State::record_append(&claim.transaction, &node, &target.fingerprint).await?;
        }
        if let Some((attribute, mut note)) = target.note.clone() {
            note.extend(map! { "node_id" => node.id.as_str(), "content" => node.content_measures() });
            claim.transaction.set(&claim.address.attribute(attribute), note).await?;
        }
        if let Some(staging) = &self.staging {
            destination.waiting_for_locks(|| staging.remove(claim)).await?;
        }
        claim.transaction.commit().await?;
        let _ = self.published.set(node);
        target.attributes.hand_over(destination, &claim.address).await
    }
}

/// One attempt to write a table or a file.
pub(super) async fn upload(
    client: &Client,
    path: &RichPath,
    kind: &NodeKind,
    format: &Node,
    blocks: BlockStream,
) -> Result<()> {
    let written = match kind {
        NodeKind::File => client.write_file(path, blocks).await,
        _ => client.write_table(path, format, blocks).await,
    };
    written.map_err(outlast_lock)
}

/// Under a claim, a lock in the way is that of a failed attempt or a killed run, and soon goes.
pub(super) fn outlast_lock(error: Error) -> Error {
    if error.has_code(code::LOCK_CONFLICT) { error.with_fault(Fault::Transient) } else { error }
}

pub(super) async fn check_length(client: &Client, node: &Path, kind: &NodeKind, sent: u64) -> Result<()> {
    match client.get(&node.attribute(kind.length_attribute())).await?.as_u64().unwrap_or(0) {
        stored if stored == sent => Ok(()),
        stored => Err(miscount(kind, stored, sent)),
    }
}

fn miscount(kind: &NodeKind, stored: u64, sent: u64) -> Error {
    let unit = if *kind == NodeKind::File { "bytes" } else { "rows" };
    Error::failed(format!(
        "the destination counts {stored} {unit} where there should be {sent}, so nothing was published"
    ))
}
