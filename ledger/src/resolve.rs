//! Getting at parked jobs' payloads, and forgetting jobs.

use crate::{Ledger, ParkedJob, enqueue::deletion, record::Phase, sweep::Errand};
use backstop_job::{Header, JobId, Parked, Result, Shelf};
use bytes::Bytes;
use std::{collections::HashSet, sync::Arc};

const BATCH: usize = 2000;

/// Goes through some of a shelf's jobs, each with its payload: first those that the index holds, then the rest from
/// the broker.
pub struct Wholes {
    ledger: Arc<Ledger>,
    shelf: Shelf,
    ids: std::vec::IntoIter<JobId>,
    in_broker: HashSet<JobId>,
    /// If not, a payload that only the broker holds comes empty.
    pub needs_payloads: bool,
}

impl Wholes {
    /// For those of these jobs that are on the shelf when their turn comes.
    pub fn new(ledger: Arc<Ledger>, shelf: Shelf, ids: Vec<JobId>) -> Self {
        Self { ledger, shelf, ids: ids.into_iter(), in_broker: HashSet::new(), needs_payloads: true }
    }

    /// The next of them. There are none at the end.
    pub async fn next(&mut self) -> Result<Vec<(Parked, Bytes)>> {
        while self.ids.len() > 0 {
            let mut jobs =
                self.ledger.parked(self.shelf, &Vec::from_iter(self.ids.by_ref().take(BATCH))).await?;
            jobs.iter_mut()
                .filter(|_| !self.needs_payloads)
                .for_each(|job| _ = job.payload.get_or_insert_default());
            let whole = set_apart(jobs, &mut self.in_broker);
            if !whole.is_empty() {
                return Ok(whole);
            }
        }
        self.ledger.fetch_some(self.shelf, &mut self.in_broker).await
    }
}

/// The jobs that have their payloads. The others' ids are added to `in_broker`.
fn set_apart(jobs: Vec<ParkedJob>, in_broker: &mut HashSet<JobId>) -> Vec<(Parked, Bytes)> {
    in_broker.extend(jobs.iter().filter(|job| job.payload.is_none()).map(|job| job.parked.job.id));
    jobs.into_iter().filter_map(|job| Some((job.parked, job.payload?))).collect()
}

impl Ledger {
    /// The job with its payload, from the broker if the store does not hold it.
    pub async fn fetch(&self, job: ParkedJob) -> Result<ParkedJob> {
        if job.payload.is_some() {
            return Ok(job);
        }
        let fetched = self.fetch_some(job.parked.cause.shelf(), &mut [job.parked.job.id].into()).await?.pop();
        Ok(fetched.map_or(job, |(parked, payload)| ParkedJob { parked, payload: Some(payload) }))
    }

    /// Fetches as many of these jobs as one pass can carry, and leaves the others' ids.
    async fn fetch_some(&self, shelf: Shelf, ids: &mut HashSet<JobId>) -> Result<Vec<(Parked, Bytes)>> {
        let mut errand = Errand { fetch: std::mem::take(ids), ..Errand::default() };
        if !errand.fetch.is_empty() {
            self.sweep(shelf, &mut errand).await?;
        }
        *ids = errand.fetch;
        Ok(errand.fetched)
    }

    /// Sends on the jobs whose payloads the store holds, and leaves the rest to a sweep with this errand.
    pub(crate) async fn send_whole(&self, jobs: Vec<ParkedJob>, errand: &mut Errand<'_>) -> Result<()> {
        self.send_on(set_apart(jobs, &mut errand.replay)).await
    }

    /// Forgets a job that is done or parked, as if it had never been enqueued.
    pub async fn forget(&self, job: &Header) -> Result<()> {
        let Some(old) = self.stored(job).await?.filter(|old| old.record.hash == job.hash) else {
            return Ok(());
        };
        if matches!(old.record.phase, Phase::Done(_) | Phase::Parked { .. }) {
            let mut change = deletion(job, old.stamp);
            change.entries.extend(
                old.record.shelf().map(|shelf| self.retirement(shelf, old.record.id, old.record.step)),
            );
            self.writes.call(change).await?;
        }
        Ok(())
    }

    /// Deletes the queue and all that it holds.
    pub async fn destroy(&self) -> Result<()> {
        // The last lanes go first, so that a failure leaves none past a gap.
        let lanes = self.lanes().await?.into_iter().rev().map(|lane| self.lane_name(lane));
        let shelves = Shelf::ALL.map(|shelf| self.shelf_name(shelf));
        for name in Vec::from_iter(lanes.chain(shelves).chain([self.cancels_name()])) {
            self.broker.delete(&name).await?;
        }
        self.change_layout(|layout| *layout = Default::default()).await?;
        self.store.clear(&self.queue).await?;
        self.unregister().await
    }
}
