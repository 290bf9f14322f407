use crate::{Admin, Alert, InForce, Look, RolloutStatus, ShadowStatus};
use backstop_guards::BreakerState;
use backstop_job::{Level, Result, alert_named};
use backstop_ledger::{Bulletin, Presence, ProviderReport};
use futures::{StreamExt, stream, try_join};
use schemars::JsonSchema;
use serde::Serialize;

const LOOKS_AT_ONCE: usize = 8;

/// A deployment at one moment.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Status {
    /// Each queue.
    pub queues: Vec<QueueStatus>,
    /// Each live worker, once for each queue that it runs.
    pub workers: Vec<PoolStatus>,
    /// Each provider that a live worker calls.
    pub providers: Vec<ProviderReport>,
    /// The live settings.
    pub settings: SettingsStatus,
    /// What needs attention now.
    pub alerts: Vec<Alert>,
}

/// Which live settings are in force.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct SettingsStatus {
    /// Their version.
    pub version: u64,
    /// The plans among them.
    pub plans: Vec<String>,
}

/// One queue's counts, in jobs.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct QueueStatus {
    /// Its name.
    pub name: String,
    /// Queued, and not yet taken by a worker.
    pub backlog: u64,
    /// How long the oldest of those has been queued, in seconds.
    pub oldest_s: f64,
    /// The seconds until the backlog is gone; null if it is not shrinking, or that is unknown.
    pub drain_s: Option<f64>,
    /// The workers that would keep up with arrivals and clear the backlog in five minutes; null if unknown.
    pub workers_needed: Option<u64>,
    /// Taken by workers, as of their last heartbeats.
    pub in_hand: u64,
    /// Parked until their time, or their next attempt.
    pub waiting: u64,
    /// In review.
    pub review: u64,
    /// How long the oldest of those has waited, in seconds.
    pub review_oldest_s: u64,
    /// Whether that is past the queue's `review.overdue`.
    pub review_overdue: bool,
    /// Answered provisionally, and yet to be checked.
    pub rechecks: u64,
    /// Why each of its models that has stood down did so.
    pub models_down: Vec<String>,
    /// In the dead letters.
    pub dead: u64,
    /// Live workers that run it.
    pub workers: usize,
    /// Whether it is paused.
    pub paused: bool,
    /// What its workers ask first.
    pub level: Level,
    /// Whether they set low-priority jobs aside.
    pub sheds: bool,
    /// The degrade rules in force.
    pub degraded_by: Vec<String>,
    /// The degrade rules that wait for confirmation.
    pub proposed: Vec<String>,
    /// Its rollout.
    pub rollout: Option<RolloutStatus>,
    /// Its shadow.
    pub shadow: Option<ShadowStatus>,
}

/// One worker's pool.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct PoolStatus {
    /// The host and process.
    pub name: String,
    /// The worker's version.
    pub version: String,
    /// The pool's queue.
    pub queue: String,
    /// Jobs that it has taken.
    pub in_hand: u64,
    /// The provider that it calls.
    pub provider: String,
    /// That provider's breaker here.
    pub breaker: BreakerState,
    /// Whether it leaves jobs to other workers, because it alone cannot reach that provider.
    pub cut_off: bool,
    /// The version of the live settings that it runs on.
    pub settings: u64,
    /// Whether it has slowed to a trickle because most jobs die.
    pub braking: bool,
}

impl QueueStatus {
    /// Whether any job is yet to be run: queued, in a worker's hand or waiting.
    pub fn has_work(&self) -> bool {
        self.backlog + self.in_hand + self.waiting > 0
    }
}

impl Admin {
    /// Queues, workers, breakers and alerts.
    pub async fn status(&self) -> Result<Status> {
        self.status_of(&self.queues().await?).await
    }

    /// The same, for these queues only. One that cannot be read is left out, with an alert, unless none can.
    pub async fn status_of(&self, queues: &[String]) -> Result<Status> {
        let (in_force, bulletin) = try_join!(self.in_force(), Bulletin::read(&self.backend))?;
        let trend = |name| bulletin.trends.get(name).copied().unwrap_or_default();
        let looks = Vec::from_iter(queues.iter().map(|name| self.look(name, &in_force, trend(name), None)));
        let mut looks = stream::iter(looks).buffered(LOOKS_AT_ONCE).enumerate();
        let (mut seen, mut unreadable) = (Vec::new(), Vec::new());
        while let Some((index, look)) = looks.next().await {
            match look {
                Ok(look) => seen.push(look),
                Err(error) => unreadable.push((&queues[index], error)),
            }
            // This many failures and no success mean a server, and each further look would wait for it too.
            if seen.is_empty() && unreadable.len() == queues.len().min(LOOKS_AT_ONCE) {
                return Err(unreadable.remove(0).1);
            }
        }
        let mut status = Status::of(&in_force, &seen, &bulletin);
        status.alerts.extend(unreadable.into_iter().map(|(queue, error)| Alert::unreadable(queue, &error)));
        Ok(status)
    }
}

impl Status {
    /// What these looks show, with the alerts that only a watchman can tell.
    pub fn of<'a>(
        in_force: &InForce,
        looks: impl IntoIterator<Item = &'a Look>,
        bulletin: &Bulletin,
    ) -> Self {
        let plans = in_force.live.value.plans.iter().map(|(name, _)| name.clone()).collect();
        let mut status =
            Self { settings: SettingsStatus { version: in_force.live.version, plans }, ..Default::default() };
        for look @ Look { queue, pools, .. } in looks {
            let seen = look.alerts(&look.thresholds);
            let watched =
                bulletin.firing.get(&queue.name).into_iter().flatten().filter_map(|(name, message)| {
                    let name =
                        alert_named(name).ok().filter(|name| seen.iter().all(|alert| alert.name != *name))?;
                    Some(Alert { name, queue: queue.name.clone(), message: message.clone() })
                });
            status.alerts.extend(seen.iter().cloned().chain(watched));
            status.workers.extend(pools.iter().map(|pool| PoolStatus::new(&queue.name, pool)));
            status.providers.extend(pools.iter().flat_map(|pool| pool.providers.clone()));
            status.queues.push(queue.clone());
        }
        // The fleet's breaker is closed if any worker's is.
        status
            .providers
            .sort_by_key(|provider| (provider.name.clone(), provider.breaker != BreakerState::Closed));
        status.providers.dedup_by(|a, b| a.name == b.name);
        status
    }
}

impl PoolStatus {
    fn new(queue: &str, pool: &Presence) -> Self {
        let own = pool.providers.first().cloned().unwrap_or_default();
        Self {
            name: pool.worker.clone(),
            version: pool.version.clone(),
            queue: queue.into(),
            in_hand: pool.in_hand,
            provider: own.name,
            breaker: own.breaker,
            cut_off: pool.cut_off,
            settings: pool.settings,
            braking: pool.braking,
        }
    }
}
