use crate::{share_at_least, window::Window};
use backstop_job::{BreakerSettings, FailureKind, Timestamp};
use std::time::Duration;

/// Three standard deviations: steady 30% noise would not open it in millions of calls.
const CERTAINTY: f64 = 3.0;
const MIN_CALLS: usize = 10;
/// The majority of this many probes decides.
const PROBES: u32 = 3;

/// Stops calls to a failing provider, and lets a few through to see whether it is back.
#[derive(Debug)]
pub struct Breaker {
    settings: BreakerSettings,
    phase: Phase,
    /// Rises with each change of phase, so that a late result from before it does not count.
    epoch: u64,
    failures: Window,
    timeouts_in_a_row: u32,
}

/// A breaker's state, as operators see it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BreakerState {
    /// Calls go through.
    Closed,
    /// No call goes through.
    Open,
    /// Only probes go through.
    HalfOpen,
}

/// Leave to make one call. Hand it back with [`Breaker::record`].
#[derive(Debug)]
pub struct Permit(u64);

#[derive(Debug)]
enum Phase {
    Closed,
    Open { until: Timestamp },
    HalfOpen { out: u32, passed: u32, failed: u32 },
}

impl Breaker {
    /// A closed breaker.
    pub fn new(settings: BreakerSettings) -> Self {
        let failures = Window::new(settings.window);
        Self { settings, phase: Phase::Closed, epoch: 0, failures, timeouts_in_a_row: 0 }
    }

    /// Its state at `now`.
    pub fn state(&self, now: Timestamp) -> BreakerState {
        match self.phase {
            Phase::Closed => BreakerState::Closed,
            Phase::Open { until } if now < until => BreakerState::Open,
            Phase::Open { .. } | Phase::HalfOpen { .. } => BreakerState::HalfOpen,
        }
    }

    /// Why a call would be refused now, if it would.
    pub fn refusal(&self, now: Timestamp) -> Option<FailureKind> {
        match self.phase {
            Phase::Open { until } if now < until => Some(FailureKind::BreakerOpen(until.since(now))),
            Phase::HalfOpen { out, passed, failed } if out + passed + failed >= PROBES => {
                Some(FailureKind::Probing)
            }
            _ => None,
        }
    }

    /// Asks to make a call.
    pub fn admit(&mut self, now: Timestamp) -> Result<Permit, FailureKind> {
        if let Some(refusal) = self.refusal(now) {
            return Err(refusal);
        }
        match &mut self.phase {
            Phase::Closed => {}
            Phase::Open { .. } => self.enter(Phase::HalfOpen { out: 1, passed: 0, failed: 0 }),
            Phase::HalfOpen { out, .. } => *out += 1,
        }
        Ok(Permit(self.epoch))
    }

    /// Counts how a call ended: `None` for an answer.
    pub fn record(&mut self, permit: Permit, failure: Option<FailureKind>, now: Timestamp) {
        if permit.0 != self.epoch {
            return;
        }
        if let Phase::HalfOpen { out, .. } = &mut self.phase {
            *out -= 1;
        }
        match failure {
            None | Some(FailureKind::Declined) => self.count(false, false, now),
            Some(FailureKind::Transient) => self.count(true, false, now),
            Some(FailureKind::Timeout) => self.count(true, true, now),
            Some(FailureKind::Loading(ready_in)) => self.open(now, ready_in),
            Some(FailureKind::Denied) => self.open(now, self.settings.cool_down),
            // The rest say nothing of the provider's health.
            Some(_) => {}
        }
    }

    fn count(&mut self, is_failure: bool, is_timeout: bool, now: Timestamp) {
        let opens = if let Phase::HalfOpen { passed, failed, .. } = &mut self.phase {
            *passed += u32::from(!is_failure);
            *failed += u32::from(is_failure);
            if *passed > PROBES / 2 {
                return self.enter(Phase::Closed);
            }
            *failed > PROBES / 2
        } else {
            self.failures.push(is_failure);
            self.timeouts_in_a_row = if is_timeout { self.timeouts_in_a_row + 1 } else { 0 };
            is_failure && self.is_unhealthy()
        };
        if opens {
            self.open(now, self.settings.cool_down);
        }
    }

