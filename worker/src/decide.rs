//! What a failure means. Pure: the time and the jitter's seed are passed in.

use backstop_guards::{parked_delay, quick_delay, recall_delay};
use backstop_job::{Cause, Failure, FailureKind, Header, Level, QueueSettings, Shelf, Timestamp};
use std::time::Duration;

const UNSTATED_WAIT: Duration = Duration::from_secs(1);
/// However long an outage has lasted, a job that only waits for its end looks again this often.
const LONGEST_LOOK: Duration = Duration::from_secs(300);

/// A job whose latest call failed.
#[derive(Clone, Copy)]
pub(crate) struct Failed<'a> {
    pub job: &'a Header,
    pub kind: FailureKind,
    pub settings: &'a QueueSettings,
    pub now: Timestamp,
    pub seed: u64,
}

/// Whether people can take a job that nothing else answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Review {
    Off,
    Open,
    Full,
}

pub(crate) fn expired() -> Failure {
    Failure::new(FailureKind::Expired, "its deadline has passed")
}

impl Failed<'_> {
    /// The pause before a quick retry, if there is to be one.
    pub fn quick_retry(self) -> Option<Duration> {
        let may_pass =
            matches!(self.kind, FailureKind::Transient | FailureKind::Timeout | FailureKind::Panic);
        quick_delay(&self.settings.retry, self.attempts(), self.seed).filter(|_| may_pass)
    }

    /// Whether the provider is what failed, so that the fallback chain is asked.
    pub fn calls_for_fallback(self) -> bool {
        match self.kind {
            FailureKind::Invalid | FailureKind::Declined | FailureKind::Panic | FailureKind::Unknown => false,
            FailureKind::Deferred(_) | FailureKind::Snoozed(_) | FailureKind::Rejected => false,
            FailureKind::RateLimited(_) => self.now >= self.patience_ends(),
            _ => true,
        }
    }

    /// Where the job is parked when no level has answered, and its time there.
    /// None waits past its deadline.
    pub fn park(self, review: Review) -> (Cause, Timestamp) {
        match (self.park_regardless_of_deadline(review), self.job.deadline) {
            ((cause, at), Some(deadline)) if cause.shelf() == Shelf::Waiting => (cause, at.min(deadline)),
            (parked, _) => parked,
        }
    }

    fn park_regardless_of_deadline(self, review: Review) -> (Cause, Timestamp) {
        let at_once = |cause| (cause, self.now);
        let after = |delay| (Cause::Retry, self.now + delay);
        // A job that is recalled in vain keeps its place in review.
        let to_review = (Cause::Outage, self.now.min(self.patience_ends()));
        let is_put_off = self.calls_for_fallback()
            || matches!(self.kind, FailureKind::RateLimited(_) | FailureKind::Rejected);
        match self.kind {
            _ if self.job.guess.is_some() && is_put_off => {
                (Cause::Recheck, self.now + recall_delay(self.job.recalls))
            }
            FailureKind::Invalid => at_once(Cause::Invalid),
            FailureKind::Declined if self.job.appeal.is_some() => at_once(Cause::Appeal),
            FailureKind::Declined if self.job.round > 0 => at_once(Cause::Reopened),
            FailureKind::Declined => at_once(Cause::Declined),
            FailureKind::Rejected => at_once(Cause::Rejected),
            FailureKind::Expired => at_once(Cause::Expired),
            FailureKind::Snoozed(wait) => (Cause::Snoozed, self.job.run_at.unwrap_or(self.now + wait)),
            FailureKind::Deferred(_)
                if let Some(run_at) = self.job.run_at.filter(|run_at| *run_at > self.now) =>
            {
                (Cause::Delayed, run_at)
            }
            FailureKind::Deferred(wait) => (Cause::Deferred, self.now + wait),
            FailureKind::Degraded if review == Review::Open && self.settings.level() == Level::Human => {
                to_review
            }
            // The provider may be about to come back.
            FailureKind::Probing => after(self.delay()),
            kind if review == Review::Off || matches!(kind, FailureKind::Panic | FailureKind::Unknown) => {
                if self.is_exhausted() {
                    at_once(Cause::Exhausted)
                } else {
                    after(self.delay())
                }
            }
            _ if self.now < self.patience_ends() => {
                after(self.delay().min(self.patience_ends().since(self.now)))
            }
            // No one has asked the provider for a whole cool-down, and someone is about to.
            FailureKind::BreakerOpen(left) if self.can_spare(left) => after(left),
            // After an outage the jobs that failed in it all wake at once, and the retry budget takes them in turn.
            FailureKind::Degraded if self.attempts() > 0 && self.can_spare(UNSTATED_WAIT) => {
                after(UNSTATED_WAIT)
            }
            _ if review == Review::Open => to_review,
            _ => after(self.delay().min(LONGEST_LOOK)),
        }
    }

    /// A job outwaits its patience by up to a sixth for a call that is nearly due.
    fn can_spare(self, wait: Duration) -> bool {
        self.now + wait < self.patience_ends() + self.settings.patience / 6
    }

    fn is_exhausted(self) -> bool {
        let retry = &self.settings.retry;
        match self.kind {
            // A backlog never drains into the dead letters.
            FailureKind::BreakerOpen(_) | FailureKind::Degraded => false,
            kind => {
                self.failing_for() >= retry.max_age
                    || kind.spends_attempt() && self.attempts() >= retry.attempts
            }
        }
    }

    fn delay(self) -> Duration {
        let stated = match self.kind {
            FailureKind::Loading(time) | FailureKind::RateLimited(time) | FailureKind::BreakerOpen(time) => {
                time
            }
            FailureKind::Probing | FailureKind::Degraded => UNSTATED_WAIT,
            _ => return parked_delay(&self.settings.retry, self.attempts(), self.seed),
        };
        let delay = stated
            .min(self.settings.retry.max_delay)
            .min(LONGEST_LOOK)
            .max((self.failing_for() / 10).min(LONGEST_LOOK));
        delay
            + (delay / 10).max(Duration::from_millis(100)).mul_f64(fastrand::Rng::with_seed(self.seed).f64())
    }

    fn attempts(self) -> u32 {
        self.job.attempts.len() as u32
    }

    fn failing_for(self) -> Duration {
        self.now.since(self.job.failing_since.unwrap_or(self.now))
    }

    fn patience_ends(self) -> Timestamp {
        self.job.failing_since.unwrap_or(self.now) + self.settings.patience
    }
}

