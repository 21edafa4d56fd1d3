//! The table of commands, and what all of them share.

mod batch;
mod concatenate;
mod file_cache;
mod files;
mod mutate;
mod operations;
mod place;
mod read;
mod rows;
mod security;
mod tables;
mod tablets;
mod transactions;
mod value_path;

use std::sync::Arc;
use std::time::Instant;

use ytferry_model::map;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Map, Node};

use self::DataType::{Binary, Null, Structured, Tabular};
pub(crate) use self::place::create_node;
use crate::cluster::Cluster;
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Master};
use crate::proxy::{Caller, Input, Output};

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DataType {
    Null,
    Structured,
    Tabular,
    Binary,
}

type Light = fn(&mut Master, &Call) -> Result<Node>;

#[derive(Clone, Copy)]
pub(crate) enum Handler {
    /// Runs from start to end under the master's mutex.
    Light(Light),
    Upload(fn(&Call, Input) -> Result<Node>),
    Download(fn(&Call) -> Result<Download>),
    Exchange(fn(&Call, Input) -> Result<Download>),
}

pub(crate) struct Command {
    pub name: &'static str,
    pub input: DataType,
    pub output: DataType,
    pub is_volatile: bool,
    pub is_heavy: bool,
    pub handler: Handler,
}

/// A read that has passed its checks and holds on to its chunks.
pub(crate) struct Download {
    /// For `X-YT-Response-Parameters`.
    pub parameters: Map,
    pub send: Box<SendBody>,
}

type SendBody = dyn FnOnce(&mut Output) -> Result<()>;

const fn query(name: &'static str, run: Light) -> Command {
    Command { name, input: Null, output: Structured, is_volatile: false, is_heavy: false, handler: Handler::Light(run) }
}

const fn mutation(name: &'static str, run: Light) -> Command {
    Command { is_volatile: true, ..query(name, run) }
}

const fn upload(name: &'static str, input: DataType, run: fn(&Call, Input) -> Result<Node>) -> Command {
    Command { name, input, output: Structured, is_volatile: true, is_heavy: true, handler: Handler::Upload(run) }
}

const fn download(name: &'static str, output: DataType, run: fn(&Call) -> Result<Download>) -> Command {
    Command { name, input: Null, output, is_volatile: false, is_heavy: true, handler: Handler::Download(run) }
}

static COMMANDS: &[Command] = &[
    query("get", read::get),
    query("list", read::list),
    query("exists", read::exists),
    Command { input: Structured, ..mutation("set", mutate::set) },
    Command { input: Structured, ..mutation("multiset_attributes", mutate::multiset_attributes) },
    mutation("remove", mutate::remove),
    mutation("create", place::create),
    mutation("link", place::link),
    mutation("copy", place::copy),
    mutation("move", place::move_node),
    mutation("start_transaction", transactions::start),
    mutation("ping_transaction", transactions::ping),
    mutation("commit_transaction", transactions::commit),
    mutation("abort_transaction", transactions::abort),
    mutation("lock", transactions::lock),
    download("read_table", Tabular, tables::read),
    upload("write_table", Tabular, tables::write),
    mutation("alter_table", tables::alter),
    mutation("mount_table", tablets::mount),
    mutation("unmount_table", tablets::unmount),
    mutation("remount_table", tablets::remount),
    mutation("freeze_table", tablets::freeze),
    mutation("unfreeze_table", tablets::unfreeze),
    mutation("reshard_table", tablets::reshard),
    mutation("trim_rows", tablets::trim),
    query("get_tablet_errors", tablets::errors),
    query("generate_timestamp", tablets::generate_timestamp),
    upload("insert_rows", Tabular, rows::insert),
    upload("delete_rows", Tabular, rows::delete),
    download("select_rows", Tabular, rows::select),
    Command {
        name: "lookup_rows",
        input: Tabular,
        output: Tabular,
        is_volatile: false,
        is_heavy: true,
        handler: Handler::Exchange(rows::lookup),
    },
    download("read_file", Binary, files::read),
    upload("write_file", Binary, files::write),
    query("get_file_from_cache", file_cache::get),
    mutation("put_file_to_cache", file_cache::put),
    mutation("concatenate", concatenate::concatenate),
    query("check_permission", security::check_permission),
    query("get_current_user", security::current_user),
    mutation("add_member", security::add_member),
    mutation("remove_member", security::remove_member),
    mutation("start_operation", operations::start),
    mutation("abort_operation", operations::abort),
    mutation("abort_job", operations::abort_job),
    query("get_operation", operations::get),
    query("list_operations", operations::list),
    query("list_jobs", operations::list_jobs),
    download("get_job_stderr", Binary, operations::job_stderr),
    mutation(batch::NAME, batch::execute),
];

