//! Wake: send a parked job's successor to its lane, and only then note that it has left.

use crate::{
    Cursor, Ledger, Track,
    record::{Phase, Record, Standing, Stored, row_key, standing},
    shelf::PAGE,
};
use backstop_backend::{Change, EntryWrite, Stamp};
use backstop_job::{Cause, Envelope, Error, Header, Parked, Result, Shelf};
use bytes::Bytes;
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::sleep;

const WAKER: &str = "waker";
/// How often the waker looks for jobs that are about to be due.
pub(crate) const WAKE_TICK: Duration = Duration::from_millis(100);
/// Jobs that are due closer together than this are woken together.
const WAKE_GAP: Duration = Duration::from_millis(20);

impl Ledger {
    /// Wakes each job at its time. It raises `needs_sweep` for those whose payloads only a sweep can reach.
    pub(crate) async fn keep_waking(&self, needs_sweep: &AtomicBool) {
        loop {
            let has_woken = self.insist(|| self.wake_next(needs_sweep)).await;
            sleep(if has_woken { WAKE_GAP } else { WAKE_TICK }).await;
        }
    }

    /// Waits for any job that is due within a tick, and wakes all that are due then. Says whether it woke any.
    async fn wake_next(&self, needs_sweep: &AtomicBool) -> Result<bool> {
        let next = self.store.page(&self.queue, Shelf::Waiting, None, self.now() + WAKE_TICK, 1).await?.pop();
        let Some(next) = next.and_then(|entry| entry.content) else { return Ok(false) };
        sleep(next.at.since(self.now())).await;
        let (mut cursor, now) = (Cursor::default(), self.now());
        let (mut lease, mut has_woken) = (None, false);
        loop {
            // A second waker would do no harm, but would send every job twice.
            let Some(renewed) = self.lease(WAKER, lease).await? else { return Ok(false) };
            lease = Some(renewed);
            let due = self.page_until(Shelf::Waiting, &mut cursor, now, PAGE).await?;
            if due.is_empty() {
                return self.release(WAKER, renewed).await.map(|()| has_woken);
            }
            // An entry that only a newer worker can read must not hold up the others.
            let due: Vec<_> = due.into_iter().flatten().collect();
            needs_sweep.fetch_or(due.iter().any(|job| job.payload.is_none()), Relaxed);
            let whole = Vec::from_iter(due.into_iter().filter_map(|job| Some((job.parked, job.payload?))));
            has_woken |= !whole.is_empty();
            self.send_on(whole).await?;
        }
    }

    /// Sends jobs of one shelf round again. A dead one starts with fresh attempts and clocks, and no deadline.
    pub async fn send_on(&self, jobs: Vec<(Parked, Bytes)>) -> Result<()> {
        let Some(is_replay) = jobs.first().map(|(first, _)| first.cause.shelf() == Shelf::Dead) else {
            return Ok(());
        };
        let (mut malformed, mut successors, mut retirements) = (Vec::new(), Vec::new(), Vec::new());
        for (Parked { mut job, cause, .. }, payload) in jobs {
            retirements.push(self.retirement(cause.shelf(), job.id, job.step));
            if cause == Cause::Malformed {
                malformed.push(payload);
                continue;
            }
            (job.step, job.queued_at) = (job.step + 1, self.now());
            match cause.shelf() {
                Shelf::Dead => {
                    (job.attempts, job.failing_since, job.abstained_at, job.turn, job.deadline) =
                        Default::default()
                }
                Shelf::Review | Shelf::Recheck => job.recalls = job.recalls.saturating_add(1),
                Shelf::Waiting => {}
            }
            let damaged = |_| Error::Unreadable(format!("the parked payload of job {} is damaged", job.id));
            let payload = serde_json::from_slice(&payload).map_err(damaged)?;
            successors.push(Envelope::new(job, payload));
        }
        if is_replay {
            let messages = successors.iter().map(|job| job.to_message().into()).chain(malformed);
            self.publish(&self.lane_name(Track::Replay.lane(0)), messages.collect()).await?;
        } else {
            self.dispatch(&Vec::from_iter(&successors), 1).await.into_iter().collect::<Result<()>>()?;
        }
        self.note_queued(&Vec::from_iter(successors.iter().map(|envelope| &envelope.job)), retirements).await
    }

    /// Notes confirmed successors in their records, unless a worker has got there first.
    pub(crate) async fn note_queued(
        &self,
        successors: &[&Header],
        retirements: Vec<EntryWrite>,
    ) -> Result<()> {
        let keys: Vec<_> = successors.iter().map(|job| row_key(job)).collect();
        let mut changes = Vec::new();
        for (job, row) in successors.iter().zip(self.store.read(&self.queue, &keys).await?) {
            if let Ok(old) = Stored::read(row)
                && standing(old.as_ref(), job) == Standing::Ahead
            {
                changes.push(self.replace(
                    row_key(job),
                    old.as_ref(),
                    Stamp::fresh(),
                    &Record::of(job, Phase::Queued),
                ));
            }
        }
        changes.push(Change { row: None, entries: retirements });
        self.store.write(&self.queue, &changes).await.map(drop)
    }
}
