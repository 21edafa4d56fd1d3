//! Setting a destination's attributes, in the order that keeps access from widening.

use ytferry_engine::Result;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::Client;

use super::{Destination, NodeInfo};

/// The attributes that a write gives its destination.
#[derive(Debug, Clone, Default)]
pub struct NodeAttributes {
    /// User attributes, and system ones that a transaction may set, such as the codecs.
    pub plain: Map,
    /// Removes the user attributes that `plain` lacks.
    pub remove_others: bool,
    /// Any of `acl`, `inherit_acl`, `account`, `primary_medium` and `owner`, which a transaction may not change.
    pub access: Map,
}

impl NodeAttributes {
    /// The owner is left for [`NodeAttributes::hand_over`], since giving it away early could lock the writer out.
    pub fn at_creation(&self) -> Map {
        self.plain.clone().into_iter().chain(self.access.clone()).filter(|(key, _)| key != "owner").collect()
    }

    /// Gives an existing node its new access rules. That precedes the new data, which they may be meant to protect.
    pub async fn restrict(&self, destination: &Destination) -> Result<()> {
        let Some(existing) = &destination.existing else { return Ok(()) };
        for (key, value) in self.access.iter().filter(|(key, _)| *key != "owner") {
            if existing.attributes.get(key) != Some(value) {
                let path = existing.address().attribute(key);
                destination.waiting_for_locks(|| destination.client.set(&path, value.clone())).await?;
            }
        }
        Ok(())
    }

    /// Gives an existing node the plain attributes.
    pub async fn update(&self, client: &Client, existing: &NodeInfo) -> Result<()> {
        let unwanted = existing
            .user_attribute_keys()
            .into_iter()
            .filter(|key| self.remove_others && !self.plain.contains_key(key));
        for key in unwanted {
            client.remove(&existing.address().attribute(key)).await?;
        }
        let mut changed = self.plain.clone();
        changed.retain(|key, value| existing.attributes.get(key) != Some(value));
        client.multiset_attributes(&existing.address(), changed).await
    }

    /// The last step, after the commit.
    pub async fn hand_over(&self, destination: &Destination, address: &Path) -> Result<()> {
        let current = destination.existing.as_ref().and_then(|existing| existing.attributes.get("owner"));
        match self.access.get("owner") {
            Some(owner) if Some(owner) != current => {
                destination.client.set(&address.attribute("owner"), owner.clone()).await
            }
            _ => Ok(()),
        }
    }

    /// Whether writing these would change nothing on `node`.
    pub async fn are_on(&self, client: &Client, node: &NodeInfo) -> Result<bool> {
        let user = node.user_attributes(client).await?;
        let has = |(key, value): (_, &Node)| user.get(key).or(node.attributes.get(key)) == Some(value);
        let has_no_others = !self.remove_others || user.keys().all(|key| self.plain.contains_key(key));
        Ok(has_no_others && self.plain.iter().chain(&self.access).all(has))
    }
}
