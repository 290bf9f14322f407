//! Redis Sentinel, with real failovers.

use super::*;
use crate::support::proxy::{Link, Proxy};
use backstop_backend::{Change, Expect, RowWrite, key_digest};
use futures::StreamExt;
use tokio::time::{sleep, timeout};

/// Whether a watcher hears of a write.
pub async fn is_heard(backend: &Backend, queue: &str) -> bool {
    let write = RowWrite { key: "loud".into(), expect: Expect::Absent, row: None, ttl: None, announce: true };
    let mut changes = backend.store.watch(queue).await.unwrap();
    backend.store.write(queue, &[Change { row: Some(write), entries: Vec::new() }]).await.unwrap();
    timeout(secs(5), changes.next()).await == Ok(Some(vec![key_digest("loud")]))
}

#[tokio::test(flavor = "multi_thread")]
async fn work_goes_on_when_the_master_is_killed_with_one_sentinel_dead_and_one_silent() {
    let (master, replica, sentinels) = Servers::sentinels::<3>(None);
    let (dead, silent) = (Proxy::to(sentinels[0].port).await, Proxy::to(sentinels[1].port).await);
    dead.set(Link::Down);
    silent.set(Link::Silent);
    let url = format!("redis+sentinel://{}/main", hosts([dead.port, silent.port, sentinels[2].port]));
    let backend = backend_on(&url, &namespace());
    let epoch = backend.store.epoch().await.unwrap();
    work_outlasts(&backend, || drop(master)).await;
    assert!(replica.ask::<String>(&["INFO", "replication"]).contains("role:master"));
    assert_ne!(backend.store.epoch().await.unwrap(), epoch);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_master_that_is_replaced_while_it_lives_is_left_at_once() {
    let ((old, new, [sentinel]), name) = (Servers::sentinels(None), namespace());
    for server in [&old, &new] {
        server.ask::<()>(&words(&acl(&name, &[FOR_SENTINEL])));
    }
    sentinel.ask::<()>(&Vec::from_iter(from_manual("ACL SETUSER finder").split_whitespace()));
    let login = "sentinel_user=finder&sentinel_password=PASSWORD";
    let backend = backend_on(
        &format!("redis+sentinel://{name}:PASSWORD@{}/main?{login}", hosts([sentinel.port])),
        &name,
    );
    let (store, counters) = (&backend.store, format!("{name}:1:{{{QUEUE}}}:counters"));
    let (epoch, mut changes) = (store.epoch().await.unwrap(), store.watch(QUEUE).await.unwrap());
    store.add(QUEUE, "before", 1).await.unwrap();

    // The sentinel cannot demote the old master, so no error will tell of the change.
    old.ask::<()>(&["ACL", "SETUSER", "default", "-replicaof", "-slaveof"]);
    sentinel.ask::<()>(&["SENTINEL", "FAILOVER", "main"]);
    let began = Instant::now();
    assert_eq!(timeout(secs(8), changes.next()).await, Ok(None));
    println!("the old master was left after {:.1?}", began.elapsed());
    sleep(millis(100)).await;
    store.add(QUEUE, "after", 1).await.unwrap();
    assert_eq!(
        [&old, &new].map(|server| server.ask::<bool>(&["HEXISTS", &counters, "after"])),
        [false, true]
    );
    assert!(old.ask::<String>(&["INFO", "replication"]).contains("role:master"));
    assert!(store.epoch().await.unwrap() != epoch && is_heard(&backend, QUEUE).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn errors_name_the_sentinel_and_the_cause_and_no_password() {
    let (_master, _replica, [sentinel]) = Servers::sentinels(None);
    let host = hosts([sentinel.port]);
    for (url, cause) in [
        (format!("{host}/other"), "name not found"),
        (format!("app:hunter2@{host}/main"), "WRONGPASS"),
        (format!("{host}/main?sentinel_user=app&sentinel_password=hunter2"), "WRONGPASS"),
    ] {
        let error =
            backend_on(&format!("redis+sentinel://{url}"), "n").store.epoch().await.unwrap_err().to_string();
        assert!(error.contains(&host) && error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_subscription_to_a_server_that_falls_silent_ends() {
    let servers = Servers::start();
    let redis = Proxy::to(servers.redis_port).await;
    let mut changes =
        servers.backend_through(servers.amqp_port, redis.port, "").store.watch(QUEUE).await.unwrap();
    assert!(timeout(secs(3), changes.next()).await.is_err());
    redis.set(Link::Silent);
    assert_eq!(timeout(secs(15), changes.next()).await, Ok(None));
}
