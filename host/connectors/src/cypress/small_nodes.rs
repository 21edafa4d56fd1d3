//! Attributes, and the nodes that hold no chunks: directories, documents and links.

use ytferry_engine::{Error, Result};
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{Client, Placement};

use super::{Destination, NodeInfo, NodeKind};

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

impl Destination {
    /// Creates the directory, or updates its attributes. Its children stay.
    pub async fn write_directory(&self, attributes: &NodeAttributes) -> Result<()> {
        self.check_kind(&NodeKind::Directory)?;
        match &self.existing {
            Some(existing) if attributes.are_on(&self.client, existing).await? => return Ok(()),
            Some(existing) => {
                attributes.restrict(self).await?;
                attributes.update(&self.client, existing).await?;
            }
            None => {
                let placement = Placement::KEEP_EXISTING.with_parents();
                self.client.create("map_node", &self.path, attributes.at_creation(), placement).await?;
            }
        }
        attributes.hand_over(self, &self.path).await
    }

    /// Writes a document, or a node of a scalar type, in place.
    pub async fn write_value(&self, kind: &NodeKind, value: Node, attributes: &NodeAttributes) -> Result<()> {
        self.check_kind(kind)?;
        attributes.restrict(self).await?;
        let claim = self.claim(kind, attributes.at_creation()).await?;
        if let Some(existing) = &self.existing {
            attributes.update(&claim.transaction, existing).await?;
        }
        claim.transaction.set(&kind.value_path(claim.address.clone()), value).await?;
        claim.transaction.commit().await?;
        attributes.hand_over(self, &claim.address).await
    }

    /// The target need not exist yet. Only a link is ever replaced.
    pub async fn write_link(&self, target: &Path, attributes: &NodeAttributes) -> Result<()> {
        self.check_kind(&NodeKind::Link)?;
        if *target == self.path {
            return Err(Error::failed(format!("the link {target} would point at itself")));
        }
        self.client.link(target, &self.path, attributes.at_creation(), Placement::REPLACE).await?;
        attributes.hand_over(self, &self.path.no_follow()).await
    }
}
