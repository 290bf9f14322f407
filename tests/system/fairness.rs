//! Tenants and priorities: who starts next.

use crate::support::*;
use backstop::*;
use tokio::time::sleep;

/// Each note is its tenant's name, or "nobody".
async fn flood(
    producer: &Producer,
    tenant: Option<&str>,
    priority: Priority,
    count: usize,
) -> Vec<Ticket<Note>> {
    let job = |_| {
        tenant
            .into_iter()
            .fold(producer.enqueue(note(tenant.unwrap_or("nobody"))), Enqueue::tenant)
            .priority(priority)
    };
    producer.enqueue_all((0..count).map(job)).await.unwrap()
}

/// How many other jobs start between this one's enqueue and its own start.
async fn overtakers(calls: &Calls, job: Enqueue<Note>, text: &str) -> usize {
    let ticket = job.await.unwrap();
    let before = calls.total();
    ticket.wait().await.unwrap();
    calls.in_order().iter().rposition(|call| call == text).unwrap().saturating_sub(before)
}

async fn started(calls: &Calls, count: usize) {
    eventually("enough jobs have started", || async { calls.total() >= count }).await;
}

fn worker(backend: &Backend, settings: &str, pool: Pool) -> Running {
    start_worker(Worker::with_settings(backend.clone(), queue_settings(settings)).pool(pool))
}

on_both_backends! {
    async fn no_flood_holds_up_another_tenant_even_after_a_wipe(backend) {
        let (calls, producer) = (Calls::default(), Producer::new(backend.clone()));
        flood(&producer, Some("bulk"), Priority::Normal, 2000).await;
        flood(&producer, None, Priority::Normal, 2000).await;
        for _ in 0..300 {
            flood(&producer, Some("drip"), Priority::Normal, 1).await;
        }
        wipe(&backend).await;
        let _worker = start(&backend, plodding(&calls, millis(200)).concurrency(4));
        eventually("every flood has its share", || async { ["bulk", "nobody", "drip"].iter().all(|text| calls.of(text) > 10) }).await;

        let producer = Producer::new(backend.clone());
        let overtaken = overtakers(&calls, producer.enqueue(note("small")).tenant("small"), "small").await;
        assert!(overtaken < 40, "{overtaken}");
        // The store has forgotten whose the full lanes are.
        flood(&producer, Some("late"), Priority::Normal, 2000).await;
        eventually("a new flood has its share too", || async { calls.of("late") > 10 }).await;
        assert!(calls.of("drip") < 250 && calls.of("bulk") < 250);
    }

    async fn a_high_priority_job_goes_before_a_backlog(backend) {
        let (calls, producer) = (Calls::default(), Producer::new(backend.clone()));
        flood(&producer, None, Priority::Normal, 2000).await;
        let _worker = start(&backend, plodding(&calls, millis(500)).concurrency(4).configure(|queue| queue.prefetch = Some(200)));
        started(&calls, 12).await;
        let overtaken = overtakers(&calls, producer.enqueue(note("urgent")).priority(Priority::High), "urgent").await;
        assert!(overtaken < 20, "{overtaken}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tenant_alone_gets_the_whole_pool_and_two_share_it_by_weight() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    let _worker = worker(&backend, "tenants.gold.weight = 3", plodding(&calls, secs(1)));
    flood(&producer, Some("plain"), Priority::Normal, 5000).await;
    sleep(millis(9500)).await;
    assert_eq!(calls.total(), 160);
    flood(&producer, Some("gold"), Priority::Normal, 5000).await;
    sleep(secs(100)).await;
    assert_eq!((calls.of("gold"), calls.of("plain")), (1200, 560));
}

#[tokio::test(start_paused = true)]
async fn a_tenants_slow_jobs_do_not_take_over_the_pool() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    flood(&producer, Some("quick"), Priority::Normal, 5000).await;
    let _worker = start(&backend, plodding(&calls, secs(1)));
    started(&calls, 16).await;
    flood(&producer, Some("endless"), Priority::Normal, 100).await;
    sleep(secs(200)).await;
    assert_eq!(calls.of("endless"), 8);
}

#[tokio::test(start_paused = true)]
async fn many_middling_tenants_leave_a_lane_for_a_large_one() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    for tenant in 0..40 {
        flood(&producer, Some(&format!("middling {tenant}")), Priority::Normal, 50).await;
    }
    flood(&producer, Some("large"), Priority::Normal, 20_000).await;
    let last = flood(&producer, Some("last"), Priority::Normal, 50).await;
    let _worker = start(&backend, plodding(&calls, millis(100)));
    last[49].wait().await.unwrap();
    assert!((1..2000).contains(&calls.of("large")), "{}", calls.of("large"));
}

#[tokio::test(start_paused = true)]
async fn a_low_flood_holds_up_no_other_tenants_low_job_and_low_never_starves() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    for (tenant, priority) in [("high", Priority::High), ("normal", Priority::Normal), ("low", Priority::Low)]
    {
        flood(&producer, Some(tenant), priority, 3000).await;
    }
    let _worker = start(&backend, plodding(&calls, secs(1)).concurrency(10));
    sleep(millis(100_500)).await;
    let shares = ["high", "normal", "low"].map(|text| calls.of(text));
    assert!(
        shares[0] >= 890 && (85..=100).contains(&shares[1]) && (9..=20).contains(&shares[2]),
        "{shares:?}"
    );
    let other = producer.enqueue(note("other")).tenant("other").priority(Priority::Low);
    assert!(overtakers(&calls, other, "other").await <= 200);
}

#[tokio::test(start_paused = true)]
async fn a_dedicated_pool_is_its_tenants_alone_and_can_be_given_live() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    let _worker = start(&backend, plodding(&calls, secs(1)).concurrency(4));
    for tenant in 0..100 {
        flood(&producer, Some(&format!("endless {tenant}")), Priority::Normal, 1).await;
    }
    started(&calls, 4).await;
    let edit = fleet::set(&["queues.notes.tenants.large.dedicated=2"]);
    Admin::new(backend.clone()).change(&edit, &operator()).await.unwrap();
    sleep(secs(3)).await;
    flood(&producer, Some("large"), Priority::Normal, 1).await;
    sleep(secs(2)).await;
    assert_eq!(calls.of("large"), 1);
    flood(&producer, Some("large"), Priority::Normal, 500).await;
    sleep(millis(9500)).await;
    assert_eq!((calls.of("large"), calls.total()), (21, 25));
}

#[tokio::test(start_paused = true)]
async fn a_tenant_whose_backlog_has_gone_is_small_again_and_a_deleted_queue_leaves_no_lane() {
    let (backend, calls) = (Backend::memory(), Calls::default());
    let producer = Producer::new(backend.clone());
    let worker = start(&backend, shouting(&calls));
    flood(&producer, Some("acme"), Priority::Normal, 500).await;
    sleep(secs(1)).await;
    drop(worker);
    flood(&producer, Some("acme"), Priority::Normal, 1).await;
    sleep(secs(1)).await;
    assert_eq!((calls.total(), messages_in(&backend, "main.1").await), (500, 1));
    Admin::new(backend.clone()).delete_queue(QUEUE).await.unwrap();
    for lane in ["main", "main.1", "main.3"] {
        assert_eq!(backend.broker.depth(&format!("{QUEUE}:{lane}")).await, Ok(None));
    }
}
