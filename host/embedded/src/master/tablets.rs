//! The master's part in dynamic tables. Rows and tablet states change in the trunk directly, under no lock and with
//! no new revision.

use std::sync::Arc;
use std::time::Duration;

use super::{Content, Data, Master, Permission};
use crate::chunks::Chunk;
use crate::error::{Result, error};
use crate::guid::Guid;
use crate::tablets::{self, Tablets};

impl Master {
    pub fn next_timestamp(&mut self) -> u64 {
        self.last_timestamp = tablets::now().max(self.last_timestamp + 1);
        self.last_timestamp
    }

    /// The committed content of `id`, if that is a dynamic table in the tree.
    pub fn dynamic_table(&self, id: Guid) -> Option<(&Data, &Tablets)> {
        let Content::Data(data) = &*self.nodes.get(&id)?.trunk.state.content else { return None };
        Some((data, data.tablets.as_ref().filter(|_| self.is_visible(id, None))?))
    }

    pub fn dynamic_tables(&self) -> impl Iterator<Item = (Guid, &Data, &Tablets)> {
        self.dynamic.iter().filter_map(|&id| self.dynamic_table(id).map(|(data, tablets)| (id, data, tablets)))
    }

    /// Changes a table that [`Master::dynamic_table`] has found under the same hold of the master.
    pub fn edit_tablets<T>(&mut self, id: Guid, edit: impl FnOnce(&mut Tablets, &mut Vec<Arc<Chunk>>) -> T) -> T {
        self.trunk_changed(id);
        match Arc::make_mut(&mut self.node_mut(id).trunk.state.content) {
            Content::Data(Data { tablets: Some(tablets), chunks, .. }) => edit(tablets, chunks),
            _ => unreachable!("node {id} was found to be a dynamic table"),
        }
    }

    /// Ends the transitions that have taken `delay`, and does the periodic flushes.
    pub(super) fn tend_tablets(&mut self, delay: Duration) {
        self.tablet_transactions.retain(|_, transaction| !transaction.has_expired());
        self.dynamic = self.dynamic_tables().map(|(id, ..)| id).collect();
        let due = self.dynamic_tables().filter_map(|(id, _, tablets)| Some((id, tablets.tend(delay)?)));
        for (id, tended) in due.collect::<Vec<_>>() {
            self.edit_tablets(id, |tablets, _| *tablets = tended);
        }
    }

    /// The bundle `name`, on which the user has `permission`.
    pub fn require_bundle(&self, user: &str, name: &str, permission: Permission) -> Result<Guid> {
        let bundle = self.find(&["sys", "tablet_cell_bundles", name]);
        let bundle = bundle.ok_or_else(|| error!(RESOLVE, "No such tablet cell bundle {name:?}"))?;
        self.require(user, bundle, permission).map(|()| bundle)
    }
}
