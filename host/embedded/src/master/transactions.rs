//! Nested transactions.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ytferry_model::map;
use ytferry_model::yson::{Map, Node};

use super::{Actor, Master};
use crate::error::{Result, error};
use crate::fields::{count, instant};
use crate::guid::Guid;

const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_DEPTH: usize = 32;

pub(crate) enum Role {
    /// Started by a client, which has to ping it.
    User { timeout: Duration, deadline: Option<Timestamp>, attributes: Map },
    /// Holds the locks of an upload or an operation, for as long as that runs.
    System,
    /// Makes one command atomic, and cannot be observed.
    Command,
}

pub(super) struct Transaction {
    pub parent: Option<Guid>,
    pub locks: Vec<Guid>,
    pub role: Role,
    children: HashSet<Guid>,
    /// Those that named it as a prerequisite when they started.
    dependents: Vec<Guid>,
    owner: String,
    started: Timestamp,
    expires: Option<Instant>,
}

impl Transaction {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Instant::now())
            || matches!(self.role, Role::User { deadline: Some(deadline), .. } if deadline <= Timestamp::now())
    }

    fn renew(&mut self) {
        if let Role::User { timeout, .. } = &mut self.role {
            *timeout = MAX_TIMEOUT.min(*timeout);
            self.expires = Some(Instant::now() + *timeout);
        }
    }
}

impl Master {
    /// `transaction` and its ancestors.
    pub(super) fn ancestry(&self, transaction: Option<Guid>) -> impl Iterator<Item = Guid> {
        std::iter::successors(transaction, |id| self.transactions.get(id)?.parent)
    }

    /// Whether a client could tell that `transaction` is one.
    pub(super) fn is_in_transaction(&self, transaction: Option<Guid>) -> bool {
        self.ancestry(transaction).any(|id| !matches!(self.transactions[&id].role, Role::Command))
    }

    pub fn check_transaction(&self, id: Guid) -> Result<()> {
        let alive = |id| self.transactions.get(&id).is_some_and(|transaction| !transaction.has_expired());
        match self.ancestry(Some(id)).all(alive) {
            true => Ok(()),
            false => Err(error!(NO_SUCH_TRANSACTION, "No such transaction {id}").with("transaction_id", id)),
        }
    }

    /// Starts a child of the actor's transaction.
    pub fn start_transaction(&mut self, actor: Actor, role: Role) -> Result<Guid> {
        let parent = actor.transaction;
        parent.map_or(Ok(()), |parent| self.check_transaction(parent))?;
        if matches!(role, Role::User { .. }) && self.ancestry(parent).count() >= MAX_DEPTH {
            return Err(error!("Transaction depth limit of {MAX_DEPTH} reached"));
        }
        let id = Guid::new(if parent.is_some() { 4 } else { 1 });
        let mut transaction = Transaction {
            parent,
            locks: Vec::new(),
            role,
            children: HashSet::new(),
            dependents: Vec::new(),
            owner: actor.user.to_owned(),
            started: Timestamp::now(),
            expires: None,
        };
        transaction.renew();
        self.transactions.insert(id, transaction);
        if let Some(parent) = parent.and_then(|parent| self.transactions.get_mut(&parent)) {
            parent.children.insert(id);
        }
        Ok(id)
    }

    /// However `prerequisite` ends, that aborts `dependent`.
    pub fn add_dependent(&mut self, prerequisite: Guid, dependent: Guid) {
        self.transactions.entry(prerequisite).and_modify(|transaction| transaction.dependents.push(dependent));
    }

    /// Runs `action` so that either all of its changes are made or none.
    pub fn atomically<T>(&mut self, actor: Actor, action: impl FnOnce(&mut Self, Actor) -> Result<T>) -> Result<T> {
        let transaction = self.start_transaction(actor, Role::Command)?;
        let result = action(self, actor.inside(transaction));
        self.finish_transaction(transaction, result.is_ok());
        result
    }

