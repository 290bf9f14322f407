//! One schedule on one worker: take the tick, enqueue its job, and note that it is sent.
//!
//! A crash after the first step or the second leaves the tick taken, so another worker enqueues it again, under the
//! same key.

use crate::{Cursor, Entry, Tick, cursor::Step, rows};
use backstop_backend::{Backend, Stamp};
use backstop_job::{Error, JobId, Result, State, Timestamp};
use backstop_producer::Producer;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::{sync::watch, time::timeout};

/// A worker follows another's firing closely, so that it too can mend the cursor after a wipe.
const WHILE_HELD: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(1);
/// A host's timer drifts from the store's clock, and stands still while the host is suspended.
const LONGEST_NAP: Duration = Duration::from_secs(5);
const COMPLAINT_GAP: Duration = Duration::from_secs(60);

/// The furthest cursor that this worker has seen.
pub(crate) type Memory = Arc<Mutex<Option<Cursor>>>;

pub(crate) struct Firer {
    pub backend: Backend,
    pub producer: Producer,
    pub name: String,
    pub entry: Entry,
    pub memory: Memory,
}

impl Firer {
    /// Between ticks it calls no server, unless `wipes` changes.
    pub async fn run(self, mut wipes: watch::Receiver<Option<u64>>) {
        let mut complained = Timestamp::default();
        loop {
            wipes.mark_unchanged();
            let until = self.advance().await.unwrap_or_else(|error| {
                if self.now().since(complained) > COMPLAINT_GAP {
                    complained = self.now();
                    tracing::warn!(schedule = self.name, "{error}; trying again");
                }
                self.now() + RETRY
            });
            while self.now() < until {
                match timeout(until.since(self.now()).min(LONGEST_NAP), wipes.changed()).await {
                    Ok(Ok(())) => break,
                    Ok(Err(_)) => return,
                    Err(_) => {}
                }
            }
        }
    }

    /// Does all that is due, and says when to look again.
    async fn advance(&self) -> Result<Timestamp> {
        let timetable = self.entry.timetable()?;
        loop {
            let (stamp, stored) = rows::read::<Cursor>(&*self.backend.store, &self.name).await?;
            let (now, remembered) = (self.now(), self.memory.lock().clone());
            let step = match (&stored, remembered) {
                (Some(stored), Some(own)) if own.is_ahead_of(stored) => Step::Note(own.restored(now)),
                (None, Some(own)) => Step::Note(own.restored(now)),
                (None, None) => Step::Note(Cursor::guess(&self.entry, now)),
                (Some(stored), _) => {
                    *self.memory.lock() = Some(stored.clone());
                    stored.step(&self.entry, &timetable, now)
                }
            };
            match step {
                Step::Sleep(until) => return Ok(until),
                Step::Held(until) => return Ok(until.min(now + WHILE_HELD)),
                Step::Note(next) => _ = self.write(stamp, &next).await?,
                Step::Fire(taken) => {
                    let is_repeat = stored.is_some_and(|stored| stored.unsent() == taken.unsent());
                    self.fire(stamp, taken, is_repeat).await?
                }
            }
        }
    }

    async fn fire(&self, over: Stamp, taken: Cursor, is_repeat: bool) -> Result<()> {
        let (Some(at), Some(stamp)) = (taken.unsent(), self.write(over, &taken).await?) else {
            return Ok(());
        };
        let job = self.enqueue(&Tick { schedule: self.name.clone(), at }, is_repeat).await?;
        tracing::debug!(schedule = self.name, tick = %at, "a schedule has fired");
        let sent = taken.sent(job, self.now());
        *self.memory.lock() = Some(sent.clone());
        self.write(stamp, &sent).await.map(drop)
    }

    async fn enqueue(&self, tick: &Tick, is_repeat: bool) -> Result<Option<JobId>> {
        let settings = &self.entry.settings;
        if is_repeat {
            // To enqueue a dead or a cancelled job's key would run it again.
            let lookup = self.producer.lookup(&settings.queue, settings.tenant.as_deref(), &tick.key())?;
            if let Some(known) = lookup.report().await?.filter(|known| known.outcome.state != State::Queued) {
                return Ok(Some(known.job));
            }
        }
        match tick.job(settings, &self.producer).await {
            Ok(ticket) => Ok(Some(ticket.id())),
            Err(Error::Conflict { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn write(&self, over: Stamp, cursor: &Cursor) -> Result<Option<Stamp>> {
        rows::write(&*self.backend.store, &self.name, over, cursor).await
    }

    fn now(&self) -> Timestamp {
        self.backend.store.now()
    }
}
