//! A job before it is enqueued: what is asked of it, its times, and its limits.

use crate::Ledger;
use backstop_job::{Envelope, Error, MAX_DELAY, Result, Timestamp};
use std::time::Duration;

/// A job to enqueue.
#[derive(Debug, Clone)]
pub struct Submission {
    /// The job. Where its key is known, it takes over that job's id.
    pub envelope: Envelope,
    /// Whether to run it now if its key is waiting, in review or only provisionally answered.
    pub again: bool,
    /// Whether it takes the place of a finished job under its key.
    pub rerun: bool,
    /// Whether it can be found by its id alone.
    pub findable: bool,
    /// Becomes its `run_at`, by the store's clock.
    pub delay: Option<Duration>,
    /// Becomes its `deadline`, counted from when it is due.
    pub expire_after: Option<Duration>,
    /// Whether it comes from an outbox, and so must stay the same job however often it is sent.
    pub(crate) is_follow_up: bool,
}

impl Submission {
    /// A job of which nothing more is asked.
    pub fn new(envelope: Envelope) -> Self {
        Self {
            envelope,
            again: false,
            rerun: false,
            findable: false,
            delay: None,
            expire_after: None,
            is_follow_up: false,
        }
    }

    pub(crate) fn is_timed(&self) -> bool {
        self.delay.is_some() || self.expire_after.is_some() || self.envelope.job.run_at.is_some()
    }
}

impl Ledger {
    /// Refuses a job that is past one of the queue's limits.
    pub fn check(&self, Envelope { job, payload, .. }: &Envelope) -> Result<()> {
        let (size, limit) = (payload.get().len() as u64, self.settings.max_payload);
        if size > limit.as_u64() {
            let (size, queue) = (size.div_ceil(1024), &self.queue);
            return Err(Error::Invalid(format!(
                "payload is {size} KiB; queue {queue:?} takes {limit} (raise max_payload)"
            )));
        }
        job.check()
    }

    /// The same, and one whose times make no sense.
    pub fn check_submission(&self, submission: &Submission) -> Result<()> {
        let job = &submission.envelope.job;
        if let Some(delay) = submission.delay.or(job.due_in(|| self.now())) {
            let (days, start) = (delay.as_secs().div_ceil(86_400), self.now() + delay);
            if delay > MAX_DELAY {
                return Err(Error::Invalid(format!("the job would wait for {days} days; the limit is 400")));
            } else if let Some(deadline) =
                job.deadline.filter(|deadline| *deadline <= start && !delay.is_zero())
            {
                return Err(Error::Invalid(format!(
                    "the deadline, {deadline}, is not after the start, {start}"
                )));
            }
        }
        self.check(&submission.envelope)
    }

    /// A time that is surely no less than this far off.
    pub fn after(&self, delay: Duration) -> Timestamp {
        self.now() + (delay + self.store.clock_lag().unwrap_or_default() + Duration::from_micros(999))
    }

    /// Turns a job's durations into times. A repeat of its enqueue keeps them.
    pub fn fix_times(&self, submission: &mut Submission) {
        let (job, now) = (&mut submission.envelope.job, self.now());
        if let Some(delay) = submission.delay.take().filter(|delay| !delay.is_zero()) {
            job.run_at = Some(self.after(delay));
        }
        if let Some(time) = submission.expire_after.take() {
            job.deadline = Some(job.run_at.unwrap_or(now) + time);
        }
        job.run_at.take_if(|run_at| *run_at <= now);
    }
}
