use super::{print, print_table};
use backstop_admin::{QueueStatus, Status};
use std::io;

pub fn print_status(Status { queues, workers, providers, settings, alerts }: Status) -> io::Result<()> {
    let counts = queues.iter().map(|queue| {
        let counts = [
            queue.backlog,
            queue.in_hand,
            queue.waiting,
            queue.rechecks,
            queue.review,
            queue.dead,
            queue.workers as u64,
        ];
        let [backlog, in_hand, waiting, rechecks, review, dead, workers] =
            counts.map(|count| count.to_string());
        [
            format!("{}{}", queue.name, if queue.paused { " (paused)" } else { "" }),
            backlog,
            format!("{:.1}s", queue.oldest_s),
            queue.drain_s.filter(|_| queue.backlog > 0).map_or("-".into(), |seconds| format!("{seconds}s")),
            in_hand,
            waiting,
            rechecks,
            review,
            dead,
            workers,
            queue.workers_needed.map_or("-".into(), |needed| needed.to_string()),
            queue.level.to_string(),
        ]
    });
    print_table(
        [
            "QUEUE", "BACKLOG", "OLDEST", "DRAIN", "IN HAND", "WAITING", "RE-CHECK", "REVIEW", "DEAD",
            "WORKERS", "NEEDED", "LEVEL",
        ],
        counts,
    )?;

    let workers = workers.into_iter().map(|pool| {
        let breaker = format!("{}{}", pool.breaker, if pool.cut_off { ", cut off" } else { "" });
        let settings = if pool.settings == settings.version {
            "current".into()
        } else {
            format!("version {}", pool.settings)
        };
        [pool.name, pool.version, pool.queue, pool.in_hand.to_string(), pool.provider, breaker, settings]
    });
    section(["WORKER", "VERSION", "QUEUE", "IN HAND", "PROVIDER", "BREAKER", "SETTINGS"], workers)?;

    let providers = providers.into_iter().map(|provider| {
        let breaker =
            format!("{}{}", provider.breaker, if provider.forced.is_some() { ", forced" } else { "" });
        let rate = match provider.rate {
            _ if provider.paused_s > 0.0 => format!("paused for {:.1}s", provider.paused_s),
            rate => rate.map_or("-".into(), |rate| format!("{rate}/s")),
        };
        let caps = provider.spend.iter().map(|cap| format!("{} of {} {}", cap.spent, cap.cap, cap.period));
        [provider.name, breaker, rate, caps.reduce(|all, cap| format!("{all}, {cap}")).unwrap_or("-".into())]
    });
    section(["PROVIDER", "BREAKER", "RATE", "SPENT"], providers)?;
    section(["TRIAL", "QUEUE", "PROVIDER", "SO FAR"], queues.iter().flat_map(trials))?;
    section(
        ["ALERT", "QUEUE", "MESSAGE"],
        alerts.into_iter().map(|alert| [alert.name.into(), alert.queue, alert.message]),
    )
}

fn trials(queue: &QueueStatus) -> impl Iterator<Item = [String; 4]> {
    let percent = |share: Option<f64>| share.map_or("-".into(), super::percent);
    let latency =
        |millis: Option<[f64; 2]>| millis.map_or("-".into(), |[p50, p99]| format!("{p50:.0}/{p99:.0} ms"));
    let rollout = queue.rollout.as_ref().map(|rollout| {
        let [share, new, old] = [Some(rollout.share), rollout.failing, rollout.old_failing].map(percent);
        let so_far = if rollout.rolled_back {
            "rolled back".into()
        } else {
            format!("share {share}; failing {new} against {old}")
        };
        ("rollout", &rollout.provider, so_far)
    });
    let shadow = queue.shadow.as_ref().map(|shadow| {
        let [own, primary] = [shadow.latency_ms, shadow.primary_latency_ms].map(latency);
        let (agreement, compared, failed, skipped) = (percent(shadow.agreement), shadow.compared, shadow.failed, shadow.skipped);
        let so_far = format!("agrees on {agreement} of {compared}; p50/p99 {own} against {primary}; {failed} failed, {skipped} skipped");
        ("shadow", &shadow.provider, so_far)
    });
    rollout
        .into_iter()
        .chain(shadow)
        .map(|(trial, provider, so_far)| [trial.into(), queue.name.clone(), provider.clone(), so_far])
}

/// A further table, if it has any rows.
pub(super) fn section<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_some() {
        print(b"\n")?;
        print_table(header, rows)?;
    }
    Ok(())
}
