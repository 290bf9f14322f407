use crate::{
    Pool,
    health::{Health, Phase},
    live::{Defaults, Tuner},
    running::RunningPool,
};
use backstop_backend::Backend;
use backstop_job::{Error, Result, Settings};
use backstop_ledger::{CACHE_MAX_AGE, Ledger};
use backstop_schedule::{Schedule, Scheduler};
use futures::future::OptionFuture;
use std::{sync::Arc, time::Duration};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

/// Within the 30 s that Kubernetes allows by default.
const DEFAULT_DRAIN: Duration = Duration::from_secs(25);

/// Runs pools. It outlasts lost connections and restarts of either server.
#[must_use]
pub struct Worker {
    backend: Backend,
    settings: Settings,
    pools: Vec<Pool>,
    /// `None` if it takes no part in schedules.
    schedules: Option<Vec<Schedule>>,
    drain: Duration,
    identity: Identity,
    health: Health,
}

/// Who a failed attempt or a heartbeat is from.
#[derive(Clone)]
pub(crate) struct Identity {
    pub name: String,
    pub version: String,
}

impl Worker {
    /// A worker with the settings that its pools have in code.
    pub fn new(backend: Backend) -> Self {
        Self::with_settings(backend, Settings::default())
    }

    /// A worker whose settings file overrides what its pools have in code.
    pub fn with_settings(backend: Backend, settings: Settings) -> Self {
        let name = format!("{}:{}", gethostname::gethostname().to_string_lossy(), std::process::id());
        let identity = Identity { name, version: concat!("backstop ", env!("CARGO_PKG_VERSION")).into() };
        Self {
            backend,
            settings,
            pools: Vec::new(),
            schedules: Some(Vec::new()),
            drain: DEFAULT_DRAIN,
            identity,
            health: Health::default(),
        }
    }

    /// Adds a pool.
    pub fn pool(mut self, pool: Pool) -> Self {
        self.pools.push(pool);
        self
    }

    /// Enqueues a job by cron. However many workers have this schedule, each tick fires once.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.schedules.get_or_insert_default().push(schedule);
        self
    }

    /// Fires no schedule, not even its file's or an operator's, and retires none: for a worker that is only passing.
    pub fn without_schedules(self) -> Self {
        Self { schedules: None, ..self }
    }

    /// Your program's version, which dead letters and `status` show.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.identity.version = version.into();
        self
    }

    /// How long running jobs get to finish at shutdown. The default is 25 s.
    pub fn drain(self, drain: Duration) -> Self {
        Self { drain, ..self }
    }

    /// Its liveness, its readiness and its pools' counts. Take it first, to answer probes while pools load.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Runs until SIGTERM or Ctrl-C, then drains.
    pub async fn run(self) -> Result<()> {
        self.run_until(shutdown_signal()?).await
    }

    /// Runs until `shutdown` ends, then drains. It fails only at the start, on a mistake in its set-up.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let (stop, drain) = (CancellationToken::new(), self.settings.drain.unwrap_or(self.drain));
        let (scheduler, name) = (self.scheduler()?, self.identity.name.clone());
        let (health, tuner, mut shutdown) = (self.health(), self.start()?, std::pin::pin!(shutdown));
        let _lifetime = health.begin(tuner.pools.iter().map(|(pool, _)| Arc::clone(pool)).collect());
        let live = tokio::select! {
            live = tuner.catch_up() => live,
            () = &mut shutdown => return Ok(()),
        };
        let mut pools: JoinSet<()> =
            tuner.pools.iter().map(|(pool, _)| Arc::clone(pool).run(stop.clone(), drain)).collect();
        health.enter(Phase::Running);
        let run = async {
            tokio::select! {
                () = shutdown => {}
                Some(()) = OptionFuture::from(scheduler.map(|scheduler| scheduler.run(&name))) => {}
            }
            health.enter(Phase::Draining);
            stop.cancel();
            while pools.join_next().await.is_some() {}
        };
        tokio::select! {
            () = run => {}
            () = tuner.keep_up(live) => {}
        }
        Ok(())
    }

    /// Finds any mistake in its set-up, and reaches no server. Call it inside a tokio runtime.
    pub fn check(self) -> Result<()> {
        self.scheduler()?;
        self.start().map(drop)
    }

    fn scheduler(&self) -> Result<Option<Scheduler>> {
        let queues = self.pools.iter().map(|pool| pool.queue.clone()).collect();
        self.schedules
            .as_ref()
            .map(|own| Scheduler::new(&self.backend, &self.settings, own, queues))
            .transpose()
    }

    fn start(self) -> Result<Tuner> {
        if self.pools.is_empty() {
            return Err(Error::Invalid("the worker has no pool".into()));
        }
        let mut pools = Vec::<(Arc<RunningPool>, _)>::new();
        for pool in self.pools {
            let is_second = pools.iter().any(|(other, _)| other.ledger.queue() == pool.queue);
            if let Some(mistake) =
                mistake(&pool).or(is_second.then_some("is added twice; give one pool all the handlers"))
            {
                return Err(Error::Invalid(format!("the pool for queue {:?} {mistake}", pool.queue)));
            }
            let settings = self.settings.queue(&pool.queue, pool.settings.clone())?;
            let mut defaults = Defaults { queue: pool.settings.clone(), providers: pool.providers.clone() };
            // A breaker or a rate in code is for whichever provider is the queue's own at the start.
            let own = settings.provider.as_ref().unwrap_or(&pool.queue);
            defaults.providers.entry(own.clone()).or_insert_with(|| pool.provider.clone());
            let ledger = Ledger::new(&self.backend, &pool.queue, settings);
            pools.push((
                Arc::new(RunningPool::new(pool, &self.backend, ledger, self.identity.clone())),
                defaults,
            ));
        }
        Tuner::new(self.backend, self.settings, pools)
    }
}

fn mistake(pool: &Pool) -> Option<&str> {
    let has_rivals = pool.routes.iter().any(|route| route.has_rival_handlers());
    let caches_too_long = pool.routes.iter().any(|route| route.fallback.cache_max_age > Some(CACHE_MAX_AGE));
    (pool.mistake.as_deref())
        .or(pool.routes.is_empty().then_some("has no handler"))
        .or(has_rivals.then_some("has two handlers for one kind of job and one provider"))
        .or(caches_too_long.then_some("has a cache of more than 3 days"))
}

/// Ends at SIGTERM or Ctrl-C.
#[cfg(unix)]
pub fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| {
        signal(kind).map_err(|error| Error::Unavailable(format!("cannot listen for signals: {error}")))
    };
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("draining");
    })
}

/// Ends at Ctrl-C.
#[cfg(not(unix))]
pub fn shutdown_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}
