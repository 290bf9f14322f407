//! Jobs that a handler asks for.

use crate::support::{fuse::blowing_after, *};
use backstop::*;
use serde::{Deserialize, Serialize};
use std::future::ready;
use tokio::time::sleep;

#[derive(Serialize, Deserialize)]
struct Second(String);

impl Job for Second {
    const KIND: &str = "second";
    type Output = ();
}

/// Each call asks for two follow-ups that name it, and then answers as its note says.
fn first_step(calls: &Calls) -> Pool {
    let calls = calls.clone();
    Pool::new(QUEUE).handle(move |task: Task<Note>| {
        let text = &task.job.0;
        calls.push(text);
        let call = format!("{text} {}", calls.of(text));
        task.follow_up(Second(call.clone()));
        task.follow_up_with(Second(format!("{call} later")), |job| job.delay(secs(2)));
        ready(match (text.as_str(), task.attempt) {
            ("flaky", 1) | ("down", _) => Err(Failure::transient("503")),
            ("invalid", _) => Err(Failure::invalid("no")),
            _ => Ok(call),
        })
    })
}

fn second_step(calls: &Calls) -> Pool {
    let calls = calls.clone();
    Pool::new("second").handle(move |task: Task<Second>| {
        calls.push(
            &Vec::from_iter([task.tenant, task.subject, Some(task.job.0)].into_iter().flatten()).join(" "),
        );
        ready(Ok(()))
    })
}

fn sorted(calls: &Calls) -> Vec<String> {
    let mut calls = calls.in_order();
    calls.sort();
    calls
}

on_both_backends! {
    async fn only_the_call_whose_result_is_recorded_has_its_follow_ups_sent(backend) {
        let (firsts, seconds, producer) = (Calls::default(), Calls::default(), Producer::new(backend.clone()));
        let chain = Fallback::new().simplified(|_: Note| Some("guess".into()));
        let pool = first_step(&firsts).fallback(chain).configure(|queue| queue.switches.recheck = false);
        let _worker = start_worker(Worker::new(backend.clone()).pool(pool).pool(second_step(&seconds)));
        for text in ["flaky", "down", "invalid"] {
            producer.enqueue(note(text)).tenant("acme").subject("ann").await.unwrap().wait().await.unwrap();
        }
        eventually("both have run", || async { seconds.total() == 2 }).await;
        sleep(secs(3)).await;
        assert_eq!(sorted(&seconds), ["acme ann flaky 2", "acme ann flaky 2 later"]);
        let (rows, _) = backend.store.scan(QUEUE, 0).await.unwrap();
        assert!(!rows.is_empty() && rows.iter().all(|(_, row)| !String::from_utf8_lossy(&row.value).contains("later")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_at_any_step_sends_the_recorded_results_follow_ups_once() {
    let mut crashes = 0;
    for steps in 1.. {
        let (backend, firsts, seconds) = (Backend::memory(), Calls::default(), Calls::default());
        let _second = start(&backend, second_step(&seconds));
        let ticket =
            Producer::new(backend.clone()).enqueue(note("a")).tenant("t").subject("s").await.unwrap();
        let (doomed, blown) = blowing_after(steps, &backend);
        let worker = start(&doomed, first_step(&firsts));
        let has_crashed = blown.run_until_cancelled(sleep(millis(200))).await.is_none();
        drop(worker);
        sleep(secs(5)).await;
        let _survivor = start(&backend, first_step(&firsts));
        let result = within_limit(ticket.wait()).await.unwrap().result.unwrap();
        sleep(secs(20)).await;
        assert_eq!(
            sorted(&seconds),
            [format!("t s {result}"), format!("t s {result} later")],
            "after {steps} steps"
        );
        if !has_crashed {
            break;
        }
        crashes += 1;
    }
    assert!(crashes > 10, "only {crashes} steps were tried");
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_runs_again_after_a_wipe_sends_the_same_follow_ups() {
    let (backend, firsts, seconds) = (Backend::memory(), Calls::default(), Calls::default());
    Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
    let message = backend.broker.peek("notes:main").await.unwrap().unwrap();
    let _worker =
        start_worker(Worker::new(backend.clone()).pool(first_step(&firsts)).pool(second_step(&seconds)));
    sleep(secs(5)).await;
    wipe(&backend).await;
    backend.broker.publish("notes:main", vec![message]).await;
    sleep(secs(5)).await;
    assert_eq!((firsts.total(), sorted(&seconds)), (2, vec!["a 1".into(), "a 1 later".into()]));
}

#[tokio::test(start_paused = true)]
async fn neither_the_cache_nor_a_shared_call_skips_follow_ups_and_a_shadow_sends_none() {
    let (backend, firsts, seconds) = (Backend::memory(), Calls::default(), Calls::default());
    let pool = first_step(&firsts).provider("main").fallback(Fallback::new().cache(secs(9999)));
    let pool = pool.configure(|queue| queue.shadow = Shadow { provider: Some("trial".into()), share: 1.0 });
    let _worker = start_worker(Worker::new(backend.clone()).pool(pool).pool(second_step(&seconds)));
    let producer = Producer::new(backend.clone());
    for _ in 0..2 {
        producer.enqueue_all((0..3).map(|_| producer.enqueue(note("same")))).await.unwrap();
        sleep(secs(5)).await;
    }
    assert_eq!((firsts.total(), seconds.total()), (12, 12));
}

#[tokio::test(start_paused = true)]
async fn each_job_of_a_batch_has_its_own_and_one_that_is_refused_makes_its_parent_dead() {
    let (backend, seconds) = (Backend::memory(), Calls::default());
    let pool = Pool::new(QUEUE).handle_batch(async |tasks: Vec<Task<Note>>| {
        let answer = |task: Task<Note>| {
            match task.job.0.as_str() {
                "large" => task.follow_up(Second("x".repeat(200_000))),
                "many" => (0..10_001).for_each(|_| task.follow_up(Second(String::new()))),
                text => task.follow_up(Second(text.into())),
            }
            if task.job.0 == "invalid" { Err(Failure::invalid("no")) } else { Ok(String::new()) }
        };
        Ok(tasks.into_iter().map(answer).collect())
    });
    let _worker = start_worker(Worker::new(backend.clone()).pool(pool).pool(second_step(&seconds)));
    let producer = Producer::new(backend.clone());
    let tickets = producer
        .enqueue_all(["large", "many", "invalid", "fine"].map(|text| producer.enqueue(note(text))))
        .await
        .unwrap();
    for (ticket, words) in
        tickets.iter().zip(["a follow-up is refused: payload is 196 KiB", "10,000 follow-ups"])
    {
        assert!(ticket.wait().await.unwrap().reason.unwrap().contains(words));
    }
    sleep(secs(5)).await;
    assert_eq!(seconds.in_order(), ["fine"]);
}
