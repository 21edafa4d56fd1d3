//! Works through many nodes at once, so that one node's failure or latency does not hold up the others.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::task::JoinSet;

use crate::{Error, Fault, Result, Run, cleanup};

/// Small nodes spend their time waiting for replies, and their light requests travel in shared batches.
const NODES_AT_ONCE: usize = 64;
/// With this many nodes waiting or being listed, directories are listed one at a time, which bounds the memory.
const LONG_QUEUE: usize = 10_000;
/// This many nodes in a row that ran out of retries mean that a server is gone.
const EXHAUSTED_IN_A_ROW: u32 = 3;

/// What became of one node.
#[derive(Debug)]
pub enum Visited<N> {
    Copied,
    Unchanged,
    /// A directory, which is not counted itself.
    Children(Vec<N>),
}

impl<N> Visited<N> {
    /// Nothing to count and nothing below, as after a dry run or for a node that is left out.
    pub const UNCOUNTED: Self = Self::Children(Vec::new());
}

#[async_trait]
pub trait Visitor: Send + Sync + 'static {
    type Node: Send + Sync + 'static;

    /// As messages name it.
    fn name(&self, node: &Self::Node) -> String;

    fn may_have_children(&self, node: &Self::Node) -> bool;

    /// How many a listing of the node will bring, if that is known.
    fn expected_children(&self, _node: &Self::Node) -> usize {
        0
    }

    /// Handles one node from the start. It is called again after a transient error or a lost transaction.
    async fn visit(&self, node: &Self::Node) -> Result<Visited<Self::Node>>;
}

/// Visits `roots` and all below them, parents first. Nodes that fail are reported, and fail the walk at its end.
pub async fn walk<V: Visitor>(run: &Run, visitor: Arc<V>, roots: Vec<V::Node>) -> Result<()> {
    let mut waiting: Vec<_> = roots.into_iter().rev().collect();
    let mut visiting = JoinSet::new();
    let (mut listing, mut visited, mut failed, mut exhausted) = (0, 0_u64, 0_u64, 0);
    let mut expected = 0;
    loop {
        while visiting.len() < NODES_AT_ONCE {
            let may_list = listing == 0 || waiting.len() + expected < LONG_QUEUE;
            let Some(node) = waiting.pop_if(|node| may_list || !visitor.may_have_children(node)) else { break };
            listing += usize::from(visitor.may_have_children(&node));
            expected += visitor.expected_children(&node);
            let (visitor, retry) = (visitor.clone(), run.retry.clone());
            visiting.spawn(cleanup::track(async move { (retry.run_restarting(|_| visitor.visit(&node)).await, node) }));
        }
        let Some(joined) = visiting.join_next().await else { break };
        let (outcome, node) = joined?;
        listing -= usize::from(visitor.may_have_children(&node));
        expected -= visitor.expected_children(&node);
        visited += 1;
        exhausted =
            if outcome.as_ref().is_err_and(|error| error.fault == Fault::Exhausted) { exhausted + 1 } else { 0 };
        match outcome {
            Ok(Visited::Copied) => run.progress.update(|report| report.copied_nodes += 1),
            Ok(Visited::Unchanged) => run.progress.update(|report| report.unchanged_nodes += 1),
            Ok(Visited::Children(children)) => waiting.extend(children.into_iter().rev()),
            Err(error) => {
                failed += 1;
                run.progress.update(|report| report.failed_nodes += 1);
                let error = named(error, &visitor.name(&node));
                let is_only_node = visited == 1 && waiting.is_empty() && visiting.is_empty();
                if is_only_node || exhausted == EXHAUSTED_IN_A_ROW {
                    return Err(error);
                }
                let hint = error.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
                run.progress.note(format!("{error}{hint}"));
            }
        }
    }
    match failed {
        0 => Ok(()),
        _ => Err(Error::failed(format!("{failed} of {visited} nodes failed"))
            .with_hint("each is named above; the others are done, and a rerun repeats only what is missing")),
    }
}

fn named(error: Error, name: &str) -> Error {
    if error.message.contains(name) { error } else { error.context(name) }
}
