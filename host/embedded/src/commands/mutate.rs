//! `set`, `multiset_attributes` and `remove`.

use ytferry_model::ypath::{Path, Step};
use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, ByteSlice};

use super::place::make_parents;
use super::{Call, nothing, value_path};
use crate::error::{Result, bail, code, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Content, Follow, Master, Permission, Resolved, check_value};

fn input(call: &Call) -> Result<Node> {
    let value = call.input.clone().ok_or_else(|| error!("The command needs an input value"))?;
    check_value(&value).map(|()| value)
}

pub(super) fn set(master: &mut Master, call: &Call) -> Result<Node> {
    let (value, recursive) = (input(call)?, call.parameters.flag("recursive")?);
    master.atomically(call.actor(master)?, |master, actor| {
        let Resolved { id, rest } = master.resolve(&call.path("path")?, actor.transaction, Follow::InnerLinks)?;
        match &rest[..] {
            [Step::Attribute(key)] if key.is_empty() => replace_user_attributes(master, actor, id, value),
            [Step::Attribute(key), rest @ ..] => set_attribute(master, actor, (id, key, rest), value, recursive),
            [] if master.node(id).kind.has_children() && !call.parameters.flag("force")? => {
                bail!("\"set\" command without \"force\" flag is forbidden; use \"create\" instead")
            }
            [] => master.require(actor.user, id, Permission::Write).and_then(|()| master.set_value(actor, id, value)),
            rest if master.node(id).kind.has_children() => {
                let (parent, key) = make_parents(master, actor, id, rest, recursive)?;
                master.add_value(actor, parent, key.as_bstr(), value).map(drop)
            }
            rest => edit_value(master, actor, id, |whole| value_path::set(whole, rest, value, recursive)),
        }
    })?;
    Ok(nothing())
}

fn set_attribute(
    master: &mut Master,
    actor: Actor,
    (id, key, rest): (Guid, &BString, &[Step]),
    value: Node,
    recursive: bool,
) -> Result<()> {
    if key == "mount_config" && rest.is_empty() {
        master.clear_mount_config(actor, id)?;
    }
    let mut whole = match master.attribute(id, actor.transaction, key) {
        Some(whole) => whole,
        None if recursive || rest.is_empty() => Map::new().into(),
        None => bail!(RESOLVE, "Attribute {key:?} is not found"),
    };
    value_path::set(&mut whole, rest, value, recursive)?;
    master.set_attribute(actor, id, key, Some(whole))
}

fn replace_user_attributes(master: &mut Master, actor: Actor, id: Guid, value: Node) -> Result<()> {
    let attributes = value.into_map().ok_or_else(|| error!("Attributes must be a map"))?;
    let old = master.user_attributes(id, actor.transaction);
    old.keys().try_for_each(|key| master.set_attribute(actor, id, key, None))?;
    attributes.into_iter().try_for_each(|(key, value)| master.set_attribute(actor, id, &key, Some(value)))
}

/// Changes a part of a document or a list.
fn edit_value(master: &mut Master, actor: Actor, id: Guid, edit: impl FnOnce(&mut Node) -> Result<()>) -> Result<()> {
    let Content::Value(mut value) = Content::clone(&master.state(id, actor.transaction).content) else {
        bail!(RESOLVE, "Node {} cannot have children", master.path_of(id));
    };
    master.require(actor.user, id, Permission::Write)?;
    edit(&mut value).and_then(|()| check_value(&value))?;
    master.set_content(id, actor.transaction, Content::Value(value))
}

pub(super) fn multiset_attributes(master: &mut Master, call: &Call) -> Result<Node> {
    let attributes = input(call)?.into_map().ok_or_else(|| error!("Attributes must be a map"))?;
    let attributes: std::collections::BTreeMap<_, _> = attributes.into_iter().collect();
    let path = call.path("path")?;
    master.atomically(call.actor(master)?, |master, actor| {
        let separator = if path.as_str().ends_with("/@") { "" } else { "/" };
        attributes.into_iter().try_for_each(|(key, value)| {
            // Each key is a path below the given one.
            let path = Path::from_bytes(&[path.as_str().as_bytes(), separator.as_bytes(), &key].concat());
            let Resolved { id, rest } = master.resolve(&path, actor.transaction, Follow::LastLink)?;
            match &rest[..] {
                [Step::Attribute(key), rest @ ..] => set_attribute(master, actor, (id, key, rest), value, false),
                [Step::Child(key), ..] => Err(master.no_child(id, key.as_bstr())),
                _ => bail!("Path {path} does not lead to attributes"),
            }
        })
    })?;
    Ok(nothing())
}

pub(super) fn remove(master: &mut Master, call: &Call) -> Result<Node> {
    let removed = master.atomically(call.actor(master)?, |master, actor| {
        let Resolved { id, rest } = master.resolve(&call.path("path")?, actor.transaction, Follow::InnerLinks)?;
        match &rest[..] {
            [] if master.child_count(id, actor.transaction) > 0 && !call.parameters.flag_or("recursive", true)? => {
                bail!("Cannot remove non-empty composite node {}", master.path_of(id))
            }
            [] => master.remove_node(actor, id),
            [Step::Attribute(key), rest @ ..] => {
                let whole = master.attribute(id, actor.transaction, key);
                let mut whole = whole.ok_or_else(|| error!(RESOLVE, "Attribute {key:?} is not found"))?;
                let kept =
                    if rest.is_empty() { None } else { value_path::remove(&mut whole, rest).map(|()| Some(whole))? };
                master.set_attribute(actor, id, key, kept)
            }
            [Step::AllChildren] if master.node(id).kind.has_children() => master
                .children(id, actor.transaction)
                .into_values()
                .try_for_each(|child| master.remove_node(actor, child)),
            [Step::Child(key), ..] if master.node(id).kind.has_children() => Err(master.no_child(id, key.as_bstr())),
            rest => edit_value(master, actor, id, |whole| value_path::remove(whole, rest)),
        }
    });
    match removed {
        Err(error) if error.code != code::RESOLVE || !call.parameters.flag("force")? => Err(error),
        _ => Ok(nothing()),
    }
}