/// What one embedded cluster asks of another in place of the native protocol. `/api/v4` does not list these.
static PEER_COMMANDS: &[Command] = &[
    query("embedded_describe_chunks", operations::describe_chunks),
    Command { is_heavy: false, ..download("embedded_read_chunk", Binary, operations::read_chunk) },
];

pub(crate) fn find(name: &str) -> Option<&'static Command> {
    COMMANDS.iter().chain(PEER_COMMANDS).find(|command| command.name == name)
}

pub(crate) fn descriptors() -> Node {
    let name = |data: DataType| ytferry_model::yson::to_node(&data).ok();
    Node::list(COMMANDS.iter().map(|command| {
        map! {
            "name" => command.name,
            "input_type" => name(command.input),
            "output_type" => name(command.output),
            "is_volatile" => command.is_volatile,
            "is_heavy" => command.is_heavy,
        }
    }))
}

impl Command {
    pub fn method(&self) -> &'static str {
        match self.input {
            Null if self.is_volatile => "POST",
            Null => "GET",
            _ => "PUT",
        }
    }

    /// Whether a repeat with the same `mutation_id` gets the first answer instead of running.
    fn remembers_answers(&self) -> bool {
        let unprotected = ["concatenate", "abort_operation", "ping_transaction", batch::NAME];
        self.is_volatile && !unprotected.contains(&self.name)
    }
}

/// One run of a command.
pub(crate) struct Call<'a> {
    pub cluster: &'a Arc<Cluster>,
    pub proxy: Guid,
    pub caller: &'a Caller,
    pub parameters: &'a Map,
    /// The value of a command with structured input.
    pub input: Option<Node>,
}

#[derive(serde::Deserialize)]
struct RequiredRevision {
    path: Path,
    revision: u64,
}

impl Call<'_> {
    /// The caller in the call's transaction, once that and the call's prerequisites are checked.
    fn actor(&self, master: &Master) -> Result<Actor<'_>> {
        let transaction = self.parameters.optional("transaction_id")?.filter(|&id| id != Guid::NULL);
        transaction.map_or(Ok(()), |id| master.check_transaction(id))?;
        for id in self.parameters.optional::<Vec<Guid>>("prerequisite_transaction_ids")?.unwrap_or_default() {
            master
                .check_transaction(id)
                .map_err(|_| error!(PREREQUISITE, "Prerequisite transaction {id} is missing"))?;
        }
        for it in self.parameters.optional::<Vec<RequiredRevision>>("prerequisite_revisions")?.unwrap_or_default() {
            if !master.resolve_node(&it.path, None).is_ok_and(|id| master.state(id, None).revision() == it.revision) {
                bail!(PREREQUISITE, "Prerequisite check failed: node {} revision mismatch", it.path);
            }
        }
        Ok(Actor { user: &self.caller.user, transaction })
    }

    fn path(&self, key: &str) -> Result<Path> {
        Ok(self.parameters.required::<RichPath>(key)?.path)
    }

    /// Renews the expiration timeout of a node that the call reads.
    fn touch(&self, master: &mut Master, id: Guid) -> Result<()> {
        if !self.parameters.flag("suppress_expiration_timeout_renewal")? {
            master.touch(id);
        }
        Ok(())
    }
}

pub(crate) fn run_light(command: &Command, master: &mut Master, call: &Call) -> Result<Node> {
    let Handler::Light(run) = command.handler else { bail!("Command {:?} cannot be part of a batch", command.name) };
    let id = call.parameters.optional("mutation_id")?.filter(|&id| command.remembers_answers() && id != Guid::NULL);
    let Some(id) = id else { return run(master, call) };
    match master.answers.get(&id) {
        Some((_, answer)) if call.parameters.flag("retry")? => answer.clone(),
        Some(_) => Err(error!("Duplicate request is not marked as \"retry\"").with("mutation_id", id)),
        None => {
            let answer = run(master, call);
            master.answers.insert(id, (Instant::now(), answer.clone()));
            answer
        }
    }
}

/// The result of a command that has nothing to say.
fn nothing() -> Node {
    Map::new().into()
}
