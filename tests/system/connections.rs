//! Connections that drop, and servers that are away.

use crate::support::{
    proxy::{Link, Proxy},
    *,
};
use backstop::*;
use backstop_backend::{Change, Expect, RowWrite};
use futures::future::try_join_all;
use tokio::time::sleep;

struct Network {
    servers: Servers,
    rabbit: Proxy,
    redis: Proxy,
    backend: Backend,
}

async fn network() -> Network {
    let servers = Servers::start();
    let (rabbit, redis) = (Proxy::to(servers.amqp_port).await, Proxy::to(servers.redis_port).await);
    Network { backend: servers.backend_through(rabbit.port, redis.port, ""), servers, rabbit, redis }
}

#[tokio::test(flavor = "multi_thread")]
async fn work_resumes_after_repeated_cuts_and_no_job_runs_twice() {
    let (Network { servers, rabbit, redis, backend }, calls) = (network().await, Calls::default());
    let producer = Producer::new(servers.backend());
    let tickets = producer.enqueue_all((0..600).map(|number| producer.enqueue(note(number)))).await.unwrap();
    let _worker = start(&backend, shouting(&calls).rate("200/s".parse().unwrap()));
    for cut in 1..=5 {
        eventually("more jobs have run", || async { calls.total() >= cut * 80 }).await;
        rabbit.set(Link::Up);
        redis.set(Link::Up);
    }
    within_limit(try_join_all(tickets.iter().map(Ticket::wait))).await.unwrap();
    assert_eq!(calls.total(), 600);
}

#[tokio::test(flavor = "multi_thread")]
async fn while_redis_is_away_enqueueing_goes_on_and_jobs_wait() {
    let (Network { servers: _servers, rabbit: _rabbit, redis, backend }, calls) =
        (network().await, Calls::default());
    let (_worker, producer) = (start(&backend, shouting(&calls)), Producer::new(backend.clone()));
    within_limit(producer.enqueue(note("before")).await.unwrap().wait()).await.unwrap();
    redis.set(Link::Down);
    let job = producer.enqueue(note("during"));
    let (ticket, _repeat) = (job.clone().await.unwrap(), job.await.unwrap());
    sleep(secs(1)).await;
    assert_eq!(calls.of("during"), 0);
    redis.set(Link::Up);
    assert_eq!(within_limit(ticket.wait()).await.unwrap().state, State::Done);
    assert_eq!(calls.of("during"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_enqueue_into_a_silent_broker_fails_and_is_safe_to_repeat() {
    let (Network { servers, rabbit, redis: _redis, backend }, calls) = (network().await, Calls::default());
    let producer = Producer::new(backend);
    let jobs: Vec<_> = (0..7000).map(|number| producer.enqueue(note(number))).collect();
    // The broker falls silent while the sixth thousand is being prepared.
    let sabotaged = jobs.iter().cloned().enumerate().inspect(|(index, _)| {
        if *index == 5000 {
            rabbit.set(Link::Silent)
        }
    });
    let error = within_limit(producer.enqueue_all(sabotaged.map(|(_, job)| job))).await.unwrap_err();
    let unconfirmed: Vec<_> = error.unconfirmed().map(|(index, _)| index).collect();
    assert!((2000..=5000).contains(&unconfirmed.len()) && unconfirmed.ends_with(&[6999]), "{error}");
    assert!(messages_in(&servers.backend(), "main").await as usize >= 7000 - unconfirmed.len());

    rabbit.set(Link::Up);
    let tickets = producer.enqueue_all(jobs).await.unwrap();
    let _worker = start(&servers.backend(), shouting(&calls).concurrency(256));
    within_limit(try_join_all(tickets.iter().map(Ticket::wait))).await.unwrap();
    assert_eq!(calls.total(), 7000);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_enqueue_that_failed_leaves_its_key_free() {
    let Network { servers: _servers, rabbit, redis: _redis, backend } = network().await;
    let producer = Producer::new(backend);
    rabbit.set(Link::Down);
    assert!(matches!(producer.enqueue(note("a")).key("k").await, Err(Error::Unavailable(_))));
    rabbit.set(Link::Up);
    assert!(!producer.enqueue(note("b")).key("k").await.unwrap().is_duplicate());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_that_a_failover_brings_back_does_not_block_its_key() {
    let (servers, calls) = (Servers::start(), Calls::default());
    let (backend, seen) = (servers.backend(), calls.clone());
    let (store, claim) = (backend.store.clone(), std::sync::Arc::new(std::sync::OnceLock::new()));
    let copy = claim.clone();
    let pool = Pool::new(QUEUE).handle(move |Note(text)| {
        seen.push(&text);
        let (store, copy) = (store.clone(), copy.clone());
        async move {
            _ = copy.set(store.read(QUEUE, &["0:k".into()]).await?.remove(0));
            Ok(text)
        }
    });
    let (_worker, job) = (start(&backend, pool), Producer::new(backend.clone()).enqueue(note("a")).key("k"));
    within_limit(job.clone().await.unwrap().wait()).await.unwrap();

    // A replica that had the claim but not the result takes over, under a new replication id.
    backend.store.clear(QUEUE).await.unwrap();
    let row = claim.get().unwrap().clone();
    let write = RowWrite { key: "0:k".into(), expect: Expect::Absent, row, ttl: None, announce: false };
    backend.store.write(QUEUE, &[Change { row: Some(write), entries: Vec::new() }]).await.unwrap();
    servers.redis(&["REPLICAOF", "127.0.0.1", &servers.redis_port.to_string()]);
    servers.redis(&["REPLICAOF", "NO", "ONE"]);
    let admin = Admin::new(backend.clone());
    eventually("the pool beats again", || async { !admin.status().await.unwrap().workers.is_empty() }).await;

    assert_eq!(within_limit(job.await.unwrap().wait()).await.unwrap().state, State::Done);
    assert_eq!(calls.total(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_queues_message_is_sent_at_once_but_confirmed_only_if_the_broker_lasts_a_second() {
    let Network { servers, rabbit, redis: _redis, backend } = network().await;
    let (direct, began) = (servers.backend(), std::time::Instant::now());
    backend.broker.declare("notes:kept").await.unwrap();
    assert_eq!(backend.broker.publish("notes:kept", vec!["1".into()]).await, [Ok(())]);
    assert!(began.elapsed() >= secs(1), "{:?}", began.elapsed());

    let crash = async {
        eventually("it is in the queue", || async { messages_in(&direct, "lost").await > 0 }).await;
        rabbit.set(Link::Down);
    };
    let (confirms, ()) = tokio::join!(backend.broker.publish("notes:lost", vec!["1".into()]), crash);
    assert!(matches!(confirms[..], [Err(Error::Unavailable(_))]), "{confirms:?}");
}
