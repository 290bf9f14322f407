//! Schedules: one firing a tick, through crashes, wipes and deploys.

use crate::support::{fuse::blowing_after, site::Site, *};
use backstop::*;
use std::{
    future::ready,
    sync::{Arc, Mutex},
};
use tokio::time::sleep;

const MINUTE: u64 = 60_000;

/// Each run of a handler: the tick, the store's time, and the note.
#[derive(Clone, Default)]
struct Runs(Arc<Mutex<Vec<(Tick, Timestamp, String)>>>);

impl Runs {
    /// Its jobs die if they ask to. A dead job's key runs again, so the claim hides no second firing of theirs.
    fn worker(&self, backend: &Backend) -> Worker {
        let (runs, store) = (self.clone(), backend.store.clone());
        let handler = move |task: Task<Note>| {
            runs.0.lock().unwrap().push((Tick::of(&task.key).unwrap(), store.now(), task.job.0.clone()));
            ready(if task.job.0 == "die" { Err(Failure::invalid("as asked")) } else { Ok(task.job.0) })
        };
        Worker::new(backend.clone()).pool(Pool::new(QUEUE).handle(handler))
    }

    fn start(&self, backend: &Backend, schedules: impl IntoIterator<Item = Schedule>) -> Running {
        start_worker(schedules.into_iter().fold(self.worker(backend), Worker::schedule))
    }

    /// In milliseconds, in order.
    fn ticks(&self) -> Vec<u64> {
        let mut ticks = Vec::from_iter(self.0.lock().unwrap().iter().map(|(tick, ..)| tick.at.0));
        ticks.sort();
        ticks
    }

    fn notes(&self) -> String {
        Vec::from_iter(self.0.lock().unwrap().iter().map(|(.., note)| note.as_str())).join(" ")
    }

    async fn reach(&self, count: usize) {
        eventually(&format!("{count} ticks have run"), || async { self.ticks().len() >= count }).await;
    }

    fn assert_each_ran_once(&self, period: u64) {
        let ticks = self.ticks();
        assert!(ticks.len() > 1 && ticks.windows(2).all(|pair| pair[1] - pair[0] == period), "{ticks:?}");
    }
}

fn minutely(text: &str) -> Schedule {
    Schedule::new("report", "* * * * *", note(text)).spread(secs(0))
}

/// A backend whose clock is at 20 s past a minute, and that minute.
async fn memory() -> (Backend, Admin, u64) {
    let backend = Backend::memory();
    sleep(millis(MINUTE + 20_000 - backend.store.now().0 % MINUTE)).await;
    (backend.clone(), Admin::new(backend.clone()), backend.store.now().0 - 20_000)
}

async fn wipe(backend: &Backend) {
    for part in [QUEUE, ":fleet", ":schedules"] {
        backend.store.clear(part).await.unwrap();
    }
}

async fn is_alerted(admin: &Admin) -> bool {
    admin.status().await.unwrap().alerts.iter().any(|alert| alert.name == "missed_schedule")
}

async fn states(admin: &Admin) -> Vec<ScheduleState> {
    admin.schedules().await.unwrap().iter().map(|schedule| schedule.state).collect()
}

