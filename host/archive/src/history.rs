//! Earlier versions of a node. Times are milliseconds since 1970.
//!
//! Before a manifest is replaced it is copied into the node's history, under a name that says when it was current.
//! So a listing is enough to choose a version, and any subtree can be moved or restored on its own.

use std::collections::BTreeSet;

use ytferry_engine::{Error, Result};

use crate::{Archived, Contents, Generation, names};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PastVersion {
    pub from: i64,
    /// Exclusive.
    pub until: i64,
    pub generation: Generation,
}

impl PastVersion {
    pub fn name(&self) -> String {
        format!("{}{}-{}-{}.json", names::HISTORY, self.from, self.until, self.generation)
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let (from, rest) = name.strip_prefix(names::HISTORY)?.strip_suffix(".json")?.split_once('-')?;
        let (until, generation) = rest.split_once('-')?;
        Some(Self {
            from: from.parse().ok()?,
            until: until.parse().ok()?,
            generation: generation.to_owned().try_into().ok()?,
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Choice<'a> {
    Current,
    Past(&'a PastVersion),
    /// Not yet archived, or deleted from the source.
    Absent,
}

/// Whether an export found the node deleted after the version that began at `from`, and no later than `time`.
pub fn is_deleted(contents: &Contents, from: i64, time: i64) -> bool {
    contents.deletions.iter().any(|deletion| (from..=time).contains(deletion))
}

/// The node as the last export before `time` saw it.
pub fn as_of<'a>(contents: &'a Contents, current: &Archived, time: i64) -> Result<Choice<'a>> {
    let past = contents.history.iter().filter(|past| (past.from..past.until).contains(&time)).max();
    let (choice, from) = match past {
        _ if current.time <= time => (Choice::Current, current.time),
        Some(past) => (Choice::Past(past), past.from),
        None if contents.history.iter().map(|past| past.from).chain([current.since()]).all(|from| from > time) => {
            return Ok(Choice::Absent);
        }
        None => {
            return Err(Error::failed(
                "its version of that time has been pruned, or was replaced by a tool that keeps none",
            )
            .with_hint("`ytferry archive list` shows the versions that remain"));
        }
    };
    Ok(if is_deleted(contents, from, time) { Choice::Absent } else { choice })
}

/// How much history stays. With both limits set, whatever either of them keeps stays.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Retention {
    /// The archive can be restored as of each of this many latest complete runs.
    pub keep_runs: Option<usize>,
    /// The archive can be restored as of any moment since then.
    pub keep_since: Option<i64>,
}

impl Retention {
    /// The earliest moment that must stay restorable, for a subtree with these complete runs. `None` keeps all.
    pub fn horizon(&self, runs: &[i64]) -> Option<i64> {
        let mut runs = runs.to_vec();
        runs.sort_unstable_by(|a, b| b.cmp(a));
        // What only an incomplete run has replaced is still needed by the last complete one.
        let by_runs = *runs.get(self.keep_runs.unwrap_or(1).max(1) - 1)?;
        (*self != Self::default()).then(|| self.keep_since.map_or(by_runs, |since| since.min(by_runs)))
    }
}

/// What pruning removes from one node. The generations go first, so that an interrupted pruning finds them again.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Pruning {
    pub versions: Vec<PastVersion>,
    pub generations: BTreeSet<Generation>,
}

impl Pruning {
    /// `live` holds the generations of the node's manifests.
    pub fn plan(contents: &Contents, live: &[Generation], horizon: i64) -> Self {
        let (versions, kept): (Vec<_>, Vec<_>) =
            contents.history.iter().cloned().partition(|past| past.until <= horizon);
        let unneeded = |generation: &Generation| {
            !live.contains(generation) && kept.iter().all(|past| past.generation != *generation)
        };
        Self { generations: versions.iter().map(|past| past.generation.clone()).filter(unneeded).collect(), versions }
    }
}
