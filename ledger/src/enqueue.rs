//! Enqueue: mark the keys if the store is there, then publish. Only the confirm counts.

use crate::{
    Ledger, Submission,
    record::{Phase, Record, Stored, row_key},
    wake::WAKE_TICK,
};
use backstop_backend::{Change, Expect, RowWrite, Stamp, Written};
use backstop_job::{Error, Header, JobId, Result, Shelf};
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// An enqueue waits no longer than this for the store.
const STORE_PATIENCE: Duration = Duration::from_secs(1);
/// After the store has failed one enqueue, others do without it for this long.
const STORE_REST: Duration = Duration::from_secs(5);

const FAILURES: &str = "enqueue_failures";

/// How a confirmed enqueue was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admitted {
    /// As a job that will run.
    New,
    /// As a repeat of a job that is known.
    Duplicate,
}

#[derive(Clone, Copy, PartialEq)]
enum Plan {
    /// The key was free, or the store could not say.
    Publish,
    /// The key was free, and the job is not due for a while.
    Park,
    /// The key's first publish may have failed, so it is made again. The claim drops the spare.
    Republish,
    /// It succeeds a dead, parked, provisional or appealed job.
    Succeed,
    AlreadyKnown,
    Conflict,
}

fn plan(submission: &mut Submission, stored: &Stored) -> Plan {
    let (job, record) = (&mut submission.envelope.job, &stored.record);
    let is_dead = record.shelf() == Some(Shelf::Dead);
    if submission.is_follow_up {
        return if record.id == job.id && !stored.is_mark() { Plan::AlreadyKnown } else { Plan::Republish };
    } else if record.is_cancelled() {
        // A repeat of the very enqueue that was cancelled must not pass for its spent copy.
        job.id = if job.id == record.id { JobId::random() } else { job.id };
        return Plan::Succeed;
    } else if record.hash != job.hash {
        return if is_dead { Plan::Succeed } else { Plan::Conflict };
    }
    let is_reopened = record.round > 0 && !is_dead;
    if job.appeal.is_some() && (!is_reopened || record.is_final()) {
        job.round = job.round.max(record.round + 1);
        return Plan::Succeed;
    }
    (job.id, job.round) = (record.id, record.round);
    match record.phase {
        _ if is_reopened && job.appeal.is_none() => Plan::AlreadyKnown,
        Phase::Queued | Phase::Running { .. } if record.step == 0 => Plan::Republish,
        _ if is_reopened => Plan::AlreadyKnown,
        Phase::Parked { .. } | Phase::Done(_) if is_dead || submission.again && !record.is_final() => {
            job.step = record.step + 1;
            Plan::Succeed
        }
        _ => Plan::AlreadyKnown,
    }
}

impl Ledger {
    /// Enqueues jobs that passed [`check_submission`](Self::check_submission), and says of each how it went.
    pub async fn enqueue(&self, submissions: &mut [&mut Submission]) -> Vec<Result<Admitted>> {
        let reruns = submissions.iter().filter(|submission| submission.rerun);
        let reruns = Vec::from_iter(reruns.map(|submission| self.make_way_for(&submission.envelope.job)));
        if let Err(error) = futures::future::try_join_all(reruns).await {
            return vec![Err(error); submissions.len()];
        }
        let plans = self.mark(submissions).await;
        let findable = submissions
            .iter()
            .zip(&plans)
            .filter(|(job, plan)| job.findable && **plan != Plan::Conflict && !self.does_without_store());
        // They are written while the jobs are published.
        let signposts = Vec::from_iter(findable.flat_map(|(job, _)| self.signpost(&job.envelope.job)));
        let job = |index: usize| &submissions[index].envelope;
        let mut results: Vec<_> = (plans.iter().enumerate())
            .map(|(index, plan)| match plan {
                Plan::Publish | Plan::Park | Plan::Succeed => Ok(Admitted::New),
                Plan::Republish | Plan::AlreadyKnown => Ok(Admitted::Duplicate),
                Plan::Conflict => Err(Error::Conflict { key: job(index).job.key.clone() }),
            })
            .collect();

        let (delayed, due): (Vec<_>, Vec<_>) = (0..plans.len())
            .filter(|index| !matches!(plans[*index], Plan::AlreadyKnown | Plan::Conflict))
            .partition(|index| plans[*index] == Plan::Park);
        let [delayed_jobs, due_jobs] =
            [&delayed, &due].map(|indexes| Vec::from_iter(indexes.iter().copied().map(job)));
        let confirms =
            futures::join!(self.park_until_due(&delayed_jobs), self.dispatch(&due_jobs, self.settings.pack));
        for (index, confirm) in delayed.into_iter().zip(confirms.0).chain(due.into_iter().zip(confirms.1)) {
            confirm.unwrap_or_else(|error| results[index] = Err(error));
        }

        let jobs_where = |wanted: Plan, confirmed: bool| -> Vec<&Header> {
            let is_wanted = |index: &usize| plans[*index] == wanted && results[*index].is_ok() == confirmed;
            (0..plans.len()).filter(is_wanted).map(|index| &job(index).job).collect()
        };
        let successors = jobs_where(Plan::Succeed, true);
        let unsent = [Plan::Publish, Plan::Park].map(|plan| jobs_where(plan, false)).concat();
        if !successors.is_empty() {
            self.best_effort(self.note_queued(&successors, Vec::new())).await;
        }
        if let failed @ 1.. =
            results.iter().filter(|result| matches!(result, Err(Error::Unavailable(_)))).count()
        {
            self.best_effort(self.store.add(&self.queue, FAILURES, failed as i64)).await;
        }
        if !signposts.is_empty() {
            self.best_effort(futures::future::try_join_all(signposts)).await;
        }
        if !unsent.is_empty() {
            let unmarks: Vec<_> = unsent.into_iter().map(|job| deletion(job, Stamp::VACANT)).collect();
            self.best_effort(self.store.write(&self.queue, &unmarks)).await;
        }
        results
    }

