//! Locks on nodes, and their conflicts.

use std::collections::{HashMap, VecDeque};

use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, map};

use super::Master;
use super::node::{Change, Version};
use crate::error::{Error, Result, bail, code, error};
use crate::guid::Guid;

const MAX_LOCKS: usize = 100_000;
const OBJECT_TYPE: u16 = 200;

/// A lock's mode, and the key that a shared one covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Snapshot,
    Shared,
    Child(BString),
    Attribute(BString),
    Exclusive,
}

impl Scope {
    fn mode(&self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Exclusive => "exclusive",
            _ => "shared",
        }
    }

    fn key(&self) -> Option<(&'static str, &BString)> {
        match self {
            Self::Child(key) => Some(("child", key)),
            Self::Attribute(key) => Some(("attribute", key)),
            _ => None,
        }
    }
}

pub(super) struct Lock {
    pub node: Guid,
    transaction: Guid,
    scope: Scope,
    acquired: bool,
}

/// The locks of one node. They are grouped by scope, because a directory can have one for each of its children.
#[derive(Default)]
pub(super) struct LockTable {
    held: HashMap<Scope, Vec<Guid>>,
    waiting: VecDeque<Guid>,
}

impl LockTable {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty() && self.waiting.is_empty()
    }

    fn with_scope(&self, scope: &Scope) -> &[Guid] {
        self.held.get(scope).map_or(&[], Vec::as_slice)
    }

    fn writing(&self) -> impl Iterator<Item = &Guid> {
        self.held.iter().filter(|(scope, _)| **scope != Scope::Snapshot).flat_map(|(_, locks)| locks)
    }
}

impl Master {
    /// Takes a lock, or with `waitable` joins the queue for it.
    pub fn lock(&mut self, node: Guid, transaction: Guid, scope: Scope, waitable: bool) -> Result<Guid> {
        if let Some(held) = self.held_by(node, transaction, &scope) {
            return Ok(held);
        }
        self.check_own_locks(node, transaction, &scope)?;
        let queued = scope != Scope::Snapshot
            && !self.node(node).locks.waiting.is_empty()
            && !self.ancestry(Some(transaction)).any(|holder| self.node(node).changes.contains_key(&holder));
        let queue_error = || error!(PENDING_LOCK, "Node {} has pending locks", self.path_of(node));
        let obstacle = self.conflict(node, transaction, &scope).or_else(|| queued.then(queue_error));
        let acquired = match obstacle {
            Some(error) if !waitable => return Err(error),
            obstacle => obstacle.is_none(),
        };
        let id = Guid::new(OBJECT_TYPE);
        self.locks.insert(id, Lock { node, transaction, scope, acquired: false });
        self.transactions.entry(transaction).and_modify(|transaction| transaction.locks.push(id));
        match acquired {
            true => self.acquire(id),
            false => self.node_mut(node).locks.waiting.push_back(id),
        }
        Ok(id)
    }

    /// Locks a node on behalf of a command, and gives the transaction's change to fill in.
    pub(super) fn change(&mut self, node: Guid, transaction: Option<Guid>, scope: Scope) -> Result<&mut Change> {
        let transaction = transaction.ok_or_else(|| error!("A change needs a transaction"))?;
        if self.held_by(node, transaction, &Scope::Exclusive).is_none() {
            self.lock(node, transaction, scope, false)?;
        }
        Ok(self.node_mut(node).changes.entry(transaction).or_default())
    }

    fn held_by(&self, node: Guid, transaction: Guid, scope: &Scope) -> Option<Guid> {
        self.node(node).locks.with_scope(scope).iter().copied().find(|lock| self.locks[lock].transaction == transaction)
    }

    fn check_own_locks(&self, id: Guid, transaction: Guid, scope: &Scope) -> Result<()> {
        let node = self.node(id);
        let refusal = |held: &str| {
            let (mode, path) = (scope.mode(), self.path_of(id));
            error!(SAME_TRANSACTION_LOCK, "Cannot take {mode:?} lock for node {path} since {held} is already taken")
        };
        match scope {
            Scope::Snapshot if node.changes.contains_key(&transaction) => {
                return Err(refusal("a shared or exclusive lock of the same transaction"));
            }
            Scope::Snapshot if node.changes.keys().any(|&id| self.ancestry(Some(id)).any(|id| id == transaction)) => {
                return Err(Error::new(code::DESCENDANT_TRANSACTION_LOCK, refusal("a descendant's lock").message));
            }
            Scope::Snapshot => {}
            _ if self.ancestry(Some(transaction)).any(|holder| node.snapshots.contains_key(&holder)) => {
                return Err(refusal("a \"snapshot\" lock of this transaction or its ancestor"));
            }
            _ => {}
        }
        let held: usize = self.ancestry(Some(transaction)).map(|id| self.transactions[&id].locks.len()).sum();
        if held >= MAX_LOCKS && self.is_in_transaction(Some(transaction)) {
            bail!("Cannot create a lock, since the transaction and its ancestors already have {MAX_LOCKS}");
        }
        Ok(())
    }

