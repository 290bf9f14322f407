//! The book of every schedule, which outlasts a wipe.

use crate::{
    Cursor, MISSED_AFTER, Timetable,
    rows::{self, HOME, NEWS},
};
use backstop_backend::{Backend, Stamp};
use backstop_job::{Digest, Error, QueueSettings, Result, ScheduleSettings, Timestamp};
use backstop_ledger::{Ledger, Version, Versioned, Versions};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

const MAX_SCHEDULES: usize = 500;

/// A deployment's schedules, by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Book(pub BTreeMap<String, Entry>);

impl Versioned for Book {
    const NAME: &str = "schedules";
}

/// Where a schedule is defined. A later one overrides an earlier one of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ScheduleOrigin")]
pub enum Origin {
    /// In a worker's code.
    Code,
    /// In a worker's settings file.
    File,
    /// By an operator.
    Operator,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One schedule in the [`Book`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its cron and its job.
    pub settings: ScheduleSettings,
    /// How long after each tick it fires.
    pub offset_ms: u64,
    /// Where it is defined.
    pub origin: Origin,
    /// Names the workers that declare it, by all that they declare.
    pub(crate) deploy: Digest,
    /// A queue that those workers run.
    pub(crate) home: String,
    /// When it was added, resumed or given other times. Nothing that was due before is owed.
    pub since: Timestamp,
    /// Whether an operator has paused it.
    pub is_paused: bool,
    /// When the workers that declared it were found to have been replaced by others that do not.
    pub retired: Option<Timestamp>,
}

impl Entry {
    /// Its ticks.
    pub fn timetable(&self) -> Result<Timetable> {
        Timetable::new(&self.settings.cron, self.settings.zone.as_deref())
    }

    /// Whether it is to fire.
    pub fn is_active(&self) -> bool {
        !self.is_paused && self.retired.is_none()
    }

    /// When a tick is to fire.
    pub fn due(&self, tick: Timestamp) -> Timestamp {
        tick + Duration::from_millis(self.offset_ms)
    }

    /// The tick that would be due at a time.
    pub fn tick_of(&self, due: Timestamp) -> Timestamp {
        Timestamp(due.0.saturating_sub(self.offset_ms))
    }

    /// Whether a tick that has not fired by now is missed.
    pub fn is_missed(&self, tick: Timestamp, now: Timestamp) -> bool {
        now.since(self.due(tick)) > MISSED_AFTER
    }
}

impl Book {
    /// Adds a schedule, or replaces one. A pause stays, and so do the ticks that are owed unless the times change.
    pub fn put(&mut self, name: &str, mut entry: Entry, now: Timestamp) {
        let times =
            |entry: &Entry| (entry.settings.cron.clone(), entry.settings.zone.clone(), entry.offset_ms);
        let old = self.0.get(name);
        entry.since = old.filter(|old| times(old) == times(&entry)).map_or(now, |old| old.since);
        entry.is_paused = old.is_some_and(|old| old.is_paused);
        self.0.insert(name.into(), entry);
    }

    /// Past the limit, the retired make room.
    pub(crate) fn fit(&mut self) -> Result<()> {
        if self.0.len() > MAX_SCHEDULES {
            self.0.retain(|_, entry| entry.retired.is_none());
        }
        match self.0.len() {
            ..=MAX_SCHEDULES => Ok(()),
            count => Err(Error::Invalid(format!(
                "there would be {count} schedules; the limit is {MAX_SCHEDULES} (let one schedule's job enqueue many)"
            ))),
        }
    }
}

/// Reads and changes a deployment's schedules.
#[derive(Clone)]
pub struct Schedules(pub(crate) Backend);

impl Schedules {
    /// Those of this backend.
    pub fn new(backend: &Backend) -> Self {
        Self(backend.clone())
    }

    /// The book, from the broker if the store may have lost it.
    pub async fn book(&self) -> Result<Book> {
        Ok(Versions::new(&self.0).current().await?.value)
    }

