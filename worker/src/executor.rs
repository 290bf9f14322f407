//! One job's way through a pool: claim, run, decide, record, publish. The caller acks last.

use crate::{
    decide::{Failed, Review},
    intake::Taken,
    running::{Route, RunningPool},
    turn::{Slot, Turn},
};
use backstop_job::{
    Answer, Attempt, Cause, Digest, Envelope, Failure, FailureKind, Header, Parked, ServedBy, Shelf,
};
use backstop_ledger::{Claim, Ending, Recorded};
use std::sync::Arc;
use tokio::time::sleep;

/// A run that got no answer.
struct Unanswered {
    failure: Failure,
    cache_key: Option<Digest>,
    review: Review,
}

impl RunningPool {
    /// Says whether the job is settled, so that its delivery may be acked.
    pub async fn execute(&self, mut job: Arc<Envelope>, delivery: &Taken) -> bool {
        let Some(mut slot) = self.admit(delivery).await else { return false };
        loop {
            let claim = match self.take_turn(&job, &mut slot, delivery).await {
                Turn::Run(claim) => claim,
                Turn::Settled => return true,
                Turn::HandBack => return false,
            };
            let result = self.answer(&mut job).await;
            slot.release_unless_suspect();
            if self.finish(&claim, &job, result).await {
                return true;
            }
            // Another pool took the claim. It may yet die, so this delivery waits for its result.
            slot = Slot::default();
        }
    }

    async fn answer(&self, job: &mut Arc<Envelope>) -> Result<Answer, Unanswered> {
        let alone = |failure| Unanswered { failure, cache_key: None, review: Review::Off };
        let route = self.route(&job.job).map_err(|failure| alone(self.note(job, failure)))?;
        let ruling = route.rules.as_ref().map_or(Ok(None), |rules| rules(job));
        if let Some(result) = ruling.map_err(|failure| alone(self.note(job, failure)))? {
            return Ok(Answer { by: ServedBy::Rule, result });
        }

        let cache_key = route.chain.cache_key(job);
        if job.job.decision.is_some() {
            return Box::pin(self.check_decision(route, job, cache_key)).await;
        }
        let cached = route.chain.look_up(&self.ledger, cache_key).await;
        let is_fresh = cached
            .as_ref()
            .is_some_and(|cached| self.ledger.now().since(cached.at) < self.ledger.settings().cache_fresh);
        let known = cached.map(|cached| Answer { by: ServedBy::Cache, ..cached.answer });
        if is_fresh && let Some(answer) = known {
            return Ok(answer);
        }

        let failure = match self.call_primary(route, job).await {
            Ok(answer) => return Ok(self.remembered(answer, cache_key).await),
            Err(failure) => failure,
        };

        // A guess never overrules a known verdict.
        let fallback = match (self.failed(&job.job, &failure).calls_for_fallback(), known) {
            (true, None) => Box::pin(route.chain.guess(&self.ledger, job)).await,
            (true, known) => known,
            (false, known) => known.filter(|_| failure.kind() == FailureKind::Declined),
        };
        fallback.ok_or(Unanswered {
            failure,
            cache_key,
            review: if route.chain.human { Review::Open } else { Review::Off },
        })
    }

    /// A reviewer's decision is final, so one that is not the job type's output goes back to review.
    async fn check_decision(
        &self,
        route: &Route,
        job: &mut Arc<Envelope>,
        cache_key: Option<Digest>,
    ) -> Result<Answer, Unanswered> {
        let result = Arc::make_mut(job).job.decision.take().unwrap_or_default();
        if let Err(error) = (route.check_output)(&result) {
            let failure =
                Failure::declined(format!("the last decision was not this job type's output: {error}"));
            return Err(Unanswered { failure, cache_key, review: Review::Open });
        }
        Ok(self.remembered(Answer { by: ServedBy::Human, result }, cache_key).await)
    }

    async fn remembered(&self, answer: Answer, cache_key: Option<Digest>) -> Answer {
        if let Some(key) = cache_key {
            self.ledger.cache(key, answer.clone()).await;
        }
        answer
    }

