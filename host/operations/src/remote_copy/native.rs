//! The native route: the destination's own RemoteCopy operation, inside a transaction that is checked before its commit.

use futures::FutureExt;
use futures::future::OptionFuture;
use ytferry_connectors::cypress::{Claim, Destination, NodeAttributes, NodeInfo, Snapshot, State, fingerprint};
use ytferry_engine::{Context, Error, Result};
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::{self, Map, Node};
use ytferry_yt::Client;

use super::CopySpec;
use super::content::already_appended;
use super::copier::chosen_attributes;
use super::source::ADDRESS_KEY;
use crate::job::local_directory;
use crate::{Job, PlannedWrite, scheduler};

/// Without `source`, only the operation itself sees the input.
pub async fn copy(job: &Job, spec: &CopySpec, source: Option<&Client>, destination: &Client) -> Result<()> {
    job.run.retry.run_restarting(|_| attempt(job, spec, source, destination)).await
}

async fn attempt(job: &Job, spec: &CopySpec, source: Option<&Client>, destination: &Client) -> Result<()> {
    let (input, append, progress) = (&spec.inputs()[0].path, spec.output_table_path.append, &job.run.progress);
    let title = format!("read {input}");
    let reading = OptionFuture::from(source.map(|source| source.start_transaction(&title))).map(Option::transpose);
    let output = Destination::inspect_ahead_of(destination, &spec.output_table_path.path, !job.dry_run);
    let (reading, output) = tokio::try_join!(biased; reading, output)?;
    // The snapshot comes after the look at the output, so the claim notices a run that had a newer one.
    let snapshot = match reading {
        Some(reading) => Some(Snapshot::take(reading.into(), input).await?),
        None => None,
    };
    // RemoteCopy takes dynamic tables on its own terms, and they have no count to check.
    let known = snapshot.as_ref().map(|snapshot| &snapshot.node).filter(|node| !node.is_dynamic());
    known.map_or(Ok(()), |node| output.check_kind(&node.kind))?;
    let operation_spec = operation_spec(job, spec, snapshot.as_ref(), &output).await?;
    let identity = known.map(|node| fingerprint(node.pick(&["id", "content_revision"]))).filter(|_| append);
    if let (Some(identity), Some(existing)) = (&identity, &output.existing)
        && spec.skips_unchanged()
        && State::has_append(destination, existing, identity).await?
    {
        progress.note(already_appended(&output.path));
        progress.update(|report| report.unchanged_nodes += 1);
        return Ok(());
    }
    if job.dry_run {
        let size =
            |node: &NodeInfo| format!("{} rows, {}", node.number("row_count"), bytesize::ByteSize(node.weight()));
        let content =
            format!("{input} ({})", known.map_or("of a size that only its own cluster knows".to_owned(), size));
        let attributes = &NodeAttributes::default();
        return job.plan_write(&output, PlannedWrite { content, append, staged: false, attributes }).await;
    }

    if let Some(table) = output.existing.as_ref().filter(|existing| existing.is_dynamic()) {
        return copy_into_dynamic(job, destination, table, operation_spec).await.context(input);
    }
    let claim = match known.or(output.existing.as_ref()) {
        Some(node) => output.claim(&node.kind, Map::new()).await?,
        None => claim_free_path(&output).await?,
    };
    let operation =
        scheduler::run(&claim.transaction, "remote_copy", operation_spec, progress, known.map(NodeInfo::weight));
    progress.timed("transfer", operation).await.context(input)?;

    let copy = NodeInfo::require(&claim.transaction, &output.path).await?;
    let before = |key| output.existing.as_ref().filter(|_| append).map_or(0, |existing| existing.number(key));
    if let Some(node) = known {
        let expected = node.length()? + before("row_count");
        if copy.length()? != expected {
            let counts =
                format!("the operation left {} rows or bytes where there should be {expected}", copy.length()?);
            return Err(Error::failed(format!("{counts}, so nothing was published")));
        }
        // Older clusters leave the output's codec attributes as they were, which misdescribes the new chunks.
        let storage = NodeAttributes { plain: if append { Map::new() } else { node.storage() }, ..Default::default() };
        storage.update(&claim.transaction, &copy).await?;
    }
    if let Some(identity) = &identity {
        State::record_append(&claim.transaction, &copy, identity).await?;
    }
    progress.timed("publish", claim.transaction.commit()).await?;
    count_copy(job, |key| copy.number(key).saturating_sub(before(key)));
    Ok(())
}

