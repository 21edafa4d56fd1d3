//! `execute_batch`.

use ytferry_model::map;
use ytferry_model::yson::{Map, Node};

use super::{Call, Handler, find, run_light};
use crate::error::{Result, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::Master;

pub(super) const NAME: &str = "execute_batch";
const DEFAULT_CONCURRENCY: usize = 50;

pub(super) fn execute(master: &mut Master, call: &Call) -> Result<Node> {
    let requests: Vec<Map> = call.parameters.required("requests")?;
    let first_id =
        call.parameters.optional("mutation_id")?.filter(|&id| id != Guid::NULL).unwrap_or_else(|| Guid::new(0));
    let retry = call.parameters.flag("retry")?;
    // A real proxy runs the parts in parallel. Shuffling them shows up a client that counts on their order.
    let mut order: Vec<_> = requests.into_iter().enumerate().collect();
    let concurrency = call.parameters.optional("concurrency")?.unwrap_or(DEFAULT_CONCURRENCY);
    order.chunks_mut(concurrency.max(1)).for_each(fastrand::shuffle);

    let mut results = Vec::new();
    for (index, request) in order {
        // Whatever a part says, its mutation id follows from the batch's.
        let id = Guid(first_id.0 >> 32 << 32 | u128::from((first_id.0 as u32).wrapping_add(index as u32)));
        results.push((index, run_part(master, call, request, map! { "mutation_id" => id, "retry" => retry })));
    }
    results.sort_by_key(|(index, _)| *index);
    let results = results.into_iter().map(|(_, result)| result).collect::<Result<Vec<_>>>()?;
    Ok(map! { "results" => Node::list(results) }.into())
}

/// An error here is the whole batch's; a command's own goes into its result.
fn run_part(master: &mut Master, batch: &Call, mut request: Map, replay: Map) -> Result<Map> {
    let name: String = request.required("command")?;
    let command = find(&name).ok_or_else(|| error!("Unknown command {name:?}"))?;
    if !matches!(command.handler, Handler::Light(_)) {
        return Err(error!(
            "Command {name:?} cannot be part of a batch since it has inappropriate input or output type"
        ));
    }
    let mut parameters = request.section("parameters")?;
    parameters.extend(replay);
    let call = Call { parameters: &parameters, input: request.remove("input"), ..*batch };
    Ok(match run_light(command, master, &call) {
        Ok(output) => map! { "output" => output },
        Err(error) => map! { "error" => error.to_node() },
    })
}
