//! The commands that put a new node at a path: `create`, `link`, `copy` and `move`.

use ytferry_model::ypath::{Path, Step};
use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, ByteSlice, map};

use super::Call;
use crate::error::{Error, Result, bail};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Follow, Master, NodeType, Permission, Resolved, Scope};
use crate::tablets::TabletState;

/// Checks that the user may add to `id`, makes the directories in `rest`, and gives the last step's parent and name.
pub(super) fn make_parents(
    master: &mut Master,
    actor: Actor,
    id: Guid,
    rest: &[Step],
    recursive: bool,
) -> Result<(Guid, BString)> {
    let name = |step: &Step| match step {
        Step::Child(name) => Ok(name.clone()),
        _ => bail!("A new node's path cannot have \"@\" or \"*\" in it"),
    };
    let mut names = rest.iter().filter(|step| **step != Step::NoFollow).map(name).collect::<Result<Vec<_>>>()?;
    let last = names.pop().unwrap_or_default();
    if let Some(missing) = names.first().filter(|_| !recursive) {
        return Err(master.no_child(id, missing.as_bstr()));
    }
    master.require_to_modify_children(actor.user, id)?;
    let add = |parent, name: &BString| master.add_node(actor, parent, name.as_bstr(), NodeType::MapNode, Map::new());
    Ok((names.iter().try_fold(id, add)?, last))
}

enum Place {
    /// A node that `ignore_existing` keeps.
    Taken(Guid),
    Free {
        parent: Guid,
        key: BString,
    },
}

/// Clears the way for a node with `attributes`, as the call's `force`, `recursive` and `ignore_existing` allow.
fn find_place(master: &mut Master, actor: Actor, flags: &Map, path: &Path, attributes: &Map) -> Result<Place> {
    let (force, ignore_existing) = (flags.flag("force")?, flags.flag("ignore_existing")?);
    let lock_existing = flags.flag("lock_existing")?;
    if force && ignore_existing || lock_existing && !ignore_existing {
        bail!("\"ignore_existing\" cannot be specified with \"force\", and \"lock_existing\" needs it");
    }
    let Resolved { id, rest } = master.resolve(path, actor.transaction, Follow::InnerLinks)?;
    let (above, rest) = match master.node(id).parent {
        _ if !rest.is_empty() => (id, rest),
        Some(parent) if force => {
            let key = master.node(id).key.clone();
            master.remove_node(actor, id).map(|()| (parent, vec![Step::Child(key)]))?
        }
        _ if ignore_existing => {
            if let Some(transaction) = actor.transaction.filter(|_| lock_existing) {
                master.require(actor.user, id, Permission::Write)?;
                master.lock(id, transaction, Scope::Exclusive, false)?;
            }
            return Ok(Place::Taken(id));
        }
        _ => bail!(ALREADY_EXISTS, "Node {} already exists", master.path_of(id)),
    };
    master.require_to_set_acl(actor.user, above, attributes)?;
    let (parent, key) = make_parents(master, actor, above, &rest, flags.flag("recursive")?)?;
    Ok(Place::Free { parent, key })
}

/// `flags` are those of `create`.
pub(crate) fn create_node(
    master: &mut Master,
    actor: Actor,
    flags: &Map,
    path: &Path,
    kind: NodeType,
    attributes: Map,
) -> Result<Guid> {
    master.atomically(actor, |master, actor| match find_place(master, actor, flags, path, &attributes)? {
        Place::Free { parent, key } => master.add_node(actor, parent, key.as_bstr(), kind, attributes),
        Place::Taken(id) if master.node(id).kind == kind || flags.flag("ignore_type_mismatch")? => Ok(id),
        Place::Taken(id) => {
            let (found, wanted) = (master.node(id).kind.name(), kind.name());
            bail!(
                ALREADY_EXISTS,
                "Node {path} already exists and has type {found} while node of {wanted} type is about to be created"
            )
        }
    })
}

pub(super) fn create(master: &mut Master, call: &Call) -> Result<Node> {
    let (actor, attributes) = (call.actor(master)?, call.parameters.section("attributes")?);
    let name: String = call.parameters.required("type")?;
    let kind =
        call.parameters.required("type").map_err(|_| Error::unsupported(format_args!("objects of type {name:?}")))?;
    if kind as u16 >= NodeType::Account as u16 || matches!(kind, NodeType::DomesticMedium | NodeType::TransactionMap) {
        let id = master.create_object(actor.user, kind, attributes, call.parameters.flag("ignore_existing")?)?;
        return Ok(map! { "object_id" => id }.into());
    }
    create_node(master, actor, call.parameters, &call.path("path")?, kind, attributes).map(node_id)
}

pub(super) fn link(master: &mut Master, call: &Call) -> Result<Node> {
    let (actor, target, path) = (call.actor(master)?, call.path("target_path")?, call.path("link_path")?);
    if !call.parameters.flag("force")? {
        master.resolve_node(&target, actor.transaction)?;
    }
    let mut attributes = call.parameters.section("attributes")?;
    attributes.insert("target_path", &target);
    create_node(master, actor, call.parameters, &path, NodeType::Link, attributes).map(node_id)
}

pub(super) fn copy(master: &mut Master, call: &Call) -> Result<Node> {
    clone_tree(master, call, false)
}

pub(super) fn move_node(master: &mut Master, call: &Call) -> Result<Node> {
    clone_tree(master, call, true)
}

fn clone_tree(master: &mut Master, call: &Call, is_move: bool) -> Result<Node> {
    let mut preserved = Vec::new();
    for what in ["acl", "owner", "account", "creation_time", "expiration_time", "expiration_timeout"] {
        let asked = call.parameters.flag_or(&format!("preserve_{what}"), is_move && what == "creation_time")?;
        preserved.extend((asked || is_move && what == "acl").then_some(what));
    }
    let given = if preserved.contains(&"acl") && !is_move {
        map! { "acl" => Node::ENTITY }
    } else {
        Map::new()
    };
    let id = master.atomically(call.actor(master)?, |master, actor| {
        let (source, destination) =
            (master.resolve_node(&call.path("source_path")?, actor.transaction)?, call.path("destination_path")?);
        let nearest = master.resolve(&destination, actor.transaction, Follow::InnerLinks)?.id;
        if master.lineage(nearest).any(|id| id == source)
            && !(nearest == source && call.parameters.flag("ignore_existing")?)
        {
            bail!("Cannot copy or move a node to itself or its descendant");
        }
        let subtree = master.subtree(source, actor.transaction);
        subtree.iter().try_for_each(|&id| master.require(actor.user, id, Permission::FullRead))?;
        let states: Vec<_> = subtree.into_iter().map(|id| (id, master.state(id, actor.transaction))).collect();
        if is_move {
            let mut dynamic = states.iter().filter_map(|(_, state)| state.tablets());
            dynamic.try_for_each(|tablets| tablets.expect_state(&[TabletState::Unmounted], "move the table"))?;
            master.remove_node(actor, source)?;
        }
        match find_place(master, actor, call.parameters, &destination, &given)? {
            Place::Taken(_) if is_move => bail!("Cannot specify \"ignore_existing\" for move operation"),
            Place::Taken(id) => Ok(id),
            Place::Free { parent, key } => {
                master.copy_nodes(actor, &states, (parent, key.as_bstr()), |what| preserved.contains(&what))
            }
        }
    })?;
    Ok(node_id(id))
}

fn node_id(id: Guid) -> Node {
    map! { "node_id" => id }.into()
}
