//! The commands about operations, and the two with which a remote copy reads its source.

use std::io::Read;

use ytferry_model::map;
use ytferry_model::ypath::RichPath;
use ytferry_model::yson::{Map, Node};

use super::{Call, Download, nothing};
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Data, Master, Permission};
use crate::operations::{self, Operation};
use crate::proxy::Output;
use crate::upload;

pub(super) fn start(master: &mut Master, call: &Call) -> Result<Node> {
    let (kind, spec): (String, _) = (call.parameters.required("operation_type")?, call.parameters.section("spec")?);
    let id = operations::start(call.cluster, master, call.actor(master)?, call.caller.token.clone(), &kind, spec)?;
    Ok(map! { "operation_id" => id }.into())
}

fn find<'a>(master: &'a Master, call: &Call) -> Result<&'a Operation> {
    let id: Guid = call.parameters.required("operation_id")?;
    master.operations.get(&id).ok_or_else(|| error!(NO_SUCH_OPERATION, "No such operation {id}"))
}

pub(super) fn abort(master: &mut Master, call: &Call) -> Result<Node> {
    let id: Guid = call.parameters.required("operation_id")?;
    master.operations.get(&id).map_or(Ok(()), |operation| require_owner(master, call, operation))?;
    let operation = master.operations.get_mut(&id).filter(|operation| operation.is_running());
    let operation = operation.ok_or_else(|| error!(NO_SUCH_RUNNING_OPERATION, "No such operation {id}"))?;
    let message: Option<String> = call.parameters.optional("abort_message")?;
    operation.abort(error!("Operation aborted by user request").with("abort_message", message));
    let transaction = operation.transaction;
    master.abort_transaction(transaction);
    Ok(nothing())
}

pub(super) fn get(master: &mut Master, call: &Call) -> Result<Node> {
    let mut description = find(master, call)?.describe();
    if let Some(wanted) = call.parameters.names("attributes")? {
        description.retain(|key, _| wanted.contains(key));
    }
    Ok(description.into())
}

/// The items whose keys equal the call's parameters, up to its `limit`. `filters` pairs each parameter with its key.
fn select(items: Vec<Map>, call: &Call, filters: &[(&str, &str)]) -> Result<Node> {
    let passes = |item: &Map| {
        filters.iter().all(|(name, key)| call.parameters.node(name).is_none_or(|wanted| item.get(key) == Some(wanted)))
    };
    let (offset, limit) = (call.parameters.optional("offset")?, call.parameters.optional("limit")?);
    Ok(Node::list(items.into_iter().filter(passes).skip(offset.unwrap_or(0)).take(limit.unwrap_or(1000))))
}

pub(super) fn list(master: &mut Master, call: &Call) -> Result<Node> {
    call.parameters.refuse(&["from_time", "to_time", "cursor_time", "filter", "pool", "with_failed_jobs"])?;
    let mut operations: Vec<_> = master.operations.values().collect();
    operations.sort_by_key(|operation| std::cmp::Reverse(operation.started));
    let described = operations.into_iter().map(Operation::describe).collect();
    let selected = select(described, call, &[("state", "state"), ("type", "type"), ("user", "authenticated_user")])?;
    Ok(map! { "operations" => selected, "incomplete" => false }.into())
}

pub(super) fn list_jobs(master: &mut Master, call: &Call) -> Result<Node> {
    let mut jobs = find(master, call)?.describe_jobs();
    if call.parameters.flag("with_stderr")? {
        jobs.retain(|job| job.contains_key("stderr_size"));
    }
    Ok(map! { "jobs" => select(jobs, call, &[("state", "state"), ("job_state", "state")])?, "errors" => Vec::new() }
        .into())
}

pub(super) fn job_stderr(call: &Call) -> Result<Download> {
    let id: Guid = call.parameters.required("job_id")?;
    let stderr = call.cluster.with_master(|master| {
        let operation = find(master, call)?;
        require_owner(master, call, operation)?;
        operation.job_stderr(id).map(<[u8]>::to_vec).ok_or_else(|| error!("Job {id} is not found"))
    })?;
    Ok(Download { parameters: Map::new(), send: Box::new(move |output| Ok(output.write(&stderr)?)) })
}

/// The job's controller kills it and starts another with the same cookie.
pub(super) fn abort_job(master: &mut Master, call: &Call) -> Result<Node> {
    let id: Guid = call.parameters.required("job_id")?;
    let found = master.operations.iter().find(|(_, operation)| operation.is_running_command(id));
    let (&operation_id, operation) = found.ok_or_else(|| error!("No such job {id}"))?;
    require_owner(master, call, operation)?;
    master.operations.entry(operation_id).and_modify(|operation| operation.abort_job(id));
    Ok(nothing())
}

fn require_owner(master: &Master, call: &Call, operation: &Operation) -> Result<()> {
    let user = &call.caller.user;
    if operation.user != *user && !master.is_superuser(user) {
        bail!(ACCESS_DENIED, "Access denied for user {user:?}: the operation is another user's");
    }
    Ok(())
}

fn open_source(master: &Master, call: &Call) -> Result<Data> {
    let path: RichPath = call.parameters.required("path")?;
    Ok(upload::open(master, call.actor(master)?, &path, Permission::FullRead)?.1)
}

pub(super) fn describe_chunks(master: &mut Master, call: &Call) -> Result<Node> {
    Ok(Node::list(open_source(master, call)?.chunks.iter().map(|chunk| chunk.meta.to_map())))
}

pub(super) fn read_chunk(call: &Call) -> Result<Download> {
    let index: usize = call.parameters.required("index")?;
    let source = call.cluster.with_master(|master| open_source(master, call))?;
    let mut file = source.chunks.get(index).ok_or_else(|| error!("No chunk with index {index}"))?.open()?;
    let send = move |output: &mut Output| {
        let mut buffer = vec![0; 256 << 10];
        while let count @ 1.. = file.read(&mut buffer)? {
            output.write(&buffer[..count])?;
        }
        Ok(())
    };
    Ok(Download { parameters: Map::new(), send: Box::new(send) })
}
