//! Cancel and purge. The record has the last word on which came first, a cancel or a result.

use crate::{
    Cursor, Ledger, Outbox,
    erase::NOTICE,
    orders::{Order, Purge},
    presence::Fate,
    record::{Phase, Record, Standing, Stored, key_of, row_key, standing},
    sweep::Errand,
};
use backstop_backend::{Stamp, Written};
use backstop_job::{Digest, Header, JobId, Json, Report, Result, Shelf, Timestamp};
use futures::future::try_join_all;
use std::time::Duration;
use tokio::time::sleep;

pub(crate) const CANCELLED: &str = "it was cancelled";
const PURGED: &str = "its queue was purged";
/// The counter of the jobs that workers have dropped for purges.
const PURGED_BY_WORKERS: &str = "purged";
/// A purge whose process has died stops this much later.
const PURGE_LEASE: Duration = Duration::from_secs(15);

/// Which job a cancel is for, of those that may have had a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meant {
    /// Whichever has it now.
    Any,
    /// One with this payload's hash.
    Payload(Digest),
    /// This one.
    Job(JobId),
}

impl Ledger {
    /// Cancels the job under a tenant's key, unless it is answered or dead. Gives its outcome, unless the key is unknown
    /// or has passed to another job. It is safe to repeat.
    pub async fn cancel(&self, name: (Option<&str>, &str), meant: Meant) -> Result<Option<Report<Json>>> {
        if self.store.clock_lag().is_none() {
            self.presences().await?; // Sets the clock.
        }
        let key = key_of(name.0, name.1);
        loop {
            let is_meant = |Stored { record, .. }: &Stored| {
                [Meant::Any, Meant::Payload(record.hash), Meant::Job(record.id)].contains(&meant)
            };
            let Some(old) = Stored::read(self.reads.call(key.clone()).await?)?.filter(is_meant) else {
                return Ok(None);
            };
            if old.record.is_unanswered() {
                self.end_as_cancelled(key.clone(), &old).await?;
                continue;
            } else if old.record.is_cancelled() {
                self.order_cancel(old.record.id).await?;
            }
            return Ok(Some(self.report_of(name, old.record)));
        }
    }

    /// Cancels a job that this process has enqueued, even if the store has lost it.
    pub async fn cancel_enqueued(&self, job: &Header) -> Result<()> {
        if self.stored(job).await?.is_none() {
            self.withdraw(job, CANCELLED).await?;
        }
        match self.cancel((job.tenant.as_deref(), &job.key), Meant::Job(job.id)).await? {
            Some(_) => Ok(()),
            // It may be a twin of the job that has its key.
            None => self.order_cancel(job.id).await,
        }
    }

    /// The owner of a parked job is told now, and of any other by the worker that gets its copy.
    async fn end_as_cancelled(&self, key: String, old: &Stored) -> Result<()> {
        let phase = Phase::Cancelled { reason: CANCELLED.into() };
        if let Some(shelf) = old.record.shelf()
            && let Some(job) = self.parked(shelf, &[old.record.id]).await?.pop()
            && self.end_parked(&job.parked, phase.clone()).await?
        {
            return Ok(());
        }
        let record = Record { phase, outbox: Vec::new(), ..old.record.clone() };
        self.writes.call(self.replace(key, Some(old), Stamp::fresh(), &record)).await.map(drop)
    }

    /// Cancels the queued and waiting jobs, of one tenant or of all, and says how many there were. Their copies are
    /// gone when it returns.
    pub async fn purge(&self, tenant: Option<&str>) -> Result<u64> {
        let mut purge =
            Purge { tenant: tenant.map(String::from), queued_until: Timestamp::MAX, lapses: Timestamp::MAX };
        // The shelf comes first, or a job could wake and pass for a new one.
        let waiting = self.purge_waiting(&purge).await?;
        purge.queued_until = self.now() + self.store.clock_lag().unwrap_or_default();
        let id = JobId::random();
        let order = async |lease| {
            self.give_order(&Order::Purge(id, Purge { lapses: self.now() + lease, ..purge.clone() })).await
        };
        let by_workers_before = self.store.add(&self.queue, PURGED_BY_WORKERS, 0).await?;
        let keep_ordering = async {
            loop {
                order(PURGE_LEASE).await?;
                sleep(PURGE_LEASE / 3).await;
            }
        };
        let queued: Result<u64> = tokio::select! {
            biased;
            failed = keep_ordering => failed,
            queued = self.purge_lanes(&purge) => queued,
        };
        order(Duration::ZERO).await?;
        let by_workers = self.store.add(&self.queue, PURGED_BY_WORKERS, 0).await? - by_workers_before;
        Ok(waiting + queued? + by_workers.max(0) as u64)
    }

