use crate::{Producer, Ticket};
use backstop_job::{Envelope, Error, Header, Job, Priority, Result, Timestamp, canonical_json};
use backstop_ledger::{FollowUp, Ledger, Submission};
use futures::future::BoxFuture;
use serde::Serialize;
use std::{borrow::Cow, marker::PhantomData, sync::Arc, time::Duration};

/// A job that is ready to enqueue. Awaiting it gives a [`Ticket`] once the broker has confirmed it.
///
/// With no [`key`](Self::key), it has a random one, which its clones share.
#[must_use = "nothing is enqueued until this is awaited"]
pub struct Enqueue<J> {
    producer: Producer,
    queue: Cow<'static, str>,
    /// A value that cannot be written as JSON fails at the await, where errors are handled.
    pub(crate) submission: Result<Submission>,
    job: PhantomData<fn() -> J>,
}

impl<J: Job> Enqueue<J> {
    pub(crate) fn new(producer: Producer, kind: &str, job: &J) -> Self {
        let submission = canonical_json(job).map(|payload| {
            let header = Header::new(kind, J::VERSION, payload.get().as_bytes(), Timestamp::default());
            Submission::new(Envelope::new(header, payload))
        });
        Self { producer, queue: J::QUEUE.into(), submission, job: PhantomData }
    }

    /// The idempotency key. While it is remembered, the same job is a duplicate and another is a conflict.
    pub fn key(self, key: impl Into<String>) -> Self {
        self.edit(|job| job.key = key.into())
    }

    /// The customer that the job belongs to. Each tenant has its own keys and its own cache.
    pub fn tenant(self, tenant: impl Into<String>) -> Self {
        self.edit(|job| job.tenant = Some(tenant.into()))
    }

    /// The end user that the job is about.
    pub fn subject(self, subject: impl Into<String>) -> Self {
        self.edit(|job| job.subject = Some(subject.into()))
    }

    /// Jobs start, and are reviewed, by priority. A low-priority one is set aside while its queue sheds work.
    pub fn priority(self, priority: Priority) -> Self {
        self.edit(|job| job.priority = priority)
    }

    /// Starts it no sooner than this long after the enqueue, up to 400 days.
    pub fn delay(self, delay: Duration) -> Self {
        self.ask(|submission| (submission.delay, submission.envelope.job.run_at) = (Some(delay), None))
    }

    /// Starts it no sooner than this time, on Redis's clock.
    pub fn run_at(self, time: impl Into<Timestamp>) -> Self {
        self.ask(|submission| (submission.delay, submission.envelope.job.run_at) = (None, Some(time.into())))
    }

    /// Makes no call for it after this time. Levels 1 to 3 may still answer it, and otherwise it is dead, as expired.
    pub fn deadline(self, time: impl Into<Timestamp>) -> Self {
        self.ask(|submission| {
            (submission.expire_after, submission.envelope.job.deadline) = (None, Some(time.into()))
        })
    }

    /// A [`deadline`](Self::deadline) this long after it is due.
    pub fn expire_after(self, time: Duration) -> Self {
        self.ask(|submission| {
            (submission.expire_after, submission.envelope.job.deadline) = (Some(time), None)
        })
    }

    /// Metadata of your own, up to 8 KiB, which comes back in the outcome.
    pub fn meta(self, meta: impl Serialize) -> Self {
        match canonical_json(&meta) {
            Ok(meta) => self.edit(|job| job.meta = Some(meta)),
            Err(error) => Self { submission: Err(error), ..self },
        }
    }

    /// Sends it to this queue in place of [`Job::QUEUE`].
    pub fn queue(self, queue: impl Into<String>) -> Self {
        Self { queue: queue.into().into(), ..self }
    }

    /// If the key's job is waiting, in review or only provisionally answered, runs it again now.
    pub fn again(self) -> Self {
        self.ask(|submission| submission.again = true)
    }

    /// If the key's job is finished, forgets its result and runs this one in its place, as a new job. The cache may
    /// still answer it. This needs Redis.
    pub fn rerun(self) -> Self {
        self.ask(|submission| submission.rerun = true)
    }

    /// Lets [`Producer::find`] find it by its id whatever its state, at the cost of one more key in Redis.
    pub fn findable(self) -> Self {
        self.ask(|submission| submission.findable = true)
    }

    /// Posts its outcomes to this `[webhooks.NAME]` of the workers' settings.
    pub fn webhook(self, name: &str) -> Self {
        self.edit(|job| job.webhook = Some(name.into()))
    }

    /// Sends its outcomes to this durable queue, which [`Producer::results`] reads.
    pub fn results(self, name: &str) -> Self {
        self.edit(|job| job.results = Some(name.into()))
    }

    /// Joins the trace with this W3C `traceparent`.
    pub fn trace(self, traceparent: &str) -> Self {
        self.edit(|job| job.trace = Some(traceparent.into()))
    }

    /// The job type's version, in place of [`Job::VERSION`].
    pub fn version(self, version: u32) -> Self {
        self.edit(|job| job.version = version)
    }

    /// Sends the job to review, whatever verdict its key has. The decision is a later revision than that verdict.
    pub fn appeal(self, reason: impl Into<String>) -> Self {
        self.edit(|job| job.appeal = Some(reason.into()))
    }

    /// The ticket of this job, without enqueueing it: for a job that another process enqueued.
    pub fn ticket(self) -> Result<Ticket<J>> {
        let ledger = self.checked()?;
        Ok(Ticket::new(ledger, self.submission?.envelope.job, None))
    }

    #[doc(hidden)]
    pub fn into_follow_up(self) -> Result<FollowUp> {
        let (ledger, mut submission) = (self.checked()?, self.submission?);
        if submission.again || submission.rerun || submission.envelope.job.appeal.is_some() {
            return Err(Error::Invalid(
                "a follow-up is sent once, so it takes no `again`, `rerun` or `appeal`".into(),
            ));
        }
        ledger.fix_times(&mut submission);
        Ok(FollowUp {
            queue: self.queue.into(),
            envelope: submission.envelope,
            findable: submission.findable,
        })
    }

    fn edit(self, edit: impl FnOnce(&mut Header)) -> Self {
        self.ask(|submission| edit(&mut submission.envelope.job))
    }

    fn ask(mut self, edit: impl FnOnce(&mut Submission)) -> Self {
        if let Ok(submission) = &mut self.submission {
            edit(submission);
        }
        self
    }

    /// The queue's ledger, if the job is fit for it.
    pub(crate) fn checked(&self) -> Result<Arc<Ledger>> {
        let ledger = self.producer.ledger(&self.queue)?;
        ledger.check_submission(self.submission.as_ref().map_err(Clone::clone)?).map(|()| ledger)
    }
}

impl<J> Clone for Enqueue<J> {
    fn clone(&self) -> Self {
        let (producer, queue) = (self.producer.clone(), self.queue.clone());
        Self { producer, queue, submission: self.submission.clone(), job: PhantomData }
    }
}

impl<J: Job> IntoFuture for Enqueue<J> {
    type Output = Result<Ticket<J>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(
            async move { crate::bulk::send(vec![self], None).await.remove(0).map_err(|failed| failed.error) },
        )
    }
}
