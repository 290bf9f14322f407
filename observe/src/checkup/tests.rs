//! How facts are judged, for the states that are hard to put a real server in.

use super::{fleet::*, *};
use backstop_backend::checkup::{RabbitFacts, Records, RedisFacts};
use backstop_job::QueueSettings;
use backstop_ledger::Presence;
use bytesize::ByteSize;
use std::time::Duration;

fn redis_with(fields: &[(&str, &str)]) -> RedisFacts {
    let fields = fields.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    RedisFacts { fields, ..Default::default() }
}

fn grade_of(check: &str, findings: Vec<Finding>) -> Grade {
    assert!(findings.iter().all(|finding| finding.remedy.is_some() == (finding.grade != Grade::Ok)));
    findings.iter().find(|finding| finding.check == check).unwrap().grade
}

#[test]
fn versions_are_compared_as_numbers() {
    let rabbit = ["3.9.29", "3.10.0", "4.2.0-rc.1", "10.0", "new"].map(|version| {
        let (version, publish) = (Some(version.into()), Ok(Duration::ZERO));
        let facts = RabbitFacts { address: String::new(), version, is_blocked: false, publish };
        grade_of("rabbitmq_version", rabbit::judge(&Ok(facts)))
    });
    assert_eq!(rabbit, [Grade::Failure, Grade::Ok, Grade::Ok, Grade::Ok, Grade::Unknown]);
    let redis = ["6.2.14", "7.0.0", "10.1.0"].map(|version| {
        grade_of("redis_version", redis::judge(&Ok(redis_with(&[("redis_version", version)]))))
    });
    assert_eq!(redis, [Grade::Failure, Grade::Ok, Grade::Ok]);
}

#[test]
fn a_cluster_a_failed_disk_past_evictions_and_a_skewed_clock_are_found() {
    for (check, fields, grade) in [
        ("redis", &[("cluster_enabled", "1")][..], Grade::Failure),
        ("redis_persistence", &[("aof_enabled", "1"), ("aof_last_write_status", "err")], Grade::Failure),
        ("redis_persistence", &[("aof_enabled", "1"), ("appendfsync", "no")], Grade::Warning),
        ("redis_eviction", &[("maxmemory_policy", "noeviction"), ("evicted_keys", "3")], Grade::Warning),
        ("redis_eviction", &[("maxmemory_policy", "volatile-lru"), ("maxmemory", "0")], Grade::Warning),
    ] {
        assert_eq!(grade_of(check, redis::judge(&Ok(redis_with(fields)))), grade, "{fields:?}");
    }
    let clocks = [-5.0, 0.5, 5.0].map(|ahead| {
        grade_of("clock", redis::judge(&Ok(RedisFacts { clock_ahead: Some(ahead), ..Default::default() })))
    });
    assert_eq!(clocks, [Grade::Warning, Grade::Ok, Grade::Warning]);
}

#[test]
fn memory_is_the_rate_times_remember_times_a_record_and_only_a_steady_rate_fails() {
    let judge = |limit_mib: u64, minutes: u64| {
        let limit = (limit_mib << 20).to_string();
        let mut facts = redis_with(&[("used_memory", "10485760"), ("maxmemory", &limit)]);
        facts.records.insert("notes".into(), Records { count: 2400.0, bytes_each: 256.0 });
        let (cache_size, parked_size) = (ByteSize::mib(60), ByteSize::mib(10));
        let settings = QueueSettings {
            remember: Duration::from_secs(4120),
            cache_size,
            parked_size,
            ..Default::default()
        };
        let traffic = Some(Traffic { jobs_per_s: 100.0, over: Duration::from_secs(60 * minutes) });
        memory::judge(&facts, &[Queue { name: "notes".into(), settings, traffic, ..Default::default() }])
    };
    // 412,000 records less the 2,400 that are there take 100 MiB.
    let message = judge(211, 60).message;
    assert!(message.contains("to 110.0 MiB") && message.contains("up to 100.0 MiB"), "{message}");
    let grades =
        [(211, 60), (209, 60), (109, 60), (109, 1), (11, 1)].map(|(mib, over)| judge(mib, over).grade);
    assert_eq!(grades, [Grade::Ok, Grade::Warning, Grade::Failure, Grade::Warning, Grade::Failure]);
}

#[test]
fn workers_that_differ_or_do_without_something_are_a_warning() {
    let pool = Presence { version: "1".into(), ..Default::default() };
    for (other, grade) in [
        (pool.clone(), Grade::Ok),
        (Presence { version: "2".into(), ..pool.clone() }, Grade::Warning),
        (Presence { refused: Some((2, "no".into())), ..pool.clone() }, Grade::Warning),
        (Presence { not_loaded: vec!["a list".into()], ..pool.clone() }, Grade::Warning),
    ] {
        assert_eq!(workers(&Queue { pools: vec![pool.clone(), other], ..Default::default() }).grade, grade);
    }
}
