//! When a transfer runs again.

use std::time::Duration;

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use ytferry_model::yson::{Node, from_node};

use crate::spec::Period;

#[derive(Clone)]
pub enum Schedule {
    /// From the start of one run to the start of the next.
    Every(Duration),
    /// In UTC.
    Cron(Box<Cron>),
}

impl Schedule {
    /// An interval's first run is at once, and a cron expression's at its next time.
    pub fn first_run(&self) -> Option<Timestamp> {
        match self {
            Self::Every(_) => Some(Timestamp::now()),
            Self::Cron(_) => self.run_after(Timestamp::now()),
        }
    }

    /// Times that passed during the run that `started` then are not made up for.
    pub fn run_after(&self, started: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Every(period) => started.checked_add(*period).ok(),
            Self::Cron(cron) => {
                let now = Timestamp::from_second(Timestamp::now().max(started).as_second()).ok()?;
                Some(cron.find_next_occurrence(&now.to_zoned_datetime(TimeZone::UTC), false).ok()?.timestamp())
            }
        }
    }
}

impl<'de> Deserialize<'de> for Schedule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let schedule = match from_node::<Period>(&node) {
            Ok(Period(period)) => (!period.is_zero()).then_some(Self::Every(period)),
            Err(_) => node.as_str().and_then(|text| text.parse().ok()).map(|cron| Self::Cron(Box::new(cron))),
        };
        schedule.filter(|schedule| schedule.first_run().is_some()).ok_or_else(|| {
            Error::custom("expected an interval such as \"15m\", or a cron expression such as \"30 2 * * *\"")
        })
    }
}
