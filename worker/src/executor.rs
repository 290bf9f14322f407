//! One job's way through a pool: claim, screen, run, decide, record, publish. The caller acks last.

use crate::{
    Content, Screened,
    decide::{Failed, Review, expired},
    intake::Hold,
    run::Run,
    running::{Route, RunningPool},
    turn::{Slot, Turn},
};
use backstop_job::{
    Answer, Attempt, Cause, Digest, Envelope, Failure, FailureKind, Header, Json, Parked, ServedBy, Shelf,
};
use backstop_ledger::{Claim, DELAYED, Ending, FollowUp, Recorded, Track};
use std::{sync::Arc, time::Duration};

/// A run that got no answer.
pub(crate) struct Unanswered {
    pub failure: Failure,
    pub review: Review,
    pub seed: u64,
    pub hint: Option<Json>,
}

/// How a run ended, and the name of the job's content if it is to be parked.
struct Ran {
    result: Result<Answer, Unanswered>,
    content: Option<Digest>,
    follow_ups: Vec<FollowUp>,
}

impl RunningPool {
    /// Says whether the job is settled, so that its delivery may be acked.
    pub async fn execute(&self, mut job: Arc<Envelope>, delivery: &mut Hold) -> bool {
        if delivery.lane.track == Track::Running
            && let Some(is_settled) = Box::pin(self.stand_by(&job, delivery)).await
        {
            return is_settled;
        }
        self.set_deadline(&mut job);
        let Some(slot) = self.admit(&job.job, delivery).await else { return false };
        // Boxed, so that the jobs that only wait for a slot stay small.
        Box::pin(self.claim_and_run(job, slot, delivery)).await
    }

    async fn claim_and_run(&self, mut job: Arc<Envelope>, mut slot: Slot, delivery: &mut Hold) -> bool {
        loop {
            let claim = match self.take_turn(&job, &mut slot, delivery).await {
                Turn::Run(claim) => claim,
                Turn::Settled => return true,
                Turn::HandBack => return false,
            };
            let ran = self.answer_unless_stopped(&mut job, &claim, &mut slot, delivery).await;
            slot.release_unless_suspect();
            if let Some(ran) = ran
                && self.finish(&claim, &job, ran).await
            {
                delivery.settle();
            }
            if delivery.is_settled() {
                return true;
            }
            // It was cancelled, or another pool took the claim. That pool may yet die, so this delivery waits for its result.
            slot = Slot::default();
        }
    }

    fn set_deadline(&self, job: &mut Arc<Envelope>) {
        if let Some(time) = self.tuning.load().settings.expire_after.filter(|_| job.job.deadline.is_none()) {
            let job = &mut Arc::make_mut(job).job;
            job.deadline = Some(job.queued_at.max(job.run_at.unwrap_or_default()) + time);
        }
    }

    async fn answer_unless_stopped(
        &self,
        job: &mut Arc<Envelope>,
        claim: &Claim,
        slot: &mut Slot,
        delivery: &mut Hold,
    ) -> Option<Ran> {
        let as_claimed = Arc::clone(job);
        tokio::select! {
            biased;
            ran = self.answer(job, claim, slot) => Some(ran),
            () = self.mind(&as_claimed, claim, delivery) => None,
        }
    }

    async fn answer(&self, job: &mut Arc<Envelope>, claim: &Claim, slot: &mut Slot) -> Ran {
        if let Some(wait) =
            job.job.due_in(|| self.ledger.now()).filter(|_| !job.job.is_late(|| self.ledger.now()))
        {
            return Ran::alone(Err(Unanswered::alone(Failure::new(FailureKind::Deferred(wait), DELAYED))));
        }
        let (route, Screened { ruling, content }) = match self.screen(job).await {
            Ok(screened) => screened,
            Err(_) if job.job.is_late(|| self.ledger.now()) => {
                return Ran::alone(Err(Unanswered::alone(expired())));
            }
            Err(failure) => return Ran::alone(Err(Unanswered::alone(self.note(job, failure)))),
        };
        if let Some(result) = ruling {
            return Ran::alone(Ok(Answer::new(ServedBy::Rule, result)));
        }
        let Content::Fetched(fetched) = content else {
            return self.find_answer(route, job, claim, slot, matches!(content, Content::Payload)).await;
        };
        // What is parked is the job as it was enqueued.
        let enqueued = std::mem::replace(&mut Arc::make_mut(job).payload, fetched);
        let ran = Box::pin(self.find_answer(route, job, claim, slot, true)).await;
        Arc::make_mut(job).payload = enqueued;
        ran
    }

    async fn find_answer(
        &self,
        route: &Route,
        job: &mut Arc<Envelope>,
        claim: &Claim,
        slot: &mut Slot,
        is_whole: bool,
    ) -> Ran {
        let is_cached = is_whole && route.chain.cache_max_age.is_some();
        let content = is_cached.then(|| route.chain.content(job));
        let mut follow_ups = Vec::new();
        let result = loop {
            let tuning = &*self.tuning.load_full();
            self.monitor.note_start(tuning, || self.ledger.now().since(job.job.queued_at));
            let lineup = tuning.lineup(route.index, &job.job);
            let cache_keys = (content.filter(|_| tuning.settings.switches.cache))
                .map(|content| self.ledger.cache_keys(content, lineup.callers[0].guarded.source.model));
            let run = Run {
                pool: self,
                tuning,
                route,
                lineup,
                job,
                claim,
                slot,
                follow_ups: &mut follow_ups,
                content,
                cache_keys,
                seed: fastrand::u64(..),
            };
            match run.answer().await {
                // It was waiting for a limit when the settings changed.
                Err(Unanswered { failure, .. })
                    if failure.kind().is_refusal() && tuning.outdated.is_cancelled() => {}
                result => break result,
            }
        };
        let is_parked = result.as_ref().map_or(true, |answer| answer.by.is_provisional());
        Ran {
            result,
            content: content.or_else(|| (is_whole && is_parked).then(|| route.chain.content(job))),
            follow_ups,
        }
    }

