use super::{
    DAY, DegradeRule, HOUR, ImageSettings, Level, Limit, LocalModelSettings, OverLimit, Policy,
    ReviewSettings, Rollout, RuleSettings, Shadow, Switches, TenantSettings, WebhookSettings,
    alerts::AlertThresholds, mistakes::Owner,
};
use crate::{MAX_DELAY, MAX_PACK, Result, check_name};
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};

pub(super) const LARGEST_PAYLOAD: ByteSize = ByteSize::mib(8);
/// Each takes one of the few lanes that large tenants get.
const MAX_DEDICATED: usize = 4;

/// A `[queues.NAME]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QueueSettings {
    /// The provider that answers and guards it.
    pub provider: Option<String>,
    /// The providers that are tried, in order, when that one gives no answer.
    pub failover: Vec<String>,
    /// A new model version that takes a share of the jobs.
    pub rollout: Rollout,
    /// A model version that is only compared.
    pub shadow: Shadow,
    /// The most handler calls in flight in one worker.
    pub concurrency: usize,
    /// The most jobs that one worker takes from a lane. By default, twice what it can run at once.
    pub prefetch: Option<usize>,
    /// The longest that one call may take.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub timeout: Duration,
    /// The deadline of jobs that have none of their own, counted from when each is due.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub expire_after: Option<Duration>,
    /// A worker keeps no message unacked for more than about four times this, however long its job runs.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub max_hold: Duration,
    /// The most jobs in one call of a batch handler.
    pub batch: usize,
    /// How long a batch waits to fill. While a backlog keeps jobs coming, it waits up to 25 times this.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub batch_wait: Duration,
    /// The most jobs in one message.
    pub pack: usize,
    /// The largest payload.
    #[serde(serialize_with = "exact")]
    #[schemars(schema_with = "size_schema")]
    pub max_payload: ByteSize,
    /// How long keys and results are remembered.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub remember: Duration,
    /// The limit on each tenant's jobs, over the whole fleet.
    pub per_tenant: Limit,
    /// Other limits, weights and dedicated pools for named tenants.
    pub tenants: BTreeMap<String, TenantSettings>,
    /// The limit on each end user's jobs, over the whole fleet.
    pub per_subject: Limit,
    /// What becomes of a job that a provider's, a tenant's or a subject's limit holds back.
    pub over_limit: OverLimit,
    /// A job is degraded or rejected only if its turn would come later than this after it was queued.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub over_limit_after: Duration,
    /// When failed jobs run again.
    pub retry: RetrySettings,
    /// How long a job that no level answers waits for the primary before it goes to review.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub patience: Duration,
    /// How its review queue is worked.
    pub review: ReviewSettings,
    /// How long a cached verdict answers in place of a call.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub cache_fresh: Duration,
    /// The cache's budget in the store. The oldest entries go first.
    #[serde(serialize_with = "exact")]
    #[schemars(schema_with = "size_schema")]
    pub cache_size: ByteSize,
    /// Each shelf's budget for payloads in the store. Past it, only the broker holds them.
    #[serde(serialize_with = "exact")]
    #[schemars(schema_with = "size_schema")]
    pub parked_size: ByteSize,
    /// How long dead letters are kept. By default they stay.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub dead_retention: Option<Duration>,
    /// The webhook that gets the outcomes of jobs that name none.
    pub webhook: Option<String>,
    /// The results queue that gets the outcomes of jobs that name none.
    pub results: Option<String>,
    /// When its alerts fire.
    pub alerts: AlertThresholds,
    /// What an operator forces, or switches off.
    pub switches: Switches,
    /// The rules that degrade the queue on purpose, by name.
    pub degrade: BTreeMap<String, DegradeRule>,
    /// For moderation: the thresholds on the provider's scores.
    pub policy: Policy,
    /// For moderation: the operator's block lists, by name.
    pub rules: BTreeMap<String, RuleSettings>,
    /// For moderation: level 2.
    pub local_model: LocalModelSettings,
    /// For moderation: makes it an image queue, whose payloads may be 8 MiB.
    pub images: Option<ImageSettings>,
}

impl Default for QueueSettings {
    fn default() -> Self {
        Self {
            provider: None,
            failover: Vec::new(),
            rollout: Rollout::default(),
            shadow: Shadow::default(),
            concurrency: 16,
            prefetch: None,
            timeout: Duration::from_secs(30),
            expire_after: None,
            max_hold: Duration::from_secs(60),
            batch: 32,
            batch_wait: Duration::from_millis(10),
            pack: 1,
            max_payload: ByteSize::kib(128),
            remember: DAY,
            per_tenant: Limit::default(),
            tenants: BTreeMap::new(),
            per_subject: Limit::default(),
            over_limit: OverLimit::Wait,
            over_limit_after: Duration::from_secs(1),
            retry: RetrySettings::default(),
            patience: Duration::from_secs(60),
            review: ReviewSettings::default(),
            cache_fresh: HOUR,
            cache_size: ByteSize::mib(128),
            parked_size: ByteSize::mib(64),
            dead_retention: None,
            webhook: None,
            results: None,
            alerts: AlertThresholds::default(),
            switches: Switches::default(),
            degrade: BTreeMap::new(),
            policy: Policy::default(),
            rules: BTreeMap::new(),
            local_model: LocalModelSettings::default(),
            images: None,
        }
    }
}