    /// How many enqueues have gone unconfirmed, as far as their producers could tell the store.
    pub async fn enqueue_failures(&self) -> Result<u64> {
        Ok(self.store.add(&self.queue, FAILURES, 0).await?.max(0) as u64)
    }

    async fn make_way_for(&self, job: &Header) -> Result<()> {
        match self.stored(job).await?.filter(|old| matches!(old.record.phase, Phase::Done(_))) {
            Some(finished) => self.writes.call(deletion(job, finished.stamp)).await.map(drop),
            None => Ok(()),
        }
    }

    async fn mark(&self, submissions: &mut [&mut Submission]) -> Vec<Plan> {
        let jobs = submissions.iter_mut().map(|submission| &mut submission.envelope.job);
        for appeal in jobs.filter(|job| job.appeal.is_some()) {
            // The store may have lost rounds, so only the time is sure to be past them all.
            (appeal.id, appeal.round) = (JobId::random(), (self.now().0 / 1000) as u32);
        }
        let mark = |job: &Header| {
            self.put(row_key(job), Expect::Absent, Stamp::VACANT, &Record::of(job, Phase::Queued))
        };
        let mut marks: Vec<_> = submissions.iter().map(|submission| mark(&submission.envelope.job)).collect();
        let written = self.best_effort(async {
            self.register().await?;
            // Another task's enqueue may be the one that registers.
            if submissions.iter().any(|submission| submission.is_timed()) && self.store.clock_lag().is_none()
            {
                self.presences().await?;
            }
            match marks.len() {
                // Single enqueues from many tasks share a call.
                1 => Ok(vec![self.writes.call(marks.remove(0)).await?]),
                _ => self.store.write(&self.queue, &marks).await,
            }
        });
        let mut written = written.await.unwrap_or_default().into_iter();
        let now = self.now();
        (submissions.iter_mut())
            .map(|submission| {
                if submission.is_timed() {
                    self.fix_times(submission);
                }
                let job = &mut submission.envelope.job;
                job.queued_at = now;
                match written.next() {
                    Some(Written::Refused(row)) => Stored::read(row)
                        .ok()
                        .flatten()
                        .map_or(Plan::Publish, |stored| plan(submission, &stored)),
                    // A shorter delay is waited out by the worker.
                    Some(_) if job.due_in(|| now) > Some(WAKE_TICK) => Plan::Park,
                    _ => Plan::Publish,
                }
            })
            .collect()
    }

    fn does_without_store(&self) -> bool {
        self.contact.lock().store_failed.is_some_and(|at| at.elapsed() < STORE_REST)
    }

    /// A step that an enqueue can do without.
    pub(crate) async fn best_effort<T>(&self, operation: impl Future<Output = Result<T>>) -> Option<T> {
        if self.does_without_store() {
            return None;
        }
        let slow = |_| Err(Error::Unavailable(format!("the store did not answer in {STORE_PATIENCE:?}")));
        let result = timeout(STORE_PATIENCE, operation).await.unwrap_or_else(slow);
        let note_failure = |error: &Error| {
            let earlier = self.contact.lock().store_failed.replace(Instant::now());
            if earlier.is_none_or(|at| at.elapsed() >= STORE_REST) {
                tracing::warn!(queue = %self.queue, "{error}; enqueueing goes on, and workers will drop duplicates");
            }
        };
        result.inspect_err(note_failure).ok()
    }
}

/// Deletes a job's record, if it still has this stamp.
pub(crate) fn deletion(job: &Header, stamp: Stamp) -> Change {
    let row =
        RowWrite { key: row_key(job), expect: Expect::Stamp(stamp), row: None, ttl: None, announce: false };
    Change { row: Some(row), entries: Vec::new() }
}
