//! Tells a pool that is stuck from one that waits for a reason. In doubt it is not stuck: restarting a
//! whole fleet in an outage would make the outage worse.

use super::{
    STALLED_AFTER,
    signs::{LaneSigns, LaneState},
};
use crate::{running::RunningPool, tuning::Tuning};
use backstop_ledger::Lane;
use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, sleep};

const LOOK: Duration = Duration::from_secs(1);
/// How often the broker is asked about a lane that gives nothing, and the threads for one that is free.
const SLOW_LOOK: Duration = Duration::from_secs(10);
/// What a pool is allowed beyond twice its longest timeout.
const GRACE: Duration = Duration::from_secs(60);

/// What the vigil has found.
#[derive(Default)]
pub(super) struct Findings {
    looked: Option<Instant>,
    stuck: Option<String>,
    waiting: Option<&'static str>,
    /// How often one of the pool's threads has been found free.
    free_threads: u64,
}

/// How long something has been expected to move, and has not. It counts looks rather than reads a clock,
/// so a process that was suspended is not blamed.
#[derive(Default)]
struct Stall {
    position: u64,
    lasted: Duration,
    allowed: Duration,
}

impl Stall {
    /// Gives its seconds once it has lasted too long. A call keeps the timeout that it began with, so the
    /// most that was `allowed` meanwhile holds.
    fn look(&mut self, should_move: bool, position: u64, allowed: Duration) -> Option<u64> {
        *self = match should_move && position == self.position {
            true => Self { position, lasted: self.lasted + LOOK, allowed: self.allowed.max(allowed) },
            false => Self { position, lasted: Duration::ZERO, allowed },
        };
        (self.lasted > self.allowed).then_some(self.lasted.as_secs())
    }
}

#[derive(Default)]
struct Stalls {
    calls: Stall,
    threads: Stall,
    jobs: Stall,
    lanes: HashMap<Lane, Stall>,
}

impl RunningPool {
    pub(crate) async fn keep_vigil(&self) {
        let look = async {
            let mut stalls = Stalls::default();
            loop {
                self.look(&mut stalls);
                sleep(LOOK).await;
            }
        };
        tokio::join!(look, self.keep_asking_for_backlogs(), self.keep_asking_for_threads());
    }

    pub(super) fn why_stuck(&self) -> Option<String> {
        let findings = self.signs.findings.lock();
        match findings.looked.map(|at| at.elapsed()).filter(|silence| *silence > STALLED_AFTER) {
            Some(silence) => Some(format!(
                "the runtime has not run it for {} s; something blocks the async threads",
                silence.as_secs()
            )),
            None => findings.stuck.clone(),
        }
    }

    pub(super) fn why_waiting(&self) -> Option<String> {
        self.signs.findings.lock().waiting.map(String::from)
    }

    pub(super) fn why_unready(&self) -> Option<String> {
        let of_lane = |signs: &Arc<LaneSigns>| {
            let problem = match *signs.state.lock() {
                LaneState::Consuming | LaneState::Paused => return None,
                LaneState::Subscribing => "is not subscribed yet",
                LaneState::Lost => "was lost, and is not consumed again yet",
                LaneState::CutOff => "is left to other workers, since this one cannot reach the provider",
            };
            Some(format!("lane {} {problem}", self.ledger.lane_name(signs.lane)))
        };
        let lanes = self.signs.lanes();
        let none = lanes.is_empty().then(|| "its lanes are not subscribed yet".into());
        self.why_stuck().or(none).or_else(|| lanes.iter().find_map(of_lane))
    }

    fn look(&self, stalls: &mut Stalls) {
        let (tuning, calls) = (self.tuning.load(), self.signs.calls.read());
        let (allowed, waiting) = (2 * longest_timeout(&tuning) + GRACE, self.reason_to_wait(&tuning));
        let holds_jobs = self.holdings.jobs.load(Relaxed) > 0 && waiting.is_none();
        let progress = self.signs.jobs_ended.load(Relaxed) + calls.ended;
        let takes_jobs = self.intake.borrow().is_open() && !self.ledger.is_troubled();

        let findings = &mut *self.signs.findings.lock();
        let mut stuck = vec![
            (stalls.calls.look(calls.inside > 0, calls.ended, allowed)).map(|seconds| {
                format!("no call has ended or timed out in {seconds} s; a handler blocks an async thread")
            }),
            (stalls.threads.look(true, findings.free_threads, allowed))
                .map(|seconds| format!("no blocking handler has given its thread back in {seconds} s")),
            (stalls.jobs.look(holds_jobs, progress, allowed))
                .map(|seconds| format!("it holds jobs, and none has moved in {seconds} s")),
        ];
        for signs in self.signs.lanes() {
            let (lane, messages) = (signs.lane, signs.messages.read());
            let is_starved = takes_jobs && messages.inside == 0 && signs.has_backlog.load(Relaxed);
            let stall = stalls.lanes.entry(lane).or_default();
            stuck.push(stall.look(is_starved, messages.ended, GRACE).map(|seconds| {
                format!(
                    "lane {} has a backlog, and has given it nothing in {seconds} s",
                    self.ledger.lane_name(lane)
                )
            }));
        }
        (findings.looked, findings.waiting) = (Some(Instant::now()), waiting);
        let was_stuck = std::mem::replace(&mut findings.stuck, stuck.into_iter().flatten().next()).is_some();
        if let Some(why) = findings.stuck.as_ref().filter(|_| !was_stuck) {
            tracing::error!(queue = %self.ledger.queue(), "the pool is stuck: {why}");
        }
    }

    fn reason_to_wait(&self, tuning: &Tuning) -> Option<&'static str> {
        let has_no_call = self.signs.calls.read().inside == 0;
        let reasons = [
            (tuning.settings.switches.paused, "it is paused"),
            (self.ledger.is_troubled(), "a request to RabbitMQ or Redis has failed lately"),
            (tuning.is_shut_out(), "a breaker, a switch, a cap or a pause keeps it from its providers"),
            (self.brake.lock().is_on(), "it has slowed to a trickle, because most jobs die"),
            (
                has_no_call && self.calls.taken() > 0,
                "its calls wait for a provider's limit, or to fill a batch",
            ),
            (
                has_no_call && self.signs.waits.read().inside > 0,
                "its jobs wait for their next attempt, a tenant's limit or another worker's call",
            ),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    async fn keep_asking_for_backlogs(&self) {
        let mut ended = HashMap::new();
        loop {
            sleep(SLOW_LOOK).await;
            for signs in self.signs.lanes() {
                let (lane, messages) = (signs.lane, signs.messages.read());
                let is_still = ended.insert(lane, messages.ended).unwrap_or_default() == messages.ended;
                let has_backlog = is_still && messages.inside == 0 && {
                    let depth = self.backend.broker.depth(&self.ledger.lane_name(lane)).await;
                    depth.ok().flatten().is_some_and(|depth| depth.ready > 0)
                };
                signs.has_backlog.store(has_backlog, Relaxed);
            }
        }
    }

    /// A timeout cannot stop a blocking handler. With every thread lost so, the pool would seem to have an outage.
    async fn keep_asking_for_threads(&self) {
        loop {
            sleep(SLOW_LOOK).await;
            drop(self.threads.take().await);
            self.signs.findings.lock().free_threads += 1;
        }
    }
}

fn longest_timeout(tuning: &Tuning) -> Duration {
    let callers = tuning.callers.iter().flat_map(|callers| callers.all.iter().chain(&callers.shadow));
    callers.map(|caller| caller.guarded.terms.timeout).fold(tuning.settings.timeout, Duration::max)
}
