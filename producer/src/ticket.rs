use backstop_job::{Error, Header, Job, JobId, Json, Outcome, Result, State};
use backstop_ledger::{Admitted, Ledger, Meant};
use std::{fmt, marker::PhantomData, sync::Arc};

/// The way to an enqueued job's outcome. Dropping it does not affect the job.
pub struct Ticket<J> {
    ledger: Arc<Ledger>,
    header: Header,
    /// `None` if another process enqueued it.
    admitted: Option<Admitted>,
    job: PhantomData<fn() -> J>,
}

impl<J: Job> Ticket<J> {
    pub(crate) fn new(ledger: Arc<Ledger>, header: Header, admitted: Option<Admitted>) -> Self {
        Self { ledger, header, admitted, job: PhantomData }
    }

    /// The job's id, as the dead letters and the review queue list it.
    pub fn id(&self) -> JobId {
        self.header.id
    }

    /// The job's idempotency key.
    pub fn key(&self) -> &str {
        &self.header.key
    }

    /// Whether the same job had been enqueued under this key already. It still gets one result.
    pub fn is_duplicate(&self) -> bool {
        self.admitted == Some(Admitted::Duplicate)
    }

    /// The outcome as it stands.
    pub async fn outcome(&self) -> Result<Outcome<J::Output>> {
        typed::<J>(self.ledger.outcome(&self.header).await?)
    }

    /// Waits for the first answer, provisional or not, or until the job is dead or cancelled.
    ///
    /// A job may wait for a provider or a reviewer for days: bound it with `tokio::time::timeout`.
    pub async fn wait(&self) -> Result<Outcome<J::Output>> {
        self.wait_until(State::has_ended).await
    }

    /// Waits until the job is in a state that `is_enough`.
    pub async fn wait_until(&self, is_enough: impl Fn(State) -> bool) -> Result<Outcome<J::Output>> {
        typed::<J>(self.ledger.wait(&self.header, |outcome| is_enough(outcome.state)).await?)
    }

    /// Like [`wait`](Self::wait), but it also waits for the re-check of a provisional answer.
    pub async fn wait_final(&self) -> Result<Outcome<J::Output>> {
        typed::<J>(self.ledger.wait(&self.header, Outcome::is_final).await?)
    }

    /// Cancels the job, unless it is answered or dead, and gives its outcome. A running handler stops within about a second.
    pub async fn cancel(&self) -> Result<Outcome<J::Output>> {
        let Header { tenant, key, hash, .. } = &self.header;
        match self.admitted {
            Some(_) => self.ledger.cancel_enqueued(&self.header).await?,
            None => _ = self.ledger.cancel((tenant.as_deref(), key), Meant::Payload(*hash)).await?,
        }
        self.outcome().await
    }

    /// Forgets the job if it is done or parked: its key is free again, and it is listed nowhere.
    pub async fn forget(&self) -> Result<()> {
        self.ledger.forget(&self.header).await
    }
}

fn typed<J: Job>(outcome: Outcome<Json>) -> Result<Outcome<J::Output>> {
    let Outcome {
        key,
        state,
        served_by,
        provider,
        provisional,
        revision,
        result,
        cause,
        reason,
        progress,
        meta,
    } = outcome;
    let result = result.map(|result| serde_json::from_str(result.get())).transpose().map_err(|error| {
        Error::Unreadable(format!(
            "the result under key {key:?} is not a {:?} job's output: {error}",
            J::KIND
        ))
    })?;
    Ok(Outcome {
        key,
        state,
        served_by,
        provider,
        provisional,
        revision,
        result,
        cause,
        reason,
        progress,
        meta,
    })
}

impl<J> fmt::Debug for Ticket<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket")
            .field("id", &self.header.id)
            .field("key", &self.header.key)
            .finish_non_exhaustive()
    }
}
