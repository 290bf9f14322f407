use crate::support::{
    proxy::{Link, Proxy},
    *,
};
use backstop::*;
use tokio::time::{Instant, sleep};

/// A pool whose jobs each take this long.
fn slow(calls: &Calls, time: std::time::Duration) -> Pool {
    let calls = calls.clone();
    Pool::new(QUEUE).concurrency(1).timeout(secs(9999)).handle(move |Note(text)| {
        calls.push(&text);
        async move {
            sleep(time).await;
            Ok(text)
        }
    })
}

async fn until_running(backend: &Backend, calls: &Calls, time: u64, drain: u64) {
    let before = calls.total();
    let worker = Worker::new(backend.clone()).pool(slow(calls, secs(time))).drain(secs(drain));
    worker.run_until(eventually("a job runs", || async { calls.total() > before })).await.unwrap();
}

on_both_backends! {
    async fn a_drain_finishes_and_acks_the_running_job_and_hands_back_the_rest(backend) {
        let (producer, calls) = (Producer::new(backend.clone()), Calls::default());
        let tickets = producer.enqueue_all((0..5).map(|number| producer.enqueue(note(number)))).await.unwrap();
        until_running(&backend, &calls, 2, 60).await;
        let outcomes = futures::future::try_join_all(tickets.iter().map(Ticket::outcome)).await.unwrap();
        assert_eq!((calls.total(), outcomes.iter().filter(|outcome| outcome.state == State::Done).count()), (1, 1));
        eventually("the other four are back", || async { messages_in(&backend, "main").await == 4 }).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_heartbeat_goes_on_during_a_drain() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let job = Producer::new(backend.clone()).enqueue(note("a"));
    job.clone().await.unwrap();
    let rival = async {
        sleep(secs(1)).await;
        (job.await.unwrap(), start(&backend, shouting(&calls)))
    };
    let ((), (ticket, _rival)) = tokio::join!(until_running(&backend, &calls, 40, 60), rival);
    assert_eq!((ticket.wait().await.unwrap().result.unwrap(), calls.total()), ("a".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_job_cut_off_at_the_deadline_runs_again_at_once_and_is_not_blamed() {
    let (backend, calls, start) = (Backend::memory(), Calls::default(), Instant::now());
    let ticket = Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
    for _ in 0..8 {
        until_running(&backend, &calls, 999, 5).await;
    }
    assert_eq!(start.elapsed().as_secs(), 40);
    let _worker = crate::support::start(
        &backend,
        Pool::new(QUEUE).handle(async |task: Task<Note>| Ok(task.attempt.to_string())),
    );
    assert_eq!(ticket.wait().await.unwrap().result.unwrap(), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_ends_although_both_servers_fall_silent_during_its_drain() {
    let (servers, calls) = (Servers::start(), Calls::default());
    let (rabbit, redis) = (Proxy::to(servers.amqp_port).await, Proxy::to(servers.redis_port).await);
    let ticket = Producer::new(servers.backend()).enqueue(note("a")).await.unwrap();
    let worker = Worker::new(servers.backend_through(rabbit.port, redis.port, ""))
        .pool(slow(&calls, secs(1)))
        .drain(secs(2));
    let shutdown = async {
        eventually("the job runs", || async { calls.total() > 0 }).await;
        rabbit.set(Link::Silent);
        redis.set(Link::Silent);
    };
    within_limit(worker.run_until(shutdown)).await.unwrap();

    let _next = start(&servers.backend(), shouting(&calls));
    assert_eq!(within_limit(ticket.wait()).await.unwrap().result.unwrap(), "A");
}
