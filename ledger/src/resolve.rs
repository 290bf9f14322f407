//! What people do to parked jobs: look, replay, forget.

use crate::{Ledger, ParkedJob, enqueue::deletion, record::Phase, sweep::Errand};
use backstop_job::{Header, JobId, Result, Shelf};

const REPLAY_BATCH: usize = 500;

impl Ledger {
    /// The job with its payload, from the broker if the store does not hold it.
    pub async fn fetch(&self, job: ParkedJob) -> Result<ParkedJob> {
        if job.payload.is_some() {
            return Ok(job);
        }
        let mut errand = Errand { fetch: [job.parked.job.id].into(), ..Default::default() };
        self.sweep(job.parked.cause.shelf(), &mut errand).await?;
        Ok(errand.fetched.pop().unwrap_or(job))
    }

    /// Sends these dead letters round again, and says how many it found.
    pub async fn replay(&self, ids: &[JobId]) -> Result<usize> {
        let (mut replayed, mut errand) = (0, Errand::default());
        for ids in ids.chunks(REPLAY_BATCH) {
            let jobs = self.parked(Shelf::Dead, ids).await?;
            replayed += jobs.len();
            self.send_whole(jobs, &mut errand).await?;
        }
        if !errand.replay.is_empty() {
            self.sweep(Shelf::Dead, &mut errand).await?;
        }
        Ok(replayed - errand.replay.len())
    }

    /// Sends on the jobs whose payloads the store holds, and leaves the rest to a sweep with this errand.
    pub(crate) async fn send_whole(&self, jobs: Vec<ParkedJob>, errand: &mut Errand) -> Result<()> {
        let mut whole = Vec::new();
        for ParkedJob { parked, payload } in jobs {
            match payload {
                Some(payload) => whole.push((parked, payload)),
                None => _ = errand.replay.insert(parked.job.id),
            }
        }
        self.send_on(whole).await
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
        let lanes = crate::Lane::ALL.map(|lane| self.lane_name(lane));
        for name in lanes.into_iter().chain(Shelf::ALL.map(|shelf| self.shelf_name(shelf))) {
            self.broker.delete(&name).await?;
        }
        self.store.clear(&self.queue).await?;
        self.unregister().await
    }
}
