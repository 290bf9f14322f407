//! Getting a job the primary's answer: each provider in turn, and quick retries within the budget.

use crate::{
    caller::{Called, Caller, Guarded},
    handler::Replied,
    provider::SHORT_PAUSE,
    run::Run,
    split::Answered,
};
use backstop_job::{Answer, Failure, FailureKind, Level, ServedBy};
use backstop_ledger::{Source, trace};
use std::time::Duration;
use tokio::time::sleep;
use tracing::Instrument;

/// A provider's answer, before the policy.
pub(crate) struct Given<'a> {
    pub answer: Answer,
    pub source: &'a Source,
    pub took: Duration,
}

impl<'a> Run<'a> {
    pub async fn call_primary(&mut self) -> Result<Given<'a>, Failure> {
        // A recall is paced by the provider's spare room instead.
        if !self.job.job.attempts.is_empty()
            && self.job.job.recalls == 0
            && let Some(first) = self.lineup.first_open()
            && !first.provider.can_afford_late_retry(1.0 / first.batch as f64)
        {
            return Err(self.note(Failure::new(FailureKind::Degraded, "the retry budget is spent")));
        }
        let mut answered = Answered::new();
        loop {
            let (called, by) = self.go_through_providers(&mut answered).await;
            self.pool.monitor.note_job(self.tuning, &called);
            self.seed = called.seed;
            let failure = match called.reply {
                Ok(Replied { output, follow_ups }) => {
                    *self.follow_ups = follow_ups;
                    let answer = Answer {
                        provider: by.context.provider.clone(),
                        ..Answer::new(ServedBy::Primary, output)
                    };
                    return Ok(Given { answer, source: &by.source, took: called.took.unwrap_or_default() });
                }
                Err(failure) => self.over_limit_if_paused_too_long(failure),
            };
            let failed = self.failed(&failure);
            let may_retry = self.tuning.settings.switches.retries && self.tuning.level == Level::Primary;
            match (failure.kind(), failed.quick_retry().filter(|_| may_retry)) {
                // The limiter holds the next call until the pause is over.
                (FailureKind::RateLimited(pause), _)
                    if pause <= SHORT_PAUSE && !failed.calls_for_fallback() => {}
                (_, Some(pause))
                    if by.provider.refusal().is_none() && by.provider.can_afford_retry(called.share) =>
                {
                    let _waiting = self.pool.signs.waits.enter();
                    sleep(pause).await;
                    // After a wipe, a later copy of the job may have finished it meanwhile.
                    if Box::pin(self.pool.ledger.is_overtaken(self.claim, &self.job.job)).await {
                        return Err(Failure::new(
                            FailureKind::Deferred(Duration::ZERO),
                            "it has lost its claim",
                        ));
                    }
                }
                _ => return Err(failure),
            }
        }
    }

    /// A pause that the provider asks for is a limit like any other.
    fn over_limit_if_paused_too_long(&self, failure: Failure) -> Failure {
        match (failure.kind(), self.tuning.terms().deadline(self.job.job.queued_at)) {
            (FailureKind::RateLimited(pause), Some((at, kind))) if self.pool.ledger.now() + pause > at => {
                Failure::new(kind, failure)
            }
            _ => failure,
        }
    }

    /// The first answer, or else the failure that holds out most hope.
    async fn go_through_providers(&mut self, answered: &mut Answered) -> (Called, &'a Guarded) {
        let (lineup, mut best) = (self.lineup, None::<(u8, Called, &Guarded)>);
        for (position, caller) in lineup.callers.iter().enumerate() {
            let called = match trace::is_on() {
                true => Box::pin(self.call_in_span(caller, answered)).await,
                false => caller.call_whole(self.job, self.claim.asked, answered).await,
            };
            if position <= lineup.own {
                self.pool.monitor.note_version(self.tuning, position < lineup.own, &called);
            }
            let Err(failure) = &called.reply else { return (called, &caller.guarded) };
            let hope = match self.note(failure.clone()).kind() {
                FailureKind::Deferred(_) | FailureKind::Snoozed(_) | FailureKind::Expired => {
                    return (called, &caller.guarded);
                }
                // Only the queue's own provider can say that a job is at fault.
                FailureKind::Invalid | FailureKind::Panic if position == lineup.own => {
                    return (called, &caller.guarded);
                }
                FailureKind::Invalid | FailureKind::Panic => 0,
                FailureKind::Declined => 1,
                FailureKind::Transient | FailureKind::Timeout => 4,
                FailureKind::RateLimited(_) => 3,
                _ => 2,
            };
            if best.as_ref().is_none_or(|(most, ..)| hope > *most) {
                best = Some((hope, called, &caller.guarded));
            }
        }
        best.map(|(_, called, by)| (called, by)).expect("a lineup has the queue's own provider")
    }

    async fn call_in_span(&self, caller: &Caller, answered: &mut Answered) -> Called {
        let span = trace::call(&caller.guarded.provider.name, &self.job.job);
        let called = caller.call_whole(self.job, self.claim.asked, answered).instrument(span.clone()).await;
        if let Err(failure) = &called.reply {
            trace::note_failure(&span, failure.kind());
        }
        called
    }
}
