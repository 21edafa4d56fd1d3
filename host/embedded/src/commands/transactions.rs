//! Starting and ending transactions, and `lock`.

use std::time::Duration;

use ytferry_model::map;
use ytferry_model::yson::Node;

use super::{Call, nothing, rows};
use crate::error::{Result, bail, error};
use crate::fields::{Fields, parse_instant};
use crate::guid::Guid;
use crate::master::{Master, Permission, Role, Scope};

const TABLET_TRANSACTION_TYPE: u16 = 2;
const DEFAULT_TIMEOUT_MS: u64 = 15_000;

pub(super) fn start(master: &mut Master, call: &Call) -> Result<Node> {
    let timeout = Duration::from_millis(call.parameters.optional("timeout")?.unwrap_or(DEFAULT_TIMEOUT_MS));
    match call.parameters.optional::<String>("type")?.as_deref() {
        None | Some("master") => {}
        Some("tablet") => return start_tablet_transaction(master, call, timeout),
        Some(other) => bail!("Invalid transaction type {other:?}"),
    }
    let role = Role::User {
        timeout,
        deadline: call.parameters.node("deadline").map(parse_instant).transpose()?,
        attributes: call.parameters.section("attributes")?,
    };
    let id = master.start_transaction(call.actor(master)?, role)?;
    for prerequisite in call.parameters.optional::<Vec<Guid>>("prerequisite_transaction_ids")?.unwrap_or_default() {
        master.add_dependent(prerequisite, id);
    }
    Ok(map! { "transaction_id" => id }.into())
}

fn start_tablet_transaction(master: &mut Master, call: &Call, timeout: Duration) -> Result<Node> {
    if !call.parameters.flag("sticky")? {
        bail!("A tablet transaction must be sticky");
    }
    let (id, mut transaction) = (Guid::new(TABLET_TRANSACTION_TYPE), rows::new_transaction(call, timeout)?);
    transaction.start = Some(master.next_timestamp());
    master.tablet_transactions.insert(id, transaction);
    Ok(map! { "transaction_id" => id }.into())
}

/// The id of the call's transaction, if that is a tablet transaction. Fails unless this proxy has it.
fn tablet_transaction(master: &mut Master, call: &Call) -> Result<Option<Guid>> {
    let id: Guid = call.parameters.required("transaction_id")?;
    if id.object_type() == TABLET_TRANSACTION_TYPE {
        rows::transaction(master, call).map(|_| Some(id))
    } else {
        Ok(None)
    }
}

pub(super) fn ping(master: &mut Master, call: &Call) -> Result<Node> {
    if tablet_transaction(master, call)?.is_some() {
        return Ok(nothing());
    }
    let ancestors_too = call.parameters.flag("ping_ancestor_transactions")?;
    master.ping_transaction(call.parameters.required("transaction_id")?, ancestors_too).map(|()| nothing())
}

pub(super) fn commit(master: &mut Master, call: &Call) -> Result<Node> {
    if let Some(transaction) = tablet_transaction(master, call)?.and_then(|id| master.tablet_transactions.remove(&id)) {
        return transaction.commit(master).map(|()| nothing());
    }
    let id = call.parameters.required("transaction_id")?;
    master.check_transaction_owner(id, call.actor(master)?.user)?;
    master.commit_transaction(id).map(|()| nothing())
}

pub(super) fn abort(master: &mut Master, call: &Call) -> Result<Node> {
    if let Some(id) = tablet_transaction(master, call)? {
        master.tablet_transactions.remove(&id);
        return Ok(nothing());
    }
    let id = call.parameters.required("transaction_id")?;
    master.check_transaction_owner(id, &call.caller.user)?;
    master.abort_transaction(id);
    Ok(nothing())
}

pub(super) fn lock(master: &mut Master, call: &Call) -> Result<Node> {
    let actor = call.actor(master)?;
    let transaction = actor.transaction.ok_or_else(|| error!("Transaction is required to take a lock"))?;
    let mode: Option<String> = call.parameters.optional("mode")?;
    let keys = (call.parameters.bytes("child_key")?, call.parameters.bytes("attribute_key")?);
    let scope = match (mode.as_deref().unwrap_or("exclusive"), keys) {
        ("exclusive", (None, None)) => Scope::Exclusive,
        ("snapshot", (None, None)) => Scope::Snapshot,
        ("shared", (None, None)) => Scope::Shared,
        ("shared", (Some(key), None)) => Scope::Child(key),
        ("shared", (None, Some(key))) => Scope::Attribute(key),
        (mode, (None, None)) => bail!("Invalid lock mode {mode:?}"),
        _ => bail!("Only a shared lock can have a key, and only one of \"child_key\" and \"attribute_key\""),
    };
    let id = master.resolve_node(&call.path("path")?, actor.transaction)?;
    master.require(actor.user, id, if scope == Scope::Snapshot { Permission::Read } else { Permission::Write })?;
    if master.dynamic_table(id).is_some_and(|(_, tablets)| tablets.is_transient()) {
        bail!(INVALID_TABLET_STATE, "Cannot lock {} while its tablets are changing state", master.path_of(id));
    }
    let lock = master.lock(id, transaction, scope, call.parameters.flag("waitable")?)?;
    call.touch(master, id)?;
    Ok(map! { "lock_id" => lock, "node_id" => id, "revision" => master.state(id, actor.transaction).revision() }.into())
}
