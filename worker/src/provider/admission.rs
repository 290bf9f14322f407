//! Getting leave to make one call: the pause, the seats, the rates, and last the breaker.

use super::{Own, Provider};
use crate::{place::Place, seats::Seat};
use backstop_guards::{CallNumber, Gate, Pace};
use backstop_job::{Failure, FailureKind, OverLimit, Timestamp};
use std::{pin::pin, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

/// A shorter `Retry-After` is waited out in place. For a longer one, jobs are parked.
pub(crate) const SHORT_PAUSE: Duration = Duration::from_secs(2);
/// The next call books its turn this long before the last one's comes, so that a busy moment loses none.
const LEAD: Duration = Duration::from_millis(50);
const LOOK_AGAIN: Duration = Duration::from_millis(20);
/// A probe that is out for longer no longer keeps others from being made.
const LONGEST_PROBE: Duration = Duration::from_secs(60);

/// What a queue does about a provider's limits.
#[derive(Clone)]
pub(crate) struct Terms {
    pub over_limit: OverLimit,
    pub over_limit_after: Duration,
    pub patience: Duration,
    pub timeout: Duration,
    /// Cancelled when the settings change, so that waiting calls start again under the new ones.
    pub outdated: CancellationToken,
}

/// Leave to make one call. Hand it back with [`Provider::record`].
pub(crate) struct Pass {
    pub(super) call: CallNumber,
    pub(super) began: Timestamp,
    pub(super) probe: Option<u64>,
    _held: (Seat, Option<Box<Place>>),
}

/// How long a call may wait for a limit, and what its jobs are told after that.
#[derive(Clone, Copy)]
struct Deadline(Timestamp, FailureKind);

impl Terms {
    /// How a job queued at this time ends if a limit holds it back too long, and when. `None` waits.
    pub fn deadline(&self, queued_at: Timestamp) -> Option<(Timestamp, FailureKind)> {
        let kind = match self.over_limit {
            OverLimit::Wait => return None,
            OverLimit::Degrade => FailureKind::Degraded,
            OverLimit::Reject => FailureKind::Rejected,
        };
        Some((queued_at + self.over_limit_after, kind))
    }
}

impl Provider {
    /// Why no call would be made now, if none would.
    pub fn refusal(&self) -> Option<Failure> {
        self.gate(&self.own.lock()).err()
    }

    /// Waits for leave to call for jobs that were queued at `queued_at`.
    pub async fn admit(&self, terms: &Terms, queued_at: Timestamp) -> Result<Pass, Failure> {
        {
            let (mut own, now) = (self.own.lock(), self.store.now());
            let is_limited = own.settings.fleet().is_set() || own.settings.worker.rate.is_some();
            if self.gate(&own)? == Gate::Pass
                && !is_limited
                && own.fleet_pace(&self.word.get(), now).is_none()
                && !terms.outdated.is_cancelled()
                && let Some(seat) = self.seats.try_take()
            {
                return Ok(Pass {
                    call: own.evidence.begin(now),
                    began: now,
                    probe: None,
                    _held: (seat, None),
                });
            }
        }
        let admitted =
            terms.outdated.run_until_cancelled(Box::pin(self.admit_in_turn(terms, queued_at))).await;
        admitted.unwrap_or_else(|| {
            Err(Failure::new(FailureKind::Deferred(Duration::ZERO), "the settings changed"))
        })
    }

    /// Gives back a pass that no call was made with.
    pub async fn forgo(&self, pass: Pass) {
        let (settings, now) = (Arc::clone(&self.own.lock().settings), self.store.now());
        if let Some(probe) = pass.probe {
            self.word
                .update(|word| word.circuit.end_probe(self.worker, probe, None, &settings.breaker, now))
                .await;
        }
    }

    async fn admit_in_turn(&self, terms: &Terms, queued_at: Timestamp) -> Result<Pass, Failure> {
        loop {
            let first_in_line = self.line.lock().await;
            let deadline = self.wait_for_gate(terms, queued_at).await?;
            let held = (self.seat(deadline).await?, self.place(deadline).await?.map(Box::new));
            let turn = self.book_turn(deadline).await?;
            if turn > Instant::now() + LEAD {
                sleep_until(turn - LEAD).await;
            }
            drop(first_in_line);
            if turn > Instant::now() {
                sleep_until(turn).await;
            }

            let gate = self.gate(&self.own.lock())?;
            let probe = (gate == Gate::Probe).then(|| fastrand::u64(..));
            if gate == Gate::Wait || !self.take_probe(probe, terms).await {
                continue;
            }
            let began = self.store.now();
            return Ok(Pass { call: self.own.lock().evidence.begin(began), began, probe, _held: held });
        }
    }

    /// The breaker, the spending cap and the provider's own pause, in one answer.
    pub(super) fn gate(&self, own: &Own) -> Result<Gate, Failure> {
        let (word, now) = (self.word.get(), self.store.now());
        let pause = word.throttle.resumes().since(now);
        match word.circuit.gate(self.worker, &own.settings.breaker, now) {
            Gate::Refuse(kind) => {
                Err(Failure::new(kind, format!("the breaker of provider {:?} is open", self.name)))
            }
            _ if own.is_capped(now) => Err(self.capped()),
            _ if pause > SHORT_PAUSE => Err(Failure::rate_limited(pause)),
            _ if !pause.is_zero() || own.untold > 0 => Ok(Gate::Wait),
            gate => Ok(gate),
        }
    }

    async fn wait_for_gate(&self, terms: &Terms, queued_at: Timestamp) -> Result<Deadline, Failure> {
        loop {
            let (gate, refused_since) = {
                let own = self.own.lock();
                (self.gate(&own)?, own.refused_since)
            };
            // A provider that refuses every call for its rate is as good as down.
            let storm =
                refused_since.map(|since| (since + terms.patience.max(SHORT_PAUSE), FailureKind::Degraded));
            let (at, kind) =
                terms.deadline(queued_at).or(storm).unwrap_or((Timestamp::MAX, FailureKind::Degraded));
            if gate != Gate::Wait {
                return Ok(Deadline(at, kind));
            }
            let pause = self.word.get().throttle.resumes().since(self.store.now());
            if pause > self.time_left(Deadline(at, kind)) {
                return Err(self.over("rate", Deadline(at, kind)));
            }
            sleep(if pause.is_zero() { LOOK_AGAIN / 10 } else { pause.min(LOOK_AGAIN) }).await;
        }
    }

    async fn seat(&self, deadline: Deadline) -> Result<Seat, Failure> {
        let (mut seat, since) = (pin!(self.seats.take()), self.store.now());
        loop {
            let own_limit = self.own.lock().settings.worker.concurrency;
            // A limit that only adapts is no reason to degrade.
            let is_at_limit = own_limit.is_some_and(|limit| self.seats.taken() >= limit as usize);
            let left = if is_at_limit { self.time_left(deadline) } else { Duration::MAX };
            if left.is_zero() {
                return Err(self.over("concurrency", deadline));
            } else if let Ok(seat) = timeout(left.min(LOOK_AGAIN), &mut seat).await {
                return Ok(seat);
            }
            let mut own = self.own.lock();
            own.adaptive.held_back(since, self.store.now());
            self.follow(&mut own);
            self.gate(&own)?;
        }
    }

    async fn place(&self, deadline: Deadline) -> Result<Option<Place>, Failure> {
        let (place, limit) = {
            let own = self.own.lock();
            let Some(limit) = own.settings.concurrency else { return Ok(None) };
            let limit = own.warmed(limit as usize, &self.word.get(), self.store.now());
            (Place::new(&self.store, own.account(&self.name)), limit as u64)
        };
        if place.reach(limit, |_| !self.time_left(deadline).is_zero() && self.refusal().is_none()).await {
            return Ok(Some(place));
        }
        Err(self.refusal().unwrap_or_else(|| self.over("concurrency", deadline)))
    }

    async fn book_turn(&self, deadline: Deadline) -> Result<Instant, Failure> {
        let (wait, pace, row) = {
            let (own, now) = (&mut *self.own.lock(), self.store.now());
            let word = self.word.get();
            let wait = Pace::of(own.settings.worker).map_or(Ok(Duration::ZERO), |pace| {
                let pace = pace.scaled(word.circuit.warmth(&own.settings.breaker, now));
                own.bucket.book(pace, self.time_left(deadline), Duration::from_millis(now.0))
            });
            // Turns that were booked at another rate do not hold up a new one.
            let gap = own.settings.rate.map_or(0, |rate| rate.gap().as_micros());
            (wait, own.fleet_pace(&word, now), format!("{}:{gap}", own.account(&self.name)))
        };
        let own_turn = Instant::now() + wait.map_err(|_| self.over("rate", deadline))?;
        let Some(pace) = pace else { return Ok(own_turn) };
        if own_turn > Instant::now() {
            sleep_until(own_turn).await;
        }
        loop {
            match self.store.pace(&row, pace, self.time_left(deadline)).await {
                Ok(Ok(wait)) => return Ok(Instant::now() + wait),
                // With the store away the fleet cannot be counted, so the call waits for it.
                Err(_) if !self.time_left(deadline).is_zero() => sleep(10 * LOOK_AGAIN).await,
                _ => return Err(self.over("rate", deadline)),
            }
        }
    }

    async fn take_probe(&self, probe: Option<u64>, terms: &Terms) -> bool {
        let Some(probe) = probe else { return true };
        let (settings, now) = (Arc::clone(&self.own.lock().settings), self.store.now());
        let lapses = now + terms.timeout.min(LONGEST_PROBE) + Duration::from_secs(1);
        self.word
            .update(|word| word.circuit.take_probe(self.worker, probe, lapses, &settings.breaker, now))
            .await
    }

    fn time_left(&self, Deadline(at, _): Deadline) -> Duration {
        at.since(self.store.now())
    }

    fn over(&self, limit: &str, Deadline(_, kind): Deadline) -> Failure {
        Failure::new(kind, format!("provider {:?} is at its {limit} limit", self.name))
    }
}
