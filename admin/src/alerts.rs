use crate::{PoolStatus, QueueStatus};
use serde::Serialize;

const MAX_BACKLOG: u64 = 10_000;
const MAX_AGE_S: f64 = 60.0;

/// Something that needs an operator.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Alert {
    /// What kind of trouble it is.
    pub name: &'static str,
    /// The queue that has it.
    pub queue: String,
    /// The trouble in words.
    pub message: String,
}

pub(crate) fn alerts(queue: &QueueStatus, pools: &[PoolStatus]) -> Vec<Alert> {
    let QueueStatus { backlog, oldest_s, dead, .. } = *queue;
    let unfinished = backlog + queue.waiting;
    let open = pools.iter().filter(|pool| pool.breaker != "closed").count();
    let rules = [
        (
            "no_worker",
            unfinished > 0 && pools.is_empty(),
            format!("no worker is running; jobs to run: {unfinished}"),
        ),
        ("backlog", backlog > MAX_BACKLOG, format!("the backlog is {backlog} jobs, over {MAX_BACKLOG}")),
        ("oldest_job", oldest_s > MAX_AGE_S, format!("the oldest job has been queued for {oldest_s:.0} s")),
        ("dead_letters", dead > 0, format!("jobs in the dead letters: {dead}")),
        ("breaker_open", open > 0, format!("the breaker is open on {open} of {} workers", pools.len())),
        (
            "jobs_dying",
            pools.iter().any(|pool| pool.braking),
            "most jobs die, so the pool has slowed to a trickle".into(),
        ),
    ];
    let firing = rules.into_iter().filter(|(_, fires, _)| *fires);
    firing.map(|(name, _, message)| Alert { name, queue: queue.name.clone(), message }).collect()
}

#[test]
fn each_alert_fires_past_its_threshold_only() {
    let names = |queue: &QueueStatus, pools: &[PoolStatus]| {
        alerts(queue, pools).iter().map(|alert| alert.name).collect::<Vec<_>>()
    };
    let healthy = PoolStatus { breaker: "closed".into(), ..Default::default() };
    let busy = QueueStatus { backlog: 10_000, oldest_s: 60.0, ..Default::default() };
    assert!(names(&busy, &[healthy]).is_empty());
    assert!(names(&QueueStatus::default(), &[]).is_empty());
    assert_eq!(names(&busy, &[]), ["no_worker"]);
    let troubled = QueueStatus { backlog: 10_001, oldest_s: 60.1, dead: 1, ..Default::default() };
    let failing = PoolStatus { breaker: "open".into(), braking: true, ..Default::default() };
    assert_eq!(
        names(&troubled, &[failing]),
        ["backlog", "oldest_job", "dead_letters", "breaker_open", "jobs_dying"]
    );
}
