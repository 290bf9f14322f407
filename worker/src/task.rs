use backstop_job::{Envelope, Failure, Header, Job, JobId, Timestamp};

/// What a handler, rule or level takes: a job, or a [`Task`] around one.
pub trait Input: Send + Sized + 'static {
    /// The job type.
    type Job: Job;

    #[doc(hidden)]
    fn new(job: Self::Job, header: &Header, provider: Option<&str>) -> Self;
}

/// A job with what Backstop knows of it. Take this in place of the job to pass its key on to a provider.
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
    /// When levels 1 and 2 first abstained on it, if they have.
    pub abstained_at: Option<Timestamp>,
    /// For a handler: the provider that this call is for, if the queue names one.
    pub provider: Option<String>,
}

impl<J: Job> Input for J {
    type Job = J;

    fn new(job: J, _: &Header, _: Option<&str>) -> Self {
        job
    }
}

impl<J: Job> Input for Task<J> {
    type Job = J;

    fn new(job: J, header: &Header, provider: Option<&str>) -> Self {
        let (tenant, subject) = (header.tenant.clone(), header.subject.clone());
        Self {
            job,
            id: header.id,
            kind: header.kind.clone(),
            provider: provider.map(String::from),
            key: header.key.clone(),
            tenant,
            subject,
            abstained_at: header.abstained_at,
            attempt: header.attempts.len() as u32 + 1,
        }
    }
}

/// What the job type of an [`Input`] answers with.
pub(crate) type Output<I> = <<I as Input>::Job as Job>::Output;

pub(crate) fn read_input<I: Input>(envelope: &Envelope, provider: Option<&str>) -> Result<I, Failure> {
    match serde_json::from_str(envelope.payload.get()) {
        Ok(job) => Ok(I::new(job, &envelope.job, provider)),
        Err(error) => Err(Failure::invalid(format!("the payload is not a {:?} job: {error}", I::Job::KIND))),
    }
}
