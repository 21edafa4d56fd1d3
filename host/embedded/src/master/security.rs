//! Access control lists, and who they let do what.

use serde::{Deserialize, Serialize};
use ytferry_model::map;
use ytferry_model::yson::{Map, Node, from_node, to_node};

use super::{Master, ROOT_USER};
use crate::error::{Result, bail, error};
use crate::guid::Guid;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Permission {
    Read,
    Write,
    Use,
    Administer,
    Create,
    Remove,
    Mount,
    Manage,
    ModifyChildren,
    FullRead,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Allow,
    Deny,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Inheritance {
    ObjectOnly,
    #[default]
    ObjectAndDescendants,
    DescendantsOnly,
    ImmediateDescendantsOnly,
}

impl Inheritance {
    /// The mode as it appears `depth` levels below the entry's node, if the entry reaches there.
    fn at_depth(self, depth: usize) -> Option<Self> {
        match (self, depth) {
            (Self::ObjectAndDescendants, _) | (Self::DescendantsOnly, 1..) => Some(Self::ObjectAndDescendants),
            (Self::ObjectOnly, 0) | (Self::ImmediateDescendantsOnly, 1) => Some(Self::ObjectOnly),
            _ => None,
        }
    }
}

/// Entries for columns and rows have further keys, and are refused.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    action: Action,
    subjects: Vec<String>,
    permissions: Vec<Permission>,
    #[serde(default)]
    inheritance_mode: Inheritance,
}

/// These are outside transactions: a node has one of each, whoever looks.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Access {
    pub owner: String,
    pub acl: Vec<Entry>,
    pub inherit_acl: bool,
}

impl Access {
    pub fn owned_by(user: &str) -> Self {
        Self { owner: user.to_owned(), acl: Vec::new(), inherit_acl: true }
    }
}

impl Master {
    pub(super) fn parse_acl(&self, value: &Node) -> Result<Vec<Entry>> {
        let acl: Vec<Entry> = from_node(value)?;
        let mut subjects = acl.iter().flat_map(|entry| &entry.subjects).filter(|subject| *subject != "owner");
        subjects.try_for_each(|subject| self.subject(subject).map(drop))?;
        Ok(acl)
    }

    /// The node of a user or a group.
    pub fn subject(&self, name: &str) -> Result<Guid> {
        let found = self.find(&["sys", "users", name]).or_else(|| self.find(&["sys", "groups", name]));
        found.ok_or_else(|| error!("No such subject {name:?}"))
    }

    /// Each entry that reaches the node, with the node that it is set on.
    fn effective_entries(&self, id: Guid) -> Vec<(Guid, &Entry, Inheritance)> {
        let mut entries = Vec::new();
        for (depth, id) in self.lineage(id).enumerate() {
            let access = &self.node(id).access;
            entries.extend(access.acl.iter().filter_map(|it| Some((id, it, it.inheritance_mode.at_depth(depth)?))));
            if !access.inherit_acl {
                break;
            }
        }
        entries
    }

    pub(super) fn effective_acl(&self, id: Guid) -> Node {
        let entries = self.effective_entries(id).into_iter();
        let entries = entries.map(|(_, entry, inheritance_mode)| Entry { inheritance_mode, ..entry.clone() });
        to_node(&entries.collect::<Vec<_>>()).unwrap_or_default()
    }

    pub fn members(&self, group: Guid) -> Vec<String> {
        self.node(group).trunk.state.attributes.get("members").and_then(|list| from_node(list).ok()).unwrap_or_default()
    }

    /// Whether `name` is `subject` or, through any chain of groups, a member of it.
    pub fn is_within(&self, name: &str, subject: &str) -> bool {
        let members = || self.find(&["sys", "groups", subject]).map(|group| self.members(group)).unwrap_or_default();
        name == subject
            || matches!(subject, "everyone" | "users")
            || members().iter().any(|member| self.is_within(name, member))
    }

    pub fn is_superuser(&self, user: &str) -> bool {
        user == ROOT_USER || self.is_within(user, "superusers")
    }

    /// Whether the permission is granted, and the node and subject of the entry that decides it.
    fn decide(&self, user: &str, id: Guid, permission: Permission) -> (bool, Option<(Guid, &str)>) {
        if self.is_superuser(user) {
            return (true, None);
        }
        // Without entries for columns or rows, `read` is all that `full_read` takes.
        let covers = |listed: &Permission| match (listed, permission) {
            (Permission::Read, Permission::FullRead) | (Permission::FullRead, Permission::Read) => true,
            _ => *listed == permission,
        };
        let names_user = |subject: &&String| match subject.as_str() {
            "owner" => self.node(id).access.owner == user,
            subject => self.is_within(user, subject),
        };
        let mut allowed_by = None;
        for (holder, entry, _) in self.effective_entries(id) {
            match entry.subjects.iter().find(names_user).filter(|_| entry.permissions.iter().any(covers)) {
                Some(subject) if entry.action == Action::Deny => return (false, Some((holder, subject))),
                Some(subject) => allowed_by = allowed_by.or(Some((holder, subject.as_str()))),
                None => {}
            }
        }
        (allowed_by.is_some(), allowed_by)
    }

    pub fn allows(&self, user: &str, id: Guid, permission: Permission) -> bool {
        self.decide(user, id, permission).0
    }

    pub fn require(&self, user: &str, id: Guid, permission: Permission) -> Result<()> {
        let reason = match self.decide(user, id, permission) {
            (true, _) => return Ok(()),
            (false, Some((holder, subject))) => format!("is denied for {subject:?} by ACE at {}", self.path_of(holder)),
            (false, None) => "is not allowed by any matching ACE".to_owned(),
        };
        let (name, path) = (to_node(&permission)?, self.path_of(id));
        let error =
            error!(ACCESS_DENIED, "Access denied for user {user:?}: {name} permission for node {path} {reason}");
        Err(error.with("user", user).with("permission", name).with("object_id", id).with("path", &path))
    }

    pub fn require_to_modify_children(&self, user: &str, id: Guid) -> Result<()> {
        match self.allows(user, id, Permission::ModifyChildren) {
            true => Ok(()),
            false => self.require(user, id, Permission::Write),
        }
    }

    /// The answer of `check_permission`.
    pub fn check_permission(&self, user: &str, id: Guid, permission: Permission) -> Result<Map> {
        if self.find(&["sys", "users", user]).is_none() {
            bail!(AUTHENTICATION, "No such user {user:?}");
        }
        let (allowed, entry) = self.decide(user, id, permission);
        let mut answer = map! { "action" => if allowed { "allow" } else { "deny" } };
        if let Some((holder, subject)) = entry {
            answer.extend(map! {
                "object_id" => holder,
                "object_name" => format!("node {}", self.path_of(holder)),
                "subject_name" => subject,
            });
        }
        Ok(answer)
    }

    /// Refuses a user who is unknown, banned, or allowed no requests.
    pub fn admit(&self, user: &str) -> Result<()> {
        let id = self.find(&["sys", "users", user]).ok_or_else(|| error!(AUTHENTICATION, "No such user {user:?}"))?;
        let attributes = &self.node(id).trunk.state.attributes;
        if user != ROOT_USER && attributes.get("banned").and_then(Node::as_bool) == Some(true) {
            bail!(AUTHENTICATION, "User {user:?} is banned");
        }
        if user != ROOT_USER && attributes.get("request_queue_size_limit").and_then(Node::as_i64) == Some(0) {
            bail!(USER_QUEUE_FULL, "User {user:?} has exceeded its request queue size limit");
        }
        Ok(())
    }
}
