//! A [`Pool`] at work: its parts, and its start and shutdown.

use crate::{
    Pool,
    attendant::{Attendant, Post},
    chain::Chain,
    coalesce::Flights,
    handler::{HandlerSpec, OutputCheck},
    health::signs::Signs,
    hooks::Board,
    intake::Holdings,
    lease::Lease,
    meters::PoolMeters,
    monitor::Monitor,
    policy::Judges,
    pool::RouteSpec,
    prefetch::Intake,
    quota::left_to_others,
    screen::Screen,
    seats::Seats,
    shadow::Shadowing,
    slots::Slots,
    threads::Threads,
    tuning::Tuning,
    worker::Identity,
};
use arc_swap::ArcSwap;
use backstop_backend::Backend;
use backstop_guards::Brake;
use backstop_job::{Failure, FailureKind, Header};
use backstop_ledger::{BEAT, Kind, Lane, Ledger, Presence};
use futures::future::join_all;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// How long a pool tries to say that it has left.
const FAREWELL_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct RunningPool {
    /// Names its heartbeat, and so its claims.
    pub id: AtomicU64,
    pub identity: Identity,
    pub backend: Backend,
    pub ledger: Arc<Ledger>,
    pub routes: Vec<Route>,
    pub attendants: Vec<Arc<dyn Attendant>>,
    /// What it publishes of its job types.
    pub kinds: Vec<Kind>,
    pub tuning: ArcSwap<Tuning>,

    pub slots: Slots,
    /// One for each call in flight.
    pub calls: Seats,
    /// One for each job that may wait in a tenant's line.
    pub benches: Seats,
    pub threads: Arc<Threads>,
    pub lanes: watch::Sender<Vec<Lane>>,
    pub intake: watch::Sender<Intake>,
    pub board: Arc<Board>,
    pub lease: Arc<Lease>,
    pub holdings: Holdings,
    pub brake: Mutex<Brake>,
    pub flights: Flights,
    pub shadowing: Shadowing,
    pub monitor: Monitor,
    pub meters: PoolMeters,
    pub signs: Signs,
    /// The queue's pools, as of the last heartbeat.
    pub fleet: ArcSwap<Vec<Presence>>,
    pub beats_alone: AtomicU32,
    /// Asks for a heartbeat at once.
    pub has_news: Notify,
    pub refused_settings: Mutex<Option<(u64, String)>>,
    pub proposals: Mutex<BTreeMap<String, String>>,
}

/// How one kind of job is run.
pub(crate) struct Route {
    pub index: usize,
    pub kind: &'static str,
    /// The latest that it reads, or `None` if it takes any job.
    version: Option<u32>,
    pub check_output: OutputCheck,
    pub screen: Option<Screen>,
    pub handlers: Vec<Arc<HandlerSpec>>,
    pub judges: Judges,
    pub chain: Chain,
}

impl RunningPool {
    /// It has no room for jobs until it is [tuned](Self::tune).
    pub fn new(pool: Pool, backend: &Backend, ledger: Arc<Ledger>, identity: Identity) -> Self {
        let kind = |route: &RouteSpec| Kind {
            name: route.version.map(|_| route.kind.into()),
            shape: route.shape.clone(),
            review: pool.settings.review,
        };
        let (kinds, signs) = (pool.routes.iter().map(kind).collect(), Signs::default());
        let routes = pool.routes.into_iter().enumerate().map(|(index, route)| Route {
            index,
            kind: route.kind,
            version: route.version,
            check_output: route.check_output,
            screen: route.screen,
            handlers: route.handlers.into_iter().map(|handler| Arc::new(signs.counting(handler))).collect(),
            judges: route.judges,
            chain: Chain::new(route.fallback),
        });
        Self {
            id: fastrand::u64(..).into(),
            identity,
            backend: backend.clone(),
            ledger,
            routes: routes.collect(),
            attendants: pool.attendants,
            kinds,
            tuning: Default::default(),
            slots: Default::default(),
            calls: Seats::new(0),
            benches: Seats::new(0),
            threads: Threads::new(0),
            intake: Default::default(),
            holdings: Default::default(),
            brake: Default::default(),
            flights: Default::default(),
            shadowing: Shadowing::new(),
            monitor: Default::default(),
            meters: Default::default(),
            signs,
            lanes: Default::default(),
            board: Default::default(),
            lease: Default::default(),
            fleet: Default::default(),
            beats_alone: Default::default(),
            has_news: Default::default(),
            refused_settings: Default::default(),
            proposals: Default::default(),
        }
    }

