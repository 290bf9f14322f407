//! The memory that Redis will need if today's traffic goes on.

use super::{Check, Finding, Grade, fleet::Queue, redis::FORBIDDEN};
use backstop_backend::checkup::RedisFacts;
use backstop_job::Shelf;
use bytesize::ByteSize;
use humantime::format_duration;
use std::time::Duration;

/// A rate over less than this may be one burst, or a backlog's drain, and so only warns.
const STEADY: Duration = Duration::from_secs(600);
/// With more than this share of its limit in use, Redis is about to refuse writes.
const NEARLY_FULL: f64 = 0.9;

/// In bytes.
#[derive(Default)]
struct Need {
    /// What records will take beyond what they take now, and the part of that which rests on steady rates.
    growth: f64,
    steady_growth: f64,
    /// The most that the caches, the samples and the shelves may take.
    budgets: f64,
    /// How each queue's records come to their figure.
    workings: Vec<String>,
}

/// A queue counts against the shard that has its records, or against each while it has none.
pub(super) fn judge_shards(shards: &[&RedisFacts], queues: &[Queue]) -> Vec<Finding> {
    let of_shard = |shard: &&RedisFacts| {
        let home = |queue: &Queue| shards.iter().find(|other| other.records.contains_key(&queue.name));
        let own = queues.iter().filter(|queue| home(queue).is_none_or(|home| home.address == shard.address));
        judge(shard, own).about_one_of(shards.len(), Some(&shard.address))
    };
    shards.iter().map(of_shard).collect()
}

pub(super) fn judge<'a>(facts: &RedisFacts, queues: impl IntoIterator<Item = &'a Queue>) -> Finding {
    let (check, need) = (Check("redis_memory"), Need::of(facts, queues));
    let in_records = || facts.records.values().map(|records| records.count * records.bytes_each).sum();
    let used: f64 = facts.get("used_memory").unwrap_or_else(in_records);
    let (with_records, with_budgets) = (used + need.growth, used + need.growth + need.budgets);
    let traffic = match need.workings.join("; ") {
        workings if workings.is_empty() => "no worker has seen traffic to go by".into(),
        workings => format!("today's traffic brings that to {} ({workings})", size(with_records)),
    };
    let figures = format!(
        "it uses {}; {traffic}; full caches, samples and shelves add up to {}",
        size(used),
        size(need.budgets)
    );
    let limit = [("maxmemory", "maxmemory"), ("total_system_memory", "with no maxmemory, its host's memory")]
        .into_iter()
        .find_map(|(field, name)| Some((facts.get::<f64>(field).filter(|limit| *limit > 0.0)?, name)));
    let Some((limit, name)) = limit else {
        let why = if facts.fields.contains_key("maxmemory") { "it has no maxmemory" } else { FORBIDDEN };
        let remedy = format!("See at your host that it has at least {}.", size(with_budgets / NEARLY_FULL));
        return check.unknown(format!("{figures}; {why}"), remedy);
    };
    let message = format!("{figures}; {name} is {}", size(limit));
    let grade = if used > NEARLY_FULL * limit || used + need.steady_growth > limit {
        Grade::Failure
    } else if with_budgets > limit {
        Grade::Warning
    } else {
        return check.ok(message);
    };
    let remedy = format!(
        "Give Redis {}, or lower the queues' `remember`, `cache_size`, `parked_size` and `local_model.sample_size`.",
        size(with_budgets / NEARLY_FULL)
    );
    check.graded(grade, message, remedy)
}

impl Need {
    fn of<'a>(facts: &RedisFacts, queues: impl IntoIterator<Item = &'a Queue>) -> Self {
        let mut need = Self::default();
        for Queue { name, settings, traffic, learns, .. } in queues {
            let sample = if *learns { settings.local_model.sample_size.as_u64() } else { 0 };
            let shelves = Shelf::ALL.len() as f64 * settings.parked_size.as_u64() as f64;
            need.budgets += settings.cache_size.as_u64() as f64 + sample as f64 + shelves;

            let Some((traffic, records)) = traffic.zip(facts.records.get(name)) else { continue };
            let kept = traffic.jobs_per_s * settings.remember.as_secs_f64();
            let growth = (kept - records.count).max(0.0) * records.bytes_each;
            need.growth += growth;
            need.steady_growth += if traffic.over >= STEADY { growth } else { 0.0 };
            need.workings.push(format!(
                "{name}: {:.2} jobs a second over the last {}, {:.0} bytes each, remembered for {}",
                traffic.jobs_per_s,
                format_duration(Duration::from_secs(traffic.over.as_secs())),
                records.bytes_each,
                format_duration(settings.remember),
            ));
        }
        need
    }
}

fn size(bytes: f64) -> ByteSize {
    ByteSize(bytes as u64)
}
