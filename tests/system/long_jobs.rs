//! Jobs that outlast the time for which a delivery may be held.

use crate::support::*;
use backstop::*;
use tokio::time::{Instant, sleep};

/// Each job takes this many seconds, and tells of each.
fn counting(calls: &Calls, seconds: u32) -> Pool {
    let calls = calls.clone();
    Pool::new(QUEUE).timeout(secs(24 * 3600)).handle(move |task: Task<Note>| {
        calls.push(&task.job.0);
        async move {
            for second in 0..seconds {
                task.progress(f64::from(second) / f64::from(seconds), format!("second {second}"));
                sleep(secs(1)).await;
            }
            Ok(task.job.0)
        }
    })
}

async fn is_idle(backend: &Backend) -> bool {
    !Admin::new(backend.clone()).status().await.unwrap().queues[0].has_work()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_and_a_wait_that_outlast_the_brokers_timeout_lose_no_channel() {
    let (servers, calls) = (Servers::impatient(), Calls::default());
    let backend = servers.backend();
    let mut held = backend.broker.subscribe("held", 1).await.unwrap();
    backend.broker.publish("held", vec!["a".into()]).await;
    let _delivery = held.next().await.unwrap();

    let pool = counting(&calls, 10).concurrency(1).configure(|queue| queue.max_hold = secs(1));
    let worker = Worker::new(backend.clone()).pool(pool);
    let (health, _worker, producer) = (worker.health(), start_worker(worker), Producer::new(backend.clone()));
    let tickets = producer.enqueue_all(["a", "b"].map(|text| producer.enqueue(note(text)))).await.unwrap();
    let watch = async {
        loop {
            assert!(!health.readiness().to_string().contains("was lost"));
            sleep(millis(10)).await;
        }
    };
    tokio::select! {
        _ = within_limit(futures::future::try_join_all(tickets.iter().map(Ticket::wait))) => {}
        never = watch => never,
    }
    assert!(held.next().await.is_none(), "this broker takes back what is held");
    eventually("the lent copies are gone", || is_idle(&backend)).await;
    assert_eq!((calls.of("a"), calls.of("b")), (1, 1));
}

on_both_backends! {
    async fn a_long_job_tells_its_progress_and_keeps_its_claim_through_a_wipe(backend) {
        let calls = Calls::default();
        let _workers = [(); 2].map(|()| start(&backend, counting(&calls, 10).configure(|queue| queue.max_hold = secs(1))));
        let ticket = Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
        let has_got_to = async |done| ticket.outcome().await.unwrap().progress.is_some_and(|progress| progress.done >= done);
        eventually("it has lent its copy", || has_got_to(0.3)).await;
        assert!(ticket.outcome().await.unwrap().progress.unwrap().note.starts_with("second "));
        wipe(&backend).await;
        let outcome = ticket.wait().await.unwrap();
        eventually("the copy is gone", || is_idle(&backend)).await;
        assert_eq!((outcome.state, outcome.progress, calls.total()), (State::Done, None, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_of_hours_is_taken_over_when_its_worker_dies_and_stops_when_it_is_cancelled() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let killed = start(&backend, plodding(&calls, secs(1)));
    let ticket = Producer::new(backend.clone()).enqueue(note("endless")).await.unwrap();
    sleep(secs(1)).await;
    let worker = Worker::new(backend.clone()).pool(plodding(&calls, secs(1)));
    let (health, _survivor) = (worker.health(), start_worker(worker));
    sleep(secs(2 * 3600)).await;
    assert!(calls.total() == 1 && health.liveness().passes);
    drop(killed);
    let since = Instant::now();
    eventually("it runs again", || async { calls.total() == 2 }).await;
    assert!(since.elapsed() < secs(15), "{:?}", since.elapsed());

    sleep(secs(200)).await;
    ticket.cancel().await.unwrap();
    sleep(secs(3)).await;
    assert!(is_idle(&backend).await && health.pools()[0].calls_in_flight == 0);
}

#[tokio::test(start_paused = true)]
async fn long_jobs_resume_together_after_several_crashes_and_a_purge_takes_them_once_their_worker_is_gone() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let (producer, admin) = (Producer::new(backend.clone()), Admin::new(backend.clone()));
    producer.enqueue_all((0..3).map(|_| producer.enqueue(note("endless")))).await.unwrap();
    for life in 1..=4 {
        let _worker = start(&backend, plodding(&calls, secs(1)).concurrency(4));
        sleep(secs(80)).await;
        assert_eq!((calls.total(), admin.purge(QUEUE, None, &operator()).await), (3 * life, Ok(0)));
    }
    sleep(secs(10)).await;
    assert_eq!(admin.purge(QUEUE, None, &operator()).await, Ok(3));
    assert!(is_idle(&backend).await);
}
