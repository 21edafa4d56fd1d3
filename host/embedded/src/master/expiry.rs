//! What ends by itself: transactions, nodes, remembered answers and nodes that nobody can reach.

use std::time::Duration;

use jiff::Timestamp;
use ytferry_model::yson::Node;

use super::{Actor, Master};
use crate::error::error;
use crate::fields::parse_instant;
use crate::guid::Guid;

const ANSWER_LIFETIME: Duration = Duration::from_secs(300);

impl Master {
    /// Renews a node's `expiration_timeout`. Its parent's is not renewed.
    pub fn touch(&mut self, id: Guid) {
        self.node_mut(id).accessed = Timestamp::now();
        if self.node(id).trunk.state.attributes.contains_key("expiration_timeout") {
            self.unsaved.insert(id);
        }
    }

    pub fn keep_house(&mut self, tablet_delay: Duration) {
        self.tend_tablets(tablet_delay);
        let expired = self.transactions.iter().filter(|(_, transaction)| transaction.has_expired());
        expired.map(|(&id, _)| id).collect::<Vec<_>>().into_iter().for_each(|id| self.abort_transaction(id));
        self.answers.retain(|_, (given, _)| given.elapsed() < ANSWER_LIFETIME);
        self.operations.retain(|_, operation| !operation.is_long_finished());
        self.remove_expired_nodes();
        self.drop_unreachable_nodes();
    }

    /// Aborts all operations and transactions.
    pub fn abort_everything(&mut self) {
        self.operations.values_mut().for_each(|operation| operation.abort(error!("The cluster is shutting down")));
        self.transactions.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.abort_transaction(id));
    }

    fn remove_expired_nodes(&mut self) {
        let now = Timestamp::now();
        for id in std::mem::take(&mut self.expiring) {
            let Some(expiry) = self.expiry(id) else { continue };
            // A lock on the node or below it makes the removal fail, and so postpones it.
            if expiry > now || self.atomically(Actor::ROOT, |master, actor| master.remove_node(actor, id)).is_err() {
                self.expiring.insert(id);
            }
        }
    }

    fn expiry(&self, id: Guid) -> Option<Timestamp> {
        let node = self.nodes.get(&id)?;
        let attributes = &node.trunk.state.attributes;
        let time = attributes.get("expiration_time").and_then(|time| parse_instant(time).ok());
        let timeout = attributes.get("expiration_timeout").and_then(Node::as_u64).map(Duration::from_millis);
        let idle_until = timeout.and_then(|timeout| node.accessed.checked_add(timeout).ok());
        time.into_iter().chain(idle_until).min().filter(|_| self.is_visible(id, None))
    }

    /// Every node that leaves the tree, or never enters it, is locked at the time, and so comes here in the end.
    fn drop_unreachable_nodes(&mut self) {
        let mut unreachable = Vec::new();
        for id in std::mem::take(&mut self.released) {
            if self.nodes.get(&id).is_none_or(|node| !node.locks.is_empty()) || self.is_visible(id, None) {
                continue;
            }
            let may_be_in_a_snapshot = self.lineage(id).any(|id| !self.node(id).snapshots.is_empty());
            match may_be_in_a_snapshot {
                true => drop(self.released.insert(id)),
                false => unreachable.push(id),
            }
        }
        unreachable.iter().for_each(|id| drop(self.nodes.remove(id)));
    }
}