    fn conflict(&self, node: Guid, transaction: Guid, scope: &Scope) -> Option<Error> {
        let table = &self.node(node).locks;
        let is_foreign = |lock: &&Guid| self.ancestry(Some(transaction)).all(|id| id != self.locks[lock].transaction);
        let exclusive = table.with_scope(&Scope::Exclusive).iter();
        let winner = &self.locks[match scope {
            Scope::Snapshot => None,
            Scope::Exclusive => table.writing().find(is_foreign),
            Scope::Shared => { exclusive }.find(is_foreign),
            keyed => exclusive.chain(table.with_scope(keyed)).find(is_foreign),
        }?];
        let of_key = scope.key().map(|(kind, key)| format!("{kind} {key:?} of ")).unwrap_or_default();
        let (mode, path, held, holder) = (scope.mode(), self.path_of(node), winner.scope.mode(), winner.transaction);
        let error = error!(
            CONCURRENT_TRANSACTION_LOCK,
            "Cannot take {mode:?} lock for {of_key}node {path} since {held:?} lock is taken by concurrent transaction {holder}"
        );
        let mut description = self.describe_transaction(holder).unwrap_or_default().take_attributes();
        description.retain(|key, _| !key.ends_with(b"_ids"));
        Some(error.with("winner_transaction", description))
    }

    fn acquire(&mut self, id: Guid) {
        let Some(lock) = self.locks.get_mut(&id) else { return };
        lock.acquired = true;
        let (node, transaction, scope) = (lock.node, lock.transaction, lock.scope.clone());
        if scope == Scope::Snapshot {
            let seen = Some(transaction);
            let mut version = Version { state: self.state(node, seen), children: self.children(node, seen) };
            if let Some(tablets) = version.state.tablets_mut() {
                // The snapshot's chunks hold no later commit.
                tablets.unflushed.get_or_insert(self.next_timestamp());
            }
            self.node_mut(node).snapshots.insert(transaction, version);
        } else {
            self.node_mut(node).changes.entry(transaction).or_default();
        }
        self.node_mut(node).locks.held.entry(scope).or_default().push(id);
    }

    /// Gives a lock of a transaction that has ended to its `heir`, or releases it.
    pub(super) fn pass_on_lock(&mut self, id: Guid, heir: Option<Guid>) {
        let Some(mut lock) = self.locks.remove(&id) else { return };
        let table = &mut self.node_mut(lock.node).locks;
        table.waiting.retain(|waiting| *waiting != id);
        let mut holders = table.held.remove(&lock.scope).unwrap_or_default();
        holders.retain(|holder| *holder != id);
        let (node, scope) = (lock.node, lock.scope.clone());
        let lacks_it = |heir: &Guid| holders.iter().all(|holder| self.locks[holder].transaction != *heir);
        match heir.filter(|_| lock.acquired && scope != Scope::Snapshot).filter(lacks_it) {
            Some(heir) => {
                lock.transaction = heir;
                holders.push(id);
                self.locks.insert(id, lock);
                self.transactions.entry(heir).and_modify(|heir| heir.locks.push(id));
            }
            None => drop(self.released.insert(node)),
        }
        if !holders.is_empty() {
            self.node_mut(node).locks.held.insert(scope, holders);
        }
    }

    pub(super) fn grant_waiting_locks(&mut self, node: Guid) {
        while let Some(&id) = self.node(node).locks.waiting.front()
            && let Lock { transaction, scope, .. } = &self.locks[&id]
            && self.conflict(node, *transaction, scope).is_none()
        {
            self.node_mut(node).locks.waiting.pop_front();
            self.acquire(id);
        }
    }

    /// A lock as an entity with its attributes.
    pub fn describe_lock(&self, id: Guid) -> Option<Node> {
        self.lock_attributes(id).map(|attributes| Node::ENTITY.with_attributes(attributes))
    }

    fn lock_attributes(&self, id: Guid) -> Option<Map> {
        let lock = self.locks.get(&id)?;
        let mut attributes = map! {
            "id" => id,
            "state" => if lock.acquired { "acquired" } else { "pending" },
            "transaction_id" => lock.transaction,
            "node_id" => lock.node,
            "mode" => lock.scope.mode(),
        };
        attributes.extend(lock.scope.key().map(|(kind, key)| (format!("{kind}_key"), key.clone())));
        Some(attributes)
    }

    pub(super) fn describe_locks(&self, node: Guid) -> Vec<Node> {
        let table = &self.node(node).locks;
        table.held.values().flatten().chain(&table.waiting).map(|&id| self.lock_attributes(id).into()).collect()
    }
}
