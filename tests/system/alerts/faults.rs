//! A broker that fails in part, and destinations that fail, in memory on a paused clock.

use super::*;
use backstop::{Error, Result};
use backstop_backend::{Broker, Depth, Subscription};
use bytes::Bytes;
use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    /// It counts nothing, and cannot be read from.
    Leaderless,
    Hung,
    Full,
}

/// A broker in which the notes' lanes have a fault. It counts peeks.
struct Faulty(Arc<dyn Broker>, Mutex<Fault>, AtomicU32);

impl Faulty {
    fn backend() -> (Backend, Arc<Self>) {
        let Backend { broker, store } = Backend::memory();
        let faulty = Arc::new(Self(broker, Mutex::new(Fault::None), 0.into()));
        (Backend { broker: faulty.clone(), store }, faulty)
    }

    fn set(&self, fault: Fault) {
        *self.1.lock().unwrap() = fault;
    }

    fn has(&self, fault: Fault, queue: &str) -> bool {
        queue.starts_with(QUEUE) && *self.1.lock().unwrap() == fault
    }
}

fn unavailable<T>() -> Result<T> {
    Err(Error::Unavailable("the queue is away".into()))
}

#[async_trait]
impl Broker for Faulty {
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>> {
        if self.has(Fault::Full, queue) {
            vec![unavailable(); messages.len()]
        } else {
            self.0.publish(queue, messages).await
        }
    }

    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>> {
        self.0.subscribe(queue, prefetch).await
    }

    async fn declare(&self, queue: &str) -> Result<()> {
        self.0.declare(queue).await
    }

    async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        if self.has(Fault::Hung, queue) {
            sleep(secs(10)).await;
            return unavailable();
        }
        if self.has(Fault::Leaderless, queue) {
            Ok(Some(Depth::default()))
        } else {
            self.0.depth(queue).await
        }
    }

    async fn peek(&self, queue: &str) -> Result<Option<Bytes>> {
        self.2.fetch_add(1, Relaxed);
        if self.has(Fault::Leaderless, queue) { unavailable() } else { self.0.peek(queue).await }
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        self.0.delete(queue).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_lane_with_no_leader_resolves_nothing_but_a_deleted_queue_does() {
    let ((backend, broker), inbox) = (Faulty::backend(), Inbox::default());
    let admin = Admin::new(backend.clone());
    let replica = inbox.watch(&admin);
    enqueue(&backend, 0..3).await;
    inbox.hears("no_worker", "firing").await;
    broker.set(Fault::Leaderless);
    sleep(secs(60)).await;
    assert_eq!(["no_worker", "queue_unreadable"].map(|name| inbox.story(name)), ["firing"; 2]);

    broker.set(Fault::None);
    inbox.hears("queue_unreadable", "firing resolved").await;
    admin.delete_queue(QUEUE).await.unwrap();
    inbox.hears("no_worker", "firing resolved").await;
    sleep(secs(5)).await;
    assert!(replica.firing().is_empty() && replica.watchman.latest().status.unwrap().queues.is_empty());
}

#[tokio::test(start_paused = true)]
async fn one_queue_that_hangs_hides_no_other() {
    let ((backend, broker), inbox) = (Faulty::backend(), Inbox::default());
    let (admin, producer) = (Admin::new(backend.clone()).assuming(QUEUE), Producer::new(backend.clone()));
    broker.set(Fault::Hung);
    let _replica = inbox.watch(&admin);
    producer.enqueue(note("job")).queue("other").await.unwrap();
    sleep(secs(7)).await;
    assert_eq!(inbox.of("no_worker")[0].queue.as_deref(), Some("other"));
    let status = admin.status().await.unwrap();
    let alerts = Vec::from_iter(status.alerts.iter().map(|alert| (alert.name, &*alert.queue)));
    assert_eq!(alerts, [("no_worker", "other"), ("queue_unreadable", QUEUE)]);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_that_stands_still_ages_with_few_peeks() {
    let ((backend, broker), inbox) = (Faulty::backend(), Inbox::default());
    let replica = inbox.watch(&Admin::new(backend.clone()));
    enqueue(&backend, 0..3).await;
    sleep(secs(55)).await;
    let queue = replica.watchman.latest().status.unwrap().queues.remove(0);
    assert!(queue.backlog == 3 && (54.0..=55.0).contains(&queue.oldest_s), "{queue:?}");
    assert!(broker.2.load(Relaxed) <= 9);
}

#[tokio::test(start_paused = true)]
async fn failed_enqueues_alert() {
    let ((backend, broker), inbox) = (Faulty::backend(), Inbox::default());
    let _replica = inbox.watch(&Admin::new(backend.clone()).assuming(QUEUE));
    sleep(secs(3)).await;
    broker.set(Fault::Full);
    assert!(Producer::new(backend).enqueue(note("job")).await.is_err());
    sleep(secs(320)).await;
    assert_eq!(inbox.story("enqueue_failures"), "firing resolved");
}

/// It takes this long, and fails the first so many times.
struct Unwell(Inbox, Duration, Mutex<u32>);

#[async_trait]
impl Destination for Unwell {
    async fn send(&self, notices: &[Notice]) -> Result<(), Undelivered> {
        sleep(self.1).await;
        let left = self.2.lock().unwrap().checked_sub(1);
        let Some(left) = left else { return self.0.send(notices).await };
        *self.2.lock().unwrap() = left;
        Err(Undelivered::Failed("it is unwell".into()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_destination_that_fails_delays_no_other_and_is_told_by_the_next_speaker() {
    let (backend, well, unwell) = (Backend::memory(), Inbox::default(), Inbox::default());
    let replica = |failures: u32| {
        let destinations = Destinations::default()
            .and("unwell", Unwell(unwell.clone(), secs(10), failures.into()))
            .and("well", well.clone());
        Replica::start(Watchman::with_destinations(Admin::new(backend.clone()), destinations))
    };
    let first = replica(u32::MAX);
    enqueue(&backend, ["job"]).await;
    sleep(secs(7)).await;
    assert_eq!(well.story("no_worker"), "firing");
    let _worker = start(&backend, shouting(&Calls::default()));
    sleep(secs(15)).await;
    assert_eq!([well.story("no_worker"), unwell.story("no_worker")], ["firing resolved", ""]);

    drop(first);
    let _second = replica(2);
    unwell.hears("no_worker", "firing resolved").await;
    assert_eq!(well.of("no_worker"), unwell.of("no_worker"));
}