    /// Runs by these settings from now on. Calls in flight end under the old ones.
    pub fn tune(&self, tuning: Tuning) {
        let (concurrency, tuning) = (tuning.settings.concurrency, Arc::new(tuning));
        self.slots.resize(tuning.capacity, &tuning.settings);
        self.benches.resize(tuning.capacity.div_ceil(2));
        self.calls.resize(concurrency);
        self.threads.resize(concurrency);
        self.shadowing.resize(&tuning);
        let old = self.tuning.swap(Arc::clone(&tuning));
        old.outdated.cancel();
        if old.settings.rollout != tuning.settings.rollout
            || old.settings.provider != tuning.settings.provider
        {
            self.monitor.forget_versions();
        }
        self.set_intake();
    }

    pub fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    pub fn route(&self, job: &Header) -> Result<&Route, Failure> {
        let own =
            self.routes.iter().find(|route| route.kind == job.kind && route.version >= Some(job.version));
        own.or_else(|| self.routes.iter().find(|route| route.version.is_none())).ok_or_else(|| {
            let message =
                format!("this worker has no handler for version {} of {:?} jobs", job.version, job.kind);
            let fits = |(kind, version): &(String, Option<u32>)| {
                version.is_none_or(|version| *kind == job.kind && version >= job.version)
            };
            // Otherwise many older workers would spend its attempts before a newer one met it.
            if self.fleet.load().iter().flat_map(|pool| &pool.handles).any(fits) {
                return left_to_others(job, format!("{message}; another has"));
            }
            Failure::new(FailureKind::Unknown, message)
        })
    }

    pub fn handles(&self) -> Vec<(String, Option<u32>)> {
        self.routes.iter().map(|route| (route.kind.to_string(), route.version)).collect()
    }

    /// Runs until `stop`, then gives running jobs until `drain` to end. The heartbeat goes on meanwhile.
    pub async fn run(self: Arc<Self>, stop: CancellationToken, drain: Duration) {
        // A claim that was made before the first heartbeat would look abandoned.
        let vitals = Default::default();
        let post = Post(&self);
        let first_beat = async {
            let attendants = join_all(self.attendants.iter().map(|attendant| attendant.catch_up(&post)));
            let lanes = async { self.lanes.send_replace(self.ledger.catch_up().await) };
            tokio::join!(
                self.ledger.epoch(),
                self.beat(self.id(), &vitals),
                attendants,
                self.publish_kinds(),
                lanes
            )
            .0
        };
        let Some(epoch) = stop.run_until_cancelled(first_beat).await else { return };
        tracing::info!(queue = %self.ledger.queue(), concurrency = self.calls.size(), "the pool is running");
        let mut lanes = JoinSet::new();
        let deadline = async {
            stop.cancelled().await;
            sleep(drain).await;
        };
        tokio::select! {
            () = self.run_lanes(&mut lanes, &stop) => {}
            () = deadline => if let jobs @ 1.. = self.holdings.jobs.load(Relaxed) {
                tracing::info!(queue = %self.ledger.queue(), jobs, "the drain is over; handing back unfinished jobs");
            },
            () = self.keep_up(epoch) => {}
        }
        lanes.shutdown().await;
        _ = timeout(FAREWELL_WAIT, async {
            tokio::join!(
                self.ledger.leave(self.id()),
                self.settle_riders(),
                self.ledger.count_taken(),
                self.shadowing.report(&self.backend)
            )
        })
        .await;
    }

    /// All that a pool does beside its jobs.
    async fn keep_up(&self, epoch: String) {
        let post = Post(self);
        tokio::join!(
            self.keep_beating(epoch),
            self.keep_counting(),
            self.keep_metering(),
            self.keep_vigil(),
            self.keep_line_moving(),
            self.keep_watching(),
            self.keep_recalling(),
            self.keep_review(),
            self.ledger.upkeep(),
            join_all(self.attendants.iter().map(|attendant| Arc::clone(attendant).attend(&post))),
        );
    }

    /// Apart from the heartbeat, which must not wait for the broker.
    async fn keep_counting(&self) {
        loop {
            sleep(BEAT).await;
            self.board.turn_over();
            self.settle_riders().await;
        }
    }

    async fn settle_riders(&self) {
        // Only the backlog's figure depends on it.
        _ = self.ledger.settle_riders(self.holdings.acked_riders.swap(0, Relaxed)).await;
    }
}
