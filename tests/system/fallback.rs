//! The four levels, with a job type that is not moderation.

use crate::support::*;
use backstop::{testing::TestWorker, *};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};
use tokio::time::{Instant, sleep};

#[derive(Clone, Default)]
struct Provider {
    is_down: Arc<AtomicBool>,
    calls: Calls,
}

impl Provider {
    /// Each level answers the notes that name it.
    fn pool(&self) -> Pool {
        let level = |name: &'static str| move |Note(text)| text.contains(name).then(|| name.to_owned());
        let provider = self.clone();
        let primary = move |Note(text)| {
            provider.calls.push(&text);
            std::future::ready(if provider.is_down.load(SeqCst) {
                Err(Failure::transient("down"))
            } else {
                Ok("primary".into())
            })
        };
        let chain = Fallback::new()
            .simplified(level("simplified"))
            .local_model(level("model"))
            .cache(secs(600))
            .human();
        Pool::new(QUEUE)
            .handle(primary)
            .rules(level("rule"))
            .fallback(chain)
            .configure(|queue| queue.cache_fresh = secs(60))
    }

    fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }
}

/// Who served it, with what, at which revision.
async fn served(worker: &TestWorker, text: &str) -> String {
    let outcome = worker.run(note(text)).await.unwrap();
    assert_eq!(outcome.provisional, outcome.revision == 1);
    match outcome.served_by.zip(outcome.result) {
        Some((by, result)) => format!("{by} {result} {}", outcome.revision),
        None => outcome.state.to_string(),
    }
}

#[tokio::test(start_paused = true)]
async fn each_level_answers_in_its_turn_and_a_known_verdict_beats_a_guess() {
    let provider = Provider::default();
    let worker = TestWorker::start(provider.pool());
    assert_eq!(served(&worker, "rule").await, "rule rule 2");
    assert_eq!(served(&worker, "known simplified model").await, "primary primary 2");
    assert_eq!(served(&worker, "known simplified model").await, "cache primary 2");
    assert_eq!(provider.calls.total(), 1);

    sleep(secs(61)).await;
    provider.set_down(true);
    assert_eq!(served(&worker, "known simplified model").await, "cache primary 2");
    assert_eq!(provider.calls.total(), 4, "a stale verdict answers only after the primary has failed");
    assert_eq!(served(&worker, "simplified model").await, "simplified simplified 1");
    assert_eq!(served(&worker, "model").await, "local_model model 1");
    assert_eq!(served(&worker, "nothing").await, "review");

    sleep(secs(600)).await;
    assert_eq!(
        served(&worker, "known simplified model").await,
        "simplified simplified 1",
        "the verdict has aged out"
    );
    provider.set_down(false);
    sleep(secs(400)).await;
    assert!(served(&worker, "model").await.ends_with(" primary 2"), "a guess is never cached");
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_the_primary_until_its_patience_ends() {
    let provider = Provider::default();
    let (worker, start) = (TestWorker::start(provider.pool()), Instant::now());
    provider.set_down(true);
    assert_eq!(served(&worker, "a").await, "review");
    assert_eq!(start.elapsed().as_secs(), 60);

    let recovery = async {
        sleep(secs(10)).await;
        provider.set_down(false);
    };
    assert_eq!(tokio::join!(served(&worker, "b"), recovery).0, "primary primary 2");
}

#[tokio::test(start_paused = true)]
async fn jobs_beyond_the_room_in_review_wait_out_the_outage() {
    let (provider, backend) = (Provider::default(), Backend::memory());
    provider.set_down(true);
    let _worker = start(&backend, provider.pool().configure(|queue| queue.review.room = 5));
    let (producer, admin) = (Producer::new(backend.clone()), Admin::new(backend));
    let counts =
        async || admin.status().await.map(|status| [status.queues[0].review, status.queues[0].dead]).unwrap();
    let tickets = producer.enqueue_all((0..40).map(|number| producer.enqueue(note(number)))).await.unwrap();
    sleep(secs(1200)).await;
    assert_eq!(counts().await, [5, 0]);
    provider.set_down(false);
    sleep(secs(400)).await;
    let outcomes = futures::future::try_join_all(tickets.iter().map(Ticket::outcome)).await.unwrap();
    assert_eq!(outcomes.iter().filter(|outcome| outcome.served_by == Some(ServedBy::Primary)).count(), 40);
}

#[tokio::test(start_paused = true)]
async fn the_cache_keeps_tenants_and_scopes_apart() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    for (scope, tenant, by) in [
        ("v1", "a", ServedBy::Primary),
        ("v1", "a", ServedBy::Cache),
        ("v1", "b", ServedBy::Primary),
        ("v2", "a", ServedBy::Primary),
    ] {
        let _worker =
            start(&backend, shouting(&calls).fallback(Fallback::new().cache(secs(600)).cache_scope(scope)));
        let ticket = producer.enqueue(note("same")).tenant(tenant).await.unwrap();
        assert_eq!(ticket.wait().await.unwrap().served_by, Some(by), "{scope} {tenant}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_level_that_panics_or_hangs_abstains() {
    let hang = |_: Note| loop {
        std::thread::park();
    };
    let chain = Fallback::new()
        .simplified(|_: Note| panic!("on purpose"))
        .simplified(hang)
        .local_model(|Note(text)| Some(text));
    let worker = TestWorker::start(
        Pool::new(QUEUE).handle(async |_: Note| Err(Failure::denied("no"))).fallback(chain),
    );
    assert_eq!(within_limit(served(&worker, "a")).await, "local_model a 1");
}

#[tokio::test(start_paused = true)]
async fn again_replaces_a_provisional_answer_but_never_a_final_one() {
    let (provider, backend) = (Provider::default(), Backend::memory());
    let (_worker, producer) = (start(&backend, provider.pool()), Producer::new(backend));
    let revision = async |job: Enqueue<Note>| job.await.unwrap().wait().await.unwrap().revision;
    let job = producer.enqueue(note("model"));
    provider.set_down(true);
    assert_eq!(revision(job.clone()).await, 1);
    provider.set_down(false);
    assert_eq!([revision(job.clone()).await, revision(job.clone().again()).await], [1, 2]);
    assert!(job.again().await.unwrap().is_duplicate());
}
