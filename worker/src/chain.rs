//! A [`Fallback`] at work.

use crate::{Fallback, fallback::Guesser, threads::Threads, tuning::Tuning};
use backstop_guards::{Circuit, Ended, Evidence, Gate};
use backstop_job::{
    Answer, BreakerSettings, Digest, Envelope, FailureKind, Json, Level, ServedBy, Switches, canonical_json,
};
use backstop_ledger::Ledger;
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::time::timeout;

/// An outage brings a whole pool's jobs at once, so they may queue for a thread for longer than one may run.
const THREAD_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Chain {
    levels: Vec<GuardedLevel>,
    hinter: Option<GuardedLevel>,
    pub cache_max_age: Option<Duration>,
    cache_scope: String,
    pub human: bool,
}

/// Level 1 or 2, with its own threads and breaker.
struct GuardedLevel {
    guesser: Guesser,
    threads: Arc<Threads>,
    breaker: Mutex<(Circuit, Evidence)>,
    /// How often it has answered or abstained in time.
    turns: AtomicU64,
}

impl Chain {
    pub fn new(Fallback { guessers, hinter, cache_max_age, cache_scope, human }: Fallback) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let level = |guesser| GuardedLevel {
            guesser,
            threads: Threads::new(cores),
            breaker: Mutex::default(),
            turns: 0.into(),
        };
        Self {
            levels: guessers.into_iter().map(level).collect(),
            hinter: hinter.map(level),
            cache_max_age,
            cache_scope,
            human,
        }
    }

    pub fn has_levels(&self, switches: &Switches) -> bool {
        self.levels.iter().any(|level| level.is_asked(Level::Primary, switches))
            || self.cache_max_age.is_some() && switches.cache
            || self.human && switches.human
    }

    /// Whether it has this level, switched on or not. Any pool can be sent to review, or given a default.
    pub fn has(&self, level: Level) -> bool {
        let has_guesser = |by| self.levels.iter().any(|own| own.guesser.level == by);
        match level {
            Level::Simplified => has_guesser(ServedBy::Simplified),
            Level::LocalModel => has_guesser(ServedBy::LocalModel),
            Level::Cache => self.cache_max_age.is_some(),
            Level::Primary | Level::Human | Level::Default => true,
        }
    }

    /// It hashes the payload itself, since a header's hash is only the producer's word.
    pub fn content(&self, Envelope { job, payload, .. }: &Envelope) -> Digest {
        let tenant = job.tenant.as_deref().unwrap_or_default();
        let parts = [tenant, &self.cache_scope, &job.kind, payload.get()].map(str::as_bytes);
        Digest::of(&[parts[0], parts[1], parts[2], parts[3], &job.version.to_le_bytes()])
    }

    /// What a model makes of a job, or else what was guessed of it.
    pub async fn hint(&self, ledger: &Ledger, envelope: &Arc<Envelope>) -> Option<Json> {
        match &self.hinter {
            Some(hinter) => hinter.ask(ledger, Arc::clone(envelope)).await.map(|hint| hint.result),
            None => envelope.job.guess.as_ref().map(|guess| guess.result.clone()),
        }
    }

    /// The queue's default answer if it is at that level, or else the first answer of levels 1 and 2.
    pub async fn guess(&self, ledger: &Ledger, envelope: &Arc<Envelope>, tuning: &Tuning) -> Option<Answer> {
        let switches = &tuning.settings.switches;
        if tuning.level == Level::Default {
            return Some(Answer::new(ServedBy::Default, canonical_json(switches.default.as_ref()?).ok()?));
        }
        for level in self.levels.iter().filter(|level| level.is_asked(tuning.level, switches)) {
            if let Some(answer) = level.ask(ledger, Arc::clone(envelope)).await {
                return Some(answer);
            }
        }
        None
    }
}

impl GuardedLevel {
    fn is_asked(&self, from: Level, switches: &Switches) -> bool {
        match self.guesser.level {
            ServedBy::Simplified => switches.simplified && from <= Level::Simplified,
            _ => switches.local_model && from <= Level::LocalModel,
        }
    }

    /// Its breaker is that of a fleet of one.
    async fn ask(&self, ledger: &Ledger, envelope: Arc<Envelope>) -> Option<Answer> {
        let (settings, probe, now) = (BreakerSettings::default(), fastrand::u64(..), ledger.now());
        let call = {
            let (circuit, evidence) = &mut *self.breaker.lock();
            match circuit.gate(0, &settings, now) {
                Gate::Pass => Some(evidence.begin(now)),
                _ if circuit.take_probe(
                    0,
                    probe,
                    now + 2 * THREAD_WAIT + self.guesser.time_limit,
                    &settings,
                    now,
                ) =>
                {
                    None
                }
                _ => return None,
            }
        };
        let (judge, turns) = (Arc::clone(&self.guesser.judge), self.turns.load(Relaxed));
        let asked = match timeout(THREAD_WAIT, self.threads.take()).await {
            Ok(thread) => (timeout(self.guesser.time_limit, thread.run(move || judge(&envelope))).await)
                .inspect(|_| _ = self.turns.fetch_add(1, Relaxed)),
            // A level that is only busy has not failed.
            Err(_) if self.turns.load(Relaxed) > turns => Ok(Ok(None)),
            Err(elapsed) => Err(elapsed),
        };
        let (result, failure) = match asked {
            Ok(Ok(result)) => (result, None),
            Ok(Err(failure)) if failure.kind() == FailureKind::Invalid => (None, Some(FailureKind::Invalid)),
            Ok(Err(_)) => (None, Some(FailureKind::Transient)),
            Err(_) => (None, Some(FailureKind::Timeout)),
        };
        let ((circuit, evidence), ended) =
            (&mut *self.breaker.lock(), Ended { failure, took: Duration::ZERO });
        match call.map(|call| evidence.end(call, ended, &settings)) {
            Some(trip) => trip.into_iter().for_each(|trip| circuit.trip(0, trip, ledger.now())),
            None => circuit.end_probe(0, probe, Some(ended), &settings, ledger.now()),
        }
        Some(Answer::new(self.guesser.level, result?))
    }
}