    async fn call_primary(&self, route: &Route, job: &mut Arc<Envelope>) -> Result<Answer, Failure> {
        loop {
            let failure = match route.caller.call(job).await {
                Ok(result) => return Ok(Answer { by: ServedBy::Primary, result }),
                Err(failure) => self.note(job, failure),
            };
            match self.failed(&job.job, &failure).quick_retry() {
                Some(pause) if route.caller.can_afford_retry() => sleep(pause).await,
                _ => return Err(failure),
            }
        }
    }

    /// Records how the run ended, and publishes what follows. Says whether the claim still held.
    async fn finish(&self, claim: &Claim, job: &Envelope, result: Result<Answer, Unanswered>) -> bool {
        match result {
            Ok(answer) => self.record(claim, job, Ending::Done(answer)).await == Some(true),
            Err(unanswered) => Box::pin(self.park(claim, job, unanswered)).await,
        }
    }

    async fn park(
        &self,
        claim: &Claim,
        job: &Envelope,
        Unanswered { failure, cache_key, review }: Unanswered,
    ) -> bool {
        for review in [review, Review::Full] {
            let (cause, at) = self.failed(&job.job, &failure).park(review);
            let parked = Parked { at, cache_key, ..self.parked(&job.job, cause, reason(&job.job, &failure)) };
            if let Some(was_held) = self.record(claim, job, Ending::Park(Box::new(parked))).await {
                return was_held;
            }
        }
        false
    }

    /// Says whether the claim still held, or gives `None` if review had no room.
    pub async fn record(&self, claim: &Claim, job: &Envelope, ending: Ending) -> Option<bool> {
        let cause = match &ending {
            Ending::Done(_) => None,
            Ending::Park(parked) => Some(parked.cause),
        };
        match self.ledger.record(claim, job, ending).await {
            Recorded::Yes(outbox) => self.ledger.publish_outbox(outbox, job).await,
            Recorded::Overtaken => return Some(false),
            Recorded::NoRoom => return None,
        }
        match cause {
            None => self.brake.lock().record(false),
            Some(cause) if cause.shelf() == Shelf::Dead => {
                tracing::info!(queue = %self.ledger.queue(), job = %job.job.id, %cause, "a job is dead");
                self.brake.lock().record(true);
            }
            Some(_) => {}
        }
        Some(true)
    }

    /// Writes a failure into the job's history.
    fn note(&self, job: &mut Arc<Envelope>, failure: Failure) -> Failure {
        let (job, at) = (&mut Arc::make_mut(job).job, self.ledger.now());
        job.failing_since.get_or_insert(at);
        if failure.kind().spends_attempt() {
            // Only a job that waits for room in review outlives its attempts.
            if job.attempts.len() >= self.ledger.settings().retry.attempts as usize {
                job.attempts.remove(0);
            }
            let (worker, worker_version) = (self.identity.name.clone(), self.identity.version.clone());
            job.attempts.push(Attempt { at, error: failure.to_string(), worker, worker_version });
        }
        failure
    }

    fn failed<'a>(&'a self, job: &'a Header, failure: &Failure) -> Failed<'a> {
        Failed {
            job,
            kind: failure.kind(),
            settings: self.ledger.settings(),
            now: self.ledger.now(),
            seed: fastrand::u64(..),
        }
    }

    pub fn parked(&self, job: &Header, cause: Cause, reason: String) -> Parked {
        let worker_version = self.identity.version.clone();
        Parked { job: job.clone(), cause, reason, at: self.ledger.now(), worker_version, cache_key: None }
    }
}

/// A refusal by the breaker says less than the error before it.
fn reason(job: &Header, failure: &Failure) -> String {
    match (failure.kind(), job.attempts.last()) {
        (FailureKind::BreakerOpen(_) | FailureKind::Probing, Some(last)) => {
            format!("{}; now {failure}", last.error)
        }
        _ => failure.to_string(),
    }
}
