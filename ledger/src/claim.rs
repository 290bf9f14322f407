//! Claim: the last word on whether a delivery runs.

use crate::{
    Crashes, Ledger, Outbox,
    presence::Fate,
    record::{Phase, Record, Standing, Stored, row_key, standing},
};
use backstop_backend::{Stamp, Written};
use backstop_job::Header;
use tokio::time::Instant;

/// The right to record one job's result. It lapses with its pool's heartbeat.
#[derive(Debug)]
pub struct Claim {
    pub(crate) stamp: Stamp,
    pub(crate) crashes: Crashes,
    /// When it was asked for.
    pub asked: Instant,
}

/// What came of asking for a claim.
#[derive(Debug)]
pub enum Claimed {
    /// Run it.
    Mine(Claim),
    /// A live pool is running it. That pool may yet die, so this delivery must not be acked.
    Elsewhere,
    /// The pool that ran it is gone. See [`Ledger::take_over`].
    Abandoned(Abandoned),
    /// It is recorded already. Publish the outbox, then ack.
    Recorded(Outbox),
    /// Its key belongs to another payload.
    Conflict,
}

/// A lapsed claim.
#[derive(Debug)]
pub struct Abandoned {
    /// The job's crashes, this one included. A worker that shut down in good order adds none.
    pub crashes: Crashes,
    claim: Box<Stored>,
}

impl Ledger {
    /// Claims a job for `pool`, however long the store is away.
    pub async fn claim(&self, job: &Header, pool: u64) -> Claimed {
        if self.is_erased(job) {
            return Box::pin(self.drop_erased(job)).await;
        } else if self.is_withdrawn(job)
            && let Some(outbox) = Box::pin(self.drop_withdrawn(job)).await
        {
            return Claimed::Recorded(outbox);
        }
        self.claim_over(None, job, pool, Crashes::default()).await
    }

    /// Whoever has its key by now, it neither runs nor is parked.
    async fn drop_erased(&self, job: &Header) -> Claimed {
        self.insist(|| self.entomb_copy(job)).await;
        Claimed::Recorded(Outbox::default())
    }

    async fn drop_if_just_cancelled(&self, job: &Header) -> Option<Outbox> {
        self.insist(|| self.hear_of_cancels()).await;
        if self.is_cancelled(job.id) { self.drop_withdrawn(job).await } else { None }
    }

    /// Whether another run, a result or a cancel has taken a claim's place.
    pub async fn is_overtaken(&self, claim: &Claim, job: &Header) -> bool {
        matches!(self.stored(job).await, Ok(Some(stored)) if stored.stamp != claim.stamp && !stored.is_mark())
    }

    /// Claims an abandoned job. Call it only when the job can start at once: if the worker dies
    /// after this, the job is blamed.
    pub async fn take_over(&self, abandoned: Abandoned, job: &Header, pool: u64, is_alone: bool) -> Claimed {
        self.claim_over(Some(abandoned.claim), job, pool, Crashes { is_alone, ..abandoned.crashes }).await
    }

    async fn claim_over(
        &self,
        mut old: Option<Box<Stored>>,
        job: &Header,
        pool: u64,
        crashes: Crashes,
    ) -> Claimed {
        loop {
            let (stamp, asked) = (Stamp::fresh(), Instant::now());
            let claim = || {
                self.replace(
                    row_key(job),
                    old.as_deref(),
                    stamp,
                    &Record::of(job, Phase::Running { pool, crashes, renewal: None }),
                )
            };
            let Written::Refused(row) = self.write(claim).await else {
                return Claimed::Mine(Claim { stamp, crashes, asked });
            };
            let Ok(found) = Stored::read(row).inspect_err(|error| self.complain(error)) else {
                // A newer worker wrote it, and will know what it means.
                return Claimed::Elsewhere;
            };
            // It may have been cancelled just now, and its key enqueued again.
            if found.as_ref().is_some_and(|found| found.record.id != job.id)
                && let Some(outbox) = Box::pin(self.drop_if_just_cancelled(job)).await
            {
                return Claimed::Recorded(outbox);
            }
            old = match (standing(found.as_ref(), job), found.map(Box::new)) {
                (Standing::Ahead, found) | (_, found @ None) => found,
                (Standing::Conflict, _) => return Claimed::Conflict,
                (Standing::Current, Some(found)) if matches!(found.record.phase, Phase::Queued) => {
                    Some(found)
                }
                (Standing::Current, Some(found)) if matches!(found.record.phase, Phase::Running { .. }) => {
                    return Box::pin(self.check_on(found)).await;
                }
                (_, Some(found)) => return Claimed::Recorded(self.outbox(job, *found)),
            };
        }
    }

    async fn check_on(&self, claim: Box<Stored>) -> Claimed {
        let Phase::Running { pool, crashes, .. } = &claim.record.phase else { return Claimed::Elsewhere };
        let crashes = match self.insist(|| self.fate_of(*pool)).await {
            Fate::Alive => return Claimed::Elsewhere,
            Fate::Left => *crashes,
            Fate::Vanished => Crashes {
                total: crashes.total + 1,
                alone: crashes.alone + u32::from(crashes.is_alone),
                is_alone: false,
            },
        };
        Claimed::Abandoned(Abandoned { crashes, claim })
    }
}
