use super::{DAY, HOUR, did_you_mean, mistakes::Owner};
use crate::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

const SECOND: Duration = Duration::from_secs(1);

/// The alerts that are about one queue.
pub const QUEUE_ALERTS: [&str; 27] = [
    "no_worker",
    "backlog",
    "oldest_job",
    "dead_letters",
    "jobs_dying",
    "error_rate",
    "new_error",
    "breaker_open",
    "breaker_changed",
    "breaker_forced",
    "fallback_share",
    "slow_calls",
    "pool_blocked",
    "spend_near_cap",
    "spend_capped",
    "provider_paused",
    "enqueue_failures",
    "review_overdue",
    "missed_schedule",
    "old_settings",
    "traffic_unusual",
    "degraded",
    "degrade_proposed",
    "rolled_back",
    "model_stood_down",
    "not_loaded",
    "queue_unreadable",
];

/// The alerts that are about a server.
pub const SERVER_ALERTS: [&str; 2] = ["rabbitmq_down", "redis_down"];

/// The `[alerts]` section.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AlertSettings {
    /// Where alerts go besides the log, by name.
    pub to: BTreeMap<String, DestinationSettings>,
    /// The console's address, for a link in each alert.
    pub console_url: Option<String>,
    /// How long RabbitMQ or Redis may fail to answer before it alerts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub server_down: Duration,
    /// An outside monitor that expects to hear from `serve`.
    pub heartbeat: Option<HeartbeatSettings>,
}

/// An `[alerts.to.NAME]` section.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DestinationSettings {
    /// What it speaks.
    pub kind: DestinationKind,
    /// Its URL, if that holds no secret.
    pub url: Option<String>,
    /// The environment variable that holds its URL.
    pub url_env: Option<String>,
    /// The environment variable that holds the signing secret of a webhook or a DingTalk robot.
    pub secret_env: Option<String>,
    /// Whether it gets only the alerts of critical queues and of the servers.
    #[serde(default)]
    pub critical_only: bool,
}

/// What a destination speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DestinationKind {
    /// A Slack incoming webhook.
    Slack,
    /// A DingTalk custom robot.
    DingTalk,
    /// Alertmanager's v2 API.
    Alertmanager,
    /// Any URL that takes JSON.
    Webhook,
}

/// The `[alerts.heartbeat]` section.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HeartbeatSettings {
    /// The URL that is fetched, if it holds no secret.
    pub url: Option<String>,
    /// The environment variable that holds the URL.
    pub url_env: Option<String>,
    /// How often it is fetched.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub every: Duration,
}

/// A `[queues.NAME.alerts]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AlertThresholds {
    /// Marks the queue's alerts as critical, and lowers the default for `backlog`.
    pub critical: bool,
    /// The alerts that never fire for this queue.
    pub off: Vec<String>,
    /// The most jobs that may be queued: by default 10,000, or 1,000 if the queue is critical.
    pub backlog: Option<u64>,
    /// The longest that a job may be queued.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub oldest_job: Duration,
    /// How long there may be jobs and no worker.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub no_worker: Duration,
    /// This many new dead letters in five minutes alert.
    pub dead_letters: u64,
    /// This many failed enqueues in five minutes alert.
    pub enqueue_failures: u64,
    /// The share of a minute's calls that may fail.
    pub error_rate: f64,
    /// The longest that the 99th percentile of a minute's calls may be.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub slow_calls: Duration,
    /// A minute with fewer calls raises neither `error_rate` nor `slow_calls`.
    pub min_calls: u64,
    /// How long a breaker may be open.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub breaker_open: Duration,
    /// The share of jobs that may get a provisional answer, or go to review for an outage.
    pub fallback_share: f64,
    /// How long that share may be passed.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub fallback_for: Duration,
    /// The share of a minute for which pools may be full, with jobs waiting to start.
    pub pool_blocked: f64,
    /// The share of a cap on spending that alerts.
    pub spend_near_cap: f64,
    /// A pause this long, asked for by a provider, alerts.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub provider_paused: Duration,
    /// How many times more, or fewer, jobs than in the same hour yesterday and last week may arrive.
    pub traffic_unusual: f64,
    /// Two hours are compared only if one of them had this many jobs.
    pub traffic_floor: u64,
    /// How long a trouble must be gone before its alert resolves.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    pub resolve_after: Duration,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self { to: BTreeMap::new(), console_url: None, server_down: 10 * SECOND, heartbeat: None }
    }
}

