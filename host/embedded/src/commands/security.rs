//! Users, groups and `check_permission`.

use ytferry_model::map;
use ytferry_model::yson::Node;

use super::{Call, nothing};
use crate::error::Result;
use crate::fields::Fields;
use crate::master::Master;

pub(super) fn check_permission(master: &mut Master, call: &Call) -> Result<Node> {
    let id = master.resolve_node(&call.path("path")?, call.actor(master)?.transaction)?;
    let user: String = call.parameters.required("user")?;
    let mut answer = master.check_permission(&user, id, call.parameters.required("permission")?)?;
    // No entry can be for a column, so each column fares as the node does.
    if let Some(columns) = call.parameters.names("columns")? {
        answer.insert("columns", Node::list(vec![answer.clone(); columns.len()]));
    }
    Ok(answer.into())
}

pub(super) fn current_user(_: &mut Master, call: &Call) -> Result<Node> {
    Ok(map! { "user" => call.caller.user.as_str() }.into())
}

pub(super) fn add_member(master: &mut Master, call: &Call) -> Result<Node> {
    set_membership(master, call, true)
}

pub(super) fn remove_member(master: &mut Master, call: &Call) -> Result<Node> {
    set_membership(master, call, false)
}

fn set_membership(master: &mut Master, call: &Call, is_member: bool) -> Result<Node> {
    let (group, member): (String, String) = (call.parameters.required("group")?, call.parameters.required("member")?);
    master.set_membership(&call.caller.user, &group, &member, is_member).map(|()| nothing())
}