    async fn purge_waiting(&self, purge: &Purge) -> Result<u64> {
        let (mut cursor, mut purged) = (Cursor::default(), 0);
        while let page @ [_, ..] = &self.page(Shelf::Waiting, &mut cursor).await?[..] {
            let covered = page.iter().filter(|job| purge.covers(&job.parked.job));
            let ends =
                covered.map(|job| self.end_parked(&job.parked, Phase::Cancelled { reason: PURGED.into() }));
            purged += try_join_all(Vec::from_iter(ends)).await?.into_iter().map(u64::from).sum::<u64>();
        }
        if purged > 0 {
            self.sweep(Shelf::Waiting, &mut Errand::default()).await?;
        }
        Ok(purged)
    }

    async fn purge_lanes(&self, purge: &Purge) -> Result<u64> {
        // Workers hand back the jobs that they have not started, and drop what they get from then on.
        sleep(NOTICE).await;
        let mut purged = 0;
        for lane in self.lanes().await? {
            let is_dropped = move |job: Header| async move {
                let Some(record) =
                    (if purge.covers(&job) { self.withdraw(&job, PURGED).await? } else { None })
                else {
                    return Ok(false);
                };
                self.tell(&job, &record).await.map(|()| true)
            };
            purged += self.sift_lane(lane, is_dropped, |_| false).await?;
        }
        // For the workers to count their last.
        sleep(NOTICE / 3).await;
        Ok(purged)
    }

    /// Ends a cancelled or purged job that has been delivered, unless it has got too far.
    pub(crate) async fn drop_withdrawn(&self, job: &Header) -> Option<Outbox> {
        let reason = if self.is_cancelled(job.id) { CANCELLED } else { PURGED };
        let record = self.insist(|| self.withdraw(job, reason)).await?;
        if reason == PURGED {
            _ = self.store.add(&self.queue, PURGED_BY_WORKERS, 1).await;
        }
        Some(self.outbox(job, Stored { stamp: Stamp::VACANT, record }))
    }

    /// Gives the record that the job's owner is to hear of. It is not written if another job has the key.
    async fn withdraw(&self, job: &Header, reason: &str) -> Result<Option<Record>> {
        let record = Record::of_ended(job, Phase::Cancelled { reason: reason.into() }, self.now());
        loop {
            let old = self.stored(job).await?;
            let is_open = match (standing(old.as_ref(), job), &old) {
                (_, Some(old)) if old.record.id != job.id => return Ok(Some(record)),
                (Standing::Current, Some(old)) if reason == PURGED => match old.record.phase {
                    // A purge lets a job run on, unless its worker is gone.
                    Phase::Running { pool, .. } => !matches!(self.fate_of(pool).await?, Fate::Alive),
                    ref phase => matches!(phase, Phase::Queued),
                },
                (Standing::Current, _) => true,
                (standing, _) => standing == Standing::Ahead,
            };
            if !is_open {
                return Ok(None);
            } else if self
                .writes
                .call(self.replace(row_key(job), old.as_ref(), Stamp::fresh(), &record))
                .await?
                == Written::Applied
            {
                return Ok(Some(record));
            }
        }
    }
}

impl Record {
    /// An appeal is not: its job has been answered before.
    fn is_unanswered(&self) -> bool {
        !self.yields_key() && self.guess.is_none() && self.round == 0 && !matches!(self.phase, Phase::Done(_))
    }
}
