//! Reading an outcome: by the job itself, by its key or by its id.

use crate::{
    Ledger, Trail,
    record::{Phase, Record, Stored, key_of, row_key, split_row_key},
    shared::swap,
};
use backstop_backend::{Stamp, Written};
use backstop_job::{Cause, Error, Header, JobId, Json, Outcome, Report, Result, Shelf, State};
use futures::{Stream, TryStreamExt, future::try_join_all, stream};
use std::{future::ready, pin::pin};

/// A tenant, and a key of theirs.
pub type Keyed = (Option<String>, String);

impl Ledger {
    /// A job's outcome as it stands. It is never the outcome of another payload under the same key.
    pub async fn outcome(&self, job: &Header) -> Result<Outcome<Json>> {
        let key = job.key.clone();
        match self.stored(job).await? {
            Some(Stored { record, .. }) if record.hash == job.hash || record.is_erased() => {
                Ok(record.outcome(key))
            }
            Some(other) if !other.is_mark() && !other.record.yields_key() => Err(Error::Conflict { key }),
            _ => Ok(Outcome::unanswered(key, State::Unknown)),
        }
    }

    /// The outcome of whichever job has a tenant's key.
    pub async fn report(&self, name: (Option<&str>, &str)) -> Result<Option<Report<Json>>> {
        Ok(self.report_and_trail(name).await?.map(|(report, _)| report))
    }

    /// The same, with what is kept of that job's way.
    pub async fn report_and_trail(
        &self,
        name: (Option<&str>, &str),
    ) -> Result<Option<(Report<Json>, Trail)>> {
        let stored = Stored::read(self.reads.call(key_of(name.0, name.1)).await?)?;
        Ok(stored.map(|Stored { record, .. }| (self.report_of(name, record.clone()), record.trail)))
    }

    pub(crate) fn report_of(&self, (tenant, key): (Option<&str>, &str), record: Record) -> Report<Json> {
        let (job, subject) = (record.id, record.trail.subject.clone());
        let (queue, tenant) = (self.queue.clone(), tenant.map(String::from));
        Report { job, queue, tenant, subject, outcome: record.outcome(key.into()) }
    }

    /// The key of a job that was enqueued as findable, that has no key of its own, or that is parked.
    pub async fn key_of_job(&self, id: JobId, tenant: Option<&str>) -> Result<Option<Keyed>> {
        let own = key_of(tenant, &id.to_string());
        match futures::try_join!(self.reads.call(signpost_key(id)), self.reads.call(own.clone()))? {
            (Some(signpost), _) => return Ok(str::from_utf8(&signpost.value).ok().and_then(keyed)),
            (_, Some(_)) => return Ok(keyed(&own)),
            (None, None) => {}
        }
        let ids = [id];
        let parked = try_join_all(Shelf::ALL.map(|shelf| self.parked(shelf, &ids))).await?;
        Ok(parked.into_iter().flatten().next().map(|job| (job.parked.job.tenant, job.parked.job.key)))
    }

    /// The key of any job that is remembered. It reads every record.
    pub async fn search_for_job(&self, id: JobId) -> Result<Option<Keyed>> {
        let mut records = pin!(self.records().try_filter(|(_, stored)| ready(stored.record.id == id)));
        Ok(records.try_next().await?.and_then(|(key, _)| keyed(&key)))
    }

    /// Every record, with its row's key.
    pub(crate) fn records(&self) -> impl Stream<Item = Result<(String, Stored)>> + Send {
        let pages = stream::try_unfold(Some(0), move |from| async move {
            let Some(from) = from else { return Ok(None) };
            let (rows, next) = self.store.scan(&self.queue, from).await?;
            let of_jobs = rows.into_iter().filter(|(key, _)| split_row_key(key).is_some());
            let records = of_jobs.filter_map(|(key, row)| Some(Ok((key, Stored::read(Some(row)).ok()??))));
            Ok(Some((stream::iter(records), Some(next).filter(|next| *next != 0))))
        });
        pages.try_flatten()
    }

    /// Starts to write the row that leads from a job's id to its key, unless they are the same.
    pub(crate) fn signpost(&self, job: &Header) -> Option<impl Future<Output = Result<Written>> + use<>> {
        let ttl = job.due_in(|| self.now()).unwrap_or_default()
            + self.settings.remember
            + self.settings.retry.max_age;
        (job.tenant.is_some() || job.key.parse() != Ok(job.id)).then(|| {
            let key = Some(row_key(job).into());
            self.writes.call(swap(signpost_key(job.id), Stamp::VACANT, key, Some(ttl), false).1)
        })
    }
}

fn signpost_key(id: JobId) -> String {
    format!("id:{id}")
}

fn keyed(row_key: &str) -> Option<Keyed> {
    split_row_key(row_key).map(|(tenant, key)| (tenant.map(String::from), key.into()))
}

impl Record {
    fn outcome(mut self, key: String) -> Outcome<Json> {
        let meta = self.meta.take().and_then(|meta| serde_json::from_str(meta.get()).ok());
        let outcome = Outcome { meta, ..Outcome::unanswered(key, State::Queued) };
        // A guess stands through its re-check, unless that ends in review or the dead letters.
        let guess = self.guess.take().filter(|_| !matches!(self.shelf(), Some(Shelf::Review | Shelf::Dead)));
        match guess.map_or(self.phase, |guess| Phase::Done(*guess)) {
            Phase::Queued => outcome,
            Phase::Running { renewal, .. } => Outcome {
                state: State::Running,
                progress: renewal.and_then(|renewal| renewal.progress),
                ..outcome
            },
            Phase::Parked { cause, reason } => {
                Outcome { state: cause.shelf().state(), cause: Some(cause), reason: Some(reason), ..outcome }
            }
            Phase::Cancelled { reason } => {
                Outcome { state: State::Cancelled, reason: Some(reason), ..outcome }
            }
            Phase::Done(answer) => Outcome {
                state: State::Done,
                served_by: Some(answer.by),
                provider: answer.provider,
                provisional: answer.by.is_provisional(),
                revision: answer.by.revision(self.round),
                result: Some(answer.result),
                cause: answer.expired.then_some(Cause::Expired),
                ..outcome
            },
        }
    }
}
