//! What a look, and what came before it, says of each of a queue's alerts.

use crate::{
    book::{Finding, Trouble},
    flow::Flow,
    habits::mark,
    watched::{NEW_FOR, Sight, Watched},
};
use backstop_admin::Alert;
use backstop_job::{AlertThresholds, Timestamp};
use humantime::format_duration;
use std::time::Duration;

/// A figure is calm only under this share of its threshold.
const CALM: f64 = 0.8;
const RETELL_GAP: Duration = Duration::from_secs(900);
const BREAKER_NEWS_FOR: Duration = Duration::from_secs(60);
const BREAKER_RETELL_GAP: Duration = Duration::from_secs(20);
/// These can be told with no word from a worker.
const OF_THE_SERVERS: [&str; 9] = [
    "no_worker",
    "backlog",
    "oldest_job",
    "dead_letters",
    "enqueue_failures",
    "review_overdue",
    "missed_schedule",
    "traffic_unusual",
    "queue_unreadable",
];

pub(crate) struct Rules<'a> {
    watched: &'a Watched,
    sight: &'a Sight,
    thresholds: &'a AlertThresholds,
    /// What the look alone shows, and what it would with lower thresholds.
    seen: Vec<Alert>,
    near: Vec<Alert>,
    minute: Flow,
    /// Workers take a moment to be heard again after the store was away.
    are_workers_heard: bool,
}

impl<'a> Rules<'a> {
    pub fn new(watched: &'a Watched, sight: &'a Sight, are_workers_heard: bool) -> Self {
        let thresholds = &sight.look.thresholds;
        let lower = AlertThresholds {
            backlog: Some((CALM * thresholds.max_backlog() as f64) as u64),
            oldest_job: thresholds.oldest_job.mul_f64(CALM),
            ..thresholds.clone()
        };
        let (seen, near) = (sight.look.alerts(thresholds), sight.look.alerts(&lower));
        Self { watched, sight, thresholds, seen, near, minute: watched.minute(), are_workers_heard }
    }

    pub fn judge(&self, name: &str) -> Finding {
        let (limits, has_workers) = (self.thresholds, !self.sight.look.pools.is_empty());
        match name {
            _ if limits.is_off(name) => Finding::Calm,
            _ if !has_workers && !OF_THE_SERVERS.contains(&name) => Finding::Unknown,
            "no_worker" if !has_workers && !self.are_workers_heard => Finding::Unknown,
            "no_worker" => self.of_look(name, limits.no_worker),
            "breaker_open" => self.of_look(name, limits.breaker_open),
            "spend_near_cap" if self.seen.iter().any(|alert| alert.name == "spend_capped") => Finding::Near,
            "dead_letters" => self.dead_letters(),
            "enqueue_failures" => self.enqueue_failures(),
            "new_error" => self.new_error(),
            "breaker_changed" => self.breaker_changed(),
            "error_rate" => self.error_rate(),
            "slow_calls" => self.slow_calls(),
            "fallback_share" => self.fallback_share(),
            "pool_blocked" => self.pool_blocked(),
            "traffic_unusual" => self.traffic_unusual(),
            _ => self.of_look(name, Duration::ZERO),
        }
    }

    fn of_look(&self, name: &str, after: Duration) -> Finding {
        let seen = self.seen.iter().filter(|alert| alert.name == name).map(|alert| alert.message.as_str());
        match Vec::from_iter(seen) {
            seen if !seen.is_empty() => {
                Finding::Trouble(Trouble { message: listed(seen), after, news: None })
            }
            _ if self.near.iter().any(|alert| alert.name == name) => Finding::Near,
            _ => Finding::Calm,
        }
    }

    fn dead_letters(&self) -> Finding {
        let dead = self.sight.look.queue.dead;
        let message = format!("jobs have died in the last five minutes; in the dead letters: {dead}");
        if self.sight.has_new_dead { news(message, dead, RETELL_GAP) } else { Finding::Calm }
    }

    fn enqueue_failures(&self) -> Finding {
        match self.watched.failed_enqueues.iter().map(|(_, failed)| failed).sum::<u64>() {
            failed if failed >= self.thresholds.enqueue_failures => {
                let message =
                    format!("enqueues that RabbitMQ did not confirm in the last five minutes: {failed}");
                news(message, self.sight.enqueue_failures, RETELL_GAP)
            }
            _ => self.calm_after(NEW_FOR),
        }
    }

    /// The error's words may quote a user, so only its kind is told.
    fn new_error(&self) -> Finding {
        self.watched.new_error.as_ref().map_or(self.calm_after(NEW_FOR), |(mark, error)| {
            let message = format!(
                "jobs have met a new error of kind {}; the timeline of job {} shows it",
                error.kind, error.job
            );
            news(message, *mark, RETELL_GAP)
        })
    }

