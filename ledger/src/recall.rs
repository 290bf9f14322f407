//! Recall: send back to the primary what an outage put in review, and what was only guessed.

use crate::{Cursor, Ledger, ParkedJob, record::Phase, sweep::Errand};
use backstop_backend::Set;
use backstop_guards::recall_delay;
use backstop_job::{Cause, Header, JobId, Parked, Result, Shelf};
use std::time::Duration;

const RECALLER: &str = "recaller";
/// Holds the items' desks while they are sent, so that no reviewer opens one that is leaving.
const PRIMARY: (&str, Duration) = ("the primary", Duration::from_secs(10));
/// How many more items are looked at than are wanted, since some are open or resting.
const SPARE: usize = 32;

impl Ledger {
    /// Recalls up to `most` jobs if the lanes are empty, and gives them. Review comes first, unless this is only a
    /// `trial` of a provider that may still be down.
    pub async fn recall(&self, most: usize, is_trial: bool) -> Result<Vec<Header>> {
        let items = self.store.members(&self.queue, Shelf::Review, Set::InRoom, most + SPARE).await?;
        if items.is_empty() && self.due_rechecks(1).await?.is_empty() || self.ready_messages().await? > 0 {
            return Ok(Vec::new());
        }
        let Some(lease) = self.lease(RECALLER, None).await? else { return Ok(Vec::new()) };
        let mut sent = if is_trial { Vec::new() } else { self.take_back(&items, most).await? };
        sent.extend(self.send_back(Shelf::Recheck, self.due_rechecks(most - sent.len()).await?).await?);
        if is_trial && sent.is_empty() {
            sent = self.take_back(&items, most).await?;
        }
        self.release(RECALLER, lease).await.map(|()| sent)
    }

    /// Whether a job is in a lane or with a worker.
    pub async fn is_under_way(&self, job: &Header) -> bool {
        let stored = self.stored(job).await.ok().flatten();
        stored.is_some_and(|stored| matches!(stored.record.phase, Phase::Queued | Phase::Running { .. }))
    }

    async fn due_rechecks(&self, most: usize) -> Result<Vec<ParkedJob>> {
        let due = self.page_until(Shelf::Recheck, &mut Cursor::default(), self.now(), most).await?;
        Ok(due.into_iter().flatten().collect())
    }

    async fn take_back(&self, items: &[JobId], most: usize) -> Result<Vec<Header>> {
        let is_due = |Parked { job, cause, .. }: &Parked| {
            let rests_until = job.attempts.last().map(|last| last.at + recall_delay(job.recalls));
            *cause == Cause::Outage && !job.is_late(|| self.now()) && rests_until <= Some(self.now())
        };
        let due = self.parked(Shelf::Review, items).await?.into_iter().filter(|item| is_due(&item.parked));
        let held = self.hold_free(&Vec::from_iter(due.map(|item| item.parked.job.id)), most, PRIMARY).await?;
        // A reviewer may have decided or escalated one since it was read.
        let mut items = self.parked(Shelf::Review, &held).await?;
        items.retain(|item| is_due(&item.parked));
        let sent = self.send_back(Shelf::Review, items).await;
        futures::future::try_join_all(held.iter().map(|id| self.let_go(*id, PRIMARY.0, false))).await?;
        sent
    }

    async fn send_back(&self, shelf: Shelf, jobs: Vec<ParkedJob>) -> Result<Vec<Header>> {
        let (mut sent, mut errand) =
            (Vec::from_iter(jobs.iter().map(|job| job.parked.job.clone())), Errand::default());
        self.send_whole(jobs, &mut errand).await?;
        if !errand.replay.is_empty() {
            // The pass also moves payloads into the room that these have left.
            self.try_sweep(shelf, &mut errand).await?;
        }
        sent.retain(|job| !errand.replay.contains(&job.id));
        Ok(sent)
    }
}
