//! The fleet's metrics, which are the same on every replica of the server.

use super::{Scrape, Value::Gauge, flag, labels};
use backstop_admin::{BreakerState, ProviderReport, QueueStatus};
use backstop_alerting::{Alerts, Sighting};
use backstop_job::Shelf;
use std::collections::BTreeSet;

pub(super) fn write_fleet(scrape: &mut Scrape, seen: Sighting, alerts: Alerts) {
    for (server, is_up) in [("rabbitmq", seen.rabbitmq), ("redis", seen.redis)] {
        let labels = labels([("server", &server)]);
        scrape.add("backstop_server_up", "Whether the server answers.", labels, flag(is_up));
    }
    // One alert may fire for two providers of a queue, and a series may be given only once.
    let firing = alerts.firing.into_iter().map(|alert| (alert.name, alert.queue.unwrap_or_default()));
    for (name, queue) in BTreeSet::from_iter(firing) {
        let labels = labels([("name", &name), ("queue", &queue)]);
        scrape.add("backstop_alert_firing", "Present while the alert fires.", labels, flag(true));
    }
    // The last figures before an outage would pass for fresh ones.
    if let Some(status) = seen.status.filter(|_| seen.rabbitmq && seen.redis) {
        status.queues.iter().for_each(|queue| write_queue(scrape, queue));
        status.providers.iter().for_each(|provider| write_provider(scrape, provider));
    }
}

fn write_queue(scrape: &mut Scrape, queue: &QueueStatus) {
    let figures = [
        ("backstop_backlog_jobs", "Jobs that no worker has taken.", Some(queue.backlog as f64)),
        ("backstop_oldest_job_seconds", "The age of the oldest job in the backlog.", Some(queue.oldest_s)),
        ("backstop_drain_seconds", "The time until the backlog is gone.", queue.drain_s),
        ("backstop_queue_paused", "Whether an operator has paused it.", Some(f64::from(queue.paused))),
        ("backstop_workers", "Live workers.", Some(queue.workers as f64)),
        (
            "backstop_workers_needed",
            "The workers that would keep up.",
            queue.workers_needed.map(|n| n as f64),
        ),
    ];
    for (name, help, figure) in figures {
        if let Some(figure) = figure {
            scrape.add(name, help, labels([("queue", &queue.name)]), Gauge(figure));
        }
    }
    for shelf in Shelf::ALL {
        let jobs = match shelf {
            Shelf::Dead => queue.dead,
            Shelf::Review => queue.review,
            Shelf::Recheck => queue.rechecks,
            Shelf::Waiting => queue.waiting,
        };
        let labels = labels([("queue", &queue.name), ("shelf", &shelf)]);
        scrape.add("backstop_parked_jobs", "Jobs on a shelf.", labels, Gauge(jobs as f64));
    }
}

fn write_provider(scrape: &mut Scrape, ProviderReport { name, breaker, spend, .. }: &ProviderReport) {
    let is_open = flag(*breaker != BreakerState::Closed);
    scrape.add(
        "backstop_breaker_open",
        "Whether the breaker is not closed.",
        labels([("provider", name)]),
        is_open,
    );
    for spending in spend {
        // A cap of nothing is all spent.
        let share = if spending.cap > 0.0 { spending.spent / spending.cap } else { 1.0 };
        let labels = labels([("provider", name), ("period", &spending.period)]);
        scrape.add("backstop_spend_ratio", "The share of a cap that is spent.", labels, Gauge(share));
    }
}
