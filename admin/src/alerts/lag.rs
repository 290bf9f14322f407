//! When a backlog will be gone, and how many workers would keep up.

use crate::QueueStatus;
use backstop_guards::BreakerState;
use backstop_ledger::{Presence, Trend};
use std::time::Duration;

/// Enough workers would clear the backlog in this many seconds.
const CLEARED_IN_S: f64 = 300.0;
/// Pools that were less busy than this say too little of how fast they could be.
const TELLING: f64 = 0.05;
const MOST_WORKERS: f64 = 10_000.0;

/// Fills in `drain_s` and `workers_needed`. Gives the jobs that one worker can finish each second.
pub(super) fn forecast(queue: &mut QueueStatus, pools: &[Presence], trend: Trend) -> Option<f64> {
    let busy: f64 = pools.iter().map(|pool| pool.effort.busy).sum();
    let done: f64 = pools.iter().map(|pool| pool.effort.done_per_s).sum();
    // More workers are no help then, and the speed of these says nothing of a healthy one's.
    let is_held_up = queue.paused
        || !pools.is_empty()
            && pools.iter().all(|pool| {
                pool.braking
                    || pool
                        .providers
                        .first()
                        .is_some_and(|own| own.breaker != BreakerState::Closed || own.paused_s > 0.0)
            });
    let measured = (busy >= TELLING && !is_held_up).then(|| done / busy);
    let worker_per_s = measured.or(trend.worker_per_s).filter(|rate| *rate > 0.0);

    let backlog = queue.backlog as f64;
    let finishing = if is_held_up { done } else { worker_per_s.unwrap_or_default() * pools.len() as f64 };
    let shrinking = finishing - trend.arrived_per_s;
    queue.drain_s = match queue.backlog {
        0 => Some(0.0),
        _ => (shrinking > 0.0 && !queue.paused).then(|| (backlog / shrinking).ceil()),
    };
    let needed = match worker_per_s {
        _ if is_held_up => None,
        Some(rate) => Some(((trend.arrived_per_s + backlog / CLEARED_IN_S) / rate).max(busy.min(1.0))),
        None => (queue.backlog == 0 && !pools.is_empty()).then_some(busy),
    };
    queue.workers_needed = needed.map(|needed| needed.ceil().clamp(1.0, MOST_WORKERS) as u64);
    worker_per_s
}

/// The end of a message about lag.
pub(super) fn outlook(queue: &QueueStatus) -> String {
    let drain = match queue.drain_s {
        _ if queue.paused => "; the queue is paused".into(),
        _ if queue.workers == 0 => String::new(),
        Some(seconds) => format!("; it drains in about {}", humantime::format_duration(rounded(seconds))),
        None => "; it is not draining".into(),
    };
    let needed = queue.workers_needed.map(|needed| format!("; workers: {}, needed: {needed}", queue.workers));
    drain + &needed.unwrap_or_default()
}

fn rounded(seconds: f64) -> Duration {
    let unit = if seconds < 120.0 { 1.0 } else { 60.0 };
    Duration::from_secs(((seconds / unit).round() * unit) as u64)
}

#[test]
fn the_forecast_counts_arrivals_spare_room_and_a_provider_that_is_down() {
    use backstop_ledger::{Effort, ProviderReport};
    let pool = |done_per_s, busy| Presence { effort: Effort { done_per_s, busy }, ..Default::default() };
    let of = |backlog, pools: &[Presence], arrived_per_s, worker_per_s| {
        let mut queue = QueueStatus { backlog, workers: pools.len(), ..Default::default() };
        forecast(&mut queue, pools, Trend { arrived_per_s, worker_per_s });
        (queue.drain_s, queue.workers_needed)
    };
    let two = [pool(100.0, 1.0), pool(100.0, 1.0)];
    assert_eq!(of(6000, &two, 150.0, None), (Some(120.0), Some(2)));
    assert_eq!(of(6000, &two, 450.0, None), (None, Some(5)));
    assert_eq!(of(0, &[pool(20.0, 0.2), pool(20.0, 0.2)], 40.0, None), (Some(0.0), Some(1)));
    assert_eq!(of(6000, &[], 150.0, None), (None, None));
    assert_eq!(of(6000, &[], 150.0, Some(100.0)), (None, Some(2)));
    let mut paused = QueueStatus { backlog: 6000, workers: 2, paused: true, ..Default::default() };
    forecast(&mut paused, &two, Trend::default());
    assert_eq!(
        (paused.drain_s, paused.workers_needed, &*outlook(&paused)),
        (None, None, "; the queue is paused")
    );
    let open = ProviderReport { breaker: BreakerState::Open, ..Default::default() };
    let stopped = Presence { providers: vec![open], ..pool(0.1, 1.0) };
    assert_eq!(of(6000, &[stopped], 150.0, Some(100.0)), (None, None));
}