on_both_backends! {
    async fn two_workers_with_the_same_schedule_fire_once_a_tick_even_through_a_wipe(backend) {
        let (runs, schedule) = (Runs::default(), Schedule::new("often", "* * * * * *", note("die")));
        let _workers = [runs.start(&backend, [schedule.clone()]), runs.start(&backend, [schedule])];
        runs.reach(3).await;
        // Between two ticks, since a job that is running at a wipe may run again.
        sleep(millis(1600 - backend.store.now().0 % 1000)).await;
        wipe(&backend).await;
        runs.reach(runs.ticks().len() + 5).await;
        runs.assert_each_ran_once(1000);
        assert!(runs.0.lock().unwrap().iter().all(|(tick, at, _)| tick.at <= *at && tick.schedule == "often"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_crash_after_any_step_of_a_firing_loses_no_tick_and_repeats_none() {
    for steps in 1.. {
        let ((backend, admin, minute), runs) = (memory().await, Runs::default());
        let consumer = runs.worker(&backend).without_schedules();
        let (_consumer, (doomed, blown)) = (start_worker(consumer), blowing_after(steps, &backend));
        let scheduler = |backend: &Backend| {
            let own = [minutely("die").skip_missed()];
            let scheduler =
                backstop_schedule::Scheduler::new(backend, &Settings::default(), &own, Vec::new());
            scheduler.unwrap().run("a test")
        };
        let has_crashed =
            tokio::time::timeout(secs(45), blown.run_until_cancelled(scheduler(&doomed))).await.is_ok();
        _ = tokio::time::timeout(millis(minute + 2 * MINUTE + 5000 - admin.now().0), scheduler(&backend))
            .await;
        assert_eq!(runs.ticks(), [minute + MINUTE, minute + 2 * MINUTE], "after {steps} steps");
        if !has_crashed {
            return assert!(steps > 8, "only {steps} steps were tried");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_worker_it_alerts_and_then_the_latest_missed_tick_fires_once_or_is_skipped() {
    for (schedule, fired) in [(minutely("a"), &[1, 11, 12][..]), (minutely("a").skip_missed(), &[1, 12])] {
        let ((backend, admin, minute), runs) = (memory().await, Runs::default());
        let worker = runs.start(&backend, [schedule.clone()]);
        sleep(secs(60)).await;
        drop(worker);
        sleep(secs(49)).await;
        assert!(!is_alerted(&admin).await);
        sleep(secs(551)).await;
        assert!(is_alerted(&admin).await && states(&admin).await == [ScheduleState::Missed]);

        let _worker = runs.start(&backend, [schedule]);
        sleep(secs(60)).await;
        assert_eq!(runs.ticks(), Vec::from_iter(fired.iter().map(|tick| minute + tick * MINUTE)));
        let status = admin.schedules().await.unwrap().remove(0);
        let times = [status.last_missed.unwrap(), status.last.unwrap().tick, status.next[0]];
        assert_eq!(times, [2, 12, 13].map(|tick| Time(Timestamp(minute + tick * MINUTE))));
        assert!(!is_alerted(&admin).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_wipe_with_no_worker_keeps_schedules_and_pauses_and_fires_no_past_tick_again() {
    let ((backend, admin, minute), runs) = (memory().await, Runs::default());
    let worker = runs.start(&backend, [Schedule::new("in-code", "* * * * *", note("paused"))]);
    sleep(secs(1)).await;
    admin.add_schedule(minutely("added"), false, &operator()).await.unwrap();
    admin.pause_schedule("in-code", &operator()).await.unwrap();
    sleep(secs(42)).await;
    drop(worker);
    wipe(&backend).await;
    let _worker = runs.start(&backend, [Schedule::new("in-code", "* * * * *", note("paused"))]);
    sleep(secs(77)).await;
    assert_eq!(runs.ticks(), [minute + MINUTE, minute + 2 * MINUTE]);

    admin.remove_schedule("report", &operator()).await.unwrap();
    admin.resume_schedule("in-code", &operator()).await.unwrap();
    sleep(secs(60)).await;
    assert_eq!(runs.notes(), "added added paused");
    let refusal = admin.remove_schedule("in-code", &operator()).await.unwrap_err();
    assert!(refusal.to_string().contains("remove it there"), "{refusal}");
}

#[tokio::test(start_paused = true)]
async fn a_rolling_deploy_changes_a_schedule_once_and_a_removed_one_neither_fires_nor_alerts() {
    let ((backend, admin, _), runs) = (memory().await, Runs::default());
    let old = runs.start(&backend, [minutely("old")]);
    sleep(secs(60)).await;
    let new = runs.start(&backend, [minutely("new")]);
    sleep(secs(99)).await;
    // A second before a tick.
    drop(old);
    sleep(secs(21)).await;
    let _without = runs.start(&backend, []);
    sleep(secs(99)).await;
    drop(new);
    for _ in 0..200 {
        sleep(secs(1)).await;
        assert!(!is_alerted(&admin).await);
    }
    assert_eq!(
        (runs.notes().as_str(), states(&admin).await),
        ("old old new new", vec![ScheduleState::Retired])
    );
    runs.assert_each_ran_once(MINUTE);

    let _rolled_back = runs.start(&backend, [minutely("new")]);
    runs.reach(5).await;
    assert_eq!(states(&admin).await, [ScheduleState::Active]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_of_another_queue_does_not_take_a_missed_schedule_for_a_removed_one() {
    let ((backend, admin, _), runs) = (memory().await, Runs::default());
    let _other = start(&backend, Pool::new("other").handle(|Note(text)| ready(Ok(text))));
    let worker = runs.start(&backend, [minutely("a")]);
    sleep(secs(1)).await;
    drop(worker);
    sleep(secs(120)).await;
    assert!(is_alerted(&admin).await);
    admin.remove_schedule("report", &operator()).await.unwrap();
    assert!(!is_alerted(&admin).await && runs.ticks().is_empty());
}

#[tokio::test(start_paused = true)]
async fn hundreds_of_schedules_are_spread_out_and_the_limit_is_stated() {
    let ((backend, admin, minute), runs) = (memory().await, Runs::default());
    let schedule = |number| Schedule::new(format!("s{number}"), "* * * * *", note("a")).spread(secs(20));
    let _worker = runs.start(&backend, (0..500).map(schedule));
    sleep(secs(65)).await;
    let mut seconds = [0; 21];
    runs.0
        .lock()
        .unwrap()
        .iter()
        .for_each(|(_, at, _)| seconds[((at.0 - minute - MINUTE) / 1000) as usize] += 1);
    assert!(seconds.iter().sum::<usize>() == 500 && seconds.iter().all(|runs| *runs < 50), "{seconds:?}");
    let refusal = admin.add_schedule(schedule(500), false, &operator()).await.unwrap_err();
    assert!(refusal.to_string().contains("the limit is 500"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_program_fires_the_files_schedules_and_an_operators_which_outlasts_a_flush() {
    let canary = "[schedules.canary]\ncron = '* * * * * *'\nqueue = 'moderation'\nkind = 'moderate'";
    let site = Site::new(&format!("{canary}\npayload.text = 'thanks'\nzone = 'Asia/Tokyo'")).await;
    let added = site
        .json(r#"schedule add leap @yearly --zone Asia/Tokyo --spread 0s --payload {"text":"idiot"}"#)
        .await;
    assert!(added[0]["next"][4].as_str().unwrap().ends_with("-12-31T15:00:00.000Z"), "{added:?}");
    site.run("schedule pause leap").await;
    site.servers.redis(&["FLUSHALL"]);
    let listed = site.json("schedule list").await;
    assert_eq!([&listed[0]["state"], &listed[1]["state"]], ["new", "paused"]);

    let (_worker, run) = (site.worker(), site.json("schedule run leap").await.remove(0));
    let action = async |job: &serde_json::Value| match job.as_str() {
        Some(job) => site.json(&format!("job {job}")).await[0]["outcome"]["result"]["action"].take(),
        None => ().into(),
    };
    eventually("the run is done", || async { action(&run["job"]).await == "block" }).await;
    eventually("a tick is done", || async {
        action(&site.json("schedule list").await[0]["last"]["job"]).await == "allow"
    })
    .await;

    site.write("bad.toml", format!("{canary}\npayload.text = 'a'\nzone = 'Asia/Tokio'"));
    for (command, cause) in [
        ("config check bad.toml", "did you mean `Asia/Tokyo`"),
        (r#"schedule add leap @daily --payload {"text":"a"}"#, "replace"),
        ("schedule add empty @daily", "--payload"),
        ("schedule add lost @daily --queue moderatoin", "did you mean `moderation`"),
        ("schedule remove canary", "remove it there"),
        ("schedule pause leaf", "did you mean `leap`"),
    ] {
        let output = site.command(command).output().await.unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(cause), "{command}: {said}");
    }
    site.run("schedule remove leap").await;
    assert_eq!(site.json("schedule list").await.len(), 1);
}
