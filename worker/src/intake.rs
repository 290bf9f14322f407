//! Takes each lane's messages, starts a task for each job, and acks a message when all its jobs are settled.

use crate::{
    health::signs::{LaneSigns, LaneState},
    prefetch::Intake,
    running::RunningPool,
};
use backstop_backend::{Delivery, Receipt};
use backstop_job::{Cause, Envelope, Header, Level, Result};
use backstop_ledger::{Lane, trace};
use std::{
    collections::BTreeSet,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::*},
    },
    time::Duration,
};
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

/// Keeps a subscription that fails at once from spinning.
const RESUBSCRIBE_PAUSE: Duration = Duration::from_millis(100);

/// What a pool holds, for its heartbeat. A rider is a job beyond the first of its message.
#[derive(Default)]
pub(crate) struct Holdings {
    pub jobs: AtomicU64,
    pub riders: AtomicU64,
    pub acked_riders: AtomicU64,
}

/// A message in hand. The last of its jobs to end acks it or, if one is unsettled, hands it back.
struct Taken {
    pool: Arc<RunningPool>,
    signs: Arc<LaneSigns>,
    receipt: Option<Receipt>,
    jobs: u64,
    settled: AtomicU64,
}

/// One job's part in a message. If it is dropped unsettled, the message is handed back.
pub(crate) struct Hold {
    pub lane: Lane,
    taken: Option<Arc<Taken>>,
}

impl Hold {
    /// Lets the message be acked, as far as this job goes.
    pub fn settle(&mut self) {
        self.taken.take().inspect(|taken| _ = taken.settled.fetch_add(1, Release));
    }

    pub fn is_settled(&self) -> bool {
        self.taken.is_none()
    }

    /// Whether the broker has the message back already, or no longer has it.
    pub fn is_void(&self) -> bool {
        self.taken.as_ref().and_then(|taken| taken.receipt.as_ref()).is_none_or(Receipt::is_void)
    }
}

impl Taken {
    fn new(pool: &Arc<RunningPool>, signs: &Arc<LaneSigns>, receipt: Receipt, jobs: u64) -> Arc<Self> {
        signs.messages.begin();
        pool.holdings.jobs.fetch_add(jobs, Relaxed);
        pool.holdings.riders.fetch_add(jobs - 1, Relaxed);
        let (pool, signs) = (Arc::clone(pool), Arc::clone(signs));
        Arc::new(Self { pool, signs, receipt: Some(receipt), jobs, settled: AtomicU64::new(0) })
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.signs.messages.end();
        let holdings = &self.pool.holdings;
        holdings.jobs.fetch_sub(self.jobs, Relaxed);
        holdings.riders.fetch_sub(self.jobs - 1, Relaxed);
        if let Some(receipt) = self.receipt.take().filter(|receipt| !receipt.is_void())
            && *self.settled.get_mut() == self.jobs
        {
            holdings.acked_riders.fetch_add(self.jobs - 1, Relaxed);
            receipt.ack();
        }
    }
}

impl RunningPool {
    /// Runs every lane, and each new one, until `stop` and then until they have drained.
    pub async fn run_lanes(self: &Arc<Self>, runs: &mut JoinSet<()>, stop: &CancellationToken) {
        let (mut lanes, mut running) = (self.lanes.subscribe(), BTreeSet::new());
        while !stop.is_cancelled() {
            for lane in lanes.borrow_and_update().iter().filter(|lane| running.insert(**lane)) {
                runs.spawn(Arc::clone(self).run_lane(self.signs.add_lane(*lane), stop.clone()));
            }
            stop.run_until_cancelled(lanes.changed()).await;
        }
        while runs.join_next().await.is_some() {}
    }

    /// Hears of the lanes that producers have made.
    pub async fn follow_lanes(&self) -> Result<()> {
        let lanes = self.ledger.lanes().await?;
        self.lanes.send_if_modified(|known| std::mem::replace(known, lanes) != *known);
        let tuning = self.tuning.load_full();
        let dedicated = Vec::from_iter(tuning.settings.dedicated().map(|(tenant, _)| tenant));
        if self.is_steward() { self.ledger.dedicate(&dedicated).await } else { Ok(()) }
    }

