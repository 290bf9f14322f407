use super::mistakes::Owner;
use crate::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// What is asked first. Those after it, down to `human`, are asked in their turn.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// The provider.
    #[default]
    Primary,
    /// Level 1.
    Simplified,
    /// Level 2.
    LocalModel,
    /// Level 3.
    Cache,
    /// Level 4, with no wait for the primary.
    Human,
    /// The queue's fixed `default` answer.
    Default,
}

/// A `[queues.NAME.switches]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Switches {
    /// Any level but `primary` stops the queue's calls. Binding rules and cached verdicts still come first.
    pub level: Level,
    /// The answer at the `default` level. It must be the job type's output.
    pub default: Option<serde_json::Value>,
    /// Whether workers start no more jobs. Enqueueing goes on.
    pub paused: bool,
    /// Whether low-priority jobs are set aside.
    pub shed: bool,
    /// Level 1.
    pub simplified: bool,
    /// Level 2.
    pub local_model: bool,
    /// Level 3, fresh hits, and one call for identical content.
    pub cache: bool,
    /// Level 4, for jobs that an outage leaves unanswered.
    pub human: bool,
    /// Re-checks of provisional answers, and taking back review items that an outage caused.
    pub recheck: bool,
    /// Quick retries.
    pub retries: bool,
    /// The `failover` providers.
    pub failover: bool,
    /// The rollout.
    pub rollout: bool,
    /// The shadow.
    pub shadow: bool,
    /// The `degrade` rules.
    pub degrade: bool,
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            level: Level::Primary,
            default: None,
            paused: false,
            shed: false,
            simplified: true,
            local_model: true,
            cache: true,
            human: true,
            recheck: true,
            retries: true,
            failover: true,
            rollout: true,
            shadow: true,
            degrade: true,
        }
    }
}

impl Switches {
    pub(super) fn check_level(&self, owner: &Owner, level: Level) -> Result<()> {
        owner.require(
            level != Level::Default || self.default.is_some(),
            "the default level needs switches.default, the answer to give",
        )
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
