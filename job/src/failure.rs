use crate::MAX_DELAY;
use std::{fmt, time::Duration};

/// Each attempt's error travels with the job, so its size is bounded.
const MAX_MESSAGE_BYTES: usize = 1000;

/// Why a handler has no answer. The constructor says what Backstop does next.
///
/// `?` turns any error into [`Failure::transient`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    kind: FailureKind,
    message: String,
}

/// The closed set of things that a failure can mean.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// See [`Failure::transient`].
    Transient,
    /// The call outlasted the pool's timeout.
    Timeout,
    /// See [`Failure::loading`].
    Loading(Duration),
    /// See [`Failure::rate_limited`].
    RateLimited(Duration),
    /// See [`Failure::denied`].
    Denied,
    /// See [`Failure::declined`].
    Declined,
    /// See [`Failure::invalid`].
    Invalid,
    /// See [`Failure::snooze`].
    Snoozed(Duration),
    /// The handler panicked.
    Panic,
    /// This worker does not know the job's kind or version.
    Unknown,
    /// No call was made, because the provider's breaker is open for this long yet.
    BreakerOpen(Duration),
    /// No call was made, because the breaker's probes are still out.
    Probing,
    /// No call was made, because of a switch, a rule, a cap or a limit. The fallback chain answers.
    Degraded,
    /// No call was made, because the job must wait this long for its turn. That is no outage.
    Deferred(Duration),
    /// No call was made, because the job is over a limit of a queue that rejects such jobs.
    Rejected,
    /// No call was made, because the job's deadline has passed. Levels 1 to 3 may answer.
    Expired,
}

impl Failure {
    /// A failure of any kind.
    pub fn new(kind: FailureKind, message: impl fmt::Display) -> Self {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { kind, message }
    }

    /// The provider failed: retry, count it for the breaker, then ask the fallback chain.
    pub fn transient(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    /// The model is loading: open the breaker for the stated time.
    pub fn loading(ready_in: Duration) -> Self {
        Self::new(FailureKind::Loading(ready_in), "the model is loading")
    }

    /// The provider asks for a pause: wait, and spend no attempt.
    pub fn rate_limited(retry_after: Duration) -> Self {
        Self::new(FailureKind::RateLimited(retry_after), "the provider is limiting our rate")
    }

    /// No retry mends it (a bad key, a spent quota, an unknown model): open the breaker.
    pub fn denied(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Denied, message)
    }

    /// The provider cannot judge this job: send it to review.
    pub fn declined(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Declined, message)
    }

    /// The job itself is at fault: send it to the dead letters.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    /// The job is not ready: run it again after this long, up to 400 days, and spend no attempt.
    pub fn snooze(time: Duration) -> Self {
        if time > MAX_DELAY {
            return Self::invalid(format!(
                "a snooze of {} days is over the limit of 400",
                time.as_secs() / 86_400
            ));
        }
        Self::new(FailureKind::Snoozed(time), "its handler has snoozed it")
    }

    /// What the failure means.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }
}

impl FailureKind {
    /// A pause for the rate and a refusal by our own guards are not the job's doing, and cost it nothing.
    pub fn spends_attempt(self) -> bool {
        !self.is_refusal() && !matches!(self, Self::RateLimited(_) | Self::Declined | Self::Snoozed(_))
    }

    /// Whether our own guards kept the call from being made.
    pub fn is_refusal(self) -> bool {
        matches!(
            self,
            Self::BreakerOpen(_)
                | Self::Probing
                | Self::Degraded
                | Self::Deferred(_)
                | Self::Rejected
                | Self::Expired
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::transient(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}
