//! Writing the nodes that hold no chunks: directories, documents and links.

use ytferry_engine::{Error, Result};
use ytferry_model::ypath::Path;
use ytferry_model::yson::Node;
use ytferry_yt::Placement;

use super::{Destination, NodeAttributes, NodeKind};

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