#[cfg(test)]
mod tests {
    use super::{FailureKind::*, *};
    use backstop_job::Attempt;

    const SECONDS_30: Duration = Duration::from_secs(30);

    /// Where a job goes after so many attempts and seconds of failing, and in how many whole seconds it wakes.
    fn park(kind: FailureKind, attempts: usize, seconds: u64, review: Review) -> (Cause, u64) {
        let attempt =
            Attempt { at: Timestamp(0), error: "".into(), worker: "".into(), worker_version: "".into() };
        let (attempts, failing_since) = (vec![attempt; attempts], Some(Timestamp(0)));
        let job = Header { attempts, failing_since, ..Header::new("note", 1, b"", Timestamp(0)) };
        let now = Timestamp(seconds * 1000);
        let (cause, at) =
            Failed { job: &job, kind, settings: &QueueSettings::default(), now, seed: 1 }.park(review);
        (cause, at.since(now).as_secs())
    }

    #[test]
    fn the_jobs_own_fault_is_dead_at_once_and_a_decline_goes_to_review() {
        assert_eq!(park(Invalid, 1, 0, Review::Open), (Cause::Invalid, 0));
        assert_eq!(park(Declined, 0, 0, Review::Full), (Cause::Declined, 0));
    }

    #[test]
    fn attempts_end_at_sixteen_or_after_three_days() {
        for (kind, review) in [(Transient, Review::Off), (Panic, Review::Open), (Unknown, Review::Open)] {
            assert_eq!(park(kind, 15, 100, review).0, Cause::Retry);
            assert_eq!(park(kind, 16, 100, review).0, Cause::Exhausted);
            assert_eq!(park(kind, 4, 3 * 24 * 3600, review).0, Cause::Exhausted);
        }
    }

    #[test]
    fn an_open_breaker_never_kills_a_job() {
        assert_eq!(park(BreakerOpen(SECONDS_30), 15, 9_999_999, Review::Off).0, Cause::Retry);
    }

    #[test]
    fn a_job_waits_out_its_patience_then_goes_to_review_as_far_as_there_is_room() {
        assert_eq!(park(BreakerOpen(SECONDS_30), 0, 50, Review::Open), (Cause::Retry, 10));
        assert_eq!(park(BreakerOpen(SECONDS_30), 0, 60, Review::Open), (Cause::Outage, 0));
        assert_eq!(park(BreakerOpen(SECONDS_30 / 10), 0, 60, Review::Open), (Cause::Retry, 3));
        assert_eq!(park(BreakerOpen(SECONDS_30 / 10), 0, 68, Review::Open), (Cause::Outage, 0));
        assert_eq!(
            [60, 69].map(|seconds| park(Degraded, 1, seconds, Review::Open).0),
            [Cause::Retry, Cause::Outage]
        );
        assert_eq!(park(Degraded, 0, 60, Review::Open).0, Cause::Outage);
        assert_eq!(park(Transient, 16, 60, Review::Full), (Cause::Retry, 300));
        assert_eq!(park(Probing, 0, 60, Review::Open).0, Cause::Retry);
    }

    #[test]
    fn our_own_limits_kill_a_job_only_in_a_queue_that_rejects() {
        assert_eq!(park(Degraded, 15, 9_999_999, Review::Off).0, Cause::Retry);
        assert_eq!(park(Deferred(SECONDS_30), 0, 9_999_999, Review::Open), (Cause::Deferred, 30));
        assert_eq!(park(Rejected, 0, 0, Review::Open), (Cause::Rejected, 0));
    }

    #[test]
    fn a_stated_time_is_kept() {
        for kind in [Loading(SECONDS_30), RateLimited(SECONDS_30)] {
            assert!(matches!(park(kind, 1, 0, Review::Off), (Cause::Retry, 30..=33)));
        }
    }
}
