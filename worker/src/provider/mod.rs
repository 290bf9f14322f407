//! The guards around one provider's calls. Pools that name the same provider share them, and the
//! breaker and what 429s teach are the whole fleet's.

mod admission;
mod spare;
mod spend;

pub(crate) use admission::{Pass, SHORT_PAUSE, Terms};
pub(crate) use spare::Room;

use crate::seats::Seats;
use backstop_backend::{Backend, Store};
use backstop_guards::{
    Adaptive, BreakerState, Bucket, Circuit, Ended, Evidence, Pace, RetryBudget, Throttle,
};
use backstop_job::{Digest, FailureKind, Forced, ProviderKind, ProviderSettings, Timestamp};
use backstop_ledger::{ProviderReport, Shared};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

/// A provider counts calls as they arrive, so some that left evenly seem to come too soon.
const SHARE_OF_RATE: f64 = 0.975;
/// A pause this long ago no longer shows that the provider refuses everything.
const REFUSALS_FORGOTTEN: Duration = Duration::from_secs(10);

pub(crate) struct Provider {
    pub name: String,
    /// Names this worker to the fleet.
    worker: u64,
    store: Arc<dyn Store>,
    word: Shared<Word>,
    /// Taken before `word`, where both are.
    own: Mutex<Own>,
    /// One for each call that this worker may have in flight.
    seats: Seats,
    /// Calls wait here in order, and only the first asks the limiters.
    line: tokio::sync::Mutex<()>,
}

/// What the fleet agrees on.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Word {
    circuit: Circuit,
    throttle: Throttle,
}

/// What this worker keeps for itself.
struct Own {
    settings: Arc<ProviderSettings>,
    /// The concurrency of its pools together.
    demand: usize,
    evidence: Evidence,
    budget: RetryBudget,
    adaptive: Adaptive,
    bucket: Bucket,
    spent: Vec<spend::Period>,
    /// Calls that have bad news for the fleet. No other begins until it is told.
    untold: usize,
    was_closed: bool,
    /// An operator has just forced the breaker closed, which also ends a pause.
    lifts_pause: bool,
    /// Since when it has met 429s and no answer.
    refused_since: Option<Timestamp>,
    form: spare::Form,
}

/// Counts down `untold` even if the job is cancelled meanwhile.
struct Untold<'a>(&'a Provider);

impl Drop for Untold<'_> {
    fn drop(&mut self) {
        let mut own = self.0.own.lock();
        own.untold -= 1;
        self.0.follow(&mut own);
    }
}

impl Provider {
    pub fn new(name: &str, settings: ProviderSettings, backend: &Backend, worker: u64) -> Arc<Self> {
        let model =
            [&settings.model, &settings.version].map(|part| part.as_deref().unwrap_or_default().as_bytes());
        let is_remote = settings.kind.is_some_and(|kind| kind != ProviderKind::Transformer);
        Arc::new(Self {
            word: Shared::new(backend, format!("provider:{name}:{}", Digest::of(&model))),
            own: Mutex::new(Own {
                settings: Arc::new(settings),
                demand: 0,
                evidence: Evidence::default(),
                budget: RetryBudget::default(),
                adaptive: Adaptive::new(is_remote),
                bucket: Bucket::default(),
                spent: Vec::new(),
                untold: 0,
                was_closed: true,
                lifts_pause: false,
                refused_since: None,
                form: Default::default(),
            }),
            name: name.into(),
            worker,
            store: Arc::clone(&backend.store),
            seats: Seats::new(0),
            line: Default::default(),
        })
    }

    /// Takes new settings, and keeps its state.
    pub fn tune(&self, settings: ProviderSettings, demand: usize) {
        let mut own = self.own.lock();
        own.lifts_pause |= settings.breaker.force == Some(Forced::Closed)
            && own.settings.breaker.force != settings.breaker.force;
        (own.settings, own.demand) = (Arc::new(settings), demand);
        self.follow(&mut own);
    }

    /// Hears the fleet's word, and gives it this worker's part.
    pub async fn refresh(&self) {
        self.word.refresh().await;
        if std::mem::take(&mut self.own.lock().lifts_pause) {
            self.word.update(|word| word.throttle = Throttle::default()).await;
        }
        self.follow(&mut self.own.lock());
        self.word.update(|word| self.report_accepted(word)).await;
        self.spend(0).await;
    }

