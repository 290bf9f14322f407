//! Delays, snoozes and deadlines.

use crate::support::*;
use backstop::*;
use futures::future::try_join_all;
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{Instant, sleep};

const DAY: Duration = secs(24 * 3600);

/// A pool that answers with the milliseconds from now to each job's start.
fn timing() -> Pool {
    let began = Instant::now();
    Pool::new(QUEUE).handle(move |_: Note| std::future::ready(Ok(began.elapsed().as_millis().to_string())))
}

async fn start_of(ticket: &Ticket<Note>) -> Duration {
    millis(ticket.wait().await.unwrap().result.unwrap().parse().unwrap())
}

async fn standing(ticket: &Ticket<Note>) -> (State, Option<Cause>) {
    let outcome = ticket.outcome().await.unwrap();
    (outcome.state, outcome.cause)
}

on_both_backends! {
    async fn a_short_delay_behind_a_long_one_starts_when_due_and_nothing_is_held_even_through_a_wipe(backend) {
        let (producer, pool) = (Producer::new(backend.clone()), timing());
        let long = producer.enqueue(note("long")).delay(90 * DAY).await.unwrap();
        let delays = [secs(3), millis(700), millis(30)];
        let tickets = producer.enqueue_all(delays.map(|delay| producer.enqueue(note("a")).delay(delay))).await.unwrap();
        assert_eq!(standing(&long).await, (State::Waiting, Some(Cause::Delayed)));
        wipe(&backend).await;
        let _worker = start(&backend, pool);
        for (ticket, delay) in tickets.iter().zip(delays) {
            assert!(start_of(ticket).await >= delay);
        }
        let admin = Admin::new(backend.clone());
        eventually("the long one is only parked", || async {
            let queue = admin.status().await.unwrap().queues.remove(0);
            (queue.waiting, queue.in_hand, queue.backlog, messages_in(&backend, "waiting").await) == (1, 0, 0, 1)
        }).await;
        assert_eq!(standing(&long).await, (State::Waiting, Some(Cause::Delayed)));
    }

    async fn a_stale_backlog_gets_fallbacks_or_expires_and_no_call(backend) {
        let (calls, producer) = (Calls::default(), Producer::new(backend.clone()));
        let own = |text| producer.enqueue(note(text)).expire_after(millis(100));
        let stale = producer.enqueue_all((0..300).map(|_| own("stale"))).await.unwrap();
        let (guessed, by_queue) = (own("easy").await.unwrap(), producer.enqueue(note("by queue")).await.unwrap());
        let fresh = producer.enqueue(note("fresh")).expire_after(DAY).await.unwrap();
        sleep(secs(2)).await;
        let chain = Fallback::new().simplified(|Note(text)| (text == "easy").then(|| "guess".into())).human();
        let pool = shouting(&calls).fallback(chain).configure(|queue| queue.expire_after = Some(secs(1)));
        let _worker = start(&backend, pool);
        for outcome in try_join_all(stale.iter().chain([&by_queue]).map(Ticket::wait)).await.unwrap() {
            assert_eq!((outcome.state, outcome.cause), (State::Dead, Some(Cause::Expired)));
        }
        let guess = guessed.wait_final().await.unwrap();
        assert_eq!((guess.served_by, guess.cause), (Some(ServedBy::Simplified), Some(Cause::Expired)));
        fresh.wait().await.unwrap();
        assert_eq!(calls.in_order(), ["fresh"]);
        let admin = Admin::new(backend.clone());
        assert!(!admin.status().await.unwrap().workers[0].braking);

        admin.change(&fleet::set(&["queues.notes.expire_after=1h"]), &operator()).await.unwrap();
        treat(&admin, Remedy::Replay, Filter::of([stale[0].id()])).await;
        stale[0].wait_until(|state| state == State::Done).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn delays_are_exact_and_do_not_wait_behind_a_backlog_or_lie_in_a_workers_hand() {
    let backend = Backend::memory();
    let (producer, mut random) = (Producer::new(backend.clone()), fastrand::Rng::with_seed(6));
    let _worker = start(&backend, timing());
    let delays = Vec::from_iter((0..10_000).map(|_| millis(random.u64(1..60_000))));
    let tickets = producer
        .enqueue_all(delays.iter().map(|delay| producer.enqueue(note("a")).delay(*delay)))
        .await
        .unwrap();
    let admin = Admin::new(backend.clone());
    for _ in 0..60 {
        sleep(secs(1)).await;
        assert!(admin.status().await.unwrap().queues[0].in_hand < 100);
    }
    for (ticket, delay) in tickets.iter().zip(delays) {
        assert!((delay..delay + millis(30)).contains(&start_of(ticket).await), "{delay:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_delayed_job_is_not_made_late_by_a_backlog() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    producer.enqueue_all((0..5000).map(|_| producer.enqueue(note("backlog")))).await.unwrap();
    let at = backend.store.now() + secs(10);
    producer.enqueue(note("timed")).run_at(at).await.unwrap();
    let _worker = start(&backend, plodding(&calls, millis(100)));
    sleep(millis(9990)).await;
    assert_eq!(calls.of("timed"), 0);
    sleep(millis(300)).await;
    assert_eq!(calls.of("timed"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_plain_clients_delayed_job_is_parked_by_a_worker_and_a_repeat_runs_once() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let (now, producer) = (backend.store.now().0, Producer::new(backend.clone()));
    let job = serde_json::json!({ "id": JobId::random(), "kind": "note", "queued_at": now, "run_at": now + 60_000 });
    let message = serde_json::json!({ "v": 1, "job": job, "payload": "plain" }).to_string();
    backend.broker.publish("notes:main", vec![message.into()]).await;
    let repeated = producer.enqueue(note("repeated")).key("k").delay(secs(60));
    assert!(!repeated.clone().await.unwrap().is_duplicate() && repeated.await.unwrap().is_duplicate());
    let _worker = start(&backend, shouting(&calls));
    sleep(secs(59)).await;
    let waiting = listed(&backend, Shelf::Waiting).await;
    assert_eq!(
        (calls.total(), Vec::from_iter(waiting.iter().map(|item| item.parked.cause))),
        (0, vec![Cause::Delayed; 2])
    );
    sleep(secs(60)).await;
    assert_eq!((calls.of("plain"), calls.of("repeated")), (1, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_is_delayed_while_redis_is_away_still_waits_for_its_time() {
    let servers = Servers::start();
    let (pool, nowhere) = (timing(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let cut_off =
        Producer::new(servers.backend_through(servers.amqp_port, nowhere.local_addr().unwrap().port(), ""));
    cut_off.enqueue(note("a")).key("k").tenant("acme").delay(secs(3)).await.unwrap();
    let _worker = start(&servers.backend(), pool);
    let ticket =
        Producer::new(servers.backend()).enqueue(note("a")).key("k").tenant("acme").ticket().unwrap();
    assert!(within_limit(start_of(&ticket)).await >= secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_snooze_spends_no_attempt_and_troubles_no_breaker_or_fallback() {
    let (backend, starts) = (Backend::memory(), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&starts);
    let pool =
        Pool::new(QUEUE).configure(|queue| queue.retry.attempts = 1).handle(move |task: Task<Note>| {
            seen.lock().unwrap().push(Instant::now());
            std::future::ready(if task.snoozes < 50 {
                Err(Failure::snooze(secs(7)))
            } else {
                Ok(format!("attempt {}", task.attempt))
            })
        });
    let _worker =
        start(&backend, pool.fallback(Fallback::new().simplified(|_: Note| Some("guess".into())).human()));
    let ticket = Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(standing(&ticket).await, (State::Waiting, Some(Cause::Snoozed)));
    assert_eq!(ticket.wait().await.unwrap().result.unwrap(), "attempt 1");
    let starts = starts.lock().unwrap();
    assert!(
        starts.len() == 51
            && starts.windows(2).all(|pair| (secs(7)..millis(7100)).contains(&(pair[1] - pair[0])))
    );
}

#[tokio::test(start_paused = true)]
async fn no_call_starts_past_a_deadline_however_the_job_was_held_up() {
    for (main, more, conduct) in [
        ("rate = '1/s'", "", fleet::answers_in(10)),
        ("rate = '1/s'", "batch = 2", fleet::answers_in(10)),
        ("", "concurrency = 1", fleet::answers_in(1000)),
        ("", "retry.delay = '1h'", fleet::fails()),
        ("", "", (millis(5), Some(Failure::snooze(DAY)))),
    ] {
        let fleet = fleet::Fleet::of(1, main, more).await;
        fleet.behave(move |_| conduct.clone());
        let (began, jobs) =
            (Instant::now(), fleet.notes("hard", 15).map(|job| job.expire_after(millis(3500))));
        let outcomes = fleet.run(jobs).await;
        let calls = fleet.take_calls();
        assert!(calls.last().unwrap().at < calls[0].at + millis(3500), "{main} {more}");
        let expired = outcomes.iter().filter(|outcome| outcome.cause == Some(Cause::Expired)).count();
        assert!(
            expired >= 7 && expired + fleet::count_by(&outcomes, ServedBy::Primary) == 15,
            "{main} {more}"
        );
        assert!(began.elapsed() < secs(20), "{main} {more}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_guess_whose_deadline_passes_before_its_recheck_stands() {
    let fleet = fleet::Fleet::of(1, "", "switches.level = 'local_model'").await;
    let ticket = fleet.enqueue(fleet.notes("easy", 1).map(|job| job.expire_after(secs(5)))).await.remove(0);
    assert!(!ticket.wait().await.unwrap().is_final());
    sleep(secs(10)).await;
    fleet.set(&["queues.notes.switches.level=primary"]).await;
    let outcome = within_limit(ticket.wait_final()).await.unwrap();
    assert_eq!(
        (outcome.result.as_deref(), outcome.cause, fleet.take_calls().len()),
        (Some("guess"), Some(Cause::Expired), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn times_that_make_no_sense_are_refused_by_name() {
    let backend = Backend::memory();
    let (job, now) = (Producer::new(backend.clone()).enqueue(note("a")), backend.store.now());
    for (job, words) in [
        (job.clone().delay(401 * DAY), "401 days; the limit is 400"),
        (job.clone().delay(Duration::MAX), "the limit is 400"),
        (job.clone().run_at(Timestamp::MAX), "the limit is 400"),
        (job.clone().delay(DAY).deadline(now + secs(60)), "is not after the start"),
    ] {
        assert!(job.await.unwrap_err().to_string().contains(words), "{words}");
    }
    assert_eq!(
        standing(&job.run_at(Timestamp(0)).expire_after(Duration::MAX).await.unwrap()).await,
        (State::Queued, None)
    );
    assert_eq!(Failure::snooze(401 * DAY).kind(), FailureKind::Invalid);
}
