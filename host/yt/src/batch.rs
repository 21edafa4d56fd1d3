//! Light commands share requests: a lone one goes at once, and those that find every lane busy go together.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;
use ytferry_engine::{Error, Fault, Result, lock};
use ytferry_model::map;
use ytferry_model::yson::{Format, Node};

use crate::client::Cluster;
use crate::command::MutationId;
use crate::connection::Connection;
use crate::{Command, failure};

/// Requests in flight. More lanes shorten the wait for one, and make the batches smaller.
const LANES: usize = 3;
pub(crate) const MOST_PARTS: usize = 100;
/// A batch takes no further part once its inputs weigh this much.
const FULL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    calls: VecDeque<Call>,
    busy_lanes: usize,
}

struct Call {
    command: Command,
    input_bytes: usize,
    reply: oneshot::Sender<Result<Node>>,
}

pub(crate) async fn call(cluster: &Arc<Cluster>, command: Command) -> Result<Node> {
    let (reply, answer) = oneshot::channel();
    let input_bytes = command.input.as_ref().map_or(0, |input| input.to_bytes(Format::Binary).len());
    {
        let mut waiting = lock(&cluster.queue.0);
        waiting.calls.push_back(Call { command, input_bytes, reply });
        if waiting.busy_lanes < LANES {
            waiting.busy_lanes += 1;
            tokio::spawn(run_lane(cluster.clone()));
        }
    }
    answer.await.unwrap_or_else(|_| Err(Error::new(Fault::Interrupted, "interrupted")))
}

async fn run_lane(cluster: Arc<Cluster>) {
    while let Some(calls) = cluster.queue.take_batch() {
        settle(&cluster, calls).await;
    }
}

impl Queue {
    /// Frees the lane if nothing waits.
    fn take_batch(&self) -> Option<Vec<Option<Call>>> {
        let mut waiting = lock(&self.0);
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < MOST_PARTS
            && bytes < FULL_BYTES
            && let Some(call) = waiting.calls.pop_front()
        {
            bytes += call.input_bytes;
            batch.push(Some(call));
        }
        waiting.busy_lanes -= usize::from(batch.is_empty());
        (!batch.is_empty()).then_some(batch)
    }
}

/// Sends `calls` until each has its answer.
///
/// The proxy derives a part's mutation id from the batch's id and the part's place. So a repeat keeps both, and a
/// part that has its answer, or that nobody waits for, leaves a harmless query in its place.
async fn settle(cluster: &Cluster, calls: Vec<Option<Call>>) {
    let (connection, id, calls) = (&cluster.connection, &MutationId::random(), &Mutex::new(calls));
    let attempt = |attempt| async move {
        let commands: Vec<_> = lock(calls)
            .iter()
            .map(|call| call.as_ref().filter(|call| !call.reply.is_closed()).map(|call| call.command.clone()))
            .collect();
        if commands.iter().all(Option::is_none) {
            return Ok(());
        }
        let filler = || Command::query("exists", map! { "path" => "/" });
        let commands = commands.into_iter().map(|command| command.unwrap_or_else(filler)).collect();
        let answers = cluster.if_reachable(send(connection, commands, id, attempt)).await?;
        let mut outcome = Ok(());
        for (place, answer) in lock(calls).iter_mut().zip(answers) {
            match answer {
                Err(error) if error.fault == Fault::Transient && place.is_some() => outcome = Err(error),
                answer => drop(place.take().map(|call| call.reply.send(answer))),
            }
        }
        outcome
    };
    if let Err(error) = connection.options.retry.run(attempt).await {
        for call in lock(calls).drain(..).flatten() {
            let _ = call.reply.send(Err(error.clone()));
        }
    }
}

/// One request, with an answer for each of `commands`.
pub(crate) async fn send(
    connection: &Connection,
    commands: Vec<Command>,
    id: &MutationId,
    attempt: u32,
) -> Result<Vec<Result<Node>>> {
    let commands = match <[Command; 1]>::try_from(commands) {
        Ok([command]) => return Ok(vec![Ok(connection.call(&command.replayable(id, attempt)).await?)]),
        Err(several) => several,
    };
    let count = commands.len();
    let parts = commands.into_iter().map(|command| {
        let mut part = map! { "command" => command.name, "parameters" => command.parameters };
        part.extend(command.input.map(|input| ("input", input)));
        part
    });
    let batch = Command::mutation("execute_batch", map! { "requests" => Node::list(parts) });
    let answer = connection.call(&batch.replayable(id, attempt)).await?;
    let results = answer.into_map().and_then(|mut answer| answer.remove("results")?.into_list());
    let results = results.filter(|results| results.len() == count);
    let read = |result: Node| match result.get("error") {
        Some(report) => Err(failure::from_report(report)),
        None => Ok(result.into_map().and_then(|mut result| result.remove("output")).unwrap_or_default()),
    };
    Ok(results
        .ok_or_else(|| Error::failed("the proxy did not answer every part of a batch"))?
        .into_iter()
        .map(read)
        .collect())
}
