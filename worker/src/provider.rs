//! The guards around one provider's calls. Pools that name the same provider share them.

use crate::handler::Replies;
use backstop_backend::Store;
use backstop_guards::{Breaker, BreakerState, Permit, RetryBudget};
use backstop_job::{Failure, FailureKind, ProviderSettings, Rate, Timestamp};
use humantime::format_duration;
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

/// A shorter `Retry-After` is waited out in place. For a longer one, jobs are parked.
const SHORT_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Provider {
    pub name: String,
    rate: Option<Rate>,
    store: Arc<dyn Store>,
    guards: Mutex<Guards>,
}

struct Guards {
    breaker: Breaker,
    budget: RetryBudget,
    paused_until: Timestamp,
}

impl Provider {
    pub fn new(name: &str, settings: ProviderSettings, store: Arc<dyn Store>) -> Self {
        let breaker = Breaker::new(settings.breaker);
        let guards = Guards { breaker, budget: RetryBudget::default(), paused_until: Timestamp::default() };
        Self { name: name.into(), rate: settings.rate, store, guards: Mutex::new(guards) }
    }

    /// Waits for the limiter, then asks the breaker. `first_calls` is the share of the call that is not a retry.
    pub async fn admit(&self, first_calls: f64) -> Result<Permit, Failure> {
        if let Some(rate) = self.rate.filter(|_| self.refusal().is_none()) {
            // With the store away the fleet cannot be counted, so each call waits one gap.
            sleep(self.store.pace(&format!(":{}", self.name), rate.gap()).await.unwrap_or(rate.gap())).await;
        }
        loop {
            let pause = {
                let (mut guards, now) = (self.guards.lock(), self.store.now());
                if guards.paused_until <= now {
                    let permit = guards.breaker.admit(now).map_err(|refusal| self.refused(refusal))?;
                    guards.budget.earn(first_calls);
                    return Ok(permit);
                }
                guards.paused_until.since(now)
            };
            if pause > SHORT_PAUSE {
                return Err(Failure::rate_limited(pause));
            }
            sleep(pause).await;
        }
    }

    /// Counts a call. It has failed only if no job in it got an answer.
    pub fn record(&self, permit: Permit, replies: &Replies) {
        let failure = match replies {
            Ok(replies) if replies.iter().any(Result::is_ok) => None,
            Ok(replies) => replies.first().and_then(|reply| reply.as_ref().err()).map(Failure::kind),
            Err(failure) => Some(failure.kind()),
        };
        let (mut guards, now) = (self.guards.lock(), self.store.now());
        if let Some(FailureKind::RateLimited(pause)) = failure {
            guards.paused_until = guards.paused_until.max(now + pause);
        }
        let before = guards.breaker.state(now);
        guards.breaker.record(permit, failure, now);
        // A failure's own text may quote a payload, so only its kind is logged.
        match (guards.breaker.refusal(now), guards.breaker.state(now)) {
            (_, state) if state == before => {}
            (Some(FailureKind::BreakerOpen(time)), _) => {
                tracing::warn!(provider = %self.name, after = ?failure.unwrap_or(FailureKind::Transient), "the breaker is open for {}", format_duration(time));
            }
            (_, BreakerState::Closed) => tracing::info!(provider = %self.name, "the breaker is closed again"),
            _ => {}
        }
    }

    /// Why a call would not be made now, if it would not.
    pub fn refusal(&self) -> Option<FailureKind> {
        let (guards, now) = (self.guards.lock(), self.store.now());
        let pause =
            (now < guards.paused_until).then(|| FailureKind::RateLimited(guards.paused_until.since(now)));
        guards.breaker.refusal(now).or(pause.filter(|_| guards.paused_until.since(now) > SHORT_PAUSE))
    }

    pub fn can_afford_retry(&self, calls: f64) -> bool {
        self.guards.lock().budget.spend(calls, self.store.now())
    }

    pub fn breaker_state(&self) -> &'static str {
        match self.guards.lock().breaker.state(self.store.now()) {
            BreakerState::Closed => "closed",
            BreakerState::Open => "open",
            BreakerState::HalfOpen => "half_open",
        }
    }

    fn refused(&self, refusal: FailureKind) -> Failure {
        Failure::new(refusal, format!("the breaker of provider {:?} is open", self.name))
    }
}