    fn breaker_changed(&self) -> Finding {
        let is_news = |changed: Timestamp| self.sight.look.at.since(changed) < BREAKER_NEWS_FOR;
        let changed = self.watched.breakers.iter().filter(|(_, (changed, _))| changed.is_some_and(is_news));
        let changes = changed.map(|(name, (_, is_open))| {
            format!("the breaker of {name:?} has {}", if *is_open { "opened" } else { "closed" })
        });
        match Vec::from_iter(changes).join("; ") {
            message if message.is_empty() => self.calm_after(BREAKER_NEWS_FOR),
            message => news(message.clone(), mark(&[&message]), BREAKER_RETELL_GAP),
        }
    }

    fn error_rate(&self) -> Finding {
        let (calls, failed) =
            (self.minute.calls, self.minute.failures().map(|(_, count)| count).sum::<u64>());
        let kinds = Vec::from_iter(self.minute.failures().map(|(kind, count)| format!("{kind} {count}")));
        let message = format!("{failed} of the last minute's {calls} calls failed: {}", kinds.join(", "));
        self.of_calls(self.of_minute(share(failed, calls), self.thresholds.error_rate, message))
    }

    fn slow_calls(&self) -> Finding {
        let (p99, limit) =
            (self.minute.latencies.quantile(0.99).unwrap_or_default(), self.thresholds.slow_calls);
        let (p99, over) = (p99.as_secs_f64(), format_duration(limit));
        let message = format!("the 99th percentile of the last minute's calls is {p99:.2} s, over {over}");
        self.of_calls(self.of_minute(p99, limit.as_secs_f64(), message))
    }

    fn fallback_share(&self) -> Finding {
        let share = share(self.minute.fallen_back(), self.minute.done);
        let message = format!("{:.0}% of jobs get a provisional answer or go to review", 100.0 * share);
        match self.of_minute(share, self.thresholds.fallback_share, message) {
            Finding::Trouble(trouble) => {
                Finding::Trouble(Trouble { after: self.thresholds.fallback_for, ..trouble })
            }
            _ if self.minute.done == 0 && self.is_stopped() => Finding::Near,
            finding => finding,
        }
    }

    fn pool_blocked(&self) -> Finding {
        let share = share(self.minute.blocked, self.minute.looks);
        let message =
            format!("pools were full, with jobs waiting, for {:.0}% of the last minute", 100.0 * share);
        match self.watched.has_whole_minute() {
            true => self.of_minute(share, self.thresholds.pool_blocked, message),
            false => Finding::Unknown,
        }
    }

    fn traffic_unusual(&self) -> Finding {
        let hours = self.watched.habits.as_ref().and_then(|habits| habits.hours(self.sight.look.at));
        let Some(hours) = hours else { return Finding::Unknown };
        let (factor, floor) = (self.thresholds.traffic_unusual, self.thresholds.traffic_floor as f64);
        let earlier = [("yesterday", hours.yesterday), ("last week", hours.last_week)].into_iter();
        let earlier = Vec::from_iter(earlier.filter_map(|(day, jobs)| Some(format!("{:.0} {day}", jobs?))));
        if hours.is_unusual(factor, floor) {
            let message =
                format!("{:.0} jobs came in the last hour, against {}", hours.last, earlier.join(" and "));
            Finding::Trouble(Trouble { message, ..Default::default() })
        } else if hours.is_unusual(CALM * factor, CALM * floor) {
            Finding::Near
        } else {
            Finding::Calm
        }
    }

    fn of_minute(&self, figure: f64, limit: f64, message: String) -> Finding {
        match figure {
            _ if figure > limit => Finding::Trouble(Trouble { message, ..Default::default() }),
            _ if figure > CALM * limit => Finding::Near,
            _ if self.watched.has_whole_minute() && self.minute.looks > 0 => Finding::Calm,
            _ => Finding::Unknown,
        }
    }

    /// A few calls prove no trouble. Nor do they prove its end, if they are few because of it.
    fn of_calls(&self, finding: Finding) -> Finding {
        match finding {
            _ if self.minute.calls >= self.thresholds.min_calls => finding,
            Finding::Calm if !self.is_stopped() => Finding::Calm,
            _ => Finding::Unknown,
        }
    }

    fn is_stopped(&self) -> bool {
        self.seen.iter().any(|alert| alert.name == "breaker_open")
            || (self.minute.calls == 0 && self.minute.done == 0 && self.sight.look.queue.in_hand > 0)
    }

    /// A watchman that has just started cannot say that nothing has happened lately.
    fn calm_after(&self, time: Duration) -> Finding {
        if self.sight.look.at.since(self.watched.first_seen) >= time {
            Finding::Calm
        } else {
            Finding::Unknown
        }
    }
}

fn news(message: String, mark: u64, gap: Duration) -> Finding {
    Finding::Trouble(Trouble { message, after: Duration::ZERO, news: Some((mark, gap)) })
}

fn share(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A fleet of workers may each have the same trouble.
fn listed(mut messages: Vec<&str>) -> String {
    const MOST: usize = 3;
    messages.dedup();
    let rest = messages.len().checked_sub(MOST + 1).map(|more| format!("; and {} more", more + 1));
    messages.truncate(MOST);
    messages.join("; ") + &rest.unwrap_or_default()
}