impl Default for HeartbeatSettings {
    fn default() -> Self {
        Self { url: None, url_env: None, every: 30 * SECOND }
    }
}

impl Default for AlertThresholds {
    fn default() -> Self {
        Self {
            critical: false,
            off: Vec::new(),
            backlog: None,
            oldest_job: 60 * SECOND,
            no_worker: 3 * SECOND,
            dead_letters: 1,
            enqueue_failures: 1,
            error_rate: 0.05,
            slow_calls: 3 * SECOND,
            min_calls: 20,
            breaker_open: 60 * SECOND,
            fallback_share: 0.2,
            fallback_for: 300 * SECOND,
            pool_blocked: 0.3,
            spend_near_cap: 0.8,
            provider_paused: 10 * SECOND,
            traffic_unusual: 3.0,
            traffic_floor: 1000,
            resolve_after: 10 * SECOND,
        }
    }
}

/// The alert of this name.
pub fn alert_named(name: &str) -> Result<&'static str> {
    let mut names = QUEUE_ALERTS.into_iter().chain(SERVER_ALERTS);
    let guess = did_you_mean(name, names.clone());
    names
        .find(|known| *known == name)
        .ok_or_else(|| Error::Invalid(format!("there is no alert {name:?}{guess}")))
}

impl AlertSettings {
    pub(super) fn check(&self) -> Result<()> {
        let (owner, one_url) = (Owner::new("section", "alerts")?, "needs either url or url_env");
        owner.range("server_down", self.server_down, SECOND..=HOUR)?;
        let is_link = |url: &String| url.starts_with("https://") || url.starts_with("http://");
        owner.require(
            self.console_url.iter().all(is_link),
            "console_url must start with https:// or http://",
        )?;
        if let Some(HeartbeatSettings { url, url_env, every }) = &self.heartbeat {
            owner.require(url.is_some() != url_env.is_some(), format_args!("heartbeat {one_url}"))?;
            owner.range("heartbeat.every", *every, SECOND..=DAY)?;
        }
        for (name, DestinationSettings { kind, url, url_env, secret_env, .. }) in &self.to {
            use DestinationKind::*;
            let owner = Owner::new("destination", name)?;
            owner.require(url.is_some() != url_env.is_some(), format_args!("it {one_url}"))?;
            owner.require(
                url.is_none() || !matches!(kind, Slack | DingTalk),
                "its URL is a secret: put it in an environment variable, and name that in url_env",
            )?;
            owner.require(
                secret_env.is_none() || matches!(kind, Webhook | DingTalk),
                "only a webhook and DingTalk take secret_env",
            )?;
        }
        Ok(())
    }
}

impl AlertThresholds {
    /// The most jobs that may be queued.
    pub fn max_backlog(&self) -> u64 {
        self.backlog.unwrap_or(if self.critical { 1000 } else { 10_000 })
    }

    /// Whether this alert is switched off.
    pub fn is_off(&self, name: &str) -> bool {
        self.off.iter().any(|off| off == name)
    }

    pub(super) fn check(&self, owner: &Owner) -> Result<()> {
        for name in &self.off {
            let guess = did_you_mean(name, QUEUE_ALERTS);
            let problem =
                format_args!("alerts.off names {name:?}, which is not one of a queue's alerts{guess}");
            owner.require(QUEUE_ALERTS.contains(&name.as_str()), problem)?;
        }
        for (name, time) in [
            ("oldest_job", self.oldest_job),
            ("no_worker", self.no_worker),
            ("slow_calls", self.slow_calls),
            ("breaker_open", self.breaker_open),
            ("fallback_for", self.fallback_for),
            ("resolve_after", self.resolve_after),
        ] {
            owner.range(&format!("alerts.{name}"), time, Duration::ZERO..=30 * DAY)?;
        }
        for (name, share) in [
            ("error_rate", self.error_rate),
            ("fallback_share", self.fallback_share),
            ("pool_blocked", self.pool_blocked),
            ("spend_near_cap", self.spend_near_cap),
        ] {
            owner.range(&format!("alerts.{name}"), share, 0.0..=1.0)?;
        }
        owner.range("alerts.provider_paused", self.provider_paused, SECOND..=DAY)?;
        owner.range("alerts.dead_letters", self.dead_letters, 1..=1000)?;
        owner.range("alerts.enqueue_failures", self.enqueue_failures, 1..=1_000_000)?;
        owner.range("alerts.min_calls", self.min_calls, 1..=1_000_000)?;
        owner.range("alerts.traffic_unusual", self.traffic_unusual, 1.5..=1000.0)
    }
}
