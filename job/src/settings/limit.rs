use super::{DAY, mistakes::Owner};
use crate::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{str::FromStr, time::Duration};

/// A limit on how often and how many at once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limit {
    /// How many may start in a stretch of time.
    pub rate: Option<Rate>,
    /// How many may start together after a lull: the size of a token bucket. Left out, they are evenly paced.
    pub burst: Option<u32>,
    /// How many may be in flight.
    pub concurrency: Option<u32>,
}

impl Limit {
    /// Whether it limits anything.
    pub fn is_set(&self) -> bool {
        self.rate.is_some() || self.concurrency.is_some()
    }

    /// This limit, with what it leaves out taken from `other`.
    pub fn or(self, other: Self) -> Self {
        let paced = if self.rate.is_some() { self } else { other };
        Self { concurrency: self.concurrency.or(other.concurrency), ..paced }
    }

    pub(super) fn check(&self, owner: &Owner, prefix: &str) -> Result<()> {
        owner.range(&format!("{prefix}burst"), self.burst, 1..=1_000_000)?;
        owner.range(&format!("{prefix}concurrency"), self.concurrency, 1..=1_000_000)?;
        owner.require(self.burst.is_none() || self.rate.is_some(), format_args!("{prefix}burst needs a rate"))
    }
}

/// A `[queues.NAME.tenants.TENANT]` section.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSettings {
    /// In place of `per_tenant.rate`.
    pub rate: Option<Rate>,
    /// In place of `per_tenant.burst`.
    pub burst: Option<u32>,
    /// In place of `per_tenant.concurrency`.
    pub concurrency: Option<u32>,
    /// Its share of a busy pool, against 1 for other tenants.
    pub weight: Option<u32>,
    /// Gives it a pool of its own in each worker, of this many calls, beside the queue's `concurrency`.
    pub dedicated: Option<usize>,
}

impl TenantSettings {
    /// Its own limit.
    pub fn limit(&self) -> Limit {
        Limit { rate: self.rate, burst: self.burst, concurrency: self.concurrency }
    }

    pub(super) fn check(&self, owner: &Owner, prefix: &str) -> Result<()> {
        owner.range(&format!("{prefix}weight"), self.weight, 1..=1000)?;
        owner.range(&format!("{prefix}dedicated"), self.dedicated, 1..=10_000)?;
        self.limit().check(owner, prefix)
    }
}

/// What becomes of a job that a rate or concurrency limit holds back.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OverLimit {
    /// It runs when its turn comes.
    #[default]
    Wait,
    /// The fallback chain answers it.
    Degrade,
    /// It goes to the dead letters.
    Reject,
}

/// Caps on what the whole fleet sends a provider, by the clock in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SpendSettings {
    /// The cap for each hour.
    pub hourly: Option<f64>,
    /// The cap for each day.
    pub daily: Option<f64>,
    /// What one input costs. With it the caps are in money, and without it in inputs.
    pub price: Option<f64>,
}

impl SpendSettings {
    /// The length of each capped period, and the inputs that it may have.
    pub fn caps(&self) -> impl Iterator<Item = (Duration, u64)> + use<> {
        let price = self.price.unwrap_or(1.0);
        // 0.3 / 0.1 is a hair under 3.
        let inputs = move |cap: f64| (cap / price * (1.0 + 1e-12)) as u64;
        [(super::HOUR, self.hourly), (DAY, self.daily)]
            .into_iter()
            .filter_map(move |(period, cap)| Some((period, inputs(cap?))))
    }

    pub(super) fn check(&self, owner: &Owner) -> Result<()> {
        owner.range("spend.hourly", self.hourly, 0.0..=1e15)?;
        owner.range("spend.daily", self.daily, 0.0..=1e15)?;
        owner.range("spend.price", self.price, 1e-12..=1e9)
    }
}

/// So many in a stretch of time, written as `200/s`, `500/min` or `10/5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value", into = "String")]
#[schemars(with = "String")]
pub struct Rate {
    calls: u32,
    per: Duration,
}

impl Rate {
    /// The time between evenly paced calls.
    pub fn gap(self) -> Duration {
        self.per / self.calls
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let rate = text.split_once('/').and_then(|(calls, per)| {
            let per = per.trim();
            let count = if per.starts_with(|first: char| first.is_ascii_digit()) { "" } else { "1" };
            let per = humantime::parse_duration(&format!("{count}{per}")).ok();
            let per = per.filter(|per| !per.is_zero() && *per <= 366 * DAY)?;
            Some(Self { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, per })
        });
        rate.ok_or_else(|| Error::Invalid(format!("{text:?} is not a rate such as \"200/s\" or \"500/min\"")))
    }
}

/// From any value, so that a bare number is told what it lacks.
impl TryFrom<toml::Value> for Rate {
    type Error = Error;

    fn try_from(value: toml::Value) -> Result<Self> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        format!("{}/{}", rate.calls, humantime::format_duration(rate.per))
    }
}
