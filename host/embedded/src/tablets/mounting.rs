//! The states of tablets, and the commands that move them from one to another.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use ytferry_model::yson::{Node, to_node};

use self::TabletState::{Freezing, Frozen, FrozenMounting, Mounted, Mounting, Unfreezing, Unmounted, Unmounting};
use super::{Tablets, now, timestamp_before};
use crate::error::{Result, bail};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TabletState {
    #[default]
    Unmounted,
    Frozen,
    Mounted,
    Mounting,
    FrozenMounting,
    Unmounting,
    Freezing,
    Unfreezing,
}

impl TabletState {
    pub(super) fn goal(self) -> Self {
        match self {
            Mounting | Unfreezing => Mounted,
            FrozenMounting | Freezing => Frozen,
            Unmounting => Unmounted,
            settled => settled,
        }
    }

    fn name(self) -> Node {
        to_node(&self).unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transition {
    Mount { freeze: bool },
    Unmount { force: bool },
    Freeze,
    Unfreeze,
}

impl Transition {
    fn next(self, state: TabletState) -> Option<TabletState> {
        match (self, state) {
            (Self::Mount { freeze }, Unmounted) => Some(if freeze { FrozenMounting } else { Mounting }),
            (Self::Mount { freeze: false } | Self::Unfreeze, _) if state.goal() == Mounted => Some(state),
            (Self::Mount { freeze: true } | Self::Freeze, _) if state.goal() == Frozen => Some(state),
            (Self::Unmount { .. }, Unmounted) => Some(state),
            (Self::Unmount { force: true }, _) | (Self::Unmount { .. }, Mounted | Frozen | Unmounting) => {
                Some(Unmounting)
            }
            (Self::Freeze, Mounted) => Some(Freezing),
            (Self::Unfreeze, Frozen) => Some(Unfreezing),
            _ => None,
        }
    }
}

impl Tablets {
    /// Starts a transition, which [`Tablets::tend`] ends.
    pub fn begin(&mut self, transition: Transition, range: RangeInclusive<usize>) -> Result<()> {
        let (first, tablet_count) = (*range.start(), self.list.len());
        let Some(tablets) = self.list.get_mut(range).filter(|tablets| !tablets.is_empty()) else {
            bail!("Invalid tablet range: the table has {tablet_count} tablets");
        };
        for (index, tablet) in (first..).zip(tablets) {
            match transition.next(tablet.state) {
                Some(next) => tablet.state = next,
                None => bail!(INVALID_TABLET_STATE, "Tablet {index} is in state {}", tablet.state.name()),
            }
        }
        self.last_command = now();
        Ok(())
    }

    pub fn is_transient(&self) -> bool {
        self.list.iter().any(|tablet| tablet.state != tablet.state.goal())
    }

    pub fn are_all(&self, states: &[TabletState]) -> bool {
        self.list.iter().all(|tablet| states.contains(&tablet.state))
    }

    pub(super) fn state_name(&self) -> Node {
        match self.list[0].state {
            _ if self.is_transient() => "transient".into(),
            state if self.are_all(&[state]) => state.name(),
            _ => "mixed".into(),
        }
    }

    /// `action` says what cannot be done otherwise.
    pub fn expect_state(&self, states: &[TabletState], action: &str) -> Result<()> {
        if !self.are_all(states) {
            let wanted = Node::list(states.iter().map(|state| state.name()));
            bail!(INVALID_TABLET_STATE, "Cannot {action} since not all tablets are in one of the states {wanted}");
        }
        Ok(())
    }

    pub fn expect_serving(&self, writes: bool) -> Result<()> {
        if !self.are_all(if writes { &[Mounted] } else { &[Mounted, Freezing, Frozen, Unfreezing] }) {
            let action = if writes { "write to" } else { "read from" };
            bail!(TABLET_NOT_MOUNTED, "Cannot {action} the table while its tablet state is {}", self.state_name());
        }
        Ok(())
    }

    /// The tablets after what is due by now: the end of a transition that takes `delay`, or a periodic flush.
    pub fn tend(&self, delay: Duration) -> Option<Self> {
        let settles = self.is_transient() && self.last_command <= timestamp_before(delay.as_millis() as u64);
        let flush_period = self.settings.dynamic_store_auto_flush_period;
        let flushes = self.unflushed.zip(flush_period).is_some_and(|(first, period)| first <= timestamp_before(period));
        (settles || flushes).then(|| {
            let mut tended = self.clone();
            if flushes || self.list.iter().any(|tablet| matches!(tablet.state, Freezing | Unmounting)) {
                tended.unflushed = None;
            }
            tended.list.iter_mut().filter(|_| settles).for_each(|tablet| tablet.state = tablet.state.goal());
            tended
        })
    }
}
