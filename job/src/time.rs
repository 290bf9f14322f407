use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{
    fmt,
    ops::Add,
    time::{Duration, SystemTime},
};

/// Milliseconds since the Unix epoch, on the store's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Later than any job's time. Its 13 digits keep timestamps sortable as text.
    pub const MAX: Self = Self(9_999_999_999_999);

    fn civil(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.min(Self::MAX).0 as i64).expect("MAX is in range")
    }

    /// The time from `earlier` to this, or zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self((u128::from(self.0) + duration.as_millis()).min(Self::MAX.0.into()) as u64)
    }
}

impl From<SystemTime> for Timestamp {
    /// Rounded up, so that nothing starts early.
    fn from(time: SystemTime) -> Self {
        Self(0)
            + (time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
                + Duration::from_nanos(999_999))
    }
}

impl From<Time> for Timestamp {
    fn from(Time(time): Time) -> Self {
        time
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.civil())
    }
}

/// A time, in JSON as RFC 3339.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(inline)]
pub struct Time(#[schemars(with = "String", extend("format" = "date-time"))] pub Timestamp);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:.3}", self.0.civil()))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let unreadable = |_| serde::de::Error::custom("a time must look like 2027-01-31T09:00:00Z");
        let time: jiff::Timestamp = String::deserialize(deserializer)?.parse().map_err(unreadable)?;
        Ok(Self(Timestamp(time.as_millisecond().max(0) as u64).min(Timestamp::MAX)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