/// A cluster refuses an operation that writes a dynamic table under a user's transaction, or with another atomicity.
async fn copy_into_dynamic(job: &Job, destination: &Client, table: &NodeInfo, mut keys: Map) -> Result<()> {
    let (address, progress) = (table.address(), &job.run.progress);
    keys.get_or_insert("atomicity", destination.get(&address.attribute("atomicity")).await?);
    progress.timed("transfer", scheduler::run(destination, "remote_copy", keys, progress, None)).await?;
    destination.mount_table(&address).await?;
    let copy = NodeInfo::require(destination, &address).await?;
    count_copy(job, |key| copy.number(key));
    Ok(())
}

fn count_copy(job: &Job, added: impl Fn(&'static str) -> u64) {
    job.run.progress.update(|report| {
        report.copied_nodes += 1;
        report.rows += added("row_count");
        report.bytes += added("data_weight").max(added("uncompressed_data_size"));
        report.compressed_bytes += added("compressed_data_size");
    });
}

/// The operation creates the node, since only it knows whether that is a table or a file.
async fn claim_free_path(output: &Destination) -> Result<Claim> {
    let transaction = output.client.start_transaction(&format!("write {}", output.path)).await?;
    output.waiting_for_locks(|| output.create_parents(&transaction)).await?;
    Ok(Claim { transaction, address: output.path.clone() })
}

async fn operation_spec(job: &Job, spec: &CopySpec, snapshot: Option<&Snapshot>, output: &Destination) -> Result<Map> {
    let input = match snapshot {
        Some(Snapshot { transaction, node }) => RichPath::from(node.address()).with("transaction_id", transaction.id()),
        None => RichPath::from(&spec.inputs()[0].path),
    };
    let mut output_path = RichPath::from(&output.path);
    output_path.attributes.extend(spec.output_table_path.append.then_some(("append", true)));
    output_path.attributes.extend((snapshot.is_none() && output.existing.is_none()).then_some(("create", true)));

    let mut keys = spec.operation_spec.clone();
    keys.insert("input_table_paths", Node::list([input.to_node()]));
    keys.insert("output_table_path", output_path.to_node());
    keys.extend(spec.cluster_name.clone().map(|name| ("cluster_name", name)));
    if let Some(mut connection) = spec.cluster_connection.clone() {
        let address = connection.get(ADDRESS_KEY).and_then(Node::as_str).unwrap_or_default();
        let directory = local_directory(address, &job.directory)?;
        connection.extend(directory.map(|directory| (ADDRESS_KEY, format!("local://{}", directory.display()))));
        keys.insert("cluster_connection", connection);
    }
    if let Some(mode) = spec.schema_inference_mode {
        keys.insert("schema_inference_mode", yson::to_node(&mode)?);
    }
    if spec.copy_attributes == Some(true) {
        keys.insert("copy_attributes", true);
        keys.extend(spec.attribute_keys.clone().map(|chosen| ("attribute_keys", Node::list(chosen))));
        if let Some(Snapshot { transaction, node }) = snapshot {
            let chosen = chosen_attributes(spec, transaction, node, false).await?;
            keys.insert("attribute_keys", Node::list(chosen.keys().cloned()));
        }
    }
    keys.get_or_insert(scheduler::COPY_CODECS_OPTION, !spec.output_table_path.append);
    keys.get_or_insert("title", format!("ytferry: copy {}", spec.inputs()[0].path));
    Ok(keys)
}
