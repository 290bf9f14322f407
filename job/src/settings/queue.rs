use super::{check_name, check_range};
use crate::{MAX_PACK, Result};
use bytesize::ByteSize;
use serde::{Deserialize, Serialize, Serializer};
use std::{path::PathBuf, time::Duration};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// A `[queues.NAME]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    /// The provider that answers and guards it.
    pub provider: Option<String>,
    /// The most handler calls in flight in one worker.
    pub concurrency: usize,
    /// The most jobs that one worker takes from a lane. By default, twice what it can run at once.
    pub prefetch: Option<usize>,
    /// The longest that one call may take.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The most jobs in one call of a batch handler.
    pub batch: usize,
    /// The longest that a batch waits to fill.
    #[serde(with = "humantime_serde")]
    pub batch_wait: Duration,
    /// The most jobs in one message.
    pub pack: usize,
    /// The largest payload.
    #[serde(serialize_with = "exact")]
    pub max_payload: ByteSize,
    /// How long keys and results are remembered.
    #[serde(with = "humantime_serde")]
    pub remember: Duration,
    /// When failed jobs run again.
    pub retry: RetrySettings,
    /// How long a job that no level answers waits for the primary before it goes to review.
    #[serde(with = "humantime_serde")]
    pub patience: Duration,
    /// The most open review items that outages may cause.
    pub review_room: u64,
    /// How long a cached verdict answers in place of a call.
    #[serde(with = "humantime_serde")]
    pub cache_fresh: Duration,
    /// The cache's budget in the store. The oldest entries go first.
    #[serde(serialize_with = "exact")]
    pub cache_size: ByteSize,
    /// Each shelf's budget for payloads in the store. Past it, only the broker holds them.
    #[serde(serialize_with = "exact")]
    pub parked_size: ByteSize,
    /// For moderation: the operator's rules.
    pub rules: Vec<RuleSettings>,
    /// For moderation: a file from `backstop model train`, as level 2.
    pub local_model: Option<PathBuf>,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            provider: None,
            concurrency: 16,
            prefetch: None,
            timeout: Duration::from_secs(30),
            batch: 32,
            batch_wait: Duration::from_millis(10),
            pack: 1,
            max_payload: ByteSize::kib(128),
            remember: DAY,
            retry: RetrySettings::default(),
            patience: Duration::from_secs(60),
            review_room: 1000,
            cache_fresh: HOUR,
            cache_size: ByteSize::mib(128),
            parked_size: ByteSize::mib(64),
            rules: Vec::new(),
            local_model: None,
        }
    }
}

impl QueueSettings {
    pub(super) fn check(&self, name: &str) -> Result<()> {
        check_name("queue", name)?;
        let owner = format!("queue {name:?}");
        let millisecond = Duration::from_millis(1);
        check_range(&owner, "concurrency", self.concurrency, 1..=50_000)?;
        check_range(&owner, "prefetch", self.prefetch.unwrap_or(1), 1..=1_000_000)?;
        check_range(&owner, "timeout", self.timeout, millisecond..=DAY)?;
        check_range(&owner, "batch", self.batch, 1..=10_000)?;
        check_range(&owner, "batch_wait", self.batch_wait, Duration::ZERO..=HOUR)?;
        check_range(&owner, "pack", self.pack, 1..=MAX_PACK)?;
        check_range(&owner, "max_payload", self.max_payload, ByteSize(1)..=ByteSize::mib(8))?;
        check_range(&owner, "remember", self.remember, Duration::from_secs(1)..=365 * DAY)?;
        check_range(&owner, "retry.attempts", self.retry.attempts, 1..=100)?;
        check_range(&owner, "retry.quick_attempts", self.retry.quick_attempts, 1..=10)?;
        check_range(&owner, "retry.quick_delay", self.retry.quick_delay, Duration::ZERO..=HOUR / 360)?;
        check_range(&owner, "retry.delay", self.retry.delay, millisecond..=30 * DAY)?;
        check_range(&owner, "retry.max_delay", self.retry.max_delay, millisecond..=30 * DAY)
    }
}

/// A size's own text form rounds it.
fn exact<S: Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(size.as_u64())
}

/// A `[queues.NAME.retry]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RetrySettings {
    /// Attempts in all, quick ones included.
    pub attempts: u32,
    /// Attempts that are made before the job is first parked.
    pub quick_attempts: u32,
    /// The first gap between quick attempts. It doubles.
    #[serde(with = "humantime_serde")]
    pub quick_delay: Duration,
    /// The first gap between parked attempts. It doubles.
    #[serde(with = "humantime_serde")]
    pub delay: Duration,
    /// The longest gap between attempts.
    #[serde(with = "humantime_serde")]
    pub max_delay: Duration,
    /// How long after its first failure a job may still be retried.
    #[serde(with = "humantime_serde")]
    pub max_age: Duration,
}

impl Default for RetrySettings {
    fn default() -> Self {
        Self {
            attempts: 16,
            quick_attempts: 3,
            quick_delay: Duration::from_millis(100),
            delay: Duration::from_secs(2),
            max_delay: 2 * HOUR,
            max_age: 3 * DAY,
        }
    }
}

/// A `[[queues.NAME.rules]]` section. A text that matches is blocked.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleSettings {
    /// The name that a verdict gives.
    pub name: String,
    /// Words and phrases.
    #[serde(default)]
    pub terms: Vec<String>,
    /// A file of more terms, one to a line.
    pub terms_file: Option<PathBuf>,
    /// Regular expressions.
    #[serde(default)]
    pub patterns: Vec<String>,
    /// Too rough to bind: it answers only when the primary cannot, as level 1.
    #[serde(default)]
    pub outage_only: bool,
}
