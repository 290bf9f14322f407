//! Real deployments: several brokers, Sentinel, Cluster, TLS, restricted users, and workers of two versions.

mod brokers;
mod cluster;
mod restricted;
mod sentinel;
mod versions;

pub use cluster::on_shared_cluster;

use crate::support::{site::Site, *};
use backstop::{Backend, JobId, Producer, State, Ticket};
use futures::future::try_join_all;
use serde_json::Value;
use std::{future::ready, time::Instant};

const MANUAL: &str = include_str!("../../docs/servers.md");

/// The one block of code in the manual that starts with these words.
fn from_manual(start: &str) -> &'static str {
    let blocks = MANUAL.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1);
    let [block] = Vec::from_iter(blocks.filter(|block| block.starts_with(start)))[..] else {
        panic!("{start}")
    };
    block
}

/// The manual's command that makes the user `backstop`, and then those with these starts, for another user and namespace.
fn acl(name: &str, additions: &[&str]) -> Vec<String> {
    let more = additions.iter().flat_map(|start| from_manual(start).split_whitespace().skip(3));
    let words = from_manual("ACL SETUSER backstop reset").split_whitespace().chain(more);
    words.map(|word| word.replace("backstop", name)).collect()
}

const FOR_CLUSTER: &str = "ACL SETUSER backstop +cluster";
const FOR_SENTINEL: &str = "ACL SETUSER backstop +role";
const FOR_DOCTOR: &str = "ACL SETUSER backstop +config";

fn words(command: &[String]) -> Vec<&str> {
    command.iter().map(String::as_str).collect()
}

fn hosts(ports: impl IntoIterator<Item = u16>) -> String {
    Vec::from_iter(ports.into_iter().map(|port| format!("127.0.0.1:{port}"))).join(",")
}

fn backend_on(redis_url: &str, namespace: &str) -> Backend {
    Backend::servers(&Servers::amqp_url(), redis_url, namespace).unwrap()
}

fn namespace() -> String {
    JobId::random().to_string()
}

/// Strikes while a worker is in the middle of 300 jobs. Every job must be done, and a new one soon after.
async fn work_outlasts(backend: &Backend, fault: impl FnOnce()) -> Calls {
    let (producer, calls) = (Producer::new(backend.clone()), Calls::default());
    let tickets = producer.enqueue_all((0..300).map(|number| producer.enqueue(note(number)))).await.unwrap();
    let _worker = start(backend, shouting(&calls).rate("100/s".parse().unwrap()));
    eventually("work has begun", || ready(calls.total() >= 150)).await;
    fault();
    let (struck, after) = (Instant::now(), producer.enqueue(note("after")).await.unwrap());
    assert_eq!(within_limit(after.wait()).await.unwrap().state, State::Done);
    println!("a job enqueued after the fault was done in {:.1?}", struck.elapsed());
    assert!(struck.elapsed() < secs(20), "{:?}", struck.elapsed());
    // A failover may lose the last results, and with them what their tickets wait for.
    eventually("every job has run", || ready((0..300).all(|number| calls.of(&number.to_string()) > 0))).await;
    within_limit(try_join_all(tickets[250..].iter().map(Ticket::wait))).await.unwrap();
    calls
}

/// What `doctor` says of the servers: a line for each finding, as "GRADE CHECK: MESSAGE".
async fn doctor(site: &Site) -> Vec<String> {
    let output = within_limit(site.command("doctor --json").output()).await.unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let line = |finding: &Value| {
        let [grade, check, message] =
            ["grade", "check", "message"].map(|part| finding[part].as_str().unwrap());
        let is_of_servers = ["rabbitmq", "redis", "clock"].iter().any(|start| check.starts_with(start));
        is_of_servers.then(|| format!("{grade} {check}: {message}"))
    };
    report["findings"].as_array().unwrap().iter().filter_map(line).collect()
}

async fn assert_healthy(site: &Site, redis_servers: usize) {
    let findings = doctor(site).await;
    assert!(findings.iter().all(|finding| finding.starts_with("ok ")), "{findings:#?}");
    assert_eq!(findings.iter().filter(|finding| finding.starts_with("ok redis: ")).count(), redis_servers);
}

#[test]
fn the_urls_in_the_manual_can_be_read() {
    let urls = |variable| {
        let lines = MANUAL.lines().filter_map(move |line: &str| line.strip_prefix(variable));
        Vec::from_iter(lines.map(|url| url.trim_matches('\'')))
    };
    let (amqp_urls, redis_urls) = (urls("BACKSTOP_AMQP_URL="), urls("BACKSTOP_REDIS_URL="));
    assert!(!amqp_urls.is_empty() && redis_urls.len() >= 3);
    for (amqp_url, redis_url) in amqp_urls.iter().cycle().zip(&redis_urls) {
        assert_eq!(Backend::servers(amqp_url, redis_url, "backstop").err(), None, "{amqp_url} {redis_url}");
    }
}
