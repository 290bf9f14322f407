//! Each kind of trouble, in memory on a paused clock.

use super::*;
use crate::support::fleet::*;
use backstop::{Error, Failure, JobId, ServedBy};
use backstop_ledger::ErrorKind;

/// Enqueues this many a second, for this many seconds.
async fn trickle(fleet: &Fleet, word: &str, per_s: usize, seconds: u64) {
    for _ in 0..seconds {
        tokio::join!(fleet.enqueue(fleet.notes(word, per_s)), sleep(secs(1)));
    }
}

async fn watched(fleet: &Fleet) -> (Inbox, Replica) {
    let inbox = Inbox::default();
    let replica = inbox.watch(&fleet.admin);
    sleep(secs(3)).await;
    (inbox, replica)
}

#[tokio::test(start_paused = true)]
async fn a_healthy_fleet_is_charted_and_raises_nothing() {
    let fleet = Fleet::of(2, "", "").await;
    let (inbox, replica) = watched(&fleet).await;
    trickle(&fleet, "job", 10, 70).await;
    sleep(secs(5)).await;
    assert_eq!(inbox.names(), [""; 0]);

    let traffic = replica.watchman.traffic(Some(QUEUE), secs(300));
    let sum = |of: fn(&backstop_alerting::Point) -> f64| traffic.points.iter().map(of).sum::<f64>().round();
    let served = sum(|point| point.served.get(&ServedBy::Primary).copied().unwrap_or_default());
    assert_eq!([served, sum(|point| point.done_per_s), sum(|point| point.calls_per_s)], [700.0; 3]);
    assert!((sum(|point| point.arrived_per_s) - 700.0).abs() <= 10.0);
    let middle = &traffic.points[30];
    assert_eq!((traffic.step_s, middle.done_per_s, middle.p50_ms.map(f64::round)), (1, 10.0, Some(10.0)));
    assert_eq!(replica.watchman.traffic(None, secs(900)).points[10].done_per_s, 10.0);
    let sighting = replica.watchman.latest();
    assert!(sighting.rabbitmq && sighting.redis && sighting.status.unwrap().workers.len() == 2);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_told_step_by_step_with_no_users_words_and_then_its_end() {
    let fleet = Fleet::of(1, "", "alerts.fallback_for = '70s'\nswitches.recheck = false").await;
    let (inbox, replica) = watched(&fleet).await;
    trickle(&fleet, "easy", 2, 15).await;
    fleet.behave(|_| (millis(5), Some(Failure::transient("cannot take my secret diary"))));
    trickle(&fleet, "easy", 2, 50).await;
    assert_eq!(inbox.names(), ["breaker_changed", "error_rate", "new_error"]);
    let shown = replica.watchman.alerts().firing.into_iter().find(|alert| alert.name == "new_error");
    let message = shown.unwrap().message;
    let job = message.split(' ').find(|word| word.parse::<JobId>().is_ok()).unwrap();
    let timeline = fleet.admin.timeline(job, None, None).await.unwrap();
    assert!(!message.contains("diary") && format!("{:?}", timeline.events).contains("diary"));
    assert!(!format!("{:?}", inbox.0.lock().unwrap()).contains("diary"));
    let points = replica.watchman.traffic(None, secs(120)).points;
    assert!(points.iter().any(|point| point.errors.contains_key(&ErrorKind::Transient)));

    // The calls stop, which is no sign that they would succeed.
    trickle(&fleet, "easy", 2, 100).await;
    assert_eq!(["breaker_open", "fallback_share", "error_rate"].map(|name| inbox.story(name)), ["firing"; 3]);
    assert!(fleet.alerts().await.contains(&"error_rate"));

    fleet.behave(|_| answers_in(10));
    trickle(&fleet, "easy", 1, 260).await;
    for name in ["breaker_open", "fallback_share", "error_rate", "new_error"] {
        assert_eq!(inbox.story(name), "firing resolved", "{name}");
    }
    assert!(inbox.of("breaker_changed").last().unwrap().message.contains("has closed"));
    assert_eq!(replica.firing(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn workers_that_die_resolve_nothing() {
    let mut fleet = Fleet::of(1, "", "alerts.breaker_open = '1s'").await;
    let (inbox, _replica) = watched(&fleet).await;
    fleet.set(&["providers.main.breaker.force=open"]).await;
    inbox.hears("breaker_open", "firing").await;
    fleet.workers.clear();
    fleet.enqueue(fleet.notes("job", 1)).await;
    sleep(secs(120)).await;
    assert_eq!(["breaker_open", "no_worker", "oldest_job"].map(|name| inbox.story(name)), ["firing"; 3]);
}

#[tokio::test(start_paused = true)]
async fn lag_comes_with_the_workers_that_would_keep_up_and_the_time_to_drain() {
    let limits = "alerts = { backlog = 100, slow_calls = '400ms' }";
    let mut fleet = Fleet::of(1, "", &format!("concurrency = 2\n{limits}")).await;
    let (inbox, _replica) = watched(&fleet).await;
    // One worker does four a second.
    fleet.behave(|_| answers_in(500));
    trickle(&fleet, "job", 10, 60).await;
    assert_eq!(inbox.names(), ["backlog", "pool_blocked", "slow_calls"]);
    let told = &inbox.of("backlog")[0].message;
    assert!(told.contains("not draining; workers: 1, needed: 3"), "{told}");
    let queue = fleet.status().await.queues.remove(0);
    assert_eq!((queue.drain_s, queue.workers_needed), (None, Some(3)));

    fleet.add_worker();
    sleep(secs(32)).await;
    let (foretold, began) = (fleet.status().await.queues[0].drain_s.unwrap(), fleet.elapsed());
    eventually("it drains", || async { fleet.status().await.queues[0].backlog == 0 }).await;
    let took = (fleet.elapsed() - began).as_secs_f64();
    assert!(took > 5.0 && (foretold - took).abs() <= 3.0, "{foretold} {took}");
    sleep(secs(80)).await;
    assert_eq!(
        ["backlog", "pool_blocked", "slow_calls"].map(|name| inbox.story(name)),
        ["firing resolved"; 3]
    );
}

#[tokio::test(start_paused = true)]
async fn dead_letters_alert_each_time_there_are_new_ones_and_a_known_error_does_not() {
    let (backend, inbox) = (Backend::memory(), Inbox::default());
    let (admin, _worker) = (Admin::new(backend.clone()), start(&backend, shouting(&Calls::default())));
    let replica = inbox.watch(&admin);
    sleep(secs(3)).await;
    enqueue(&backend, ["invalid 1"]).await;
    sleep(secs(320)).await;
    assert_eq!(["dead_letters", "new_error"].map(|name| inbox.story(name)), ["firing resolved"; 2]);

    drop(replica);
    let _replica = inbox.watch(&admin);
    sleep(secs(10)).await;
    enqueue(&backend, ["invalid 2"]).await;
    sleep(secs(10)).await;
    assert_eq!(inbox.story("dead_letters"), "firing resolved firing");
    assert!(inbox.of("dead_letters")[2].message.ends_with("in the dead letters: 2"));
    assert_eq!(inbox.story("new_error"), "firing resolved");
}

#[tokio::test(start_paused = true)]
async fn thresholds_change_live_for_one_queue() {
    let fleet = Fleet::of(0, "", "[queues.other]").await;
    let (inbox, _replica) = watched(&fleet).await;
    fleet.enqueue(fleet.notes("job", 1001)).await;
    fleet.set(&["queues.other.alerts.critical=true"]).await;
    sleep(secs(10)).await;
    assert_eq!(inbox.names(), ["no_worker"]);

    fleet.set(&["queues.notes.alerts.critical=true", "queues.notes.alerts.off=['no_worker']"]).await;
    inbox.hears("no_worker", "firing resolved").await;
    assert!(inbox.story("backlog") == "firing" && inbox.of("backlog")[0].critical);
    assert_eq!(fleet.alerts().await, ["backlog"]);
    let misspelt = fleet.admin.change(&set(&["queues.notes.alerts.off=['backlg']"]), &author()).await;
    assert!(misspelt.unwrap_err().to_string().contains("did you mean `backlog`"));
}

#[tokio::test(start_paused = true)]
async fn a_silenced_alert_is_listed_and_is_told_when_the_silence_ends() {
    let fleet = Fleet::of(0, "", "alerts.oldest_job = '5s'").await;
    let ((inbox, replica), admin) = (watched(&fleet).await, &fleet.admin);
    admin.silence(Some("no_worker"), None, secs(30), &author()).await.unwrap();
    let of_queue = admin.silence(None, Some(QUEUE), secs(3600), &author()).await.unwrap();
    fleet.enqueue(fleet.notes("job", 1)).await;
    sleep(secs(10)).await;
    let alerts = replica.watchman.alerts();
    assert_eq!(Vec::from_iter(alerts.firing.iter().map(|alert| alert.silenced)), [true; 2]);
    assert_eq!((alerts.silences.len(), inbox.names().len()), (2, 0));

    admin.unsilence(of_queue.id, &author()).await.unwrap();
    sleep(secs(10)).await;
    assert_eq!(inbox.names(), ["oldest_job"]);
    sleep(secs(15)).await;
    assert_eq!((inbox.story("no_worker"), admin.silences().await.unwrap()), ("firing".into(), vec![]));
    assert_eq!(admin.actions().await.unwrap().len(), 3);

    assert!(matches!(admin.unsilence(JobId::random(), &author()).await, Err(Error::NotFound(_))));
    for (name, queue, time) in [
        ("backlg", None, 60),
        ("backlog", Some("nots"), 60),
        ("redis_down", Some(QUEUE), 60),
        ("backlog", None, 0),
    ] {
        assert!(admin.silence(Some(name), queue, secs(time), &author()).await.is_err(), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn traffic_far_off_that_of_yesterday_alerts() {
    let (backend, inbox) = (Backend::memory(), Inbox::default());
    let now = backend.store.now().0 / 900_000;
    let quarters =
        |ago: u64, jobs: u64| (now - ago - 4..now - ago + 2).map(move |at| (at.to_string(), [jobs, 900]));
    let arrivals = std::collections::BTreeMap::from_iter(quarters(96, 2000).chain(quarters(0, 100)));
    backstop_ledger::write_habits(&backend, QUEUE, &serde_json::json!({ "arrivals": arrivals }))
        .await
        .unwrap();
    let _replica = inbox.watch(&Admin::new(backend).assuming(QUEUE));
    inbox.hears("traffic_unusual", "firing").await;
    assert_eq!(
        inbox.of("traffic_unusual")[0].message,
        "400 jobs came in the last hour, against 8000 yesterday"
    );
}

#[tokio::test(start_paused = true)]
async fn a_missed_schedule_is_told_with_no_worker_and_resolves_when_one_fires_it() {
    let (backend, inbox) = (Backend::memory(), Inbox::default());
    let admin = Admin::new(backend.clone()).assuming(QUEUE);
    let schedule = backstop::Schedule::new("report", "* * * * *", note("due"));
    admin.add_schedule(schedule, false, &operator()).await.unwrap();
    let _replica = inbox.watch(&Admin::new(backend.clone()));
    inbox.hears("missed_schedule", "firing").await;
    assert!(inbox.of("missed_schedule")[0].message.starts_with("schedule report was due at"));
    let _worker = start(&backend, shouting(&Calls::default()));
    inbox.hears("missed_schedule", "firing resolved").await;
}
