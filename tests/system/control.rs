//! Cancel, pause, resume and purge.

use crate::support::*;
use backstop::*;
use futures::future::try_join_all;
use tokio::time::sleep;

async fn state(ticket: &Ticket<Note>) -> State {
    ticket.outcome().await.unwrap().state
}

async fn is_idle(backend: &Backend) -> bool {
    !Admin::new(backend.clone()).status_of(&[QUEUE.into()]).await.unwrap().queues[0].has_work()
}

on_both_backends! {
    async fn a_job_that_is_cancelled_while_no_worker_runs_never_runs_even_after_a_wipe(backend) {
        let (calls, producer, admin) = (Calls::default(), Producer::new(backend.clone()), Admin::new(backend.clone()));
        let queued = producer.enqueue(note("queued")).await.unwrap();
        let waiting = producer.enqueue(note("waiting")).key("w").delay(secs(2)).await.unwrap();
        let keyed = producer.enqueue(note("keyed")).key("k").tenant("acme").await.unwrap();
        assert_eq!(queued.cancel().await.unwrap().state, State::Cancelled);
        let by_id = admin.cancel(&waiting.id().to_string(), None, None, &operator()).await.unwrap();
        let by_key = producer.lookup(QUEUE, Some("acme"), "k").unwrap().cancel().await.unwrap().unwrap();
        assert_eq!([by_id.outcome.state, by_key.outcome.state], [State::Cancelled; 2]);
        assert_eq!(admin.actions().await.unwrap()[0].what, format!("cancel job {}", waiting.id()));

        wipe(&backend).await;
        let _worker = start(&backend, shouting(&calls));
        for ticket in [&queued, &waiting, &keyed] {
            assert_eq!(ticket.wait().await.unwrap().state, State::Cancelled);
        }
        eventually("their copies are gone", || is_idle(&backend)).await;
        assert_eq!(calls.total(), 0);
    }

    async fn a_cancelled_jobs_key_is_accepted_again_and_only_the_last_job_runs(backend) {
        let (calls, producer) = (Calls::default(), Producer::new(backend.clone()));
        for text in ["first", "last", "third"] {
            producer.enqueue(note(text)).key("k").await.unwrap().cancel().await.unwrap();
        }
        let last = producer.enqueue(note("last")).key("k").await.unwrap();
        let _worker = start(&backend, shouting(&calls));
        assert_eq!(last.wait().await.unwrap().result.unwrap(), "LAST");
        assert_eq!(last.cancel().await.unwrap().state, State::Done);
        eventually("their copies are gone", || is_idle(&backend)).await;
        assert_eq!((calls.total(), listed(&backend, Shelf::Dead).await.len()), (1, 0));
    }

    async fn a_running_job_is_stopped_and_its_slot_and_permits_come_back(backend) {
        let (calls, producer) = (Calls::default(), Producer::new(backend.clone()));
        let settings = "[providers.main]\nconcurrency = 1\n[queues.notes]\nprovider = 'main'\nconcurrency = 1\nper_tenant.concurrency = 1";
        let pool = plodding(&calls, millis(1)).fallback(Fallback::new().cache(secs(9999)));
        let _worker = start_worker(Worker::with_settings(backend.clone(), Settings::parse(settings).unwrap()).pool(pool));
        let job = |text| producer.enqueue(note(text)).key(text).tenant("acme").results("told");
        job("endless").await.unwrap();
        eventually("it runs", || async { calls.total() == 1 }).await;
        let next = job("next").await.unwrap();
        assert_eq!(job("endless").ticket().unwrap().cancel().await.unwrap().state, State::Cancelled);
        assert_eq!(next.wait().await.unwrap().state, State::Done);
        let (mut results, mut kinds) = (producer.results("told").unwrap(), Vec::new());
        while kinds.len() < 2 {
            kinds.push(results.next().await.unwrap().ack().kind);
        }
        assert!(kinds.contains(&EventKind::Cancelled) && kinds.contains(&EventKind::Done));
        eventually("its delivery is acked", || is_idle(&backend)).await;
    }

    async fn a_paused_queue_starts_nothing_through_a_wipe_and_a_restart_and_stays_ready(backend) {
        let (calls, producer, admin) = (Calls::default(), Producer::new(backend.clone()), Admin::new(backend.clone()));
        let worker = start(&backend, plodding(&calls, secs(1)).concurrency(2));
        let tickets = producer.enqueue_all((0..40).map(|number| producer.enqueue(note(number)))).await.unwrap();
        eventually("two run", || async { calls.total() >= 2 }).await;
        admin.pause(QUEUE, &operator()).await.unwrap();
        eventually("it holds nothing", || async {
            let queue = admin.status().await.unwrap().queues.remove(0);
            queue.paused && queue.in_hand == 0 && queue.backlog as usize + calls.total() == 40
        }).await;
        let before = calls.total();
        drop(worker);
        wipe(&backend).await;
        let worker = Worker::new(backend.clone()).pool(shouting(&calls));
        let (health, _worker) = (worker.health(), start_worker(worker));
        eventually("it is ready", || async { health.readiness().passes }).await;
        sleep(secs(2)).await;
        assert!(calls.total() == before && before < 20);
        admin.resume(QUEUE, &operator()).await.unwrap();
        tickets[39].wait().await.unwrap();
        eventually("all have run once", || async { calls.total() == 40 }).await;
    }

    async fn a_purge_cancels_what_is_queued_in_hand_or_waiting_and_nothing_else(backend) {
        let (calls, admin) = (Calls::default(), Admin::new(backend.clone()));
        let producer = Producer::with_settings(backend.clone(), queue_settings("pack = 5"));
        let pool = || plodding(&calls, millis(1)).concurrency(1).configure(|queue| queue.prefetch = Some(4));
        let worker = start(&backend, pool());
        let running = producer.enqueue(note("endless")).tenant("acme").await.unwrap();
        eventually("it runs", || async { calls.total() == 1 }).await;
        let jobs = |tenant: &'static str| {
            let job = |number: u64| producer.enqueue(note(tenant)).tenant(tenant).delay(secs(number % 2 * 9999));
            producer.enqueue_all(Vec::from_iter((0..200).map(job)))
        };
        let (purged, spared) = (jobs("acme").await.unwrap(), jobs("other").await.unwrap());

        assert_eq!(admin.purge(QUEUE, Some("acme"), &operator()).await, Ok(200));
        assert!(try_join_all(purged.iter().map(Ticket::outcome)).await.unwrap().iter().all(|outcome| outcome.state == State::Cancelled));
        assert_eq!([state(&running).await, state(&spared[0]).await, state(&spared[1]).await], [State::Running, State::Queued, State::Waiting]);
        assert_eq!(admin.purge(QUEUE, None, &operator()).await, Ok(200));
        assert_eq!(admin.actions().await.unwrap()[0].done, 200);
        let later = producer.enqueue(note("later")).tenant("acme").await.unwrap();
        running.cancel().await.unwrap();
        later.wait().await.unwrap();
        eventually("nothing is left", || is_idle(&backend)).await;

        drop(worker);
        wipe(&backend).await;
        assert!(is_idle(&backend).await);
        assert_eq!(calls.in_order(), ["endless", "later"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_outlasts_its_record_and_is_forgotten_once_the_lanes_have_passed_it() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let ticket = Producer::new(backend.clone()).enqueue(note("a")).await.unwrap();
    ticket.cancel().await.unwrap();
    sleep(secs(30 * 24 * 3600)).await;
    assert_eq!(state(&ticket).await, State::Unknown);
    let admin = Admin::new(backend.clone());
    admin.pause(QUEUE, &operator()).await.unwrap();
    let _worker = start(&backend, shouting(&calls));
    sleep(secs(700)).await;
    assert_eq!(messages_in(&backend, "cancels").await, 1);
    admin.resume(QUEUE, &operator()).await.unwrap();
    sleep(secs(700)).await;
    assert_eq!(
        (calls.total(), state(&ticket).await, messages_in(&backend, "cancels").await),
        (0, State::Cancelled, 0)
    );
    assert_eq!(backend.store.pile_page(QUEUE, "cancels", 0).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_ticket_cancels_a_job_that_the_store_has_lost_and_a_review_item_leaves_review() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    let lost = producer.enqueue(note("lost")).await.unwrap();
    wipe(&backend).await;
    assert!(producer.lookup(QUEUE, None, lost.key()).unwrap().cancel().await.unwrap().is_none());
    assert_eq!(lost.cancel().await.unwrap().state, State::Cancelled);
    let _worker = start(&backend, shouting(&calls));
    for (text, parked, after) in
        [("decline", State::Review, State::Cancelled), ("invalid", State::Dead, State::Dead)]
    {
        let ticket = producer.enqueue(note(text)).await.unwrap();
        ticket.wait_until(|state| state == parked).await.unwrap();
        assert_eq!(ticket.cancel().await.unwrap().state, after);
    }
    assert_eq!((calls.of("lost"), listed(&backend, Shelf::Review).await.len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_batch_goes_on_for_the_others_and_can_see_which_job_is_cancelled() {
    let backend = Backend::memory();
    let pool = Pool::new(QUEUE).handle_batch(async |tasks: Vec<Task<Note>>| {
        sleep(secs(5)).await;
        let cancelled =
            String::from_iter(tasks.iter().filter(|task| task.is_cancelled()).map(|task| &*task.job.0));
        Ok(vec![Ok(cancelled); tasks.len()])
    });
    let (_worker, producer) = (start(&backend, pool), Producer::new(backend.clone()));
    let tickets = producer.enqueue_all(["a", "b"].map(|text| producer.enqueue(note(text)))).await.unwrap();
    sleep(secs(1)).await;
    tickets[0].cancel().await.unwrap();
    assert_eq!(tickets[1].wait().await.unwrap().result.unwrap(), "a");
    assert_eq!(state(&tickets[0]).await, State::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_is_repeated_leaves_alone_a_later_job_under_the_key() {
    let backend = Backend::memory();
    let (producer, admin) = (Producer::new(backend.clone()), Admin::new(backend));
    let first = producer.enqueue(note("a")).key("k").findable().await.unwrap();
    first.cancel().await.unwrap();
    let later = producer.enqueue(note("a")).key("k").await.unwrap();
    first.cancel().await.unwrap();
    assert!(producer.find(QUEUE, None, first.id()).await.unwrap().unwrap().cancel().await.unwrap().is_none());
    let error = admin.cancel(&first.id().to_string(), None, None, &operator()).await.unwrap_err();
    assert!(error.to_string().contains("a later job has its key"));
    assert_eq!(state(&later).await, State::Queued);
}
