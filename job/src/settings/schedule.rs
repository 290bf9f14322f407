use super::{DAY, check_name, mistakes::Owner};
use crate::{Priority, Result, canonical_json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

const MAX_PAYLOAD_BYTES: usize = 8 << 10;
const MAX_CRON_BYTES: usize = 200;

/// A `[schedules.NAME]` section: when a job is enqueued, and which.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScheduleSettings {
    /// Minute, hour, day, month and weekday, perhaps after a second; or a word such as `@daily`.
    pub cron: String,
    /// The IANA time zone that `cron` is read in. By default, UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// It fires up to this long after each tick, always by the same amount. By default a tenth of its period, and at
    /// most a minute; "0s" is exact.
    #[serde(default, with = "humantime_serde", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub spread: Option<Duration>,
    /// What comes of ticks that no worker fired in time.
    #[serde(default)]
    pub missed: Missed,
    /// The job's queue.
    pub queue: String,
    /// The job's kind.
    pub kind: String,
    /// That kind's version. By default, 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    /// The job's value, up to 8 KiB. By default, an empty object.
    #[serde(default = "ScheduleSettings::empty_payload")]
    pub payload: Value,
    /// The customer that the job belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// The job's priority.
    #[serde(default)]
    pub priority: Priority,
}

/// What comes of a schedule's missed ticks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Missed {
    /// The latest fires once, when a worker is back.
    #[default]
    Latest,
    /// None fires.
    Skip,
}

impl ScheduleSettings {
    /// The payload of a schedule that names none.
    pub fn empty_payload() -> Value {
        Value::Object(Default::default())
    }

    /// Checks all but what the cron and the zone mean.
    pub fn check(&self, name: &str) -> Result<()> {
        let (owner, payload) = (Owner::new("schedule", name)?, canonical_json(&self.payload)?);
        // A URL's path cannot hold such a name.
        owner.require(name.bytes().any(|byte| byte != b'.'), "its name must be more than dots")?;
        check_name("queue", &self.queue)?;
        owner.require(
            !self.queue.starts_with(super::WebhookSettings::QUEUE_PREFIX),
            "only Backstop itself may enqueue what a webhook signs",
        )?;
        owner.range("the cron's length", self.cron.len(), 1..=MAX_CRON_BYTES)?;
        owner.range("spread", self.spread, Duration::ZERO..=DAY)?;
        owner.range("the payload's size in bytes", payload.get().len(), 1..=MAX_PAYLOAD_BYTES)?;
        owner.require(!payload.get().contains("$__toml_private"), "put the payload's dates in quotes")
    }
}
