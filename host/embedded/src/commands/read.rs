//! `get`, `list` and `exists`.

use ytferry_model::ypath::{Root, Step};
use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, ByteSlice, map};

use super::{Call, value_path};
use crate::error::{Result, bail, code, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::master::{Actor, Content, Follow, Master, NodeType, Permission, Resolved};

const VIRTUAL_MAP_LIMIT: usize = 1000;

/// What a path leads to.
enum Found {
    Node(Guid),
    Value(Node),
    /// A transaction, a lock or a map of them. Their attributes show only on request, like a node's.
    Objects(Node),
}

struct Reader<'a> {
    master: &'a Master,
    actor: Actor<'a>,
    /// The `attributes` parameter.
    wanted: Option<Vec<BString>>,
    max_size: Option<usize>,
}

fn find<'a>(master: &'a mut Master, call: &'a Call) -> Result<(Reader<'a>, Found)> {
    let (actor, path) = (call.actor(master)?, call.path("path")?);
    let wanted = match call.parameters.node("attributes").and_then(Node::as_map) {
        Some(filter) => filter.refuse(&["paths"]).and_then(|()| filter.names("keys"))?,
        None => call.parameters.names("attributes")?,
    };
    let object = match path.steps()? {
        (Root::Object(id), steps) => {
            let id = id.parse()?;
            master.describe_transaction(id).or_else(|| master.describe_lock(id)).map(|object| (object, steps))
        }
        (Root::Cypress, _) => None,
    };
    let found = match object {
        Some((object, steps)) => Found::Objects(value_path::get(object, &steps)?),
        None => {
            let resolved = master.resolve(&path, actor.transaction, Follow::LastLink)?;
            if !matches!(resolved.rest.first(), Some(Step::Child(_))) {
                call.touch(master, resolved.id)?;
            }
            look_inside(master, actor, resolved, wanted.as_deref())?
        }
    };
    Ok((Reader { master, actor, wanted, max_size: call.parameters.optional("max_size")? }, found))
}

fn look_inside(
    master: &Master,
    actor: Actor,
    Resolved { id, rest }: Resolved,
    wanted: Option<&[BString]>,
) -> Result<Found> {
    let readable = || master.require(actor.user, id, Permission::Read);
    let (value, rest) = match (&rest[..], &*master.state(id, actor.transaction).content) {
        ([Step::Attribute(key), rest @ ..], _) if key.is_empty() => {
            readable()?;
            (master.attributes(id, actor.transaction, wanted).into(), rest)
        }
        ([Step::Attribute(key), rest @ ..], _) => {
            readable()?;
            let value = master.attribute(id, actor.transaction, key);
            (value.ok_or_else(|| error!(RESOLVE, "Attribute {key:?} is not found"))?, rest)
        }
        (rest, _) if master.node(id).kind == NodeType::TransactionMap => {
            return readable().and_then(|()| value_path::get(master.describe_transactions(), rest)).map(Found::Objects);
        }
        ([], _) => return Ok(Found::Node(id)),
        (rest, Content::Value(value)) => readable().map(|()| (value.clone(), rest))?,
        ([Step::Child(key), ..], _) => return Err(master.no_child(id, key.as_bstr())),
        _ => bail!("Unexpected \"&\" or \"*\" in the path"),
    };
    value_path::get(value, rest).map(Found::Value)
}

impl Reader<'_> {
    fn wanted_attributes(&self, id: Guid) -> Map {
        let wanted = self.wanted.as_deref().filter(|_| self.master.allows(self.actor.user, id, Permission::Read));
        wanted.map(|keys| self.master.attributes(id, self.actor.transaction, Some(keys))).unwrap_or_default()
    }

    /// Below the top, a document, an opaque directory and a node that the user may not read show as `#`.
    fn tree(&self, id: Guid, is_top: bool) -> Node {
        let (kind, state) = (self.master.node(id).kind, self.master.state(id, self.actor.transaction));
        let is_opaque = kind == NodeType::Document || state.attributes.get("opaque") == Some(&true.into());
        let mut value = match &*state.content {
            _ if !is_top && (is_opaque || !self.master.allows(self.actor.user, id, Permission::Read)) => Node::ENTITY,
            Content::Value(value) => value.clone(),
            _ if kind.has_children() => {
                let mut children = Vec::from_iter(self.master.children(id, self.actor.transaction));
                children.sort_unstable();
                let marks = self.cut(&mut children, self.max_size.filter(|_| is_top));
                let children = children.into_iter().map(|(key, child)| (key, self.tree(child, false)));
                Node::from(Map::from_iter(children)).with_attributes(marks)
            }
            _ => Node::ENTITY,
        };
        value.attributes_mut().extend(self.wanted_attributes(id));
        value
    }

    fn with_wanted_attributes(&self, mut object: Node) -> Node {
        object.attributes_mut().retain(|key, _| self.wanted.iter().flatten().any(|wanted| wanted == key));
        match object.as_map_mut() {
            Some(map) => {
                Map::from_iter(std::mem::take(map).into_iter().map(|(k, v)| (k, self.with_wanted_attributes(v)))).into()
            }
            None => object,
        }
    }

    /// Cuts a listing, and gives the attributes that say so.
    fn cut<T>(&self, items: &mut Vec<T>, limit: Option<usize>) -> Map {
        let limit = limit.filter(|&limit| limit < items.len());
        limit.inspect(|&limit| items.truncate(limit)).map(|_| map! { "incomplete" => true }).unwrap_or_default()
    }

    fn value(&self, found: Found) -> Result<Node> {
        match found {
            Found::Node(id) => self.master.require(self.actor.user, id, Permission::Read).map(|()| self.tree(id, true)),
            Found::Value(value) => Ok(value),
            Found::Objects(objects) => Ok(self.with_wanted_attributes(objects)),
        }
    }
}

fn answer(call: &Call, value: Node) -> Result<Node> {
    Ok(if call.parameters.flag("return_only_value")? { value } else { map! { "value" => value }.into() })
}

pub(super) fn get(master: &mut Master, call: &Call) -> Result<Node> {
    let (reader, found) = find(master, call)?;
    answer(call, reader.value(found)?)
}

pub(super) fn list(master: &mut Master, call: &Call) -> Result<Node> {
    let (reader, found) = find(master, call)?;
    let is_virtual = matches!(found, Found::Objects(_));
    let mut names: Vec<_> = match found {
        Found::Node(id) if reader.master.node(id).kind.has_children() => {
            reader.master.require(reader.actor.user, id, Permission::Read)?;
            // A hash map's order, since a real cluster promises none.
            let children = reader.master.children(id, reader.actor.transaction).into_iter();
            children.map(|(key, child)| Node::from(key).with_attributes(reader.wanted_attributes(child))).collect()
        }
        found => {
            let map = reader.value(found)?.into_map().ok_or_else(|| error!("\"List\" method is not supported"))?;
            let name = |(key, mut value): (BString, Node)| Node::from(key).with_attributes(value.take_attributes());
            map.into_iter().map(name).map(|name| reader.with_wanted_attributes(name)).collect()
        }
    };
    let marks = reader.cut(&mut names, reader.max_size.or(is_virtual.then_some(VIRTUAL_MAP_LIMIT)));
    answer(call, Node::from(names).with_attributes(marks))
}

pub(super) fn exists(master: &mut Master, call: &Call) -> Result<Node> {
    match find(master, call) {
        Err(error) if error.code != code::RESOLVE => Err(error),
        found => Ok(map! { "value" => found.is_ok() }.into()),
    }
}
