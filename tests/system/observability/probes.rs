use super::start_ready;
use crate::support::{
    proxy::{Link, Proxy},
    *,
};
use async_trait::async_trait;
use backstop::{Backend, Error, Failure, Pool, Probe, Producer, Result, Settings, Worker};
use backstop_backend::{Broker, Delivery, Depth, Subscription};
use bytes::Bytes;
use futures::FutureExt;
use std::{
    future::pending,
    sync::{Arc, Mutex, RwLock},
};
use tokio::time::{advance, sleep};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    RefusesSubscribers,
    /// Subscriptions stay open, and deliver nothing.
    Mute,
    RefusesMessages,
    /// A publish neither ends nor fails, which no real broker's does.
    Hangs,
}

struct Faulty(Arc<dyn Broker>, Mutex<Fault>);
struct Mute;

/// The broker in memory, and a worker that sees it through a fault.
fn faulty(fault: Fault) -> (Backend, Arc<Faulty>, Worker) {
    let real = Backend::memory();
    let broker = Arc::new(Faulty(real.broker.clone(), fault.into()));
    let worker = Worker::new(Backend { broker: broker.clone(), ..real.clone() });
    (real, broker, worker.pool(shouting(&Calls::default())))
}

impl Faulty {
    fn set(&self, fault: Fault) {
        *self.1.lock().unwrap() = fault;
    }

    fn fault_of(&self, queue: &str) -> Fault {
        if queue.starts_with(QUEUE) { *self.1.lock().unwrap() } else { Fault::None }
    }
}

#[async_trait]
impl Broker for Faulty {
    async fn publish(&self, queue: &str, messages: Vec<Bytes>) -> Vec<Result<()>> {
        match self.fault_of(queue) {
            Fault::Hangs => pending().await,
            Fault::RefusesMessages => vec![Err(Error::Unavailable("an alarm".into())); messages.len()],
            _ => self.0.publish(queue, messages).await,
        }
    }

    async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Box<dyn Subscription>> {
        match self.fault_of(queue) {
            Fault::RefusesSubscribers => Err(Error::Unavailable("it is down".into())),
            Fault::Mute => Ok(Box::new(Mute)),
            _ => self.0.subscribe(queue, prefetch).await,
        }
    }

    async fn declare(&self, queue: &str) -> Result<()> {
        self.0.declare(queue).await
    }

    async fn depth(&self, queue: &str) -> Result<Option<Depth>> {
        self.0.depth(queue).await
    }

    async fn peek(&self, queue: &str) -> Result<Option<Bytes>> {
        self.0.peek(queue).await
    }

    async fn delete(&self, queue: &str) -> Result<()> {
        self.0.delete(queue).await
    }
}

#[async_trait]
impl Subscription for Mute {
    async fn next(&mut self) -> Option<Delivery> {
        pending().await
    }

    async fn stop(&mut self) {}

    async fn close(self: Box<Self>) {}
}

#[track_caller]
fn assert_says(probe: Probe, passes: bool, words: &str) {
    assert!(probe.passes == passes && probe.to_string().contains(words), "{probe}");
}

