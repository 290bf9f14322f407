//! Measures one pool for its queue's degrade rules and rollout. With neither, it measures nothing.

use crate::{caller::Called, tuning::Tuning};
use backstop_guards::{Latencies, Tally};
use backstop_job::{FailureKind, Level, Timestamp};
use backstop_ledger::Vitals;
use parking_lot::Mutex;
use std::{collections::VecDeque, time::Duration};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The heartbeats over which calls are counted.
const WINDOW: usize = 10;
/// What each heartbeat leaves of a rollout's counts: half after about five minutes.
const KEPT_OF_VERSIONS: f64 = 0.9977;
const TRIAL_GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Monitor(Mutex<Measures>);

#[derive(Default)]
struct Measures {
    current: Beat,
    past: VecDeque<Beat>,
    versions: [Tally; 2],
    next_trial: Timestamp,
    system: Option<Box<System>>,
}

#[derive(Default)]
struct Beat {
    jobs: Tally,
    latencies: Latencies,
    lag: Duration,
}

impl Monitor {
    pub fn note_start(&self, tuning: &Tuning, queued_for: impl FnOnce() -> Duration) {
        if !tuning.settings.degrade.is_empty() {
            let lag = &mut self.0.lock().current.lag;
            *lag = queued_for().max(*lag);
        }
    }

    /// Counts what a job got from all its providers together.
    pub fn note_job(&self, tuning: &Tuning, called: &Called) {
        let failure = called.reply.as_ref().err().map(|failure| failure.kind());
        let is_own_limit = matches!(
            failure,
            Some(
                FailureKind::Degraded
                    | FailureKind::Deferred(_)
                    | FailureKind::Rejected
                    | FailureKind::Expired
            )
        );
        if !tuning.settings.degrade.is_empty() && !is_own_limit {
            let beat = &mut self.0.lock().current;
            beat.jobs += Tally::of(
                1.0,
                !matches!(
                    failure,
                    None | Some(
                        FailureKind::Declined
                            | FailureKind::Invalid
                            | FailureKind::RateLimited(_)
                            | FailureKind::Snoozed(_)
                    )
                ),
            );
            called.took.into_iter().for_each(|took| beat.latencies.add(took));
        }
    }

    /// Counts what a job got from the queue's own provider, or from the new one.
    pub fn note_version(&self, tuning: &Tuning, is_new: bool, called: &Called) {
        if !tuning.has_rollout() {
            return;
        }
        let tally = &mut self.0.lock().versions[usize::from(is_new)];
        match called.reply.as_ref().err().map(|failure| failure.kind()) {
            None | Some(FailureKind::Declined) => *tally += Tally::of(called.share, false),
            // A breaker that was open before the counts began is no evidence against it.
            Some(FailureKind::BreakerOpen(_)) if tally.failures > 0.0 => {
                *tally += Tally::of(called.share, true)
            }
            Some(kind) if kind.spends_attempt() => *tally += Tally::of(called.share, true),
            Some(_) => {}
        }
    }

    pub fn versions(&self) -> [Tally; 2] {
        self.0.lock().versions
    }

    pub fn forget_versions(&self) {
        self.0.lock().versions = Default::default();
    }

    /// A rule on errors or latency lets a job through now and then, to see whether the provider is well again.
    pub fn takes_trial(&self, tuning: &Tuning, now: Timestamp) -> bool {
        let watches_calls =
            tuning.settings.active_rules().any(|(_, rule)| rule.error_rate.is_some() || rule.p99.is_some());
        let next = &mut self.0.lock().next_trial;
        let takes = watches_calls && tuning.settings.switches.level == Level::Primary && *next <= now;
        if takes {
            *next = now + TRIAL_GAP;
        }
        takes
    }

    /// Ends one heartbeat's measures.
    pub fn turn_over(&self, tuning: &Tuning, saturation: f64) -> Vitals {
        let measures = &mut *self.0.lock();
        measures.past.truncate(WINDOW - 1);
        measures.past.push_front(std::mem::take(&mut measures.current));
        let mut vitals = Vitals { lag: measures.past[0].lag, saturation, ..Default::default() };
        for beat in &measures.past {
            vitals.calls += beat.jobs;
            vitals.latencies += &beat.latencies;
        }
        for tally in &mut measures.versions {
            (tally.calls, tally.failures) =
                (tally.calls * KEPT_OF_VERSIONS, tally.failures * KEPT_OF_VERSIONS);
        }
        if tuning.settings.degrade.values().any(|rule| rule.cpu.is_some()) {
            vitals.cpu = cpu(measures.system.get_or_insert_default());
        }
        vitals
    }
}

/// The host's load, or this process's of the processors that its container may use, whichever is higher.
fn cpu(system: &mut System) -> f64 {
    system.refresh_cpu_usage();
    let own = sysinfo::get_current_pid().ok().and_then(|pid| {
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            false,
            ProcessRefreshKind::nothing().with_cpu(),
        );
        Some(system.process(pid)?.cpu_usage() / std::thread::available_parallelism().ok()?.get() as f32)
    });
    f64::from(system.global_cpu_usage().max(own.unwrap_or_default())) / 100.0
}
