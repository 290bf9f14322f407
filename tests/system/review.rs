//! Level 4, with a job type that is not moderation.

use crate::support::{fleet::*, *};
use backstop::*;
use futures::{TryStreamExt, future::join_all};
use tokio::time::sleep;

struct Office {
    backend: Backend,
    producer: Producer,
    admin: Admin,
    worker: Option<Running>,
}

impl Office {
    fn new(backend: Backend) -> Self {
        let chain = Fallback::new().hint(|Note(text)| Some(text.len())).cache(secs(600));
        let pool = shouting(&Calls::default()).fallback(chain);
        let worker = Some(start(&backend, pool.configure(|queue| queue.review.overdue = secs(1000))));
        Self { producer: Producer::new(backend.clone()), admin: Admin::new(backend.clone()), backend, worker }
    }

    fn job(&self, text: &str) -> Enqueue<Note> {
        self.producer.enqueue(note(format!("decline {text}")))
    }

    async fn park(&self, job: Enqueue<Note>) -> Ticket<Note> {
        let ticket = job.await.unwrap();
        ticket.wait_until(|state| state == State::Review).await.unwrap();
        sleep(millis(5)).await;
        ticket
    }

    async fn reviewer(&self, name: &str) -> Reviewer {
        reviewer(&self.backend, name).await
    }
}

async fn next(reviewer: &Reviewer, filter: &Filter) -> Option<String> {
    Some(reviewer.next(filter).await.unwrap()?.parked.job.key)
}

async fn shown(ticket: &Ticket<Note>) -> String {
    let Outcome { state, served_by, result, revision, .. } = ticket.outcome().await.unwrap();
    served_by.zip(result).map_or(state.to_string(), |(by, result)| format!("{by} {result} {revision}"))
}