#[tokio::test(start_paused = true)]
async fn a_worker_is_ready_only_while_it_consumes_every_lane_and_is_live_until_it_stops() {
    let (backend, broker, worker) = faulty(Fault::RefusesSubscribers);
    let slow = Pool::new("slow").handle(|Note(text)| sleep(secs(20)).map(|()| Ok(text)));
    let (health, stop) = (worker.health(), CancellationToken::new());
    let is_unready = |words| {
        assert_says(health.readiness(), false, words);
        assert_says(health.liveness(), true, "ok");
    };
    sleep(secs(600)).await;
    is_unready("loading a model");

    let running = tokio::spawn(worker.pool(slow).run_until(stop.clone().cancelled_owned()));
    Producer::new(backend.clone()).enqueue(note("a backlog")).await.unwrap();
    sleep(secs(300)).await;
    is_unready("lane notes:main is not subscribed yet");
    broker.set(Fault::None);
    sleep(secs(3)).await;
    assert_eq!(health.readiness().to_string(), "ok\n");

    broker.set(Fault::RefusesSubscribers);
    backend.broker.delete("notes:replay").await.unwrap();
    sleep(secs(1)).await;
    is_unready("lane notes:replay was lost");
    assert_eq!(Vec::from_iter(health.pools().iter().map(|pool| pool.is_ready)), [false, true]);
    broker.set(Fault::None);
    sleep(secs(3)).await;
    assert!(health.readiness().passes);

    Producer::new(backend).enqueue(note("long")).queue("slow").await.unwrap();
    sleep(secs(1)).await;
    stop.cancel();
    sleep(secs(10)).await;
    is_unready("draining");
    running.await.unwrap().unwrap();
    assert_says(health.liveness(), false, "has stopped");
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_is_given_nothing_is_stuck_only_when_there_is_a_backlog() {
    let (backend, _, worker) = faulty(Fault::Mute);
    let (health, _running) = start_ready(worker).await;
    sleep(secs(300)).await;
    assert_eq!(health.liveness().to_string(), "ok\n");
    Producer::new(backend).enqueue(note("hello")).await.unwrap();
    sleep(secs(55)).await;
    assert!(health.liveness().passes);
    sleep(secs(20)).await;
    assert_says(health.liveness(), false, "lane notes:main has a backlog");
    assert_says(health.readiness(), false, "has a backlog");
}

#[tokio::test(start_paused = true)]
async fn a_held_job_that_does_not_move_is_stuck_unless_a_server_is_failing() {
    for (fault, passes, words) in
        [(Fault::Hangs, false, "none has moved"), (Fault::RefusesMessages, true, "RabbitMQ or Redis")]
    {
        let (backend, broker, worker) = faulty(Fault::None);
        let (health, _running) = start_ready(worker).await;
        sleep(secs(10)).await;
        broker.set(fault);
        Producer::new(backend).enqueue(note("invalid and so published")).await.unwrap();
        sleep(secs(115)).await;
        assert!(health.liveness().passes);
        sleep(secs(10)).await;
        assert_says(health.liveness(), passes, words);
    }
}

#[tokio::test(start_paused = true)]
async fn no_outage_limit_or_long_call_fails_liveness_and_the_reply_says_why_jobs_wait() {
    let retries = "retry = { quick_attempts = 10, quick_delay = '10s' }";
    for (provider, queue, text, words) in [
        ("breaker.cool_down = '1h'", "", "fail", "a breaker"),
        ("", "", "loading", "a breaker"),
        ("rate = '1/h'", "", "quick", "a provider's limit"),
        ("worker.rate = '1/h'", "", "quick", "a provider's limit"),
        ("", retries, "fail once", "their next attempt"),
        ("timeout = '1h'", "", "hang", "ok"),
        ("", "", "hang", "ok"),
    ] {
        let settings = format!("[providers.main]\n{provider}\n[queues.notes]\nprovider = 'main'\n{queue}");
        let pool = Pool::new(QUEUE).handle(async |Note(text)| match text.as_str() {
            "quick" => Ok(text),
            "hang" => pending().await,
            "loading" => Err(Failure::loading(secs(3600))),
            _ => Err(Failure::transient("503")),
        });
        let (backend, settings) = (Backend::memory(), Settings::parse(&settings).unwrap());
        let (health, _running) =
            start_ready(Worker::with_settings(backend.clone(), settings).pool(pool)).await;
        let (producer, jobs) = (Producer::new(backend), if text == "fail once" { 1 } else { 40 });
        producer.enqueue_all((0..jobs).map(|_| producer.enqueue(note(text)))).await.unwrap();
        let mut said = String::new();
        for _ in 0..200 {
            sleep(secs(1)).await;
            assert!(health.liveness().passes, "{provider}{queue}: {}", health.liveness());
            said += &health.liveness().to_string();
        }
        assert!(said.contains(words), "{provider}{queue}: {said}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_threads_are_all_lost_to_a_blocking_handler_is_stuck_until_one_is_back() {
    static GATE: RwLock<()> = RwLock::new(());
    let (backend, (open, opened)) = (Backend::memory(), std::sync::mpsc::channel::<()>());
    let (shut, is_shut) = std::sync::mpsc::channel();
    std::thread::spawn(move || (GATE.write(), shut.send(()), opened.recv()).2);
    is_shut.recv().unwrap();
    let pool = Pool::new(QUEUE).concurrency(1).timeout(secs(1)).handle_blocking(|Note(text)| {
        drop(GATE.read());
        Ok(text)
    });
    let (health, _running) = start_ready(Worker::new(backend.clone()).pool(pool)).await;
    Producer::new(backend).enqueue(note("hello")).await.unwrap();
    // A paused clock does not run on by itself while a thread blocks.
    for _ in 0..800 {
        advance(millis(100)).await;
    }
    assert_says(health.liveness(), false, "no blocking handler has given its thread back");
    drop(open);
    eventually("it is live again", || async { health.liveness().passes }).await;
}

#[tokio::test(start_paused = true)]
async fn a_runtime_that_runs_nothing_is_not_live() {
    let (health, _running) = start_ready(faulty(Fault::None).2).await;
    // Polled only once, it moves the clock and lets no task run.
    advance(secs(31)).now_or_never();
    assert_says(health.liveness(), false, "the runtime has not run it for 31 s");
    sleep(secs(2)).await;
    assert!(health.liveness().passes);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_loses_rabbitmq_is_live_but_not_ready_until_it_is_back() {
    let servers = Servers::start();
    let proxy = Proxy::to(servers.amqp_port).await;
    let backend = servers.backend_through(proxy.port, servers.redis_port, "");
    let (health, _running) = start_ready(Worker::new(backend).pool(shouting(&Calls::default()))).await;
    proxy.set(Link::Down);
    eventually("it says why", || async { health.liveness().to_string().contains("RabbitMQ") }).await;
    assert_says(health.readiness(), false, "was lost");
    assert!(health.liveness().passes);
    proxy.set(Link::Up);
    eventually("it is ready again", || async { health.readiness().passes }).await;
}