    /// Counts a call, and gives its seats back. `first_calls` is the share of it that was not a retry.
    pub async fn record(&self, pass: Pass, ended: Ended, first_calls: f64) {
        let (now, pause) = (self.store.now(), ended.failure.and_then(stated_pause));
        let (settings, trip) = {
            let own = &mut *self.own.lock();
            own.adaptive.record(ended, self.seats.taken());
            own.form.record(ended.failure, now);
            if pause.is_none() {
                own.budget.earn(first_calls);
                own.refused_since = None;
            }
            let trip = own.evidence.end(pass.call, ended, &own.settings.breaker);
            let trip = trip.filter(|_| pass.probe.is_none() && own.settings.breaker.force.is_none());
            if trip.is_none() && pause.is_none() && pass.probe.is_none() {
                return self.seats.resize(own.seats(&self.word.get(), now));
            }
            own.untold += 1;
            (Arc::clone(&own.settings), trip)
        };
        let _untold = Untold(self);
        let tell = self.word.update(|word| {
            pass.probe.inspect(|probe| {
                word.circuit.end_probe(self.worker, *probe, Some(ended), &settings.breaker, now)
            });
            trip.inspect(|trip| word.circuit.trip(self.worker, *trip, now));
            pause.inspect(|pause| word.throttle.refused(pass.began, *pause, now));
            self.report_accepted(word);
        });
        Box::pin(tell).await;
    }

    /// Pays for a quick retry, if the budget can.
    pub fn can_afford_retry(&self, calls: f64) -> bool {
        self.own.lock().budget.spend(calls, self.store.now())
    }

    /// Pays for the retry of a parked job, if the budget can. Probes are bounded anyway.
    pub fn can_afford_late_retry(&self, calls: f64) -> bool {
        let mut own = self.own.lock();
        !own.was_closed || own.budget.spend_or_borrow(calls, self.store.now())
    }

    /// Whether it fails for this worker alone, or may.
    pub fn is_in_doubt(&self) -> bool {
        self.word.get().circuit.is_in_doubt(self.worker, self.store.now())
    }

    pub fn now(&self) -> Timestamp {
        self.store.now()
    }

    pub fn report(&self) -> ProviderReport {
        let (own, now) = (self.own.lock(), self.store.now());
        let word = self.word.get();
        ProviderReport {
            name: self.name.clone(),
            breaker: word.circuit.state(self.worker, &own.settings.breaker, now),
            in_doubt: word.circuit.is_in_doubt(self.worker, now),
            forced: own.settings.breaker.force,
            rate: own.fleet_pace(&word, now).map(|pace| (10.0 / pace.gap.as_secs_f64()).round() / 10.0),
            paused_s: word.throttle.resumes().since(now).as_secs_f64(),
            spend: own.spending(now),
        }
    }

    fn report_accepted(&self, word: &mut Word) {
        // Later, the calls that it counts may have been forgotten.
        if self.store.now().since(word.throttle.resumes()) < Duration::from_secs(2) {
            word.throttle.report(self.worker, &self.own.lock().evidence);
        }
    }

    /// Acts on a change of the word or the settings.
    fn follow(&self, own: &mut Own) {
        let (word, now) = (self.word.get(), self.store.now());
        let is_closed = word.circuit.state(self.worker, &own.settings.breaker, now) == BreakerState::Closed;
        match (std::mem::replace(&mut own.was_closed, is_closed), is_closed) {
            (true, false) => tracing::warn!(provider = %self.name, "the breaker is open"),
            (false, true) => {
                own.evidence.clear();
                own.form = Default::default();
                tracing::info!(provider = %self.name, "the breaker is closed again");
            }
            _ => {}
        }
        if now < word.throttle.resumes() {
            own.refused_since.get_or_insert(now);
        } else if now.since(word.throttle.resumes()) > REFUSALS_FORGOTTEN {
            own.refused_since = None;
        }
        self.seats.resize(own.seats(&word, now));
    }
}

impl Own {
    fn is_adaptive(&self) -> bool {
        self.settings.adaptive != Some(false)
    }

    fn seats(&self, word: &Word, now: Timestamp) -> usize {
        let limit =
            self.settings.worker.concurrency.map_or(self.demand, |limit| self.demand.min(limit as usize));
        let limit = self.warmed(limit, word, now);
        if self.is_adaptive() { limit.min(self.adaptive.limit()) } else { limit }
    }

    fn warmed(&self, limit: usize, word: &Word, now: Timestamp) -> usize {
        (limit as f64 * word.circuit.warmth(&self.settings.breaker, now)).ceil() as usize
    }

    /// The slower of the rate that is set and the one that 429s have taught.
    fn fleet_pace(&self, word: &Word, now: Timestamp) -> Option<Pace> {
        let told =
            Pace::of(self.settings.fleet()).map(|pace| Pace { gap: pace.gap.div_f64(SHARE_OF_RATE), ..pace });
        let learned = word.throttle.rate(now).filter(|_| self.is_adaptive());
        let learned = learned.map(|rate| Pace { gap: Duration::from_secs_f64(1.0 / rate), burst: 1 });
        let slower = told.into_iter().chain(learned).max_by_key(|pace| pace.gap)?;
        Some(slower.scaled(word.circuit.warmth(&self.settings.breaker, now)))
    }

    /// Names the fleet's limits, which versions of one provider share.
    fn account(&self, name: &str) -> String {
        format!(":provider:{}", self.settings.version_of.as_deref().unwrap_or(name))
    }
}

fn stated_pause(failure: FailureKind) -> Option<Duration> {
    if let FailureKind::RateLimited(pause) = failure { Some(pause) } else { None }
}
