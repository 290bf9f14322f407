//! The processes that use Backstop, and the mix of jobs. A job's key says what becomes of it.

use crate::journal::{self, Journal, Line, now};
use anyhow::Result;
use backstop::{
    Admin, Author, Backend, Enqueue, Failure, Filter, Job, Pool, Priority, Producer, Remedy, Settings, State,
    Task, Worker,
};
use serde::{Deserialize, Serialize};
use std::{path::Path, sync::Arc, time::Duration};
use tokio::time::{MissedTickBehavior, interval, sleep};

pub const QUEUE: &str = "work";
pub const RESULTS: &str = "outcomes";
pub const PRODUCERS: u64 = 2;
/// Producers end when a file of this name appears.
pub const STOP: &str = "stop";
/// Holds the jobs that each producer enqueues in a second.
pub const RATE: &str = "rate";
pub const SETTINGS: &str = "backstop.toml";
const CHUNKS_A_SECOND: u64 = 10;
const FOLLOW_UP: u64 = 1 << 40;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Role {
    Worker,
    Producer,
    /// Replays the dead letters.
    Operator,
}

#[derive(Serialize, Deserialize)]
struct Work(u64);

impl Job for Work {
    const KIND: &str = QUEUE;
    type Output = u64;
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Plain,
    Retried,
    Delayed,
    Snoozed,
    Followed,
    Replayed,
    Cancelled,
    Long,
}

fn way(key: u64) -> Way {
    match fastrand::Rng::with_seed(key).u32(..1000) {
        _ if key >= FOLLOW_UP => Way::Plain,
        0..30 => Way::Retried,
        30..60 => Way::Delayed,
        60..70 => Way::Snoozed,
        70..100 => Way::Followed,
        100..110 => Way::Replayed,
        110..115 => Way::Cancelled,
        115 => Way::Long,
        _ => Way::Plain,
    }
}

pub fn follow_up_of(key: u64) -> Option<u64> {
    (way(key) == Way::Followed).then_some(key + FOLLOW_UP)
}

pub fn tenant_of(key: u64) -> Option<&'static str> {
    [None, Some("large"), Some("large"), Some("small")][(key / PRODUCERS % 4) as usize]
}

impl Role {
    pub fn name(self, number: u64) -> String {
        format!("{self:?}-{number}").to_lowercase()
    }

    pub async fn play(self, number: u64, folder: &Path) -> Result<()> {
        tracing_subscriber::fmt().with_ansi(false).with_writer(std::io::stderr).init();
        let settings = Settings::parse(&std::fs::read_to_string(folder.join(SETTINGS))?)?;
        let (backend, journal) =
            (Backend::from_settings(&settings)?, Journal::open(folder, &self.name(number))?);
        match self {
            Self::Worker => {
                tokio::spawn(count_tasks(folder.join(self.name(number)).with_extension("tasks")));
                let journal = Arc::new(journal);
                let pool = Pool::new(QUEUE).handle(move |task| handle(task, number, &journal));
                Ok(Worker::with_settings(backend, settings).pool(pool).run().await?)
            }
            Self::Producer => {
                produce(Producer::with_settings(backend, settings), number, folder, journal).await
            }
            Self::Operator => operate(Admin::with_settings(backend, settings)).await,
        }
    }
}

async fn count_tasks(path: std::path::PathBuf) -> std::io::Result<()> {
    loop {
        std::fs::write(&path, tokio::runtime::Handle::current().metrics().num_alive_tasks().to_string())?;
        sleep(Duration::from_secs(1)).await;
    }
}

fn handle(
    task: Task<Work>,
    worker: u64,
    journal: &Journal,
) -> impl Future<Output = Result<u64, Failure>> + use<> {
    let (at, key, run) = (now(), task.job.0, fastrand::u64(1..));
    journal.write([Line::Ran { key, run, worker, at }]);
    async move {
        sleep(Duration::from_millis(if way(key) == Way::Long { 4000 } else { key % 20 })).await;
        follow_up_of(key)
            .into_iter()
            .for_each(|key| task.follow_up_with(Work(key), |job| job.key(key.to_string())));
        match way(key) {
            Way::Retried if task.attempt < 3 => Err(Failure::transient("not yet")),
            Way::Snoozed if task.snoozes == 0 => Err(Failure::snooze(Duration::from_secs(1))),
            // A replay takes the deadline away.
            Way::Replayed if task.deadline.is_some() => Err(Failure::invalid("not before a replay")),
            _ => Ok(run),
        }
    }
}

fn job(producer: &Producer, key: u64) -> Enqueue<Work> {
    let job =
        tenant_of(key).into_iter().fold(producer.enqueue(Work(key)).key(key.to_string()), Enqueue::tenant);
    let job =
        job.priority([Priority::High, Priority::Low].get(key as usize % 23).copied().unwrap_or_default());
    match way(key) {
        Way::Delayed => job.delay(Duration::from_millis(key % 5000)),
        Way::Cancelled => job.delay(Duration::from_secs(5)),
        Way::Replayed => job.expire_after(Duration::from_secs(24 * 3600)),
        _ => job,
    }
}

/// Like any careful producer, it repeats whatever it does not know to be confirmed, after a crash too.
async fn produce(producer: Producer, number: u64, folder: &Path, journal: Journal) -> Result<()> {
    let earlier = journal::read(&journal::path(folder, &Role::Producer.name(number)))?;
    let confirmed = earlier.iter().filter(|line| matches!(line, Line::Enqueued(_))).count() as u64;
    let mut keys = (confirmed..).map(|index| index * PRODUCERS + number);
    let size = std::fs::read_to_string(folder.join(RATE))?.parse::<u64>()?.div_ceil(CHUNKS_A_SECOND);
    let (mut pace, journal) = (interval(Duration::from_millis(1000 / CHUNKS_A_SECOND)), Arc::new(journal));
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut cancels = tokio::task::JoinSet::new();
    for chunk in 0.. {
        let keys = Vec::from_iter(keys.by_ref().take(size as usize));
        let jobs = Vec::from_iter(keys.iter().map(|key| job(&producer, *key)));
        let mut may_have_twins = chunk == 0;
        let tickets = loop {
            pace.tick().await;
            match producer.enqueue_all(jobs.clone()).await {
                Ok(tickets) => break tickets,
                Err(_) => may_have_twins = true,
            }
        };
        journal.write(keys.iter().copied().map(Line::Enqueued));
        // A repeat of an enqueue is a new job once the first is cancelled.
        for (key, ticket) in
            keys.into_iter().zip(tickets).filter(|(key, _)| way(*key) == Way::Cancelled && !may_have_twins)
        {
            journal.write([Line::Cancelling(key)]);
            let journal = Arc::clone(&journal);
            cancels.spawn(async move {
                loop {
                    match ticket.cancel().await.map(|outcome| outcome.state) {
                        Ok(State::Cancelled) => break journal.write([Line::Cancelled { key, at: now() }]),
                        Ok(State::Done) => break,
                        _ => sleep(Duration::from_millis(500)).await,
                    }
                }
            });
        }
        while cancels.try_join_next().is_some() {}
        if folder.join(STOP).exists() {
            break;
        }
    }
    cancels.join_all().await;
    Ok(())
}

async fn operate(admin: Admin) -> Result<()> {
    loop {
        let replay =
            async { admin.treat(Remedy::Replay, &Filter::default(), &Author::default()).await?.run().await };
        if let Err(error) = replay.await {
            eprintln!("{error}");
        }
        sleep(Duration::from_secs(2)).await;
    }
}
