//! One scenario from end to end: a calm stretch, the fault's steps, and the recovery.

use crate::{Drill, Fate, Figures, Scenario, Stage, figures::share, traffic::Traffic, trail::Trail};
use backstop_guards::BreakerState;
use backstop_job::Result;
use backstop_ledger::{Ledger, Presence};
use serde::Serialize;
use std::{
    ops::{Range, Sub},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::sleep;

const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// The load stops rising past this share of failed calls, or of affected jobs.
const LOAD_ERRORS: f64 = 0.01;
/// A provider whose capacity is not given takes this many times the calls of the calm stretch.
const HEADROOM: f64 = 2.0;

/// What the guards are doing about the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    /// Nothing.
    #[default]
    None,
    /// They keep a pause, or a lower rate than in the calm.
    Slowed,
    /// A degrade rule is in force.
    Degraded,
    /// The breaker is not closed.
    BreakerOpen,
}

/// Calls to the provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Calls {
    /// All that ended.
    pub made: u64,
    /// Those that failed, timed out or were refused.
    pub wasted: u64,
}

/// The worker at one moment.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Look {
    pub at: Duration,
    /// Since the start.
    pub calls: Calls,
    pub guard: Guard,
}

/// All that was seen. Times are from the start.
#[derive(Default)]
pub(crate) struct Recording {
    pub steps: Vec<(String, Range<Duration>)>,
    pub looks: Vec<Look>,
    pub trails: Vec<Trail>,
    pub capacity: u32,
}

struct Play<'a> {
    drill: &'a Drill,
    stage: &'a Stage,
    traffic: &'a Traffic,
    ledger: Arc<Ledger>,
    /// The fleet's rate before the fault.
    usual_rate: Option<f64>,
    recording: Recording,
}

impl Drill {
    /// Plays a stage's scenario, and stops its worker.
    pub async fn play(&self, stage: Stage) -> Result<Figures> {
        let traffic = Traffic::new(self, &stage);
        let _over = traffic.over.clone().drop_guard();
        let ledger = Ledger::new(&stage.backend, &self.stand_in.queue_name, self.stand_in.queue.clone());
        let recording = Recording::default();
        let mut play =
            Play { drill: self, stage: &stage, traffic: &traffic, ledger, usual_rate: None, recording };
        stage.provider.set_health(self.options.healthy());
        tokio::select! {
            () = traffic.keep_sending() => {}
            failed = traffic.keep_settling() => failed?,
            played = play.script() => played?,
        }
        let (limit, is_out) = (play.now() + self.options.late.max(self.bounds.recovery), |trail: &Trail| {
            trail.fate == Fate::Unanswered
        });
        while play.now() < limit && traffic.trails.lock().iter().any(is_out) {
            sleep(LOOK_AGAIN).await;
        }
        let recording = Recording { trails: traffic.trails.lock().clone(), ..play.recording };
        Ok(Figures::of(stage.scenario, &recording, stage.warmth, self))
    }
}

impl Play<'_> {
    async fn script(&mut self) -> Result<()> {
        let (options, scenario) = (&self.drill.options, self.stage.scenario);
        let pools = self.ledger.presences().await?;
        self.usual_rate = pools.iter().flat_map(|pool| &pool.providers).find_map(|provider| provider.rate);
        let calm = self.watch(options.calm).await?;
        let assumed = (HEADROOM * calm.made as f64 / options.calm.as_secs_f64()).ceil().max(1.0) as u32;
        self.recording.capacity = self.drill.capacity().unwrap_or(assumed);

        for step in scenario.steps(options, self.recording.capacity) {
            self.stage.provider.set_health(step.health);
            *self.traffic.jobs_per_s.lock() = step.jobs_per_s;
            let (from, calls) = (self.now(), self.watch(step.lasts).await?);
            self.recording.steps.push((step.name, from..self.now()));
            if scenario == Scenario::Load && share(calls.wasted, calls.made).max(self.behind()) > LOAD_ERRORS
            {
                break;
            }
        }

        self.stage.provider.set_health(options.healthy());
        *self.traffic.jobs_per_s.lock() = options.rate;
        let ended = self.now();
        let limit = ended + self.drill.bounds.longest_wait(scenario) + options.calm;
        while !self.has_recovered(ended) && self.now() < limit {
            self.watch(LOOK_AGAIN).await?;
        }
        Ok(())
    }

    /// Looks at the worker for a while, and gives the calls that ended meanwhile.
    async fn watch(&mut self, time: Duration) -> Result<Calls> {
        let (until, before) = (self.now() + time, self.calls());
        while self.now() < until {
            sleep(LOOK_AGAIN.min(until.saturating_sub(self.now()))).await;
            let guard = self.ledger.presences().await?.iter().map(|pool| self.guard(pool)).max();
            self.recording.looks.push(Look {
                at: self.now(),
                calls: self.calls(),
                guard: guard.unwrap_or_default(),
            });
        }
        Ok(self.calls() - before)
    }

    fn guard(&self, pool: &Presence) -> Guard {
        let is_slower = |rate| self.usual_rate.is_none_or(|usual| rate < usual);
        match pool.providers.first() {
            Some(provider) if provider.breaker != BreakerState::Closed => Guard::BreakerOpen,
            _ if !pool.degraded_by.is_empty() => Guard::Degraded,
            Some(provider) if provider.paused_s > 0.0 || provider.rate.is_some_and(is_slower) => {
                Guard::Slowed
            }
            _ => Guard::None,
        }
    }

    fn calls(&self) -> Calls {
        let meters = self.stage.worker.health.pools().into_iter().flat_map(|pool| pool.meters.providers);
        meters.fold(Calls::default(), |sum, (_, meters)| Calls {
            made: sum.made + meters.calls,
            wasted: sum.wasted + meters.failures.values().sum::<u64>(),
        })
    }

    /// The share of the jobs so far that were affected, or are overdue.
    fn behind(&self) -> f64 {
        let (trails, due) = (self.traffic.trails.lock(), self.now().saturating_sub(self.drill.options.late));
        let is_behind =
            |job: &&Trail| job.fate.is_affected() && (job.fate != Fate::Unanswered || job.sent < due);
        share(trails.iter().filter(is_behind).count() as u64, trails.len() as u64)
    }

    /// Whether the breaker is closed, and every job is settled up to a whole calm stretch past the last one affected.
    fn has_recovered(&self, fault_ended: Duration) -> bool {
        let trails = self.traffic.trails.lock();
        let settled = &trails[..self.traffic.settled.load(Relaxed)];
        let last_affected = settled.iter().rfind(|trail| trail.fate.is_affected()).map(|trail| trail.sent);
        let quiet_until = last_affected.unwrap_or_default().max(fault_ended) + self.drill.options.calm;
        // A backlog may be building behind the jobs that have settled.
        let oldest_out = trails[settled.len()..].iter().find(|trail| trail.fate == Fate::Unanswered);
        let usual = self.drill.options.calm + 2 * self.drill.options.latency;
        oldest_out.is_none_or(|trail| self.now() < trail.sent + usual)
            && settled.last().is_some_and(|trail| trail.sent >= quiet_until)
            && self.recording.looks.last().is_some_and(|look| look.guard <= Guard::Slowed)
    }

    fn now(&self) -> Duration {
        self.traffic.began.elapsed()
    }
}

impl Sub for Calls {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self { made: self.made - earlier.made, wasted: self.wasted - earlier.wasted }
    }
}
