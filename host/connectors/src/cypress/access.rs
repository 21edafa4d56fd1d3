//! Who may read staged data, and whether the user may write a destination.

use ytferry_engine::Result;
use ytferry_model::map;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};

use super::{Destination, NodeAttributes};

/// The attributes that make a sibling of a node, and all below it, no more readable than the node. They are empty
/// where inheritance does that already, because giving an ACL needs `administer`.
///
/// `node` holds the node's `acl`, `inherit_acl` and `effective_acl`, which lists its own entries first.
pub(super) fn matching_acl(node: &Map) -> Map {
    let entries = |key| node.get(key).and_then(Node::as_list).unwrap_or_default();
    let (own, effective) = (entries("acl"), entries("effective_acl"));
    let mode = |entry: &Node| entry.get("inheritance_mode").and_then(Node::as_str).unwrap_or_default().to_owned();
    // An entry for some columns or rows shuts out everyone whom it does not name.
    let narrows = |entry: &Node| {
        entry.get("action").and_then(Node::as_str) == Some("deny")
            || ["columns", "row_access_predicate"]
                .iter()
                .any(|key| entry.get(key).is_some_and(|value| !value.is_entity()))
    };
    let stops_early = |entry: &Node| matches!(mode(entry).as_str(), "object_only" | "immediate_descendants_only");
    let inherits = node.get("inherit_acl").and_then(Node::as_bool) == Some(true);
    if inherits && !own.iter().any(narrows) && !effective.iter().any(|entry| narrows(entry) && stops_early(entry)) {
        return Map::new();
    }

    let applies = |(index, entry): &(usize, &Node)| {
        *index >= own.len() || narrows(entry) || !mode(entry).ends_with("descendants_only")
    };
    let mut acl: Vec<Map> =
        effective.iter().enumerate().filter(applies).filter_map(|(_, entry)| entry.as_map().cloned()).collect();
    acl.push(owner_entry());
    acl.iter_mut().for_each(|entry| drop(entry.insert("inheritance_mode", "object_and_descendants")));
    map! { "inherit_acl" => false, "acl" => Node::list(acl) }
}

pub(super) fn owner_only_acl() -> Map {
    let mut entry = owner_entry();
    entry.insert("permissions", Node::list(["read", "write", "remove", "mount", "administer"]));
    map! { "inherit_acl" => false, "acl" => Node::list([entry]) }
}

fn owner_entry() -> Map {
    map! {
        "action" => "allow",
        "subjects" => Node::list(["owner"]),
        "permissions" => Node::list(["read", "write", "remove"]),
    }
}

impl Destination {
    /// What `user` lacks for a write, as in "write on //home". `staged` is for a write of several ranges.
    pub async fn missing_permissions(
        &self,
        user: &str,
        attributes: &NodeAttributes,
        staged: bool,
    ) -> Result<Vec<String>> {
        let mut needed = Vec::new();
        let sets_acl = attributes.access.contains_key("acl");
        let mut account = attributes.access.get("account").cloned();
        if let Some(existing) = &self.existing {
            needed.push(("write", self.path.clone()));
            needed.extend(sets_acl.then(|| ("administer", self.path.clone())));
            account = account.or(existing.attributes.get("account").cloned());
        }
        if self.existing.is_none() || staged {
            let (parent, inherited) = self.nearest_ancestor().await?;
            let own_acl = match &self.existing {
                Some(existing) => {
                    !matching_acl(&self.client.attributes(&existing.address(), ACL_KEYS).await?).is_empty()
                }
                None => sets_acl,
            };
            needed.extend(own_acl.then(|| ("administer", parent.clone())));
            needed.extend(staged.then(|| ("remove", parent.clone())));
            needed.push(("write", parent));
            account = account.or(inherited.get("account").cloned());
        }
        needed.extend(
            account.as_ref().and_then(Node::as_bytes).map(|name| ("use", Path::new("//sys/accounts").child(name))),
        );
        self.lacking(user, needed).await
    }

    /// What else `user` lacks to mount a dynamic table here, which `replaces` the one that is there.
    pub async fn missing_tablet_permissions(
        &self,
        user: &str,
        attributes: &NodeAttributes,
        replaces: bool,
    ) -> Result<Vec<String>> {
        let mut bundle = attributes.plain.get("tablet_cell_bundle").cloned();
        let mut needed = Vec::new();
        if self.existing.is_some() {
            needed.push(("mount", self.path.clone()));
            needed.extend(replaces.then(|| ("remove", self.path.clone())));
            bundle = bundle.or(self.client.get_optional(&self.path.attribute("tablet_cell_bundle")).await?);
        }
        if self.existing.is_none() || replaces {
            let (parent, _) = self.nearest_ancestor().await?;
            bundle = bundle.or(self.client.get_optional(&parent.attribute("tablet_cell_bundle")).await?);
            needed.extend(attributes.access.contains_key("acl").then(|| ("administer", parent.clone())));
            needed.push(("mount", parent));
        }
        let bundle = bundle.as_ref().and_then(Node::as_bytes).unwrap_or(b"default");
        needed.push(("use", Path::new("//sys/tablet_cell_bundles").child(bundle)));
        self.lacking(user, needed).await
    }

    async fn lacking(&self, user: &str, needed: Vec<(&str, Path)>) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for (permission, path) in needed {
            if !self.client.check_permission(user, &path, permission).await? {
                missing.push(format!("{permission} on {path}"));
            }
        }
        Ok(missing)
    }

    /// The nearest directory above that exists, with its `account`.
    async fn nearest_ancestor(&self) -> Result<(Path, Map)> {
        let mut path = self.resolved_path();
        while let Some((parent, _)) = path.split_last() {
            if let Some(attributes) = self.client.attributes_optional(&parent, &["account"]).await? {
                return Ok((parent, attributes));
            }
            path = parent;
        }
        Ok((path, Map::new()))
    }
}

pub(super) const ACL_KEYS: &[&str] = &["acl", "inherit_acl", "effective_acl"];
