use std::fmt;

use jiff::Timestamp;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

/// Milliseconds since 1970, as an archive records them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub i64);

impl Moment {
    /// Later than every export, whatever the clocks say.
    const LATEST: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_millisecond(self.0) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => f.write_str("now"),
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer).unwrap_or_default().as_str() {
            "now" => Ok(Self::LATEST),
            text => text.parse().map(|time: Timestamp| Self(time.as_millisecond())).map_err(|_| {
                Error::custom("expected `now`, or a date with a time and a zone, such as \"2026-03-01T12:00:00Z\"")
            }),
        }
    }
}
