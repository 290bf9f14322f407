//! Redis: whether it is reached and takes writes, its version, its persistence, its eviction and its clock.

use super::{Check, Finding, release};
use backstop_backend::checkup::RedisFacts;
use backstop_job::Result;

/// The seconds by which the clocks may differ.
const SKEW: f64 = 1.0;
pub(super) const FORBIDDEN: &str = "Redis does not say: it forbids INFO and CONFIG";

/// The one server, or each master of a cluster.
pub(super) fn judge_shards(shards: &[Result<RedisFacts>]) -> Vec<Finding> {
    let of_shard = |shard: &Result<RedisFacts>| {
        let address = shard.as_ref().ok().map(|facts| &facts.address);
        Vec::from_iter(judge(shard).into_iter().map(|finding| finding.about_one_of(shards.len(), address)))
    };
    shards.iter().flat_map(of_shard).collect()
}

pub(super) fn judge(facts: &Result<RedisFacts>) -> Vec<Finding> {
    match facts {
        Ok(facts) => [writes, version, persistence, eviction, clock].map(|check| check(facts)).into(),
        Err(error) => vec![
            Check("redis")
                .failure(error, "Start Redis, or correct the host, user and password in BACKSTOP_REDIS_URL."),
        ],
    }
}

fn writes(facts: &RedisFacts) -> Finding {
    let (check, address) = (Check("redis"), &facts.address);
    if !facts.is_shard && (is(facts, "cluster_enabled", "1") || is(facts, "mode", "cluster")) {
        return check.failure(
            format!("{address} is part of a cluster"),
            "Start BACKSTOP_REDIS_URL with redis+cluster:// or rediss+cluster://.",
        );
    }
    if !facts.missing_rules.is_empty() {
        let message = format!("its user at {address} lacks {}", facts.missing_rules.join(" "));
        return check.failure(
            message,
            "Add those rules with `ACL SETUSER`. docs/servers.md lists all that are needed.",
        );
    }
    let Some(refusal) = &facts.refusal else {
        return check.ok(format!("it answers at {address}, and takes writes"));
    };
    let remedy = match refusal {
        _ if is(facts, "role", "slave") || is(facts, "role", "replica") => {
            "It is a replica: point BACKSTOP_REDIS_URL at the primary, or at its sentinels."
        }
        _ if refusal.contains("OOM") => "It is full: raise maxmemory, or lower the queues' `remember`.",
        _ if refusal.contains("MISCONF") => {
            "It cannot write to its disk: free space there, and read its log."
        }
        _ => "Let its user run scripts, and write the namespace's keys.",
    };
    check.failure(format!("{address} refuses writes: {refusal}"), remedy)
}

fn version(facts: &RedisFacts) -> Finding {
    let check = Check("redis_version");
    let version =
        ["valkey_version", "redis_version", "version"].iter().find_map(|field| facts.fields.get(*field));
    match version.and_then(|version| Some((version, release(version)?))) {
        None => check.unknown("it does not give its version", "See at your host that it is 7.0 or later."),
        Some((version, (..7, _))) => check.failure(
            format!("{version} is older than 7.0, the oldest that Backstop runs on"),
            "Upgrade to Redis 8, which Backstop is tested on.",
        ),
        Some((version, _)) => check.ok(version),
    }
}

fn persistence(facts: &RedisFacts) -> Finding {
    let check = Check("redis_persistence");
    let remedy = "Set `appendonly yes` and `appendfsync everysec` in redis.conf.";
    let logs = facts.fields.get("aof_enabled").or(facts.fields.get("appendonly"));
    match logs.map(String::as_str) {
        _ if is(facts, "aof_last_write_status", "err") || is(facts, "rdb_last_bgsave_status", "err") => {
            check.failure("its last write to disk failed", "Free space on its disk, and read its log.")
        }
        None => check.unknown(FORBIDDEN, "See at your host that the append-only file is on."),
        Some("1" | "yes") if is(facts, "appendfsync", "no") => {
            check.warning("its append-only file is never synced, so a power cut loses recent results", remedy)
        }
        Some("1" | "yes") => check.ok("it keeps an append-only file"),
        Some(_) => {
            let lost = if is(facts, "save", "") { "" } else { " since any snapshot" };
            let loss = format!(
                "it keeps no append-only file, so a restart loses all results and finished keys{lost}"
            );
            check.warning(loss, remedy)
        }
    }
}

fn eviction(facts: &RedisFacts) -> Finding {
    let check = Check("redis_eviction");
    let remedy = "Set `maxmemory-policy noeviction`, on a Redis that is not also a cache.";
    let evicted = facts.get("evicted_keys").unwrap_or(0u64);
    let so_far = if evicted > 0 { format!("; it has evicted {evicted} keys") } else { String::new() };
    match facts.fields.get("maxmemory_policy").map(String::as_str) {
        None => check.unknown(FORBIDDEN, "See at your host that maxmemory-policy is noeviction."),
        Some("noeviction") if evicted > 0 => check.warning(
            format!("the policy is noeviction now{so_far}, whose jobs may run again"),
            "See that redis.conf has that policy too. `CONFIG RESETSTAT` clears the count.",
        ),
        Some("noeviction") => check.ok("the policy is noeviction"),
        Some(policy) if is(facts, "maxmemory", "0") => check.warning(
            format!("the policy is {policy}, which drops results once maxmemory is set{so_far}"),
            remedy,
        ),
        Some(policy) => check.failure(
            format!(
                "the policy is {policy}: when full it drops results, and their jobs may run again{so_far}"
            ),
            remedy,
        ),
    }
}

fn clock(facts: &RedisFacts) -> Finding {
    let check = Check("clock");
    match facts.clock_ahead {
        None => check.unknown("Redis forbids TIME", "Allow it: Backstop's scripts take their times from it."),
        Some(ahead) if ahead.abs() > SKEW => check.warning(
            format!(
                "Redis's clock is {:.1} s {} this host's, so the ages of jobs from here can be off by as much",
                ahead.abs(),
                if ahead > 0.0 { "ahead of" } else { "behind" }
            ),
            "Run NTP on both hosts.",
        ),
        Some(_) => check.ok(format!("this host's is within {SKEW} s of Redis's")),
    }
}

fn is(facts: &RedisFacts, field: &str, value: &str) -> bool {
    facts.fields.get(field).is_some_and(|own| own == value)
}