impl QueueSettings {
    /// Every provider that it names.
    pub fn provider_names(&self) -> impl Iterator<Item = &str> {
        let on_trial = self.rollout.provider.iter().chain(&self.shadow.provider);
        self.provider.iter().chain(&self.failover).chain(on_trial).map(String::as_str)
    }

    /// What is asked first, under the switch and the rules in force.
    pub fn level(&self) -> Level {
        let by_rules = self.active_rules().map(|(_, rule)| rule.level).max().unwrap_or_default();
        if self.switches.level == Level::Primary { by_rules } else { self.switches.level }
    }

    /// Whether low-priority jobs are set aside, by the switch or a rule.
    pub fn sheds(&self) -> bool {
        self.switches.shed || self.active_rules().any(|(_, rule)| rule.shed)
    }

    /// The tenants that have pools of their own, with the calls of each.
    pub fn dedicated(&self) -> impl Iterator<Item = (&str, usize)> {
        self.tenants.iter().filter_map(|(name, tenant)| Some((name.as_str(), tenant.dedicated?)))
    }

    /// The degrade rules in force.
    pub fn active_rules(&self) -> impl Iterator<Item = (&String, &DegradeRule)> {
        self.degrade.iter().filter(|(_, rule)| rule.active && self.switches.degrade)
    }

    /// Every file and folder that it names.
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let lists = self.rules.values_mut().flat_map(|rule| {
            [&mut rule.terms_file, &mut rule.patterns_file, &mut rule.domains_file, &mut rule.hashes_file]
        });
        let models = [&mut self.local_model.file, &mut self.local_model.transformer_folder];
        lists.chain(models).chain(self.images.as_mut().map(|images| &mut images.classifier_folder)).flatten()
    }

    pub(super) fn check(&self, name: &str) -> Result<()> {
        let owner = &Owner::new("queue", name)?;
        self.rollout.check(owner)?;
        owner.range("shadow.share", self.shadow.share, 0.0..=1.0)?;
        self.per_tenant.check(owner, "per_tenant.")?;
        self.tenants.iter().try_for_each(|(name, own)| own.check(owner, &format!("tenants.{name}.")))?;
        owner.range("the number of dedicated tenants", self.dedicated().count(), 0..=MAX_DEDICATED)?;
        self.per_subject.check(owner, "per_subject.")?;
        owner.range("over_limit_after", self.over_limit_after, Duration::ZERO..=DAY)?;
        self.switches.check_level(owner, self.switches.level)?;
        for (name, rule) in &self.degrade {
            rule.check(owner, name)?;
            self.switches.check_level(owner, rule.level)?;
        }
        self.policy.check(owner)?;
        self.review.check(owner)?;
        self.alerts.check(owner)?;
        let would_loop = self.webhook.is_some() && name.starts_with(WebhookSettings::QUEUE_PREFIX);
        owner.require(!would_loop, "a webhook's own queue cannot have a webhook")?;
        self.results.iter().try_for_each(|name| check_name("results queue", name))?;
        owner.range("dead_retention", self.dead_retention, Duration::from_secs(1)..=3650 * DAY)?;
        self.rules.iter().try_for_each(|(name, rule)| rule.check(owner, name))?;
        self.local_model.check(owner)?;
        self.images.iter().try_for_each(|images| images.check(owner))?;
        let millisecond = Duration::from_millis(1);
        owner.range("concurrency", self.concurrency, 1..=50_000)?;
        owner.range("prefetch", self.prefetch, 1..=1_000_000)?;
        owner.range("timeout", self.timeout, millisecond..=DAY)?;
        owner.range("expire_after", self.expire_after, millisecond..=MAX_DELAY)?;
        owner.range("max_hold", self.max_hold, Duration::from_secs(1)..=DAY)?;
        owner.range("batch", self.batch, 1..=10_000)?;
        owner.range("batch_wait", self.batch_wait, Duration::ZERO..=HOUR)?;
        owner.range("pack", self.pack, 1..=MAX_PACK)?;
        owner.range("max_payload", self.max_payload, ByteSize(1)..=LARGEST_PAYLOAD)?;
        owner.range("remember", self.remember, Duration::from_secs(1)..=365 * DAY)?;
        owner.range("retry.attempts", self.retry.attempts, 1..=100)?;
        owner.range("retry.quick_attempts", self.retry.quick_attempts, 1..=10)?;
        owner.range("retry.quick_delay", self.retry.quick_delay, Duration::ZERO..=HOUR / 360)?;
        owner.range("retry.delay", self.retry.delay, millisecond..=30 * DAY)?;
        owner.range("retry.max_delay", self.retry.max_delay, millisecond..=30 * DAY)
    }
}

/// A size's own text form rounds it.
pub(super) fn exact<S: Serializer>(size: &ByteSize, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(size.as_u64())
}

pub(super) fn size_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "type": ["integer", "string"] })
}

/// A `[queues.NAME.retry]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetrySettings {
    /// Attempts in all, quick ones included.
    pub attempts: u32,
    /// Attempts that are made before the job is first parked.
    pub quick_attempts: u32,
    /// The first gap between quick attempts. It doubles.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub quick_delay: Duration,
    /// The first gap between parked attempts. It doubles.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub delay: Duration,
    /// The longest gap between attempts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub max_delay: Duration,
    /// How long after its first failure a job may still be retried.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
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
