//! How each schedule stands, and which have missed a tick.

use crate::Admin;
use backstop_job::{Error, Result, ScheduleSettings, Time, Timestamp};
use backstop_schedule::{Cursor, Entry, Firing, Origin, Schedule, Schedules};
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt;

const UPCOMING: usize = 5;

/// One schedule at one moment.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ScheduleStatus {
    /// Its name.
    pub name: String,
    /// Whether it fires.
    pub state: ScheduleState,
    /// Where it is defined.
    pub origin: Origin,
    /// Its cron and its job.
    pub settings: ScheduleSettings,
    /// How long after each tick it fires, in seconds.
    pub offset_s: f64,
    /// Its next five firings, if it were active.
    pub next: Vec<Time>,
    /// Its last firing, unless Redis has lost it.
    pub last: Option<Firing>,
    /// The first tick of its latest run of missed ones.
    pub last_missed: Option<Time>,
}

/// Whether a schedule fires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleState {
    /// It does.
    Active,
    /// It should have, and no worker has fired it.
    Missed,
    /// An operator has paused it.
    Paused,
    /// It is in the settings file, but no worker has started with it.
    New,
    /// Its workers have been replaced by others that do not declare it.
    Retired,
}

/// A tick that is overdue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MissedTick {
    /// Its schedule.
    pub schedule: String,
    /// That schedule's queue.
    pub queue: String,
    /// When it should have fired.
    pub due: Timestamp,
}

impl fmt::Display for ScheduleState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Admin {
    /// The fleet's schedules, and the file's that no worker has started with, by name.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let schedules = Schedules::new(&self.backend);
        let (book, _sets_the_clock) = futures::try_join!(schedules.book(), self.queues())?;
        let (cursors, now) = (schedules.cursors(&book).await?, self.now());
        let known = book.0.iter().zip(cursors);
        let mut all = Vec::from_iter(
            known.map(|((name, entry), cursor)| ScheduleStatus::new(name, entry, Some(cursor), now)),
        );
        for name in self.settings.schedules.keys().filter(|name| !book.0.contains_key(*name)) {
            all.push(ScheduleStatus::new(name, &self.schedule_in(&book, name)?, None, now));
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// How a schedule would stand if it were added, or its mistake. Nothing is changed.
    pub async fn preview_schedule(&self, schedule: &Schedule) -> Result<ScheduleStatus> {
        let entry = schedule.checked(Origin::Operator, &self.schedule_producer())?;
        self.queues_meant(Some(&entry.settings.queue)).await?; // Also sets the clock.
        Ok(ScheduleStatus::new(schedule.name(), &entry, None, self.now()))
    }

    pub(crate) async fn schedule(&self, name: &str) -> Result<ScheduleStatus> {
        let found = self.schedules().await?.into_iter().find(|schedule| schedule.name == name);
        found.ok_or_else(|| Error::NotFound(format!("schedule {name:?} has just been removed")))
    }

    /// Each schedule's first tick that is overdue. Schedules in a newer format are left to a newer program.
    pub(crate) async fn missed_ticks(&self) -> Result<Vec<MissedTick>> {
        let schedules = Schedules::new(&self.backend);
        let read = async {
            let book = schedules.book().await?;
            let cursors = schedules.cursors(&book).await?;
            let missed = book.0.into_iter().zip(cursors).filter_map(|((schedule, entry), cursor)| {
                let due = entry.due(overdue(&entry, &cursor, self.now())?);
                Some(MissedTick { schedule, queue: entry.settings.queue, due })
            });
            Ok(missed.collect())
        };
        match read.await {
            Err(Error::Unreadable(_)) => Ok(Vec::new()),
            missed => missed,
        }
    }
}

fn overdue(entry: &Entry, cursor: &Cursor, now: Timestamp) -> Option<Timestamp> {
    cursor
        .owed(entry, &entry.timetable().ok()?)
        .filter(|tick| entry.is_active() && entry.is_missed(*tick, now))
}

impl ScheduleStatus {
    fn new(name: &str, entry: &Entry, cursor: Option<Cursor>, now: Timestamp) -> Self {
        let overdue = cursor.as_ref().and_then(|cursor| overdue(entry, cursor, now));
        let state = match cursor {
            None => ScheduleState::New,
            _ if entry.retired.is_some() => ScheduleState::Retired,
            _ if entry.is_paused => ScheduleState::Paused,
            _ if overdue.is_some() => ScheduleState::Missed,
            _ => ScheduleState::Active,
        };
        let (timetable, cursor) = (entry.timetable(), cursor.unwrap_or_default());
        let ticks = timetable.iter().flat_map(|timetable| timetable.after(entry.tick_of(now)));
        Self {
            name: name.into(),
            state,
            origin: entry.origin,
            settings: entry.settings.clone(),
            offset_s: entry.offset_ms as f64 / 1000.0,
            next: ticks.take(UPCOMING).map(|tick| Time(entry.due(tick))).collect(),
            last: cursor.last,
            last_missed: overdue.or(cursor.last_missed).map(Time),
        }
    }
}