on_both_backends! {
    async fn items_come_by_priority_then_age_and_each_to_one_reviewer(backend) {
        let (office, all) = (Office::new(backend), Filter::default());
        for (key, priority) in [("low", Priority::Low), ("older", Priority::Normal), ("newer", Priority::Normal), ("high", Priority::High)] {
            office.park(office.job(key).key(key).priority(priority).tenant(key)).await;
        }
        let items = listed(&office.backend, Shelf::Review).await;
        assert_eq!(Vec::from_iter(items.iter().map(|item| &item.parked.job.key)), ["high", "older", "newer", "low"]);
        let first = &items[0].parked;
        assert_eq!((first.cause, &*first.reason, first.hint.as_ref().unwrap().get()), (Cause::Declined, "cannot say", "12"));

        let (ann, lee) = (office.reviewer("ann").await, office.reviewer("lee").await);
        let (hers, his) = tokio::join!(next(&ann, &all), next(&lee, &all));
        assert!(hers != his && [&hers, &his].iter().all(|key| matches!(key.as_deref(), Some("high" | "older"))));
        let theirs = items.iter().find(|item| Some(&item.parked.job.key) == hers.as_ref()).unwrap().parked.job.id;
        assert!(lee.decide(theirs, &"x", "").await.unwrap_err().to_string().contains("claimed by ann"));
        ann.skip(theirs).await.unwrap();
        assert_eq!(next(&ann, &all).await.unwrap(), "newer");
        assert_eq!(next(&office.reviewer("sam").await, &all).await, hers);
        assert_eq!(next(&ann, &Filter { tenant: Some("low".into()), ..Filter::default() }).await.unwrap(), "low");
    }

    async fn of_many_decisions_at_once_exactly_one_counts(backend) {
        let office = Office::new(backend);
        let ticket = office.park(office.job("a")).await;
        let reviewers = join_all(["ann", "ann", "lee", "sam"].map(|name| office.reviewer(name))).await;
        let decisions = join_all(reviewers.iter().zip(["0", "1", "2", "3"]).map(async |(one, answer)| one.decide(ticket.id(), &answer, "").await)).await;
        let winners = Vec::from_iter((0..4).filter(|index| decisions[*index].is_ok()));
        assert_eq!((winners.len(), shown(&ticket).await), (1, format!("human {} 3", winners[0])));
        assert!(listed(&office.backend, Shelf::Review).await.is_empty());
    }

    async fn a_decision_settles_its_tenants_same_content_and_an_undo_brings_all_back(backend) {
        let mut office = Office::new(backend);
        let tickets = [
            office.park(office.job("secret").tenant("acme")).await,
            office.park(office.job("secret").tenant("acme")).await,
            office.park(office.job("secret").tenant("other")).await,
            office.park(office.job("else").tenant("acme")).await,
        ];
        office.worker.take();
        let (ann, all_shown) = (office.reviewer("ann").await, async || join_all(tickets.iter().map(shown)).await);
        assert!(ann.decide(tickets[0].id(), &7, "").await.unwrap_err().to_string().contains("want string"));
        assert_eq!(ann.decide(tickets[0].id(), &"secret", "it is fine").await, Ok(1));
        assert_eq!(all_shown().await, ["human secret 3", "human secret 3", "review", "review"]);

        assert!(office.admin.undo(&[QUEUE.into()], "lee", None, "").await.is_err());
        assert_eq!(office.admin.undo(&[QUEUE.into()], "ann", None, "a slip").await.unwrap().len(), 2);
        assert_eq!(all_shown().await, ["review"; 4]);
        let record: Vec<_> = office.admin.decisions(QUEUE).try_collect().await.unwrap();
        let acts = Vec::from_iter(record.iter().map(|line| format!("{} {} {}", line.by, line.act, line.reason)));
        assert_eq!(acts, ["ann decided it is fine", "ann settled it is fine", "ann undone a slip", "ann undone a slip"]);
        assert!(!serde_json::to_string(&record).unwrap().contains("secret"));

        office.backend.store.clear(QUEUE).await.unwrap();
        assert_eq!(office.reviewer("lee").await.decide(tickets[1].id(), &"no", "").await, Ok(1));
        assert_eq!(all_shown().await, ["human no 4", "human no 4", "review", "review"]);
    }

    async fn an_escalated_item_is_offered_only_to_those_who_ask_even_after_a_wipe(backend) {
        let office = Office::new(backend);
        let (ticket, ann) = (office.park(office.job("a").key("a")).await, office.reviewer("ann").await);
        ann.escalate(ticket.id(), "a legal matter").await.unwrap();
        office.backend.store.clear(QUEUE).await.unwrap();
        let lee = office.reviewer("lee").await;
        assert_eq!(next(&lee, &Filter::default()).await, None);
        let item = lee.next(&Filter { cause: Some(Cause::Escalated), ..Filter::default() }).await.unwrap().unwrap();
        assert_eq!(item.parked.reason, "escalated by ann: a legal matter; it was declined: cannot say");
        lee.decide(ticket.id(), &"no", "").await.unwrap();
        assert_eq!(shown(&ticket).await, "human no 3");
    }

    async fn each_appeal_supersedes_the_verdict_before_it_even_after_a_wipe(backend) {
        let office = Office::new(backend);
        let job = office.producer.enqueue(note("a")).key("k");
        let (first, ann) = (job.clone().await.unwrap(), office.reviewer("ann").await);
        let mut revisions = vec![first.wait().await.unwrap().revision];
        for is_wiped in [false, false, true] {
            if is_wiped {
                sleep(secs(3)).await;
                eventually("the decided are swept", || async { office.backend.store.tally(QUEUE, Shelf::Review).await.unwrap().retired == 0 }).await;
                office.backend.store.clear(QUEUE).await.unwrap();
            }
            let appeal = job.clone().appeal("unfair").await.unwrap();
            assert_eq!(appeal.wait_until(|state| state == State::Review).await.unwrap().cause, Some(Cause::Appeal));
            assert!(job.clone().appeal("again").await.unwrap().is_duplicate() && job.clone().again().await.unwrap().is_duplicate());
            ann.decide(appeal.id(), &revisions.len().to_string(), "").await.unwrap();
            let outcome = first.outcome().await.unwrap();
            assert_eq!(outcome.result, Some(revisions.len().to_string()));
            revisions.push(outcome.revision);
        }
        assert!(revisions.is_sorted_by(|earlier, later| earlier < later), "{revisions:?}");
        let other = office.producer.enqueue(note("b")).key("k").appeal("unfair");
        assert!(matches!(other.await, Err(Error::Conflict { .. })));
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_and_the_time_to_undo_end_and_an_overdue_item_alerts() {
    let office = Office::new(Backend::memory());
    let (decided, left) =
        (office.park(office.job("a")).await, office.park(office.job("b").priority(Priority::Low)).await);
    let (ann, lee) = (office.reviewer("ann").await, office.reviewer("lee").await);
    ann.claim(decided.id()).await.unwrap();
    sleep(secs(299)).await;
    assert!(lee.claim(decided.id()).await.is_err());
    sleep(secs(2)).await;
    lee.decide(decided.id(), &"fine", "").await.unwrap();
    sleep(secs(605)).await;
    assert_eq!(
        office.backend.store.pile_page(QUEUE, "decided", 0).await,
        Ok(Vec::new()),
        "its payload is gone"
    );
    assert!(lee.undo(decided.id(), "").await.unwrap_err().to_string().contains("appealed"));

    let alerts =
        async || Vec::from_iter(office.admin.status().await.unwrap().alerts.iter().map(|alert| alert.name));
    office.park(office.job("c").priority(Priority::High)).await;
    assert_eq!(alerts().await, [""; 0]);
    sleep(secs(100)).await;
    assert_eq!(alerts().await, ["review_overdue"]);
    lee.decide(left.id(), &"fine", "").await.unwrap();
    assert_eq!(alerts().await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_decision_leaves_the_same_content_to_a_reviewer_who_has_it_open() {
    let office = Office::new(Backend::memory());
    let (hers, his) = (office.park(office.job("a")).await, office.park(office.job("a")).await);
    let (ann, lee) = (office.reviewer("ann").await, office.reviewer("lee").await);
    lee.claim(his.id()).await.unwrap();
    assert_eq!(
        [ann.decide(hers.id(), &"yes", "").await, lee.decide(his.id(), &"no", "").await],
        [Ok(0), Ok(0)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_decision_also_settles_the_same_content_where_it_waits_or_was_guessed() {
    let fleet = Fleet::of(1, "", "switches.level = 'simplified'\npatience = '1h'").await;
    for text in ["easy", "hard"] {
        let twin = fleet.producer.enqueue(note(text)).await.unwrap();
        twin.wait_until(|state| matches!(state, State::Waiting | State::Done)).await.unwrap();
        let appeal = fleet.producer.enqueue(note(text)).appeal("look at it").await.unwrap();
        appeal.wait_until(|state| state == State::Review).await.unwrap();
        assert_eq!(reviewer(&fleet.backend, "ann").await.decide(appeal.id(), &"mine", "").await, Ok(1));
        assert_eq!(shown(&twin).await, "human mine 3");
    }
}