    /// Records how the run ended, and publishes what follows. Says whether the claim still held.
    async fn finish(&self, claim: &Claim, job: &Envelope, Ran { result, content, follow_ups }: Ran) -> bool {
        let ending = match result {
            Ok(guess) if guess.by.is_provisional() && job.job.is_late(|| self.ledger.now()) => {
                Ending::Done(Answer { expired: true, ..guess }, Vec::new())
            }
            Ok(guess) if guess.by.is_provisional() && self.tuning.load().settings.switches.recheck => {
                let mut parked = Parked { content, ..self.parked(&job.job, Cause::Recheck, String::new()) };
                parked.job.guess = Some(Box::new(guess));
                Ending::Park(Box::new(parked), None)
            }
            Ok(answer) => Ending::Done(answer, follow_ups),
            Err(unanswered) => return Box::pin(self.park(claim, job, unanswered, content)).await,
        };
        self.record(claim, job, ending).await == Some(true)
    }

    async fn park(
        &self,
        claim: &Claim,
        job: &Envelope,
        unanswered: Unanswered,
        content: Option<Digest>,
    ) -> bool {
        let Unanswered { failure, review, seed, hint } = unanswered;
        let settings = &self.tuning.load_full().settings;
        for review in [review, Review::Full] {
            let (cause, at) =
                Failed { job: &job.job, kind: failure.kind(), settings, now: self.ledger.now(), seed }
                    .park(review);
            let hint = hint.clone().filter(|_| cause.shelf() == Shelf::Review);
            let parked =
                Parked { at, content, hint, ..self.parked(&job.job, cause, reason(&job.job, &failure)) };
            let room = (cause == Cause::Outage).then_some(settings.review.room);
            if let Some(was_held) = self.record(claim, job, Ending::Park(Box::new(parked), room)).await {
                return was_held;
            }
        }
        false
    }

    /// Says whether the claim still held, or gives `None` if review had no room.
    pub async fn record(&self, claim: &Claim, job: &Envelope, ending: Ending) -> Option<bool> {
        let (answer, cause) = match &ending {
            Ending::Done(answer, _) => (Some(answer), None),
            Ending::Park(parked, _) => (parked.job.guess.as_deref(), Some(parked.cause)),
        };
        // A re-check is not a second job.
        let by = answer.map(|answer| answer.by).filter(|_| job.job.guess.is_none());
        match self.ledger.record(claim, job, ending).await {
            Recorded::Yes(outbox) => self.ledger.publish_outbox(outbox, job).await,
            Recorded::Overtaken => return Some(false),
            Recorded::NoRoom => return None,
        }
        self.meters.note_end(by, cause, self.ledger.now().since(job.job.queued_at));
        match cause {
            None | Some(Cause::Recheck) => self.brake.lock().record(false),
            // A flood that is turned away, or a stale backlog, is no reason to slow the rest.
            Some(cause)
                if cause.shelf() == Shelf::Dead && !matches!(cause, Cause::Rejected | Cause::Expired) =>
            {
                tracing::info!(queue = %self.ledger.queue(), job = %job.job.id, %cause, "a job is dead");
                self.brake.lock().record(true);
            }
            Some(_) => {}
        }
        Some(true)
    }

    /// Writes a failure into the job's history.
    pub fn note(&self, job: &mut Arc<Envelope>, failure: Failure) -> Failure {
        if matches!(failure.kind(), FailureKind::Deferred(_)) {
            return failure;
        }
        let (job, at) = (&mut Arc::make_mut(job).job, self.ledger.now());
        if let FailureKind::Snoozed(time) = failure.kind() {
            // The provider is well, so patience starts again.
            (job.failing_since, job.snoozes) = (None, job.snoozes.saturating_add(1));
            job.run_at = Some(self.ledger.after(time));
            return failure;
        }
        job.failing_since.get_or_insert(at);
        if failure.kind().spends_attempt() {
            self.meters.note_error(job.id, &failure, at);
            // Only a job that waits for room in review outlives its attempts.
            if job.attempts.len() >= self.tuning.load().settings.retry.attempts as usize {
                job.attempts.remove(0);
            }
            let (worker, worker_version) = (self.identity.name.clone(), self.identity.version.clone());
            job.attempts.push(Attempt { at, error: failure.to_string(), worker, worker_version });
        }
        failure
    }

    pub fn parked(&self, job: &Header, cause: Cause, reason: String) -> Parked {
        // These have no claim, so they are buried rather than recorded.
        if matches!(cause, Cause::Conflict | Cause::Malformed) {
            self.meters.note_end(None, Some(cause), Duration::ZERO);
        }
        let worker_version = self.identity.version.clone();
        Parked {
            job: job.clone(),
            cause,
            reason,
            at: self.ledger.now(),
            worker_version,
            content: None,
            hint: None,
        }
    }
}

impl Unanswered {
    fn alone(failure: Failure) -> Self {
        Self { failure, review: Review::Off, seed: fastrand::u64(..), hint: None }
    }
}

impl Ran {
    fn alone(result: Result<Answer, Unanswered>) -> Self {
        Self { result, content: None, follow_ups: Vec::new() }
    }
}

/// A refusal by our own guards says less than the error before it.
fn reason(job: &Header, failure: &Failure) -> String {
    match job.attempts.last().filter(|_| failure.kind().is_refusal()) {
        Some(last) => format!("{}; now {failure}", last.error),
        None => failure.to_string(),
    }
}
