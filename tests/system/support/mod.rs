pub mod fleet;
pub mod forum;
pub mod fuse;
pub mod proxy;
mod servers;
pub mod site;
pub mod vendor;

pub use servers::Servers;

use backstop::{
    Admin, Author, Backend, Failure, Filter, Item, Job, Pool, Remedy, Reviewer, Settings, Shelf, Worker,
};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

pub const QUEUE: &str = "notes";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Note(pub String);

impl Job for Note {
    const KIND: &str = "note";
    const QUEUE: &str = QUEUE;
    type Output = String;
}

pub fn note(text: impl ToString) -> Note {
    Note(text.to_string())
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// The texts that a handler was called with.
#[derive(Clone, Default)]
pub struct Calls(Arc<Mutex<Vec<String>>>);

impl Calls {
    pub fn push(&self, text: &str) {
        self.0.lock().unwrap().push(text.into());
    }

    pub fn of(&self, text: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|called| *called == text).count()
    }

    pub fn in_order(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    pub fn total(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

/// A pool that answers in capitals, unless a note starts by asking for a failure.
pub fn shouting(calls: &Calls) -> Pool {
    let calls = calls.clone();
    Pool::new(QUEUE).handle(move |Note(text)| {
        calls.push(&text);
        std::future::ready(match text.split(' ').next() {
            Some("invalid") => Err(Failure::invalid("no such note")),
            Some("decline") => Err(Failure::declined("cannot say")),
            Some("later") if calls.of(&text) == 1 => Err(Failure::rate_limited(secs(3))),
            _ => Ok(text.to_uppercase()),
        })
    })
}

/// A pool that takes this long over each note, and a day over one that starts with "endless".
pub fn plodding(calls: &Calls, time: Duration) -> Pool {
    let calls = calls.clone();
    Pool::new(QUEUE).timeout(secs(24 * 3600)).handle(move |Note(text)| {
        calls.push(&text);
        async move {
            sleep(if text.starts_with("endless") { secs(24 * 3600) } else { time }).await;
            Ok(text)
        }
    })
}

/// Loses all that the store holds for the queue, and for the fleet.
pub async fn wipe(backend: &Backend) {
    for home in [QUEUE, ":fleet"] {
        backend.store.clear(home).await.unwrap();
    }
}

/// A worker that is killed, with no drain and no farewell, when it is dropped.
pub type Running = AbortOnDropHandle<()>;

pub fn start(backend: &Backend, pool: Pool) -> Running {
    start_worker(Worker::new(backend.clone()).pool(pool))
}

pub fn start_worker(worker: Worker) -> Running {
    AbortOnDropHandle::new(tokio::spawn(async { worker.run_until(std::future::pending()).await.unwrap() }))
}

pub fn queue_settings(lines: &str) -> Settings {
    Settings::parse(&format!("[queues.{QUEUE}]\n{lines}")).unwrap()
}

pub async fn listed(backend: &Backend, shelf: Shelf) -> Vec<Item> {
    Admin::new(backend.clone()).list(QUEUE, shelf).try_collect().await.unwrap()
}

pub fn operator() -> Author {
    Author { by: "ops".into(), why: String::new() }
}

/// Says how many dead letters it acted on.
pub async fn treat(admin: &Admin, remedy: Remedy, filter: Filter) -> u64 {
    admin.treat(remedy, &filter, &operator()).await.unwrap().run().await.unwrap().done
}

pub async fn reviewer(backend: &Backend, name: &str) -> Reviewer {
    Admin::new(backend.clone()).reviewer(QUEUE, name).await.unwrap()
}

/// The ready messages in one of the queue's lanes or shelves.
pub async fn messages_in(backend: &Backend, part: &str) -> u64 {
    backend.broker.depth(&format!("{QUEUE}:{part}")).await.unwrap().unwrap_or_default().ready
}

/// Turns a hang into a failure.
pub async fn within_limit<T>(test: impl Future<Output = T>) -> T {
    timeout(secs(240), test).await.expect("the test ends")
}

pub async fn eventually<F: Future<Output = bool>>(what: &str, mut holds: impl FnMut() -> F) {
    let wait = async {
        while !holds().await {
            sleep(millis(100)).await;
        }
    };
    timeout(secs(90), wait).await.unwrap_or_else(|_| panic!("it never came true that {what}"));
}
