//! Counts what a pool does, for alerts, charts and metrics. A job that succeeds allocates nothing here.

use crate::running::RunningPool;
use backstop_guards::Ended;
use backstop_job::{Cause, Digest, Failure, JobId, ServedBy, Shelf, Timestamp, gist_of_error};
use backstop_ledger::{CallMeters, Effort, Meters, Reading, SeenError, until_next_reading};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::sleep;

const MAX_ERRORS: usize = 32;
const ERROR_KEPT_FOR: Duration = Duration::from_secs(600);
/// A pool with no jobs publishes once in this many beats.
const IDLE_BEATS: u64 = 5;
/// The weight of the latest second in a pool's effort.
const LATEST_WEIGHT: f64 = 0.05;

#[derive(Default)]
pub(crate) struct PoolMeters {
    /// All but the calls.
    counts: Mutex<Meters>,
    providers: Mutex<BTreeMap<String, CallMeter>>,
    /// The jobs done per second and the share in use, each averaged, and the jobs done in all.
    effort: Mutex<(f64, f64, u64)>,
}

/// Counts one pool's calls to one provider.
#[derive(Clone, Default)]
pub(crate) struct CallMeter(Arc<Mutex<CallMeters>>);

impl CallMeter {
    pub fn note(&self, inputs: usize, ended: Ended) {
        let counts = &mut *self.0.lock();
        counts.calls += 1;
        counts.inputs += inputs as u64;
        counts.latency.add(ended.took);
        if let Some(failure) = ended.failure {
            *counts.failures.entry(failure.into()).or_default() += 1;
        }
    }
}

impl PoolMeters {
    /// The counts since the pool started.
    pub fn snapshot(&self) -> Meters {
        let providers = self.providers.lock().clone();
        let providers = providers.into_iter().map(|(name, meter)| (name, meter.0.lock().clone())).collect();
        Meters { providers, ..self.counts.lock().clone() }
    }

    pub fn effort(&self) -> Effort {
        let (done_per_s, busy, _) = *self.effort.lock();
        Effort { done_per_s, busy }
    }

    pub fn of_provider(&self, name: &str) -> CallMeter {
        self.providers.lock().entry(name.into()).or_default().clone()
    }

    /// Counts a job that got its first answer, or was parked, or both.
    pub fn note_end(&self, by: Option<ServedBy>, cause: Option<Cause>, took: Duration) {
        let counts = &mut *self.counts.lock();
        by.into_iter().for_each(|by| *counts.answered.entry(by).or_default() += 1);
        cause.into_iter().for_each(|cause| *counts.parked.entry(cause).or_default() += 1);
        if by.is_some() || cause.is_some_and(|cause| matches!(cause.shelf(), Shelf::Dead | Shelf::Review)) {
            counts.job_latency.add(took);
        }
    }

    pub fn note_error(&self, job: JobId, failure: &Failure, now: Timestamp) {
        let gist = Digest::of(&[gist_of_error(&failure.to_string()).as_bytes()]);
        let seen = SeenError { gist, job, kind: failure.kind().into(), last: now };
        let errors = &mut self.counts.lock().errors;
        errors.retain(|other| (other.kind, other.gist) != (seen.kind, seen.gist));
        errors.truncate(MAX_ERRORS - 1);
        errors.insert(0, seen);
    }
}

impl RunningPool {
    /// Publishes the meters, apart from the heartbeat so that neither delays the other.
    pub async fn keep_metering(&self) {
        let (queue, since) = (self.ledger.queue().into(), self.ledger.now());
        let mut last = Reading { queue, pool: fastrand::u64(..), since, ..Default::default() };
        loop {
            sleep(until_next_reading(self.ledger.now())).await;
            self.look_at_load();
            let meters = self.meters.snapshot();
            last.meters.load.looks = meters.load.looks;
            if meters != last.meters || meters.load.looks.is_multiple_of(IDLE_BEATS) {
                (last.at, last.meters) = (self.ledger.now(), meters);
                if self.ledger.publish_meters(&last).await.is_err() {
                    last.meters = Meters::default();
                }
            }
        }
    }

    fn look_at_load(&self) {
        let (calls, slots) = ((self.calls.taken(), self.calls.size()), self.slots.load());
        let share = |(taken, size): (usize, usize)| taken as f64 / size.max(1) as f64;
        let busy = share(calls).max(share(slots)).min(1.0);
        let holds_more = self.holdings.jobs.load(Relaxed) > slots.0 as u64;
        let (now, counts) = (self.ledger.now(), &mut *self.meters.counts.lock());
        counts.load.looks += 1;
        counts.load.blocked += u64::from(busy >= 1.0 && holds_more);
        counts.load.busy += busy;
        let (done_per_s, average_busy, done) = &mut *self.meters.effort.lock();
        let before = std::mem::replace(done, counts.job_latency.count());
        *done_per_s += LATEST_WEIGHT * ((*done - before) as f64 - *done_per_s);
        *average_busy += LATEST_WEIGHT * (busy - *average_busy);
        counts.errors.retain(|error| now.since(error.last) < ERROR_KEPT_FOR);
    }
}
