//! A [`Pool`] at work: its parts, its heartbeat and its shutdown.

use crate::{
    Pool,
    caller::{Caller, Guarded},
    chain::Chain,
    handler::{Judge, OutputCheck},
    intake::Holdings,
    provider::Provider,
    threads::Threads,
    worker::Identity,
};
use backstop_guards::Brake;
use backstop_job::{Failure, FailureKind, Header};
use backstop_ledger::{BEAT, Lane, Ledger, Presence};
use parking_lot::Mutex;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// How long a pool tries to say that it has left.
const FAREWELL_WAIT: Duration = Duration::from_secs(1);
const MAX_CAPACITY: usize = 1 << 20;

pub(crate) struct RunningPool {
    /// Names its heartbeat, and so its claims.
    id: AtomicU64,
    pub identity: Identity,
    pub ledger: Arc<Ledger>,
    pub provider: Arc<Provider>,
    pub has_chain: bool,
    /// How many jobs it runs at once.
    pub capacity: u32,
    /// One for each of those. Closing it hands back every job that has not started.
    pub slots: Semaphore,
    pub brake: Mutex<Brake>,
    pub holdings: Holdings,
    routes: Vec<Route>,
}

/// How one kind of job is run.
pub(crate) struct Route {
    kind: &'static str,
    version: u32,
    pub check_output: OutputCheck,
    pub rules: Option<Judge>,
    pub caller: Caller,
    pub chain: Chain,
}

impl RunningPool {
    pub fn new(pool: Pool, ledger: Arc<Ledger>, provider: Arc<Provider>, identity: Identity) -> Self {
        let settings = ledger.settings();
        let batch_of = |is_batch| if is_batch { settings.batch } else { 1 };
        let capacity = (settings.concurrency * batch_of(pool.routes.iter().any(|route| route.is_batch)))
            .min(MAX_CAPACITY);
        let (threads, calls) =
            (Threads::new(settings.concurrency), Arc::new(Semaphore::new(settings.concurrency)));
        let routes: Vec<_> = (pool.routes.into_iter())
            .map(|route| {
                let guarded = Guarded {
                    handler: route.handler,
                    provider: Arc::clone(&provider),
                    threads: Arc::clone(&threads),
                    calls: Arc::clone(&calls),
                    timeout: settings.timeout,
                    batch: batch_of(route.is_batch),
                };
                let (caller, chain) = (Caller::new(guarded, settings.batch_wait), Chain::new(route.fallback));
                Route {
                    kind: route.kind,
                    version: route.version,
                    check_output: route.check_output,
                    rules: route.rules,
                    caller,
                    chain,
                }
            })
            .collect();
        Self {
            id: fastrand::u64(..).into(),
            has_chain: routes.iter().any(|route| !route.chain.is_empty()),
            capacity: capacity as u32,
            slots: Semaphore::new(capacity),
            brake: Mutex::default(),
            holdings: Holdings::default(),
            identity,
            ledger,
            provider,
            routes,
        }
    }

    pub fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    pub fn route(&self, job: &Header) -> Result<&Route, Failure> {
        self.routes.iter().find(|route| route.kind == job.kind && job.version <= route.version).ok_or_else(
            || {
                let message =
                    format!("this worker has no handler for version {} of {:?} jobs", job.version, job.kind);
                Failure::new(FailureKind::Unknown, message)
            },
        )
    }

    /// Runs until `stop`, then gives running jobs until `drain` to end. The heartbeat goes on meanwhile.
    pub async fn run(self: Arc<Self>, stop: CancellationToken, drain: Duration) {
        // A claim that was made before the first heartbeat would look abandoned.
        let first_beat = async { tokio::join!(self.ledger.epoch(), self.beat(self.id())).0 };
        let Some(epoch) = stop.run_until_cancelled(first_beat).await else { return };
        tracing::info!(queue = %self.ledger.queue(), concurrency = self.ledger.settings().concurrency, "the pool is running");
        let mut lanes: JoinSet<()> =
            Lane::ALL.map(|lane| Arc::clone(&self).run_lane(lane, stop.clone())).into_iter().collect();
        let deadline = async {
            stop.cancelled().await;
            sleep(drain).await;
        };
        tokio::select! {
            () = async { while lanes.join_next().await.is_some() {} } => {}
            () = deadline => if let jobs @ 1.. = self.holdings.jobs.load(Relaxed) {
                tracing::info!(queue = %self.ledger.queue(), jobs, "the drain is over; handing back unfinished jobs");
            },
            _ = async { tokio::join!(self.keep_beating(epoch), self.keep_counting(), self.ledger.upkeep()) } => {}
        }
        lanes.shutdown().await;
        _ = timeout(FAREWELL_WAIT, async {
            tokio::join!(self.ledger.leave(self.id()), self.settle_riders())
        })
        .await;
    }

    /// A store that lost its last writes may hold claims of this pool's whose runs have long ended.
    /// They would block their keys for as long as it lives, so it then starts a new heartbeat.
    async fn keep_beating(&self, mut epoch: String) {
        loop {
            sleep(BEAT).await;
            self.beat(self.id()).await;
            if std::mem::replace(&mut epoch, self.ledger.epoch().await) != epoch {
                let id = fastrand::u64(..);
                self.beat(id).await;
                // If this fails, the old heartbeat lapses by itself.
                _ = self.ledger.leave(self.id.swap(id, Relaxed)).await;
            }
        }
    }

    /// Apart from the heartbeat, which must not wait for the broker.
    async fn keep_counting(&self) {
        loop {
            sleep(BEAT).await;
            self.settle_riders().await;
        }
    }

    async fn beat(&self, id: u64) {
        let presence = Presence {
            worker: self.identity.name.clone(),
            version: self.identity.version.clone(),
            in_hand: self.holdings.jobs.load(Relaxed),
            riders: self.holdings.riders.load(Relaxed),
            provider: self.provider.name.clone(),
            breaker: self.provider.breaker_state().into(),
            braking: self.brake.lock().is_on(),
        };
        self.ledger.beat(id, &presence).await;
    }

    async fn settle_riders(&self) {
        // Only the backlog's figure depends on it.
        _ = self.ledger.settle_riders(self.holdings.acked_riders.swap(0, Relaxed)).await;
    }
}
