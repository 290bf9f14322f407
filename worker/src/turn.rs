//! Getting a job its turn: a slot in the pool, and the claim on its key.

use crate::{
    intake::Hold,
    running::RunningPool,
    slots::{Held, share_of},
};
use backstop_job::{Cause, Envelope, Error, Header};
use backstop_ledger::{Abandoned, Claim, Claimed, Ending, Track};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// A job that is due within this waits in place. Any other is parked.
const NEARLY_DUE: Duration = Duration::from_millis(250);
/// Each further crash leaves a suspect this many times less company.
const ISOLATION: u32 = 8;
/// A long run meets more crashes that are not its own, and isolating it holds up others for longer.
const LONG_RUNS_EXCUSED: u32 = 3;
const FATAL_CRASHES_ALONE: u32 = 2;

pub(crate) enum Turn {
    Run(Claim),
    /// Nothing is left to do but ack.
    Settled,
    /// Leave it to another worker.
    HandBack,
}

/// A job's share of its pool.
#[derive(Default)]
pub(crate) struct Slot {
    seat: Option<Held>,
    is_suspect: bool,
}

impl Slot {
    /// Recording needs no slot. But a suspect keeps its own, or the next one's crash would count against it.
    pub fn release_unless_suspect(&mut self) {
        self.seat.take_if(|_| !self.is_suspect);
    }
}

impl RunningPool {
    /// Waits for a slot, and until the pool may start jobs. `None` if the job is to be handed back.
    pub async fn admit(&self, job: &Header, delivery: &Hold) -> Option<Slot> {
        while let Some(wait) = job.due_in(|| self.ledger.now()).filter(|wait| *wait <= NEARLY_DUE) {
            Box::pin(sleep(wait)).await;
        }
        if self.ledger.is_withdrawn(job) {
            return Some(Slot::default());
        }
        let share = share_of(job, delivery.lane.track, &self.tuning.load().settings);
        let (seat, mut held_up_since) = (self.slots.of(job).take(share).await?, None);
        while !self.should_let_go(delivery) {
            let Err(wait) = self.may_start(job) else {
                return Some(Slot { seat: Some(seat), is_suspect: false });
            };
            if held_up_since.get_or_insert_with(Instant::now).elapsed() > self.max_hold() {
                break;
            }
            Box::pin(sleep(wait)).await;
        }
        None
    }

    /// If not, says when to ask again. No breaker or brake holds up a job that needs no call.
    fn may_start(&self, job: &Header) -> Result<(), Duration> {
        let (tuning, now) = (self.tuning.load(), self.ledger.now());
        if !self.lease.has_held_since(Instant::now()) {
            Err(LOOK_AGAIN)
        } else if job.is_late(|| now) || job.due_in(|| now).is_some() || self.ledger.is_withdrawn(job) {
            Ok(())
        } else if !tuning.has_chain && tuning.is_shut_out() {
            // With no chain to answer, a job taken now could only be parked.
            Err(LOOK_AGAIN)
        } else {
            self.brake.lock().admit(now)
        }
    }

    pub async fn take_turn(&self, job: &Envelope, slot: &mut Slot, delivery: &Hold) -> Turn {
        match self.ledger.claim(&job.job, self.id()).await {
            Claimed::Mine(claim) if slot.seat.is_some() => Turn::Run(claim),
            // Boxed, like every rare path, so that each job's task stays small.
            claimed => Box::pin(self.contest(claimed, job, slot, delivery)).await,
        }
    }

    async fn contest(&self, mut claimed: Claimed, job: &Envelope, slot: &mut Slot, delivery: &Hold) -> Turn {
        let held_since = Instant::now();
        loop {
            claimed = match claimed {
                Claimed::Mine(claim) if slot.seat.is_some() => return Turn::Run(claim),
                Claimed::Mine(claim) => {
                    // Even if it is turned away it runs, so that no claim is left without a run.
                    slot.seat = self.slots.of(&job.job).take_ahead(1).await;
                    return Turn::Run(claim);
                }
                Claimed::Recorded(outbox) => {
                    *slot = Slot::default();
                    self.ledger.publish_outbox(outbox, job).await;
                    return Turn::Settled;
                }
                Claimed::Conflict => {
                    let reason = Error::Conflict { key: job.job.key.clone() }.to_string();
                    let payload = job.payload.get().to_owned().into();
                    self.ledger.bury(self.parked(&job.job, Cause::Conflict, reason), payload).await;
                    return Turn::Settled;
                }
                Claimed::Elsewhere => {
                    *slot = Slot::default();
                    sleep(LOOK_AGAIN).await;
                    if self.should_let_go(delivery) || held_since.elapsed() > self.max_hold() {
                        return Turn::HandBack;
                    }
                    self.ledger.claim(&job.job, self.id()).await
                }
                Claimed::Abandoned(abandoned) if abandoned.crashes.alone >= FATAL_CRASHES_ALONE => {
                    match self.condemn(abandoned, job).await {
                        Some(claimed) => claimed,
                        None => return Turn::Settled,
                    }
                }
                Claimed::Abandoned(abandoned) => {
                    // The broker blames every prefetched job for a crash. Here the first takeover runs
                    // normally, and later ones take more and more of the pool, until one runs alone.
                    let section = self.slots.of(&job.job);
                    let excused = if delivery.lane.track == Track::Running { LONG_RUNS_EXCUSED } else { 0 };
                    let (crashes, capacity) =
                        (abandoned.crashes.total.saturating_sub(excused), section.size() as u32);
                    let slots = ISOLATION.saturating_pow(crashes.saturating_sub(1)).min(capacity);
                    if slots > 1 || slot.seat.is_none() {
                        *slot = Slot::default();
                        let Some(seat) = section.take_ahead(slots as usize).await else {
                            return Turn::HandBack;
                        };
                        *slot = Slot { seat: Some(seat), is_suspect: crashes > 1 };
                    }
                    self.ledger
                        .take_over(abandoned, &job.job, self.id(), crashes > 1 && slots == capacity)
                        .await
                }
            };
        }
    }

    /// Dead-letters a job that keeps killing its worker. If another pool got there first, says what it found.
    async fn condemn(&self, abandoned: Abandoned, job: &Envelope) -> Option<Claimed> {
        let (total, alone) = (abandoned.crashes.total, abandoned.crashes.alone);
        let claim = match self.ledger.take_over(abandoned, &job.job, self.id(), false).await {
            Claimed::Mine(claim) => claim,
            other => return Some(other),
        };
        let reason =
            format!("its worker died {total} times while running it, {alone} of them with no other job");
        let ending = Ending::Park(Box::new(self.parked(&job.job, Cause::Crashed, reason)), None);
        (self.record(&claim, job, ending).await != Some(true)).then_some(Claimed::Elsewhere)
    }

    pub fn should_let_go(&self, delivery: &Hold) -> bool {
        self.slots.is_closed() || delivery.is_void() || !self.intake.borrow().is_open()
    }

    pub fn max_hold(&self) -> Duration {
        self.tuning.load().settings.max_hold
    }

    /// Hands back the jobs that have waited too long for a slot, and those that a purge may cover.
    pub async fn keep_line_moving(&self) {
        let (mut purges, mut turned_away) = (self.ledger.purges_begun(), Instant::now());
        loop {
            sleep(2 * LOOK_AGAIN).await;
            if std::mem::replace(&mut purges, self.ledger.purges_begun()) != purges {
                self.slots.turn_away_all();
            }
            if turned_away.elapsed() >= self.max_hold() {
                self.slots.turn_away_long_waiters();
                turned_away = Instant::now();
            }
        }
    }
}
