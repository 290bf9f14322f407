//! Workers that die, at the worst moments.

use crate::support::{
    fuse::{blowing_after, freezing_after},
    *,
};
use backstop::*;
use backstop_ledger::{Claimed, Ending, Ledger, Recorded};
use futures::future::{join_all, try_join_all};
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// Between them, these take every step: claim, record, outbox, ack, wake, replay, recall, escalate, decide and sweep.
const TEXTS: [&str; 6] = ["fine", "retried", "replayed", "decided", "guessed", "left dead"];

/// One process that works and operates until all is settled. It can be run again after a crash.
async fn whole_life(backend: Backend, calls: Calls, is_mended: Arc<AtomicBool>) {
    let mended = Arc::clone(&is_mended);
    let pool = Pool::new(QUEUE)
        .configure(|queue| (queue.retry.quick_attempts, queue.retry.delay) = (1, millis(100)));
    let pool = pool.handle(move |task: Task<Note>| {
        calls.push(&task.job.0);
        std::future::ready(match task.job.0.as_str() {
            "retried" if task.attempt == 1 => Err(Failure::transient("once")),
            "replayed" if !mended.load(SeqCst) => Err(Failure::invalid("not yet")),
            "guessed" if task.attempt == 1 => Err(Failure::transient("once")),
            "left dead" => Err(Failure::invalid("never")),
            "decided" => Err(Failure::declined("unsure")),
            text => Ok(text.to_owned()),
        })
    });
    let pool =
        pool.fallback(Fallback::new().simplified(|Note(text)| (text == "guessed").then(|| "a guess".into())));
    let (_worker, admin) = (start(&backend, pool), Admin::new(backend.clone()));
    let producer = Producer::new(backend.clone());
    // Nothing is enqueued again here, which would hide a lost job.
    let tickets = TEXTS.map(|text| producer.enqueue(note(text)).key(text).ticket().unwrap());
    let is_parked = |state| matches!(state, State::Done | State::Dead | State::Review);
    try_join_all(tickets.iter().map(|ticket| ticket.wait_until(is_parked))).await.unwrap();

    is_mended.store(true, SeqCst);
    for item in admin.find(QUEUE, Shelf::Dead, "replayed").await.unwrap() {
        treat(&admin, Remedy::Replay, Filter::of([item.parked.job.id])).await;
    }
    for item in listed(&backend, Shelf::Review).await {
        let (reviewer, job) = (reviewer(&backend, "lee").await, item.parked.job.id);
        if item.parked.cause != Cause::Escalated {
            reviewer.escalate(job, "").await.unwrap();
        }
        reviewer.decide(job, &"decided", "").await.unwrap();
    }
    for (ticket, text) in tickets.iter().zip(&TEXTS[..5]) {
        ticket.wait_until(|state| state == State::Done).await.unwrap();
        assert_eq!(ticket.wait_final().await.unwrap().result.unwrap(), *text);
    }
    eventually("every spent copy is swept and every delivery acked", || async {
        let mut copies = 0;
        for shelf in Shelf::ALL {
            copies += backend.store.tally(QUEUE, shelf).await.unwrap().retired;
        }
        let queue = admin.status_of(&[QUEUE.into()]).await.unwrap().queues.remove(0);
        (copies, queue.has_work(), queue.review, queue.dead) == (0, false, 0, 1)
    })
    .await;
}

/// Crashes the first life after `steps`, lets a second finish, and says whether there was a crash.
async fn survives_a_crash_after(steps: i64, backend: Backend) -> bool {
    let (calls, is_mended) = (Calls::default(), Arc::default());
    let producer = Producer::new(backend.clone());
    producer.enqueue_all(TEXTS.map(|text| producer.enqueue(note(text)).key(text))).await.unwrap();

    let (doomed, blown) = blowing_after(steps, &backend);
    let has_crashed =
        blown.run_until_cancelled(whole_life(doomed, calls.clone(), Arc::clone(&is_mended))).await.is_none();
    let (fine, runs_before) =
        (producer.enqueue(note("fine")).key("fine").ticket().unwrap(), calls.of("fine"));
    let was_recorded = fine.outcome().await.unwrap().state == State::Done;
    whole_life(backend.clone(), calls.clone(), is_mended).await;
    assert!(
        !was_recorded || calls.of("fine") == runs_before,
        "a finished job ran again after a crash at step {steps}"
    );

    // The broker alone must hold the one job that is still parked.
    backend.store.clear(QUEUE).await.unwrap();
    let dead = listed(&backend, Shelf::Dead).await;
    assert_eq!(
        dead.iter().filter(|item| item.parked.job.key == "left dead").count(),
        1,
        "after a crash at step {steps}"
    );
    has_crashed
}

