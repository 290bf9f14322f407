use super::{DAY, HOUR, mistakes::Owner};
use crate::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A `[queues.NAME.review]` section.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewSettings {
    /// The most open items that outages may cause.
    pub room: u64,
    /// How long a reviewer's claim on an item lasts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub claim: Duration,
    /// How long a decision can be undone. The payload is kept for that long.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub undo: Duration,
    /// An item that has waited for longer alerts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub overdue: Duration,
}

impl Default for ReviewSettings {
    fn default() -> Self {
        Self { room: 1000, claim: HOUR / 12, undo: HOUR / 6, overdue: HOUR }
    }
}

impl ReviewSettings {
    pub(super) fn check(&self, owner: &Owner) -> Result<()> {
        let second = Duration::from_secs(1);
        owner.range("review.claim", self.claim, second..=DAY)?;
        owner.range("review.undo", self.undo, second..=DAY)?;
        owner.range("review.overdue", self.overdue, second..=365 * DAY)
    }
}
