//! The alerts that one look at a queue can tell. Those that take time are the `alerting` crate's.

mod lag;
mod look;

pub use look::{InForce, Look};

use crate::{MissedTick, QueueStatus};
use backstop_guards::BreakerState;
use backstop_job::{AlertThresholds, Error, Forced, Level};
use backstop_ledger::Presence;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

/// Something that needs an operator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Alert {
    /// What kind of trouble it is.
    pub name: &'static str,
    /// The queue that has it.
    pub queue: String,
    /// The trouble in words.
    pub message: String,
}

impl Alert {
    /// Says why a queue could not be looked at.
    pub fn unreadable(queue: &str, error: &Error) -> Self {
        Self { name: "queue_unreadable", queue: queue.into(), message: format!("it cannot be read: {error}") }
    }
}

impl Look {
    /// What is past these thresholds.
    pub fn alerts(&self, thresholds: &AlertThresholds) -> Vec<Alert> {
        let Self { queue, pools, settled, missed, .. } = self;
        let firing = of_jobs(queue, pools, thresholds)
            .into_iter()
            .chain(of_levels(queue, pools))
            .chain(missed.iter().map(of_schedule))
            .chain(of_providers(pools, thresholds))
            .chain(of_settings(queue, pools, *settled))
            .filter(|(name, _)| !thresholds.is_off(name));
        firing.map(|(name, message)| Alert { name, queue: queue.name.clone(), message }).collect()
    }
}

