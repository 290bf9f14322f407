use crate::{
    Fallback, Input,
    handler::{Handler, Judge, OutputCheck, handler, judge},
    task::Output,
};
use backstop_job::{BreakerSettings, Failure, Job, ProviderSettings, QueueSettings, Rate};
use futures::FutureExt;
use std::{sync::Arc, time::Duration};

/// One queue's handlers and limits. Pools share nothing, so trouble in one does not slow another.
///
/// What is set here is a default, which the worker's settings file overrides.
#[must_use]
pub struct Pool {
    pub(crate) queue: String,
    pub(crate) settings: QueueSettings,
    pub(crate) provider: ProviderSettings,
    pub(crate) routes: Vec<RouteSpec>,
    pub(crate) mistake: Option<String>,
}

/// How one kind of job is run.
pub(crate) struct RouteSpec {
    pub kind: &'static str,
    pub version: u32,
    pub handler: Handler,
    pub check_output: OutputCheck,
    pub is_batch: bool,
    pub rules: Option<Judge>,
    pub fallback: Fallback,
}

type Batch<I> = Result<Vec<Result<Output<I>, Failure>>, Failure>;

impl Pool {
    /// A pool for `queue`, which is the job type's [`QUEUE`](Job::QUEUE) unless producers name another.
    pub fn new(queue: impl Into<String>) -> Self {
        let (settings, provider) = Default::default();
        Self { queue: queue.into(), settings, provider, routes: Vec::new(), mistake: None }
    }

    /// Runs one kind of job. Call it again for each other kind on this queue.
    pub fn handle<I: Input, F>(self, handle: impl Fn(I) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Output<I>, Failure>> + Send + 'static,
    {
        let call = move |mut jobs: Vec<I>, _: &_| handle(jobs.remove(0)).map(|output| Ok(vec![Ok(output?)]));
        self.route::<I>(handler(call), false)
    }

    /// Runs up to [`batch`](Self::batch) jobs in one call, which gives a result for each, in order.
    ///
    /// When a whole call panics or fails as [`Failure::invalid`], it is halved until the job at fault is alone.
    pub fn handle_batch<I: Input, F>(self, handle: impl Fn(Vec<I>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Batch<I>> + Send + 'static,
    {
        self.route::<I>(handler(move |jobs, _| handle(jobs)), true)
    }

    /// Like [`handle`](Self::handle), for code that blocks or computes. It runs on the pool's own threads.
    pub fn handle_blocking<I: Input>(
        self,
        handle: impl Fn(I) -> Result<Output<I>, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.route::<I>(blocking(move |mut jobs: Vec<I>| Ok(vec![Ok(handle(jobs.remove(0))?)])), false)
    }

    /// Like [`handle_batch`](Self::handle_batch), on the pool's own threads.
    pub fn handle_batch_blocking<I: Input>(
        self,
        handle: impl Fn(Vec<I>) -> Batch<I> + Send + Sync + 'static,
    ) -> Self {
        self.route::<I>(blocking(handle), true)
    }

    /// Binding rules for the handler before this. They run first, always, and an answer is final.
    /// They run on the async threads, so they must be quick.
    pub fn rules<I: Input>(self, rules: impl Fn(I) -> Option<Output<I>> + Send + Sync + 'static) -> Self {
        self.amend("rules", &[I::Job::KIND], |route| route.rules = Some(judge(rules)))
    }

    /// The fallback chain of the handler before this.
    pub fn fallback(self, fallback: Fallback) -> Self {
        let kinds: Vec<_> = fallback.guessers.iter().map(|guesser| guesser.kind).collect();
        self.amend("fallback", &kinds, |route| route.fallback = fallback)
    }

    /// The most handler calls in flight. The default is 16.
    pub fn concurrency(self, calls: usize) -> Self {
        self.configure(|settings| settings.concurrency = calls)
    }

    /// The longest that one call may take. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.configure(|settings| settings.timeout = timeout)
    }

    /// A batch goes out with this many jobs, or `wait` after its first. The default is 32 jobs or 10 ms.
    pub fn batch(self, jobs: usize, wait: Duration) -> Self {
        self.configure(|settings| (settings.batch, settings.batch_wait) = (jobs, wait))
    }

    /// Names the provider that the handlers call. Pools that name the same one share its breaker and rate.
    pub fn provider(self, name: impl Into<String>) -> Self {
        self.configure(|settings| settings.provider = Some(name.into()))
    }

    /// When the provider's breaker opens.
    pub fn breaker(mut self, breaker: BreakerSettings) -> Self {
        self.provider.breaker = breaker;
        self
    }

    /// The most calls that the whole fleet makes to the provider.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.provider.rate = Some(rate);
        self
    }

    /// Changes any other setting.
    pub fn configure(mut self, change: impl FnOnce(&mut QueueSettings)) -> Self {
        change(&mut self.settings);
        self
    }

    fn route<I: Input>(mut self, handler: Handler, is_batch: bool) -> Self {
        let (kind, version) = (I::Job::KIND, I::Job::VERSION);
        if self.routes.iter().any(|route| route.kind == kind) {
            self.mistake = Some(format!("has two handlers for {kind:?} jobs"));
        }
        self.routes.push(RouteSpec {
            kind,
            version,
            handler,
            check_output: |json| serde_json::from_str::<Output<I>>(json.get()).map(drop),
            is_batch,
            rules: None,
            fallback: Fallback::new(),
        });
        self
    }

    fn amend(mut self, method: &str, kinds: &[&str], amend: impl FnOnce(&mut RouteSpec)) -> Self {
        match self.routes.last_mut().filter(|route| kinds.iter().all(|kind| *kind == route.kind)) {
            Some(route) => amend(route),
            None => {
                self.mistake = Some(format!("must have `{method}` after the handler of the same job type"))
            }
        }
        self
    }
}

fn blocking<I: Input>(handle: impl Fn(Vec<I>) -> Batch<I> + Send + Sync + 'static) -> Handler {
    let handle = Arc::new(handle);
    handler(move |jobs: Vec<I>, threads| {
        let (handle, threads) = (Arc::clone(&handle), Arc::clone(threads));
        async move { threads.take().await.run(move || handle(jobs)).await }
    })
}