    pub fn ping_transaction(&mut self, id: Guid, ancestors_too: bool) -> Result<()> {
        self.check_transaction(id)?;
        for id in self.ancestry(Some(id)).take(if ancestors_too { usize::MAX } else { 1 }).collect::<Vec<_>>() {
            self.transactions.entry(id).and_modify(Transaction::renew);
        }
        Ok(())
    }

    /// Only a transaction's owner and superusers may end it.
    pub fn check_transaction_owner(&self, id: Guid, user: &str) -> Result<()> {
        match self.transactions.get(&id) {
            Some(transaction) if transaction.owner != user && !self.is_superuser(user) => {
                Err(error!(ACCESS_DENIED, "Access denied for user {user:?}: transaction {id} is another user's"))
            }
            _ => Ok(()),
        }
    }

    pub fn commit_transaction(&mut self, id: Guid) -> Result<()> {
        self.check_transaction(id).map(|()| self.finish_transaction(id, true))
    }

    /// Does nothing to a transaction that has ended.
    pub fn abort_transaction(&mut self, id: Guid) {
        self.finish_transaction(id, false);
    }

    pub fn abort_transaction_after(&mut self, id: Guid, delay: Duration) {
        match delay {
            Duration::ZERO => self.abort_transaction(id),
            _ => drop(self.transactions.entry(id).and_modify(|it| it.expires = Instant::now().checked_add(delay))),
        }
    }

    fn finish_transaction(&mut self, id: Guid, commit: bool) {
        let Some(transaction) = self.transactions.get_mut(&id) else { return };
        // A commit, too, silently aborts the children that still live.
        let (children, dependents) =
            (std::mem::take(&mut transaction.children), std::mem::take(&mut transaction.dependents));
        children.into_iter().chain(dependents).for_each(|doomed| self.abort_transaction(doomed));
        let Some(transaction) = self.transactions.remove(&id) else { return };
        if let Some(parent) = transaction.parent.and_then(|parent| self.transactions.get_mut(&parent)) {
            parent.children.remove(&id);
        }
        let revision = (commit && !matches!(transaction.role, Role::Command)).then(|| self.next_revision());
        let nodes: Vec<_> = transaction.locks.iter().map(|lock| self.locks[lock].node).collect();
        for &node in &nodes {
            let locked = self.node_mut(node);
            locked.snapshots.remove(&id);
            let Some(mut change) = locked.changes.remove(&id).filter(|_| commit) else { continue };
            if let Some(revision) = revision {
                (change.content_revision, change.attribute_revision) = (revision, revision);
            }
            match transaction.parent {
                Some(parent) => locked.changes.entry(parent).or_default().absorb(change),
                None => {
                    change.apply_to(&mut locked.trunk.state);
                    change.apply_to_children(&mut locked.trunk.children);
                    locked.accessed = Timestamp::now();
                    self.trunk_changed(node);
                }
            }
        }
        transaction.locks.into_iter().for_each(|lock| self.pass_on_lock(lock, transaction.parent.filter(|_| commit)));
        nodes.into_iter().for_each(|node| self.grant_waiting_locks(node));
    }

    /// A transaction as an entity with its attributes.
    pub fn describe_transaction(&self, id: Guid) -> Option<Node> {
        let transaction = self.transactions.get(&id)?;
        let mut attributes = map! {
            "id" => id,
            "type" => if transaction.parent.is_some() { "nested_transaction" } else { "transaction" },
            "state" => "active",
            "owner" => transaction.owner.as_str(),
            "parent_id" => transaction.parent.unwrap_or(Guid::NULL),
            "start_time" => instant(transaction.started),
            "nested_transaction_ids" => Node::list(transaction.children.iter().copied()),
            "lock_ids" => Node::list(transaction.locks.iter().copied()),
        };
        if let Role::User { timeout, attributes: own, .. } = &transaction.role {
            attributes.insert("timeout", count(timeout.as_millis()));
            attributes.extend(own.clone());
        }
        Some(Node::ENTITY.with_attributes(attributes))
    }

    /// The value of `//sys/transactions`.
    pub fn describe_transactions(&self) -> Node {
        let described = self.transactions.keys().map(|&id| (id.to_string(), self.describe_transaction(id)));
        Map::from_iter(described).into()
    }
}
