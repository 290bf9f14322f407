use crate::{handler::Context, hooks::Link};
use backstop_job::{Envelope, Failure, Header, Job, JobId, Priority, Progress, Timestamp};
use backstop_producer::Enqueue;
use std::sync::Arc;

const MAX_NOTE_BYTES: usize = 200;

/// What a handler, rule or level takes: a job, or a [`Task`] around one.
pub trait Input: Send + Sized + 'static {
    /// The job type.
    type Job: Job;

    #[doc(hidden)]
    fn new(job: Self::Job, header: &Header, context: Option<&Context>) -> Self;

    #[doc(hidden)]
    fn link(&self) -> Option<Arc<Link>> {
        None
    }
}

/// A job with what Backstop knows of it. Take this in place of the job to pass its key on to a provider, to tell of
/// progress, or to enqueue follow-ups.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Task<J> {
    /// The job.
    pub job: J,
    /// Its id.
    pub id: JobId,
    /// Its kind, which tells one [`AnyJob`](backstop_job::AnyJob) from another.
    pub kind: String,
    /// Its idempotency key.
    pub key: String,
    /// The customer that it belongs to.
    pub tenant: Option<String>,
    /// The end user that it is about.
    pub subject: Option<String>,
    /// Which attempt this is, from 1.
    pub attempt: u32,
    /// How often it has been snoozed.
    pub snoozes: u32,
    /// Its priority.
    pub priority: Priority,
    /// The time after which no call is made for it.
    pub deadline: Option<Timestamp>,
    /// When levels 1 and 2 first abstained on it, if they have.
    pub abstained_at: Option<Timestamp>,
    /// For a handler: the provider that this call is for, if the queue names one.
    pub provider: Option<String>,
    trace: Option<Box<str>>,
    /// Only the handler whose answer counts has one: not a rule, a level or a shadow.
    link: Option<Arc<Link>>,
}

impl<J> Task<J> {
    /// In a handler: enqueues `job` if this call's result is recorded, and only once. It has this job's tenant, subject
    /// and priority. A result with follow-ups is not cached, since a hit would skip them.
    pub fn follow_up<F: Job>(&self, job: F) {
        self.follow_up_with(job, |enqueue| enqueue);
    }

    /// The same, with a delay, a key, a queue or anything else of an [`Enqueue`].
    pub fn follow_up_with<F: Job>(&self, job: F, edit: impl FnOnce(Enqueue<F>) -> Enqueue<F>) {
        let Some(link) = &self.link else { return };
        let mut enqueue = link.hooks.producer.enqueue(job).priority(self.priority);
        enqueue = self.tenant.iter().fold(enqueue, Enqueue::tenant);
        enqueue = self.subject.iter().fold(enqueue, Enqueue::subject);
        enqueue = edit(self.trace.as_deref().into_iter().fold(enqueue, Enqueue::trace));
        link.add(Box::new(|| enqueue.into_follow_up()));
    }

    /// In a handler: says what share of the job is `done`, from 0 to 1, with a `note` of up to 200 bytes. Its outcome
    /// shows the latest within about a second.
    pub fn progress(&self, done: f64, note: impl Into<String>) {
        let Some(link) = &self.link else { return };
        let (done, mut note) = (if done.is_nan() { 0.0 } else { done.clamp(0.0, 1.0) }, note.into());
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
        link.hooks.board.post(self.id, Progress { done, note });
    }

    /// In a handler: whether the job has been cancelled. A blocking or batch handler cannot be stopped, so it may ask.
    pub fn is_cancelled(&self) -> bool {
        self.link.as_ref().is_some_and(|link| link.hooks.ledger.is_cancelled(self.id))
    }
}

impl<J: Job> Input for J {
    type Job = J;

    fn new(job: J, _: &Header, _: Option<&Context>) -> Self {
        job
    }
}

impl<J: Job> Input for Task<J> {
    type Job = J;

    fn new(job: J, header: &Header, context: Option<&Context>) -> Self {
        let (tenant, subject) = (header.tenant.clone(), header.subject.clone());
        Self {
            job,
            id: header.id,
            kind: header.kind.clone(),
            provider: context.and_then(|context| context.provider.clone()),
            key: header.key.clone(),
            tenant,
            subject,
            abstained_at: header.abstained_at,
            attempt: header.attempts.len() as u32 + 1,
            snoozes: header.snoozes,
            priority: header.priority,
            deadline: header.deadline,
            trace: header.trace.clone(),
            link: context.and_then(|context| context.hooks.as_ref()).map(Link::new),
        }
    }

    fn link(&self) -> Option<Arc<Link>> {
        self.link.clone()
    }
}

/// What the job type of an [`Input`] answers with.
pub(crate) type Output<I> = <<I as Input>::Job as Job>::Output;

pub(crate) fn read_input<I: Input>(envelope: &Envelope, context: Option<&Context>) -> Result<I, Failure> {
    match serde_json::from_str(envelope.payload.get()) {
        Ok(job) => Ok(I::new(job, &envelope.job, context)),
        Err(error) => Err(Failure::invalid(format!("the payload is not a {:?} job: {error}", I::Job::KIND))),
    }
}
