//! Mounting, freezing and resharding. None of these joins the caller's transaction.

use ytferry_model::map;
use ytferry_model::yson::{Map, Node, from_node};

use super::{Call, nothing};
use crate::error::{Error, Result, bail};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Data, Master, Permission, Scope};
use crate::tablets::{TabletState, Tablets, Transition, schema};

/// The dynamic table at `path`, on which the caller has `permission`.
pub(super) fn open(
    master: &Master,
    call: &Call,
    path: &ytferry_model::ypath::Path,
    permission: Permission,
) -> Result<(Guid, Data, Tablets)> {
    let id = master.resolve_node(path, None)?;
    master.require(&call.caller.user, id, permission)?;
    match master.dynamic_table(id) {
        Some((data, tablets)) => Ok((id, data.clone(), tablets.clone())),
        None => bail!("Table {path} is not dynamic"),
    }
}

/// Replaces the table's tablets with what `change` makes of them, given the table and its attributes.
fn control(
    master: &mut Master,
    call: &Call,
    change: impl FnOnce(&Master, &mut Tablets, &Data, &Map) -> Result<()>,
) -> Result<Node> {
    let (id, data, mut changed) = open(master, call, &call.path("path")?, Permission::Mount)?;
    let (user, attributes) = (&call.caller.user, master.state(id, None).attributes);
    master.require_bundle(user, &attributes.required::<String>("tablet_cell_bundle")?, Permission::Use)?;
    master.atomically(Actor { user, transaction: None }, |master, actor| {
        actor.transaction.map_or(Ok(()), |transaction| master.lock(id, transaction, Scope::Exclusive, false).map(drop))
    })?;
    change(master, &mut changed, &data, &attributes)?;
    master.edit_tablets(id, |tablets, _| *tablets = changed);
    Ok(nothing())
}

fn begin(tablets: &mut Tablets, call: &Call, transition: Transition) -> Result<()> {
    let first = call.parameters.optional("first_tablet_index")?.unwrap_or(0);
    let last = call.parameters.optional("last_tablet_index")?.unwrap_or(tablets.list.len() - 1);
    tablets.begin(transition, first..=last)
}

fn adopt_settings(tablets: &mut Tablets, attributes: &Map) -> Result<()> {
    let mut settings = attributes.clone();
    settings.extend(attributes.section("mount_config")?);
    tablets.settings = from_node(&settings.into())?;
    Ok(())
}

pub(super) fn mount(master: &mut Master, call: &Call) -> Result<Node> {
    call.parameters.refuse(&["cell_id", "target_cell_ids"])?;
    control(master, call, |master, tablets, data, attributes| {
        let name: String = attributes.required("tablet_cell_bundle")?;
        let bundle = master.require_bundle(&call.caller.user, &name, Permission::Use)?;
        if master.attribute(bundle, None, b"health").is_some_and(|health| health.as_str() != Some("good")) {
            bail!("No healthy tablet cells in bundle {name:?}");
        }
        schema::check_mountable(&data.schema)?;
        if tablets.are_all(&[TabletState::Unmounted]) {
            adopt_settings(tablets, attributes)?;
        }
        begin(tablets, call, Transition::Mount { freeze: call.parameters.flag("freeze")? })
    })
}

pub(super) fn unmount(master: &mut Master, call: &Call) -> Result<Node> {
    let force = call.parameters.flag("force")?;
    control(master, call, |master, tablets, _, attributes| {
        if force {
            let bundle: String = attributes.required("tablet_cell_bundle")?;
            master.require_bundle(&call.caller.user, &bundle, Permission::Administer)?;
        }
        begin(tablets, call, Transition::Unmount { force })
    })
}

pub(super) fn freeze(master: &mut Master, call: &Call) -> Result<Node> {
    control(master, call, |_, tablets, _, _| begin(tablets, call, Transition::Freeze))
}

pub(super) fn unfreeze(master: &mut Master, call: &Call) -> Result<Node> {
    control(master, call, |_, tablets, _, _| begin(tablets, call, Transition::Unfreeze))
}

pub(super) fn remount(master: &mut Master, call: &Call) -> Result<Node> {
    control(master, call, |_, tablets, _, attributes| adopt_settings(tablets, attributes))
}

pub(super) fn reshard(master: &mut Master, call: &Call) -> Result<Node> {
    if ["first_tablet_index", "last_tablet_index"].iter().any(|key| call.parameters.node(key).is_some()) {
        return Err(Error::unsupported("resharding a part of a table"));
    }
    control(master, call, |_, tablets, data, _| {
        tablets.expect_state(&[TabletState::Unmounted], "reshard the table")?;
        tablets.reshard(&data.schema, &data.chunks, call.parameters)
    })
}

pub(super) fn trim(master: &mut Master, call: &Call) -> Result<Node> {
    let (id, data, tablets) = open(master, call, &call.path("path")?, Permission::Write)?;
    if data.schema.is_sorted() {
        bail!("Table is not ordered");
    }
    tablets.expect_serving(true)?;
    let (index, rows) = (call.parameters.required("tablet_index")?, call.parameters.required("trimmed_row_count")?);
    master.edit_tablets(id, |tablets, chunks| tablets.trim(chunks, index, rows)).map(|()| nothing())
}

pub(super) fn errors(master: &mut Master, call: &Call) -> Result<Node> {
    open(master, call, &call.path("path")?, Permission::Read)?;
    Ok(map! { "tablet_errors" => Map::new(), "replication_errors" => Map::new() }.into())
}

pub(super) fn generate_timestamp(master: &mut Master, _: &Call) -> Result<Node> {
    Ok(map! { "timestamp" => master.next_timestamp() }.into())
}