    /// Runs a lane until `stop`, then until its running jobs have ended and are acked.
    ///
    /// Jobs outlive a lost channel, so their calls are not wasted: the broker delivers them again,
    /// and that delivery finds them recorded.
    async fn run_lane(self: Arc<Self>, signs: Arc<LaneSigns>, stop: CancellationToken) {
        let (lane, mut intake, mut endings) = (signs.lane, self.intake.subscribe(), JoinSet::new());
        let set_state = |state| *signs.state.lock() = state;
        while !stop.is_cancelled() {
            let wanted = intake.borrow_and_update().prefetch(lane);
            let Ok(prefetch) = wanted else {
                set_state(if wanted == Err(Intake::Paused) { LaneState::Paused } else { LaneState::CutOff });
                stop.run_until_cancelled(intake.changed()).await;
                continue;
            };
            let Some(mut subscription) =
                stop.run_until_cancelled(self.ledger.subscribe(lane, prefetch)).await
            else {
                break;
            };
            set_state(LaneState::Consuming);
            let mut jobs = JoinSet::new();
            let changed = async { _ = intake.wait_for(|intake| intake.prefetch(lane) != wanted).await };
            let mut is_over = pin!(stop.run_until_cancelled(changed));
            let subscription = loop {
                tokio::select! {
                    biased;
                    _ = &mut is_over => {
                        set_state(LaneState::Subscribing);
                        subscription.stop().await;
                        break Some(subscription);
                    }
                    Some(_) = jobs.join_next() => {}
                    delivery = subscription.next() => match delivery {
                        Some(delivery) => self.start(&signs, delivery, &mut jobs),
                        None => {
                            set_state(LaneState::Lost);
                            tracing::warn!(queue = %self.ledger.queue(), %lane, "the subscription was lost; making another");
                            drop(subscription);
                            sleep(RESUBSCRIBE_PAUSE).await;
                            break None;
                        }
                    },
                }
            };
            endings.spawn(async move {
                while jobs.join_next().await.is_some() {}
                if let Some(subscription) = subscription {
                    subscription.close().await;
                }
            });
            while endings.try_join_next().is_some() {}
        }
        self.slots.close();
        while endings.join_next().await.is_some() {}
    }

    /// A worker that alone cannot reach the provider takes no jobs, except to probe it.
    pub fn set_intake(&self) {
        let tuning = self.tuning.load();
        let is_cut_off =
            self.others_can_call(&tuning) && tuning.level == Level::Primary && tuning.is_shut_out();
        let wanted = match (tuning.settings.switches.paused, is_cut_off) {
            (true, _) => Intake::Paused,
            (false, true) => Intake::CutOff,
            (false, false) => Intake::open(&tuning),
        };
        if self.intake.send_if_modified(|intake| std::mem::replace(intake, wanted) != wanted)
            && !wanted.is_open()
        {
            self.slots.turn_away_all();
        }
    }

    fn start(
        self: &Arc<Self>,
        signs: &Arc<LaneSigns>,
        Delivery { body, receipt }: Delivery,
        jobs: &mut JoinSet<()>,
    ) {
        match Envelope::read_all(&body) {
            Ok(envelopes) => {
                let (lane, taken) = (signs.lane, Taken::new(self, signs, receipt, envelopes.len() as u64));
                for mut envelope in envelopes {
                    self.ledger.note_taken(lane, &envelope.job);
                    let span = trace::run(self.ledger.queue(), lane, &mut envelope.job);
                    let (pool, envelope) = (Arc::clone(self), Arc::new(envelope));
                    let mut hold = Hold { lane, taken: Some(Arc::clone(&taken)) };
                    let job = async move {
                        if pool.execute(envelope, &mut hold).await {
                            hold.settle();
                        }
                        pool.signs.jobs_ended.fetch_add(1, Relaxed);
                    };
                    // Only a job that is traced has a task with room for a span.
                    match span {
                        Some(span) => jobs.spawn(job.instrument(span)),
                        None => jobs.spawn(job),
                    };
                }
            }
            Err(error) => {
                let pool = Arc::clone(self);
                jobs.spawn(async move {
                    let stand_in = Header::new("malformed", 0, &body, pool.ledger.now());
                    tracing::warn!(queue = %pool.ledger.queue(), job = %stand_in.id, "{error}; it goes to the dead letters");
                    pool.ledger.bury(pool.parked(&stand_in, Cause::Malformed, error.to_string()), body).await;
                    receipt.ack();
                });
            }
        }
    }
}
