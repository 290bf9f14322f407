use super::{check_name, check_range};
use crate::{Error, Result};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, str::FromStr, time::Duration};

/// A `[providers.NAME]` section.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    /// What it speaks. A provider that only guards a handler in code has no kind.
    pub kind: Option<ProviderKind>,
    /// The API's base URL.
    pub url: Option<String>,
    /// The environment variable that holds the API key.
    pub api_key_env: Option<String>,
    /// The model to ask for, or a transformer's name on the Hugging Face hub.
    pub model: Option<String>,
    /// A folder that holds a transformer.
    pub folder: Option<PathBuf>,
    /// The most calls that the whole fleet makes.
    pub rate: Option<Rate>,
    /// When to stop calling it.
    pub breaker: BreakerSettings,
}

/// The kinds of provider that the program can call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProviderKind {
    /// An OpenAI-compatible `/moderations` endpoint.
    Openai,
    /// A BERT classifier, run in process.
    Transformer,
}

/// When a breaker opens, and for how long.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerSettings {
    /// It opens when the share of failures is over this, beyond chance.
    pub failure_share: f64,
    /// How many of the latest calls count.
    pub window: usize,
    /// It also opens after this many timeouts in a row.
    pub timeouts_in_a_row: u32,
    /// How long it stays open before it probes.
    #[serde(with = "humantime_serde")]
    pub cool_down: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self { failure_share: 0.4, window: 100, timeouts_in_a_row: 5, cool_down: Duration::from_secs(30) }
    }
}

impl ProviderSettings {
    pub(super) fn check(&self, name: &str) -> Result<()> {
        check_name("provider", name)?;
        let owner = format!("provider {name:?}");
        check_range(&owner, "breaker.failure_share", self.breaker.failure_share, 0.01..=1.0)?;
        check_range(&owner, "breaker.window", self.breaker.window, 10..=100_000)?;
        check_range(&owner, "breaker.timeouts_in_a_row", self.breaker.timeouts_in_a_row, 1..=100_000)
    }
}

/// Calls in a stretch of time, written as `200/s`, `500/min` or `10/5s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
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
            let per = humantime::parse_duration(&format!("{count}{per}")).ok()?;
            Some(Self { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, per })
        });
        rate.ok_or_else(|| Error::Invalid(format!("{text:?} is not a rate such as \"200/s\" or \"500/min\"")))
    }
}

impl TryFrom<String> for Rate {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        format!("{}/{}", rate.calls, humantime::format_duration(rate.per))
    }
}
