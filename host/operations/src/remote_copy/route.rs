//! Picks the cheapest route that gives what the spec asks for, and says why.

use ytferry_connectors::cypress::{Destination, NodeInfo, NodeKind};
use ytferry_engine::{Error, Result, Route};
use ytferry_yt::{Client, ZstdSupport, code};

use super::CopySpec;
use super::source::SourceCluster;
use crate::Job;
use crate::schemas::{Inference, same_columns};

pub enum Way {
    /// The cluster's operation needs no way from here to the source.
    Native { source: Option<Client> },
    /// `input` is the first one.
    Streamed { route: Route, source: Client, input: Box<NodeInfo> },
}

pub async fn choose(job: &Job, spec: &CopySpec, source: &SourceCluster, destination: &Client) -> Result<Way> {
    let (forced, progress) = (spec.route.forced(), &job.run.progress);
    let mut obstacle = match forced {
        Some(route @ (Route::Relay | Route::Transcode)) => Some(format!("the spec asks for {route}")),
        _ => beyond_remote_copy(job, spec, source).map(str::to_owned),
    };
    if let (Some(Route::Native), Some(obstacle)) = (forced, &obstacle) {
        return Err(not_native(Error::spec(obstacle)));
    }
    obstacle = obstacle.or(source.unknown_to_destination.clone());

    // What either route is going to ask is asked meanwhile. The answers of the probes are kept.
    let (input, output) = match &source.client {
        Some(client) => {
            let output = async {
                if obstacle.is_none() {
                    return Destination::inspect(destination, &spec.output_table_path.path).await.map(Some);
                } else if forced != Some(Route::Native) {
                    tokio::try_join!(client.zstd_support(), destination.zstd_support())?;
                }
                Ok(None)
            };
            let input = async {
                let lacks_token = client.options().token.is_none();
                match NodeInfo::require(client, &spec.inputs()[0].path).await {
                    Err(error) if error.has_code(code::UNAUTHENTICATED) && lacks_token && obstacle.is_none() => {
                        Ok(None)
                    }
                    found => found.map(Some),
                }
            };
            tokio::try_join!(biased; input, output)?
        }
        None => (None, None),
    };
    if let (Some(input), Some(output)) = (&input, &output) {
        obstacle = unsuited_nodes(spec, input, output);
    }
    let Some(obstacle) = obstacle else {
        let reason = if forced.is_some() {
            "the spec asks for native"
        } else {
            "the destination knows the source, and copies its chunks"
        };
        progress.set_route(Route::Native, reason);
        return Ok(Way::Native { source: input.and(source.client.clone()) });
    };
    if forced == Some(Route::Native) {
        return Err(not_native(Error::failed(obstacle)));
    }

    let client = source.require_client(&obstacle)?;
    let input = match input {
        Some(input) => input,
        None => NodeInfo::require(client, &spec.inputs()[0].path).await?,
    };
    let (route, reason) = match (forced, tokio::try_join!(client.zstd_support(), destination.zstd_support())?) {
        (Some(Route::Transcode), _) => (Route::Transcode, obstacle),
        _ if !spec.transforms.is_empty() => (Route::Transcode, "the spec has transforms".to_owned()),
        (_, (ZstdSupport::Works, ZstdSupport::Works)) => (Route::Relay, obstacle),
        (None, (ZstdSupport::Refused(refusal), _) | (_, ZstdSupport::Refused(refusal))) => (Route::Transcode, refusal),
        (_, (ZstdSupport::Refused(refusal), _) | (_, ZstdSupport::Refused(refusal))) => {
            return Err(Error::failed(format!("the relay route cannot work: {refusal}"))
                .with_hint("remove `route` to use transcode"));
        }
    };
    progress.set_route(route, reason);
    Ok(Way::Streamed { route, source: client.clone(), input: input.into() })
}

fn not_native(error: Error) -> Error {
    error.context("the native route cannot work").with_hint("remove `route`, and ytferry takes one that can")
}

/// What the spec asks for that YTsaurus's operation cannot do.
fn beyond_remote_copy(job: &Job, spec: &CopySpec, source: &SourceCluster) -> Option<&'static str> {
    let output = &spec.output_table_path;
    let obstacles = [
        (!spec.transforms.is_empty(), "the spec has transforms"),
        (spec.inputs().len() > 1, "RemoteCopy takes only one input"),
        (!spec.inputs()[0].selection.is_whole(), "RemoteCopy cannot select rows or columns"),
        (!spec.exclude.is_empty() || !spec.preserve.is_empty(), "RemoteCopy has no `exclude` or `preserve`"),
        (
            output.schema.is_some() || !output.storage.is_empty(),
            "RemoteCopy cannot change the schema or the codecs of chunks",
        ),
        (job.settings.executor.is_cluster(), "the spec asks for the cluster executor"),
        (job.settings.max_bytes_per_second.is_some(), "RemoteCopy has no `max_bytes_per_second`"),
        (source.has_own_token, "RemoteCopy cannot use the source's token"),
    ];
    obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

fn unsuited_nodes(spec: &CopySpec, input: &NodeInfo, output: &Destination) -> Option<String> {
    let (is_forced, append) = (spec.route.forced().is_some(), spec.output_table_path.append);
    let keeps_own_schema =
        |existing: &&NodeInfo| existing.schema.strong && spec.schema_inference_mode != Some(Inference::FromInput);
    let differs = |existing: &NodeInfo| !same_columns(&existing.schema.schema, &input.schema.schema);
    if !matches!(input.kind, NodeKind::Table | NodeKind::File) {
        Some(format!("RemoteCopy cannot copy a {}", input.kind))
    } else if input.is_dynamic() && !is_forced {
        Some("RemoteCopy needs a dynamic table frozen throughout, and its destination unmounted".to_owned())
    } else if append && input.kind == NodeKind::File {
        Some("RemoteCopy cannot append to a file".to_owned())
    } else if append && !is_forced {
        Some("an append by RemoteCopy may replace the destination's schema".to_owned())
    } else if output.existing.as_ref().filter(keeps_own_schema).is_some_and(differs) {
        Some(format!("RemoteCopy needs equal schemas, and that of {} differs from the input's", output.path))
    } else {
        None
    }
}