type Firing = Vec<(&'static str, String)>;

fn of_jobs(queue: &QueueStatus, pools: &[Presence], thresholds: &AlertThresholds) -> Firing {
    let QueueStatus { backlog, oldest_s, dead, .. } = *queue;
    let (unfinished, most) = (backlog + queue.waiting + queue.rechecks, thresholds.max_backlog());
    let outlook = || lag::outlook(queue);
    let firing = [
        (unfinished > 0 && pools.is_empty())
            .then(|| ("no_worker", format!("no worker is running; jobs to run: {unfinished}{}", outlook()))),
        (backlog > most)
            .then(|| ("backlog", format!("the backlog is {backlog} jobs, over {most}{}", outlook()))),
        (oldest_s > thresholds.oldest_job.as_secs_f64()).then(|| {
            ("oldest_job", format!("the oldest job has been queued for {oldest_s:.0} s{}", outlook()))
        }),
        (dead > 0).then(|| ("dead_letters", format!("jobs in the dead letters: {dead}"))),
        (pools.iter().any(|pool| pool.braking))
            .then(|| ("jobs_dying", "most jobs die, so the pool has slowed to a trickle".into())),
    ];
    firing.into_iter().flatten().collect()
}

fn of_levels(queue: &QueueStatus, pools: &[Presence]) -> Firing {
    let waited = humantime::format_duration(std::time::Duration::from_secs(queue.review_oldest_s));
    let overdue =
        queue.review_overdue.then(|| ("review_overdue", format!("an item has been in review for {waited}")));
    let models = queue.models_down.iter().map(|why| ("model_stood_down", why.clone()));
    let not_loaded = pools.iter().flat_map(|pool| {
        pool.not_loaded.iter().map(|why| ("not_loaded", format!("worker {}: {why}", pool.worker)))
    });
    overdue.into_iter().chain(models).chain(not_loaded).collect()
}

fn of_schedule(MissedTick { schedule, due, .. }: &MissedTick) -> (&'static str, String) {
    ("missed_schedule", format!("schedule {schedule} was due at {due}, and no worker has fired it"))
}

fn of_providers(pools: &[Presence], thresholds: &AlertThresholds) -> Firing {
    let (mut reports, mut firing) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    pools
        .iter()
        .flat_map(|pool| &pool.providers)
        .for_each(|report| reports.entry(&report.name).or_default().push(report));
    for (name, reports) in reports {
        let count = |state| reports.iter().filter(|report| report.breaker == state).count();
        let (open, probing, all) = (count(BreakerState::Open), count(BreakerState::HalfOpen), reports.len());
        firing.extend(match reports[0].forced {
            Some(Forced::Closed) => {
                Some(("breaker_forced", format!("the breaker of {name:?} is held closed")))
            }
            Some(Forced::Open) => Some(("breaker_open", format!("the breaker of {name:?} is held open"))),
            None if open > 0 => {
                Some(("breaker_open", format!("the breaker of {name:?} is open on {open} of {all} workers")))
            }
            None if probing > 0 => Some((
                "breaker_open",
                format!("the breaker of {name:?} is half open: the next jobs probe it"),
            )),
            None => None,
        });
        let paused = reports[0].paused_s;
        if paused >= thresholds.provider_paused.as_secs_f64() {
            firing.push(("provider_paused", format!("{name:?} has asked for no calls for {paused:.0} s more; `backstop breaker close {name}` overrules it")));
        }
        let caps = reports
            .iter()
            .flat_map(|report| &report.spend)
            .filter(|cap| cap.spent >= thresholds.spend_near_cap * cap.cap);
        let fullest = caps.min_by(|a, b| (a.cap - a.spent).total_cmp(&(b.cap - b.spent)));
        firing.extend(fullest.map(|cap| {
            (
                if cap.spent < cap.cap { "spend_near_cap" } else { "spend_capped" },
                format!("{name:?} has cost {} of its {} cap of {}", cap.spent, cap.period, cap.cap),
            )
        }));
    }
    firing
}

fn of_settings(queue: &QueueStatus, pools: &[Presence], settled: u64) -> Firing {
    let mut firing = Vec::new();
    let effects = [
        (queue.level != Level::Primary).then(|| format!("at level {}", queue.level)),
        queue.sheds.then(|| "setting low-priority jobs aside".into()),
    ];
    if let effects @ [_, ..] = &Vec::from_iter(effects.into_iter().flatten())[..] {
        let cause = if queue.degraded_by.is_empty() {
            "a switch".into()
        } else {
            format!("rule {}", queue.degraded_by.join(", "))
        };
        firing.push(("degraded", format!("it is {}, by {cause}", effects.join(" and "))));
    }
    for (rule, why) in pools.iter().flat_map(|pool| &pool.proposals) {
        firing.push((
            "degrade_proposed",
            format!("{why}; rule {rule} waits for `backstop degrade confirm {rule}`"),
        ));
    }
    for rollout in queue.rollout.iter().filter(|rollout| rollout.rolled_back) {
        firing.push((
            "rolled_back",
            format!(
                "{:?} failed more than the old version; `backstop rollout resume` tries it again",
                rollout.provider
            ),
        ));
    }
    for pool in pools.iter().filter(|pool| pool.settings < settled) {
        let why = pool.refused.as_ref().map(|(_, error)| format!(": {error}")).unwrap_or_default();
        firing.push((
            "old_settings",
            format!("worker {} is still on version {} of the live settings{why}", pool.worker, pool.settings),
        ));
    }
    firing
}

#[test]
fn each_alert_fires_past_its_threshold_only() {
    use backstop_ledger::{ProviderReport, Spending};
    let names = |queue: &QueueStatus, pools: &[Presence]| {
        let look = Look { queue: queue.clone(), pools: pools.into(), settled: 2, ..Default::default() };
        look.alerts(&look.thresholds).iter().map(|alert| alert.name).collect::<Vec<_>>()
    };
    let provider = |breaker, spent| {
        vec![ProviderReport {
            breaker,
            spend: vec![Spending { spent, cap: 100.0, ..Default::default() }],
            ..Default::default()
        }]
    };
    let healthy =
        Presence { settings: 2, providers: provider(BreakerState::Closed, 79.0), ..Default::default() };
    let busy = QueueStatus { backlog: 10_000, oldest_s: 60.0, ..Default::default() };
    assert!(names(&busy, &[healthy]).is_empty());
    assert!(names(&QueueStatus::default(), &[]).is_empty());
    assert_eq!(names(&busy, &[]), ["no_worker"]);
    let troubled =
        QueueStatus { backlog: 10_001, oldest_s: 60.1, dead: 1, sheds: true, ..Default::default() };
    let failing = Presence {
        settings: 1,
        providers: provider(BreakerState::Open, 80.0),
        braking: true,
        ..Default::default()
    };
    assert_eq!(
        names(&troubled, &[failing]),
        [
            "backlog",
            "oldest_job",
            "dead_letters",
            "jobs_dying",
            "breaker_open",
            "spend_near_cap",
            "degraded",
            "old_settings"
        ]
    );
}