    fn is_unhealthy(&self) -> bool {
        let (failed, calls) = (self.failures.bad(), self.failures.len());
        self.timeouts_in_a_row >= self.settings.timeouts_in_a_row
            || calls >= MIN_CALLS && share_at_least(failed, calls, CERTAINTY) > self.settings.failure_share
    }

    fn open(&mut self, now: Timestamp, cool_down: Duration) {
        self.enter(Phase::Open { until: now + cool_down });
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.epoch += 1;
        self.failures.clear();
        self.timeouts_in_a_row = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::{BreakerState::*, *};
    use FailureKind::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    const START: Timestamp = Timestamp(0);
    const COOLED: Timestamp = Timestamp(30_000);

    fn call(breaker: &mut Breaker, times: usize, failure: Option<FailureKind>, now: Timestamp) {
        for _ in 0..times {
            let permit = breaker.admit(now).unwrap();
            breaker.record(permit, failure, now);
        }
    }

    fn after(times: usize, failure: FailureKind) -> Breaker {
        let mut breaker = Breaker::new(BreakerSettings::default());
        call(&mut breaker, times, Some(failure), START);
        breaker
    }

    #[test]
    fn it_opens_as_the_failure_table_says() {
        for (times, failure) in [(10, Transient), (5, Timeout), (1, Denied)] {
            assert_eq!(after(times - 1, failure).state(START), Closed, "{failure:?}");
            assert_eq!(after(times, failure).state(START), Open, "{failure:?}");
        }
        for failure in [Invalid, Panic, Declined, RateLimited(Duration::ZERO)] {
            assert_eq!(after(200, failure).state(START), Closed, "{failure:?}");
        }
    }

    #[test]
    fn a_loading_model_opens_it_for_the_stated_time() {
        let breaker = after(1, Loading(Duration::from_secs(4)));
        assert_eq!(breaker.refusal(Timestamp(1000)), Some(BreakerOpen(Duration::from_secs(3))));
        assert_eq!(breaker.refusal(Timestamp(4000)), None);
    }

    #[test]
    fn thirty_percent_noise_does_not_open_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut breaker = Breaker::new(BreakerSettings::default());
        for _ in 0..200_000 {
            call(&mut breaker, 1, (random.f64() < 0.3).then_some(Transient), START);
        }
        assert_eq!(breaker.state(START), Closed);
    }

    #[test]
    fn the_majority_of_probes_decides() {
        for (failure, state) in [(None, Closed), (Some(Transient), Open)] {
            let mut breaker = after(1, Denied);
            call(&mut breaker, 1, None, COOLED);
            call(&mut breaker, 1, Some(Timeout), COOLED);
            assert_eq!(breaker.state(COOLED), HalfOpen);
            call(&mut breaker, 1, failure, COOLED);
            assert_eq!(breaker.state(COOLED), state);
        }
    }

    #[test]
    fn a_late_result_from_before_it_opened_is_no_probe() {
        let mut breaker = Breaker::new(BreakerSettings::default());
        let late = [breaker.admit(START).unwrap(), breaker.admit(START).unwrap()];
        call(&mut breaker, 1, Some(Denied), START);
        let _probe = breaker.admit(COOLED).unwrap();
        late.into_iter().for_each(|permit| breaker.record(permit, None, COOLED));
        assert_eq!(breaker.state(COOLED), HalfOpen);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn probes_are_bounded_and_it_always_recovers(steps in prop::collection::vec((0..8usize, 0..9000u64), 0..200)) {
            let endings = [None, Some(Transient), Some(Timeout), Some(Denied), Some(Invalid)];
            let mut breaker = Breaker::new(BreakerSettings::default());
            let (mut now, mut out) = (START, Vec::new());
            for (step, millis) in steps {
                now = now + Duration::from_millis(millis);
                match endings.get(step) {
                    Some(ending) => out.pop().into_iter().for_each(|permit| breaker.record(permit, *ending, now)),
                    None => out.extend(breaker.admit(now)),
                }
                let current = out.iter().filter(|permit| permit.0 == breaker.epoch).count();
                prop_assert!(breaker.state(now) == Closed || current <= PROBES as usize);
            }
            out.into_iter().for_each(|permit| breaker.record(permit, None, now));
            now = now + Duration::from_secs(30);
            call(&mut breaker, 2, None, now);
            prop_assert_eq!(breaker.state(now), Closed);
        }
    }
}