async fn survives_a_crash_after_each_step(connect: impl Fn(i64) -> Backend) {
    let mut crashes = 0;
    for first in (1..).step_by(30) {
        let lives =
            (first..first + 30).map(|steps| within_limit(survives_a_crash_after(steps, connect(steps))));
        let crashed = join_all(lives).await;
        crashes += crashed.iter().filter(|has_crashed| **has_crashed).count();
        if crashed.last() == Some(&false) {
            break;
        }
    }
    assert!(crashes > 40, "only {crashes} steps were tried");
}

#[tokio::test(start_paused = true)]
async fn a_crash_between_any_two_steps_loses_nothing_in_memory() {
    survives_a_crash_after_each_step(|_| Backend::memory()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_between_any_two_steps_loses_nothing_on_servers() {
    let servers = Servers::start();
    survives_a_crash_after_each_step(|steps| {
        servers.backend_through(servers.amqp_port, servers.redis_port, &steps.to_string())
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_is_frozen_between_any_two_steps_neither_runs_nor_answers_a_finished_job() {
    let mut freezes = 0;
    for steps in 1.. {
        let (backend, calls, thawed) = (Backend::memory(), Calls::default(), CancellationToken::new());
        let pool = || {
            let calls = calls.clone();
            let pool = Pool::new(QUEUE)
                .configure(|queue| (queue.retry.quick_attempts, queue.retry.delay) = (1, millis(100)));
            pool.handle(move |task: Task<Note>| {
                calls.push(&task.job.0);
                let fails = task.job.0 == "retried" && task.attempt == 1;
                std::future::ready(if fails {
                    Err(Failure::transient("once"))
                } else {
                    Ok(calls.total().to_string())
                })
            })
        };
        let producer = Producer::new(backend.clone());
        let jobs = ["fine", "also fine", "retried"].map(|text| producer.enqueue(note(text)).results("told"));
        let (tickets, (doomed, frozen)) =
            (producer.enqueue_all(jobs).await.unwrap(), freezing_after(steps, &backend, thawed.clone()));
        let _first = start(&doomed, pool());
        if frozen.run_until_cancelled(sleep(secs(1))).await.is_some() {
            break;
        }
        let _second = start(&backend, pool());
        within_limit(try_join_all(tickets.iter().map(Ticket::wait))).await.unwrap();
        let calls_when_finished = calls.total();
        thawed.cancel();
        sleep(secs(30)).await;
        assert_eq!(calls.total(), calls_when_finished, "frozen after {steps} steps");
        let (mut events, mut results) =
            (producer.results("told").unwrap(), std::collections::BTreeSet::new());
        while let Ok(event) = tokio::time::timeout(secs(1), events.next()).await {
            let outcome = event.unwrap().ack().data.outcome;
            results.insert((outcome.key, outcome.result.unwrap().to_string()));
        }
        assert_eq!(results.len(), 3, "frozen after {steps} steps");
        freezes += 1;
    }
    assert!(freezes > 20, "only {freezes} steps were tried");
}

#[tokio::test(start_paused = true)]
async fn an_enqueue_that_crashes_at_any_step_can_be_repeated() {
    for steps in 1..=2 {
        let (backend, calls) = (Backend::memory(), Calls::default());
        let (doomed, blown) = blowing_after(steps, &backend);
        let enqueue = |backend| Producer::new(backend).enqueue(note("a")).key("k").into_future();
        assert!(blown.run_until_cancelled(enqueue(doomed)).await.is_none());
        let (ticket, _worker) = (enqueue(backend.clone()).await.unwrap(), start(&backend, shouting(&calls)));
        within_limit(ticket.wait()).await.unwrap();
        sleep(secs(30)).await;
        assert_eq!((calls.total(), messages_in(&backend, "main").await), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_killed_workers_jobs_run_again_within_fifteen_seconds() {
    let backend = Backend::memory();
    let killed =
        start(&backend, Pool::new(QUEUE).timeout(secs(999)).handle(|_: Note| std::future::pending()));
    let ticket = Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
    sleep(secs(60)).await;
    let _survivor = start(&backend, shouting(&Calls::default()));
    drop(killed);
    let start = Instant::now();
    assert_eq!(ticket.wait().await.unwrap().result.unwrap(), "A");
    assert!(start.elapsed() < secs(10), "{:?}", start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_job_that_always_kills_its_worker_is_dead_lettered_alone() {
    let backend = Backend::memory();
    let producer = Producer::new(backend.clone());
    let tickets = producer.enqueue_all((0..300).map(|number| producer.enqueue(note(number)))).await.unwrap();
    let supervisor = async {
        loop {
            let crashed = CancellationToken::new();
            let crash = crashed.clone();
            let pool = Pool::new(QUEUE).concurrency(64).handle(move |Note(text)| {
                let crash = crash.clone();
                async move {
                    if text == "5" {
                        sleep(millis(500)).await;
                        crash.cancel();
                    }
                    sleep(secs(1)).await;
                    Ok(text)
                }
            });
            let _worker = start(&backend, pool);
            crashed.cancelled().await;
        }
    };
    let outcomes = tokio::select! {
        outcomes = within_limit(try_join_all(tickets.iter().map(Ticket::wait))) => outcomes.unwrap(),
        () = supervisor => unreachable!(),
    };
    let dead: Vec<_> =
        outcomes.iter().enumerate().filter_map(|(number, outcome)| Some((number, outcome.cause?))).collect();
    assert_eq!(dead, [(5, Cause::Crashed)]);
}

on_both_backends! {
    async fn a_frozen_workers_late_result_is_refused(backend) {
        let ledger = Ledger::new(&backend, QUEUE, QueueSettings::default());
        let payload = backstop_job::canonical_json(&"a").unwrap();
        let job = backstop_job::Envelope::new(Header::new("note", 1, b"", ledger.now()), payload);
        let ending = |text| Ending::Done(backstop_job::Answer::new(ServedBy::Primary, backstop_job::canonical_json(&text).unwrap()), Vec::new());

        ledger.beat(&backstop_ledger::Presence { pool: 1, ..Default::default() }).await;
        let Claimed::Mine(frozen) = ledger.claim(&job.job, 1).await else { panic!("the key is free") };
        assert!(matches!(ledger.claim(&job.job, 2).await, Claimed::Elsewhere));
        eventually("the claim lapses", || async { matches!(ledger.claim(&job.job, 2).await, Claimed::Abandoned(_)) }).await;
        let Claimed::Abandoned(abandoned) = ledger.claim(&job.job, 2).await else { panic!("it has lapsed") };
        let Claimed::Mine(successor) = ledger.take_over(abandoned, &job.job, 2, false).await else { panic!("no one else took it") };

        assert!(matches!(ledger.record(&frozen, &job, ending("late")).await, Recorded::Overtaken));
        assert!(matches!(ledger.record(&successor, &job, ending("kept")).await, Recorded::Yes(_)));
        assert!(matches!(ledger.record(&frozen, &job, ending("later")).await, Recorded::Overtaken));
        assert_eq!(ledger.outcome(&job.job).await.unwrap().result.unwrap().get(), "\"kept\"");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quick_retry_is_not_made_once_a_later_copy_has_finished_the_job() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let ticket = Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
    let message = backend.broker.peek("notes:main").await.unwrap().unwrap();
    let mut later = backstop_job::Envelope::read_all(&message).unwrap().remove(0);
    later.job.step = 2;
    let seen = calls.clone();
    let _worker = start(
        &backend,
        Pool::new(QUEUE).handle(move |Note(text)| {
            seen.push(&text);
            std::future::ready(if seen.total() == 1 { Err(Failure::transient("once")) } else { Ok(text) })
        }),
    );
    sleep(millis(50)).await;
    backend.broker.publish("notes:retry", vec![later.to_message().into()]).await;
    sleep(secs(5)).await;
    assert_eq!((ticket.outcome().await.unwrap().state, calls.total()), (State::Done, 2));
}
