//! A worker's part in the schedules: it follows the book, amends it, and keeps a task for each that it fires.

use crate::{
    Book, Entry, Origin, Schedule, Schedules,
    declared::{Amendment, Declared},
    firing::{Firer, Memory},
    rows::{self, NEWS},
};
use backstop_backend::{Backend, Stamp};
use backstop_job::{Digest, Error, Result, Settings, Timestamp};
use backstop_ledger::{Version, Versions};
use backstop_producer::Producer;
use std::{collections::HashMap, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

const LOOK_GAP: Duration = Duration::from_secs(1);
/// For a worker that has no schedule to fire or to amend.
const IDLE_GAP: Duration = Duration::from_secs(5);
/// Whoever changed the book may have died before it told the workers.
const REREAD_GAP: Duration = Duration::from_secs(60);
/// A deploy is gone this long after its last worker.
const DEPLOY_LASTS: Duration = Duration::from_secs(4);
/// Before a schedule is retired, the workers that still declare it have this long to say so.
const RETIRING: Duration = Duration::from_secs(2);

/// Fires schedules for as long as it is polled. Any number may run.
pub struct Scheduler {
    schedules: Schedules,
    producer: Producer,
    declared: Declared,
    book: Version<Book>,
    /// The news as of the last reading of the book, and when that was.
    heard: Option<(Stamp, Instant)>,
    /// Changes when the store has lost its rows.
    era: watch::Sender<Option<u64>>,
    /// When each deploy in the book was first found gone.
    gone: HashMap<Digest, Timestamp>,
    memories: HashMap<String, Memory>,
    firers: HashMap<String, (Entry, AbortOnDropHandle<()>)>,
}

impl Scheduler {
    /// For a worker of these queues, with these schedules in code. It finds any mistake, and reaches no server.
    pub fn new(
        backend: &Backend,
        file: &Settings,
        in_code: &[Schedule],
        queues: Vec<String>,
    ) -> Result<Self> {
        let (producer, mut own) = (Producer::with_settings(backend.clone(), file.clone()), Book::default());
        for schedule in in_code {
            if own.0.insert(schedule.name().into(), schedule.checked(Origin::Code, &producer)?).is_some() {
                return Err(Error::Invalid(format!("schedule {:?} is added twice", schedule.name())));
            }
        }
        for (name, settings) in &file.schedules {
            let schedule = Schedule::from_settings(name, settings.clone());
            own.0.insert(name.clone(), schedule.checked(Origin::File, &producer)?);
        }
        Ok(Self {
            schedules: Schedules::new(backend),
            producer,
            declared: Declared::new(own, queues)?,
            book: Version::default(),
            heard: None,
            era: Default::default(),
            gone: HashMap::new(),
            memories: HashMap::new(),
            firers: HashMap::new(),
        })
    }

    /// `worker` names it in the book's history.
    pub async fn run(mut self, worker: &str) {
        let mut complained = None::<Instant>;
        loop {
            if let Err(error) = self.look(worker).await {
                self.gone.clear();
                if complained.is_none_or(|at| at.elapsed() > REREAD_GAP) {
                    complained = Some(Instant::now());
                    tracing::warn!("the schedules cannot be brought up to date: {error}; trying again");
                }
            }
            let is_idle =
                self.heard.is_some() && self.firers.is_empty() && !self.declared.has_a_say(&self.book.value);
            sleep(if is_idle { IDLE_GAP } else { LOOK_GAP }).await;
        }
    }

    async fn look(&mut self, worker: &str) -> Result<()> {
        let own = self.declared.deploy.map(|deploy| (deploy, DEPLOY_LASTS));
        if self.heard.is_none() {
            self.schedules.deploys(own).await?; // Sets the clock.
        }
        self.follow().await?;
        if self.declared.has_a_say(&self.book.value) {
            let running = self.schedules.deploys(own).await?;
            self.amend(worker, &running).await?;
        }
        Ok(())
    }

    /// Reads the book only if there is news of it.
    async fn follow(&mut self) -> Result<()> {
        let backend = &self.schedules.0;
        let (mut stamp, mut era) = rows::read::<u64>(&*backend.store, NEWS).await?;
        if era.is_none() {
            self.schedules.announce().await?;
            (stamp, era) = rows::read(&*backend.store, NEWS).await?;
        }
        if *self.era.borrow() != era {
            self.era.send_replace(era);
            self.gone.clear();
        }
        if self.heard.is_some_and(|(heard, at)| heard == stamp && at.elapsed() < REREAD_GAP) {
            return Ok(());
        }
        let versions = Versions::new(backend);
        let later = match self.heard {
            None => Some(versions.current().await?),
            Some(_) => versions.later_than(&self.book).await?,
        };
        self.heard = Some((stamp, Instant::now()));
        if let Some(later) = later {
            self.book = later;
            self.assign();
        }
        Ok(())
    }

    async fn amend(&mut self, worker: &str, running: &[String]) -> Result<()> {
        let (now, before) = (self.schedules.0.store.now(), std::mem::take(&mut self.gone));
        let others = self
            .book
            .value
            .0
            .values()
            .map(|entry| entry.deploy)
            .filter(|deploy| Some(*deploy) != self.declared.deploy);
        let gone = others.filter(|deploy| !running.contains(&deploy.to_string()));
        self.gone = gone.map(|deploy| (deploy, before.get(&deploy).copied().unwrap_or(now))).collect();
        let is_gone = |deploy, amendment| {
            self.gone
                .get(&deploy)
                .is_some_and(|since| amendment != Amendment::Retire || now.since(*since) >= RETIRING)
        };
        let amendments = self.declared.amendments(&self.book.value, is_gone, now);
        if amendments.is_empty() {
            return Ok(());
        }
        let amend = |book: &mut Book, now| {
            let amendments = self.declared.amendments(book, is_gone, now);
            self.declared.amend(book, amendments, now);
            Ok(())
        };
        self.schedules.change(worker, "a worker's own schedules", amend).await?;
        for (schedule, _) in amendments.iter().filter(|(_, amendment)| *amendment == Amendment::Retire) {
            tracing::warn!(schedule, "no running worker declares this schedule any more, so it is retired");
        }
        self.follow().await
    }

    /// Starts and stops tasks to match the book.
    fn assign(&mut self) {
        let book = &self.book.value.0;
        self.memories.retain(|name, _| book.contains_key(name));
        self.firers.retain(|name, (entry, _)| book.get(name) == Some(entry));
        for (name, entry) in book.iter().filter(|(name, entry)| self.declared.fires(name, entry)) {
            self.firers.entry(name.clone()).or_insert_with(|| {
                let firer = Firer {
                    backend: self.schedules.0.clone(),
                    producer: self.producer.clone(),
                    name: name.clone(),
                    entry: entry.clone(),
                    memory: self.memories.entry(name.clone()).or_default().clone(),
                };
                (entry.clone(), AbortOnDropHandle::new(tokio::spawn(firer.run(self.era.subscribe()))))
            });
        }
    }
}
