//! Workers of an older and a newer job definition, side by side.

use super::*;
use backstop::{Job, Pool, Shelf};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

/// The next definition of a [`Note`], which can still read the first.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum NewerNote {
    First(String),
    Second { text: String },
}

impl Job for NewerNote {
    const KIND: &str = Note::KIND;
    const QUEUE: &str = QUEUE;
    const VERSION: u32 = 2;
    type Output = String;
}

async fn older_workers_leave_newer_jobs_to_one_slow_newer_worker(
    backend: Backend,
    older_workers: usize,
    jobs: usize,
) {
    // Attempts end within a second here, where they take hours by default.
    let hasty =
        |pool: Pool| pool.configure(|queue| (queue.retry.attempts, queue.retry.delay) = (3, millis(100)));
    let (producer, older, newer) = (Producer::new(backend.clone()), Calls::default(), Calls::default());
    let calls = newer.clone();
    let slow = Pool::new(QUEUE).concurrency(1).handle(
        move |(NewerNote::First(text) | NewerNote::Second { text })| {
            calls.push(&text);
            async move {
                sleep(millis(50)).await;
                Ok(text)
            }
        },
    );
    let mut workers = vec![start(&backend, hasty(slow))];
    within_limit(producer.enqueue(note("ready")).await.unwrap().wait()).await.unwrap();
    workers.extend((0..older_workers).map(|_| start(&backend, hasty(shouting(&older)))));

    let second = |number| producer.enqueue(NewerNote::Second { text: format!("new {number}") });
    let new = producer.enqueue_all((0..jobs).map(second)).await.unwrap();
    let old = producer.enqueue_all((0..jobs).map(|number| producer.enqueue(note(number)))).await.unwrap();
    let outcomes =
        [try_join_all(new.iter().map(Ticket::wait)).await, try_join_all(old.iter().map(Ticket::wait)).await];
    let done = outcomes
        .map(|outcomes| outcomes.unwrap().iter().filter(|outcome| outcome.state == State::Done).count());
    assert_eq!((done, listed(&backend, Shelf::Dead).await.len()), ([jobs, jobs], 0));
    assert_eq!(older.total() + newer.total(), 2 * jobs + 1);
    assert!(older.total() > 0 && older.in_order().iter().all(|text| !text.starts_with("new")));
}

#[tokio::test(start_paused = true)]
async fn memory() {
    let test = older_workers_leave_newer_jobs_to_one_slow_newer_worker(Backend::memory(), 8, 15);
    tokio::time::timeout(secs(3600), test).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn servers() {
    let servers = Servers::start();
    within_limit(older_workers_leave_newer_jobs_to_one_slow_newer_worker(servers.backend(), 3, 20)).await;
}
