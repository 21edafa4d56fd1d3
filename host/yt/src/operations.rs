//! Operations that the cluster's scheduler runs.

use std::sync::Mutex;

use ytferry_engine::{Result, block, lock};
use ytferry_model::map;
use ytferry_model::yson::{Map, Node};

use crate::command::MutationId;
use crate::{Client, Command, code};

impl Client {
    /// Gives the operation's id. Most faults of a spec show only later, as the state `failed`.
    pub async fn start_operation(&self, kind: &str, spec: Map) -> Result<String> {
        let command = &Command::mutation("start_operation", map! { "operation_type" => kind, "spec" => spec });
        let mutation = &Mutex::new((MutationId::random(), 0));
        let attempt = |attempt: u32| async move {
            let marked = {
                let (id, first_attempt) = &*lock(mutation);
                command.clone().replayable(id, attempt - first_attempt)
            };
            self.call_once(marked).await.inspect_err(|error| {
                // The scheduler would replay this refusal for as long as it knows the id.
                if error.has_code(code::TOO_MANY_OPERATIONS) {
                    *lock(mutation) = (MutationId::random(), attempt + 1);
                }
            })
        };
        let answer = self.options().retry.run(attempt).await?;
        let id = answer.get("operation_id").and_then(Node::as_str);
        id.map(str::to_owned).ok_or_else(|| self.unexpected("start_operation", "operation_id"))
    }

    /// Those of `keys`, such as `state`, `result` and `brief_progress`, that the operation has.
    pub async fn get_operation(&self, id: &str, keys: &[&str]) -> Result<Map> {
        let parameters = map! { "operation_id" => id, "attributes" => Node::list(keys.iter().copied()) };
        let answer = self.outside_transaction().call(Command::query("get_operation", parameters)).await?;
        answer.into_map().ok_or_else(|| self.unexpected("get_operation", "state"))
    }

    /// An operation that has already ended is no error.
    pub async fn abort_operation(&self, id: &str, reason: &str) -> Result<()> {
        let parameters = map! { "operation_id" => id, "abort_message" => reason };
        match self.outside_transaction().call(Command::mutation("abort_operation", parameters)).await {
            Err(error) if !error.has_code(code::NO_SUCH_OPERATION) => Err(error),
            _ => Ok(()),
        }
    }

    /// The last of what a job wrote to stderr. It makes one attempt.
    pub async fn job_stderr(&self, operation_id: &str, job_id: &str) -> Result<Vec<u8>> {
        let command = Command::query("get_job_stderr", map! { "operation_id" => operation_id, "job_id" => job_id });
        block::collect(self.outside_transaction().download(command, None).await?.blocks).await
    }

    /// Up to `limit` jobs in `state`, such as `failed`.
    pub async fn list_jobs(&self, operation_id: &str, state: &str, limit: i64) -> Result<Vec<Node>> {
        let parameters = map! { "operation_id" => operation_id, "state" => state, "limit" => limit };
        let jobs = self.outside_transaction().call_for("jobs", Command::query("list_jobs", parameters)).await?;
        jobs.into_list().ok_or_else(|| self.unexpected("list_jobs", "jobs"))
    }
}
