use crate::{Enqueue, Producer, Ticket};
use backstop_job::{Error, Job, Result};
use backstop_ledger::{Admitted, Ledger, Submission, trace};
use futures::{StreamExt, stream::FuturesOrdered};
use std::{fmt, sync::Arc};

const CHUNK: usize = 1000;
const CHUNKS_IN_FLIGHT: usize = 4;

/// A bulk enqueue in which some jobs were not confirmed. The others are enqueued.
pub struct BulkError<J> {
    /// What came of each job, in the order given.
    pub results: Vec<Result<Ticket<J>, Unconfirmed<J>>>,
}

/// A job that was refused, or whose confirm did not come.
pub struct Unconfirmed<J> {
    /// Why.
    pub error: Error,
    /// The job, with its key. Enqueueing it again is safe, even if the broker did get it.
    pub job: Box<Enqueue<J>>,
}

impl Producer {
    /// Enqueues many jobs, and gives their tickets in the same order.
    ///
    /// Where the queue's `pack` allows, several travel in one message.
    pub async fn enqueue_all<J: Job>(
        &self,
        jobs: impl IntoIterator<Item = Enqueue<J>>,
    ) -> Result<Vec<Ticket<J>>, BulkError<J>> {
        let (mut jobs, mut in_flight) = (jobs.into_iter().peekable(), FuturesOrdered::new());
        let (mut results, mut outage) = (Vec::with_capacity(jobs.size_hint().0), None);
        loop {
            while in_flight.len() < CHUNKS_IN_FLIGHT && jobs.peek().is_some() {
                in_flight.push_back(send(jobs.by_ref().take(CHUNK).collect(), outage.clone()));
            }
            let Some(chunk) = in_flight.next().await else { break };
            // The rest would each wait out the same silence.
            let mut errors = chunk.iter().filter_map(|result| Some(&result.as_ref().err()?.error));
            outage = outage.or_else(|| errors.find(|error| matches!(error, Error::Unavailable(_))).cloned());
            results.extend(chunk);
        }
        if results.iter().all(Result::is_ok) {
            Ok(results.into_iter().flatten().collect())
        } else {
            Err(BulkError { results })
        }
    }
}

/// Enqueues one chunk, which may span queues, unless there is an `outage` to fail it with.
pub(crate) async fn send<J: Job>(
    mut jobs: Vec<Enqueue<J>>,
    outage: Option<Error>,
) -> Vec<Result<Ticket<J>, Unconfirmed<J>>> {
    let checked = |job: &Enqueue<J>| job.checked().and_then(|ledger| outage.clone().map_or(Ok(ledger), Err));
    let ledgers: Vec<Result<Arc<Ledger>>> = jobs.iter().map(checked).collect();
    let mut admitted: Vec<Option<Result<Admitted>>> =
        ledgers.iter().map(|ledger| ledger.as_ref().err().cloned().map(Err)).collect();
    while let Some(Ok(ledger)) = admitted.iter().position(Option::is_none).map(|first| &ledgers[first]) {
        let (mut submissions, mut slots) = (Vec::new(), Vec::new());
        for ((job, own), slot) in jobs.iter_mut().zip(&ledgers).zip(&mut admitted) {
            if let (Ok(submission), Ok(own)) = (&mut job.submission, own)
                && Arc::ptr_eq(own, ledger)
            {
                submissions.push(submission);
                slots.push(slot);
            }
        }
        let open = |(index, submission): (usize, &mut &mut Submission)| {
            Some((index, trace::enqueue(ledger.queue(), &mut submission.envelope.job)?))
        };
        let spans: Vec<_> = submissions.iter_mut().enumerate().filter_map(open).collect();
        let results = ledger.enqueue(&mut submissions).await;
        for (index, span) in spans {
            let is_duplicate = results[index].as_ref().ok().map(|admitted| *admitted == Admitted::Duplicate);
            trace::end_enqueue(span, &submissions[index].envelope.job, is_duplicate);
        }
        slots.into_iter().zip(results).for_each(|(slot, result)| *slot = Some(result));
    }
    let results = jobs.into_iter().zip(ledgers).zip(admitted.into_iter().flatten());
    results
        .map(|((job, ledger), admitted)| match (ledger, admitted) {
            (Ok(ledger), Ok(admitted)) => {
                let header = job.submission.expect("a checked job has a submission").envelope.job;
                Ok(Ticket::new(ledger, header, Some(admitted)))
            }
            (Err(error), _) | (_, Err(error)) => Err(Unconfirmed { error, job: Box::new(job) }),
        })
        .collect()
}

impl<J> BulkError<J> {
    /// The position and the error of each job that was not confirmed.
    pub fn unconfirmed(&self) -> impl Iterator<Item = (usize, &Error)> {
        self.results
            .iter()
            .enumerate()
            .filter_map(|(index, result)| Some((index, &result.as_ref().err()?.error)))
    }
}

impl<J> fmt::Display for BulkError<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} jobs were not confirmed", self.unconfirmed().count(), self.results.len())?;
        self.unconfirmed()
            .take(1)
            .try_for_each(|(index, error)| write!(f, "; the first, at index {index}: {error}"))
    }
}

impl<J> fmt::Debug for BulkError<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<J> std::error::Error for BulkError<J> {}
