//! How far a schedule has fired, and what is to be done next. The time is passed in.

use crate::{Entry, Timetable};
use backstop_job::{JobId, Missed, Time, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A tick that has not fired this long after its time is missed. A worker's crash or a wipe costs less.
pub const MISSED_AFTER: Duration = Duration::from_secs(10);
/// A worker has this long to enqueue a tick that it has taken, before another does.
const LEASE: Duration = Duration::from_secs(5);
/// After a wipe, every worker has this long to say what it remembers.
const SETTLING: Duration = Duration::from_secs(3);

/// How far a schedule has fired.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// No tick up to this is owed, unless it is this one and it is unsent.
    through: Timestamp,
    /// A worker has taken the tick `through`, and has yet to say that its job is confirmed.
    is_unsent: bool,
    /// It was lost, and whoever made this one remembered nothing.
    is_guess: bool,
    /// No other worker moves it before this.
    held_until: Timestamp,
    /// Its last firing.
    pub last: Option<Firing>,
    /// The first of the latest run of missed ticks.
    pub last_missed: Option<Timestamp>,
}

/// One tick, fired.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Firing {
    /// The cron's time.
    pub tick: Time,
    /// When its job was confirmed.
    pub at: Time,
    /// That job; null if the tick's key was taken by a job with another payload.
    pub job: Option<JobId>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Nothing is due before this time.
    Sleep(Timestamp),
    /// Another worker has it, up to this time.
    Held(Timestamp),
    /// Write this, and look again.
    Note(Cursor),
    /// Write this, and then enqueue its tick.
    Fire(Cursor),
}

impl Cursor {
    /// That of a schedule that owes nothing up to now.
    pub(crate) fn new(entry: &Entry, now: Timestamp) -> Self {
        Self { through: entry.tick_of(now), ..Default::default() }
    }

    /// Takes the place of one that was lost. Any tick before now may have fired.
    pub(crate) fn guess(entry: &Entry, now: Timestamp) -> Self {
        Self { is_guess: true, held_until: now + SETTLING, ..Self::new(entry, now) }
    }

    /// Whether it knows more than another.
    pub(crate) fn is_ahead_of(&self, other: &Self) -> bool {
        let rank = |cursor: &Self| (!cursor.is_guess, cursor.through, !cursor.is_unsent);
        rank(self) > rank(other)
    }

    /// To put back in a store that lost it.
    pub(crate) fn restored(&self, now: Timestamp) -> Self {
        Self { held_until: now + SETTLING, ..self.clone() }
    }

    pub(crate) fn sent(&self, job: Option<JobId>, now: Timestamp) -> Self {
        let last = Some(Firing { tick: Time(self.through), at: Time(now), job });
        Self { is_unsent: false, held_until: Timestamp::default(), last, ..self.clone() }
    }

    /// The tick that a worker has taken and not yet sent.
    pub(crate) fn unsent(&self) -> Option<Timestamp> {
        self.is_unsent.then_some(self.through)
    }

    /// The first tick that has yet to fire.
    pub fn owed(&self, entry: &Entry, timetable: &Timetable) -> Option<Timestamp> {
        let start = entry.tick_of(entry.since);
        let unsent = self.unsent().filter(|tick| *tick > start);
        unsent.or_else(|| timetable.after(self.through.max(start)).next())
    }

    pub(crate) fn step(&self, entry: &Entry, timetable: &Timetable, now: Timestamp) -> Step {
        let Some(owed) = self.owed(entry, timetable) else { return Step::Sleep(Timestamp::MAX) };
        let is_missed = |tick| entry.is_missed(tick, now);
        let taken = |through| Self {
            through,
            is_unsent: true,
            is_guess: false,
            held_until: now + LEASE,
            ..self.clone()
        };
        if now < entry.due(owed) {
            return Step::Sleep(entry.due(owed));
        } else if now < self.held_until {
            return Step::Held(self.held_until);
        } else if self.unsent() == Some(owed) || !is_missed(owed) {
            return Step::Fire(taken(owed));
        }
        let (latest, last_missed) =
            (timetable.latest(entry.tick_of(now)).unwrap_or(owed).max(owed), Some(owed));
        match entry.settings.missed {
            Missed::Skip if is_missed(latest) => {
                Step::Note(Self { through: latest, last_missed, last: self.last.clone(), ..Self::default() })
            }
            _ => Step::Fire(Self { last_missed, ..taken(latest) }),
        }
    }
}

#[cfg(test)]
mod tests;