    /// Changes the book, and tells the workers. `edit` is given the store's time, and runs again if another got there first.
    pub async fn change(
        &self,
        by: &str,
        what: &str,
        edit: impl Fn(&mut Book, Timestamp) -> Result<()>,
    ) -> Result<Book> {
        let store = &*self.0.store;
        let edited = |mut book: Book| edit(&mut book, store.now()).and_then(|()| book.fit()).map(|()| book);
        let (before, _sets_the_clock) = (self.book().await?, self.deploys(None).await?);
        // First, since a schedule with no cursor is taken to have lost it, and to owe nothing.
        let foreseen = edited(before.clone())?;
        let new = foreseen.0.iter().filter(|(name, _)| !before.0.contains_key(*name));
        self.begin(Vec::from_iter(new), Cursor::new).await?;

        let next = |latest: &Version<Book>| Ok((what.into(), edited(latest.value.clone())?));
        let (latest, earlier) = Versions::new(&self.0).change(by, "", next).await?;
        self.announce().await?;
        let names = earlier.into_iter().flat_map(|earlier| earlier.value.0.into_keys());
        for gone in Vec::from_iter(names.filter(|name| !latest.value.0.contains_key(name))) {
            let (stamp, _) = rows::read::<Cursor>(store, &gone).await?;
            store.write(HOME, &[rows::change(&gone, stamp, None::<&Cursor>)]).await?;
        }
        Ok(latest.value)
    }

    /// Each schedule's cursor, in the book's order. One that was lost starts again from now, so that it can be missed again.
    pub async fn cursors(&self, book: &Book) -> Result<Vec<Cursor>> {
        if book.0.is_empty() {
            return Ok(Vec::new());
        }
        self.deploys(None).await?; // Sets the clock.
        let stored = rows::read_all(&*self.0.store, &Vec::from_iter(book.0.keys().cloned())).await?;
        let lost = book.0.iter().zip(&stored).filter(|(_, (_, cursor))| cursor.is_none());
        self.begin(Vec::from_iter(lost.map(|(schedule, _)| schedule)), Cursor::guess).await?;
        let guess = |entry| Cursor::guess(entry, self.0.store.now());
        Ok(stored
            .into_iter()
            .zip(book.0.values())
            .map(|((_, own), entry)| own.unwrap_or(guess(entry)))
            .collect())
    }

    /// Whether a running worker declares it.
    pub async fn is_declared(&self, entry: &Entry) -> Result<bool> {
        Ok(self.deploys(None).await?.contains(&entry.deploy.to_string()))
    }

    /// The deploys that have a running worker. One may say that it has, for a time.
    pub(crate) async fn deploys(&self, own: Option<(Digest, Duration)>) -> Result<Vec<String>> {
        let own = own.map(|(deploy, time)| (deploy.to_string(), time));
        let member = own.as_ref().map(|(deploy, time)| (deploy.as_str(), &[][..], *time));
        Ok(self.0.store.roster(HOME, member).await?.into_iter().map(|(deploy, _)| deploy).collect())
    }

    pub(crate) async fn announce(&self) -> Result<()> {
        let (stamp, era) = rows::read::<u64>(&*self.0.store, NEWS).await?;
        // A write that came first tells the workers just as well.
        rows::write(&*self.0.store, NEWS, stamp, &era.unwrap_or(fastrand::u64(..))).await.map(drop)
    }

    /// Gives a cursor to those that have none, and lists their queues, so that `status` looks at them.
    async fn begin(
        &self,
        schedules: Vec<(&String, &Entry)>,
        first: fn(&Entry, Timestamp) -> Cursor,
    ) -> Result<()> {
        let (mut queues, mut changes) = (BTreeSet::new(), Vec::new());
        for (name, entry) in schedules {
            queues.insert(&entry.settings.queue);
            changes.push(rows::change(name, Stamp::VACANT, Some(&first(entry, self.0.store.now()))));
        }
        for queue in queues {
            Ledger::new(&self.0, queue, QueueSettings::default()).register().await?;
        }
        self.0.store.write(HOME, &changes).await.map(drop)
    }
}
