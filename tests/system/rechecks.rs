//! After an outage the primary checks the guesses, and takes back what no reviewer has open.

use crate::support::{fleet::*, *};
use backstop::*;
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

async fn outcomes(tickets: &[Ticket<Note>]) -> Vec<Outcome<String>> {
    try_join_all(tickets.iter().map(Ticket::outcome)).await.unwrap()
}

async fn counts(fleet: &Fleet) -> [u64; 2] {
    let queue = fleet.status().await.queues.remove(0);
    [queue.rechecks, queue.review]
}

/// Guesses and review items, from an outage that is still going on.
async fn in_outage(fleet: &Fleet, guessed: usize, unanswered: usize) -> Vec<Ticket<Note>> {
    fleet.behave(|_| fails());
    let tickets = fleet.enqueue(fleet.notes("easy", guessed).chain(fleet.notes("hard", unanswered))).await;
    settled(&tickets).await;
    tickets
}

on_both_backends! {
    async fn with_no_new_work_and_a_wiped_store_every_job_ends_with_the_primarys_verdict(backend) {
        let fleet = Fleet::on(backend.clone(), 2, "breaker.cool_down = '1s'", "patience = '0s'\nparked_size = 2000").await;
        let tickets = in_outage(&fleet, 150, 30).await;
        eventually("all are parked in the broker", || async { messages_in(&backend, "recheck").await >= 145 }).await;
        backend.store.clear(QUEUE).await.unwrap();
        eventually("the guesses stand again", || async { count_by(&outcomes(&tickets).await, ServedBy::LocalModel) == 150 }).await;

        fleet.behave(|_| answers_in(10));
        let finals = try_join_all(tickets.iter().map(Ticket::wait_final)).await.unwrap();
        assert!(finals.iter().all(|outcome| outcome.revision == 2 && outcome.result.as_deref() == Some("main")));
        eventually("nothing is left", || async { counts(&fleet).await == [0, 0] }).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_guess_stands_while_it_is_checked_and_through_checks_that_fail() {
    let fleet = Fleet::of(1, "", "").await;
    let tickets = in_outage(&fleet, 1, 0).await;
    fleet.behave(|_| (secs(5), Some(Failure::transient("503"))));
    fleet.take_calls();
    for _ in 0..600 {
        assert_eq!(served(&outcomes(&tickets).await), "local_model 1");
        sleep(secs(1)).await;
    }
    let calls = fleet.take_calls().len();
    assert!((3..15).contains(&calls), "{calls} calls in ten minutes");
    fleet.behave(|_| (millis(5), Some(Failure::declined("cannot say"))));
    sleep(secs(400)).await;
    let item = listed(&fleet.backend, Shelf::Review).await.remove(0).parked;
    assert_eq!((item.cause, item.hint.unwrap().get()), (Cause::Declined, "\"guess\""));
}

#[tokio::test(start_paused = true)]
async fn what_is_open_or_escalated_is_not_taken_back_and_a_claim_expires() {
    let fleet = Fleet::of(1, "", "patience = '0s'\nswitches.level = 'human'").await;
    let tickets = fleet.enqueue(fleet.notes("hard", 4)).await;
    settled(&tickets).await;
    let reviewer = reviewer(&fleet.backend, "lee").await;
    reviewer.claim(tickets[0].id()).await.unwrap();
    reviewer.escalate(tickets[1].id(), "").await.unwrap();
    reviewer.decide(tickets[2].id(), &"mine", "").await.unwrap();
    fleet.set(&["queues.notes.switches.level=primary"]).await;
    sleep(secs(200)).await;
    assert_eq!(served(&outcomes(&tickets).await), "human 1, primary 1, review 2");
    sleep(secs(200)).await;
    assert_eq!(served(&outcomes(&tickets).await), "human 1, primary 2, review 1");
}

#[tokio::test(start_paused = true)]
async fn rechecks_keep_to_the_rate_and_do_not_hold_up_new_jobs() {
    let fleet = Fleet::of(2, "rate = '20/s'", "switches.level = 'simplified'").await;
    let guessed = fleet.enqueue(fleet.notes("easy", 600)).await;
    settled(&guessed).await;
    fleet.set(&["queues.notes.switches.level=primary"]).await;
    for _ in 0..40 {
        sleep(millis(300)).await;
        let began = Instant::now();
        assert_eq!(served(&fleet.run(fleet.notes("new", 1)).await), "primary 1");
        assert!(began.elapsed() < millis(500), "{:?}", began.elapsed());
    }
    assert!(counts(&fleet).await[0] > 0);

    // Under a backlog none is checked at all.
    let backlog = fleet.enqueue(fleet.notes("new", 400)).await;
    sleep(secs(2)).await;
    let before = counts(&fleet).await;
    sleep(secs(12)).await;
    assert_eq!(counts(&fleet).await, before);
    settled(&backlog).await;
    sleep(secs(30)).await;
    assert_eq!(
        (served(&outcomes(&guessed).await), busiest(&fleet.take_calls(), secs(1)) <= 20),
        ("primary 600".into(), true)
    );
}

#[tokio::test(start_paused = true)]
async fn with_the_switch_off_a_guess_stands_and_review_keeps_its_items() {
    let fleet = Fleet::of(1, "", "patience = '0s'\nswitches.recheck = false").await;
    let tickets = in_outage(&fleet, 2, 1).await;
    fleet.behave(|_| answers_in(10));
    sleep(secs(600)).await;
    assert_eq!(
        (served(&outcomes(&tickets).await), counts(&fleet).await),
        ("local_model 2, review 1".into(), [0, 1])
    );
}
