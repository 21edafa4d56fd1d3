//! The cluster's metadata, in memory: Cypress, transactions, locks and permissions.
//!
//! A node has one committed version, the trunk. A transaction that locks it keeps its own changes beside it, and
//! sees them laid over those of its ancestors. Only the trunk is saved, so a restart aborts open transactions.

mod attributes;
mod bootstrap;
mod expiry;
mod locks;
mod node;
mod persist;
mod resolve;
mod security;
mod settings;
mod tablets;
mod transactions;
mod tree;

use std::collections::{HashMap, HashSet};
use std::time::Instant;

pub(crate) use locks::Scope;
pub(crate) use node::{Content, CypressNode, Data, NodeType};
pub(crate) use resolve::{Follow, Resolved};
pub(crate) use security::Permission;
pub(crate) use settings::{check_value, parse_schema};
pub(crate) use transactions::Role;
use ytferry_model::yson::Node;

use crate::error::Result;
use crate::guid::Guid;
use crate::operations::Operation;
use crate::tablets::TabletTransaction;

pub(crate) const ROOT_USER: &str = "root";

/// Who acts, and in which transaction.
#[derive(Clone, Copy)]
pub(crate) struct Actor<'a> {
    pub user: &'a str,
    pub transaction: Option<Guid>,
}

impl Actor<'_> {
    const ROOT: Actor<'static> = Actor { user: ROOT_USER, transaction: None };

    pub fn inside(self, transaction: Guid) -> Self {
        Self { transaction: Some(transaction), ..self }
    }
}

pub(crate) struct Master {
    root: Guid,
    nodes: HashMap<Guid, CypressNode>,
    transactions: HashMap<Guid, transactions::Transaction>,
    locks: HashMap<Guid, locks::Lock>,
    last_revision: u64,
    last_timestamp: u64,
    commit_count: u64,
    /// Nodes whose trunk differs from their saved record.
    unsaved: HashSet<Guid>,
    /// Nodes that lost a lock, and so may be of no use to anyone now.
    released: HashSet<Guid>,
    /// Nodes that have, or once had, an expiration setting.
    expiring: HashSet<Guid>,
    /// The dynamic tables, and other nodes until the next housekeeping.
    dynamic: HashSet<Guid>,
    pub tablet_transactions: HashMap<Guid, TabletTransaction>,
    /// The answers to recent mutations, by `mutation_id`.
    pub answers: HashMap<Guid, (Instant, Result<Node>)>,
    pub operations: HashMap<Guid, Operation>,
}

impl Master {
    /// The node `id`, which must come from a lookup under the same hold of the master.
    pub fn node(&self, id: Guid) -> &CypressNode {
        &self.nodes[&id]
    }

    fn node_mut(&mut self, id: Guid) -> &mut CypressNode {
        self.nodes.get_mut(&id).expect("a node stays while it is locked or in the tree")
    }

    /// How many times the trunk has changed since the cluster was opened.
    pub fn commit_count(&self) -> u64 {
        self.commit_count
    }

    fn trunk_changed(&mut self, id: Guid) {
        self.unsaved.insert(id);
        self.expiring.insert(id);
        self.dynamic.insert(id);
        self.commit_count += 1;
    }

    /// Revisions follow the clock, so that none is given out twice even if the last one was never saved.
    fn next_revision(&mut self) -> u64 {
        self.last_revision = jiff::Timestamp::now().as_microsecond().unsigned_abs().max(self.last_revision + 1);
        self.last_revision
    }
}
