use crate::{
    Fallback, Input, Part, Screened,
    attendant::Attendant,
    handler::{Handler, HandlerSpec, OutputCheck, handler},
    policy::Judges,
    screen::{Screen, screen},
    shape::shape_of,
    split::Splitter,
    task::Output,
};
use backstop_job::{AnyJob, BreakerSettings, Failure, Job, Policy, ProviderSettings, QueueSettings, Rate};
use futures::FutureExt;
use serde_json::Value;
use std::{any::TypeId, collections::BTreeMap, sync::Arc, time::Duration};

/// One queue's handlers and limits. Pools share nothing, so trouble in one does not slow another.
///
/// What is set here is a default, which the worker's settings file overrides.
#[must_use]
pub struct Pool {
    pub(crate) queue: String,
    pub(crate) settings: QueueSettings,
    pub(crate) provider: ProviderSettings,
    pub(crate) providers: BTreeMap<String, ProviderSettings>,
    pub(crate) routes: Vec<RouteSpec>,
    pub(crate) attendants: Vec<Arc<dyn Attendant>>,
    pub(crate) mistake: Option<String>,
}

/// How one kind of job is run.
pub(crate) struct RouteSpec {
    pub kind: &'static str,
    pub version: Option<u32>,
    pub handlers: Vec<HandlerSpec>,
    pub check_output: OutputCheck,
    pub judges: Judges,
    pub shape: Option<Value>,
    pub screen: Option<Screen>,
    pub fallback: Fallback,
}

type Batch<I> = Result<Vec<Result<Output<I>, Failure>>, Failure>;

impl Pool {
    /// A pool for `queue`, which is the job type's [`QUEUE`](Job::QUEUE) unless producers name another.
    pub fn new(queue: impl Into<String>) -> Self {
        let (settings, provider, providers, routes, attendants) = Default::default();
        Self { queue: queue.into(), settings, provider, providers, routes, attendants, mistake: None }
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

    /// Says that the handler before this calls only the provider `name`. One kind of job can then have a handler
    /// for each provider; one without `via` calls the rest, and its [`Task`](crate::Task) says which.
    pub fn via(self, name: impl Into<String>) -> Self {
        self.amend("via", &[], |route| route.last_handler().via = Some(name.into()))
    }

    /// Lets the handler before this take a job in parts. Each is an input of its own to the limits and the
    /// spending cap, and `merge` makes one output of theirs. A job with no parts goes whole.
    pub fn split<I: Input>(
        self,
        split: impl Fn(I) -> Result<Vec<Part<I::Job>>, Failure> + Send + Sync + 'static,
        merge: impl Fn(Vec<Output<I>>) -> Output<I> + Send + Sync + 'static,
    ) -> Self {
        let splitter = Some(Splitter::new(split, merge));
        self.amend("split", &[I::Job::KIND], |route| route.last_handler().splitter = splitter)
    }

    /// Applies the queue's `policy`, if it has one, to each answer of a provider, fresh or cached.
    pub fn policy<J: Job>(
        self,
        apply: impl Fn(J::Output, &Policy) -> Result<J::Output, Failure> + Send + Sync + 'static,
    ) -> Self {
        self.amend("policy", &[J::KIND], |route| route.judges.set_policy::<J>(apply))
    }

    /// Says whether a shadow's answer agrees with the one that counted. By default they must be equal.
    pub fn agreement<J: Job>(
        self,
        agree: impl Fn(&J::Output, &J::Output) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.amend("agreement", &[J::KIND], |route| route.judges.set_agreement::<J>(agree))
    }

    /// Binding rules for the handler before this. They run first, always, and an answer is final.
    /// They run on the async threads, so they must be quick.
    pub fn rules<I: Input>(self, rules: impl Fn(I) -> Option<Output<I>> + Send + Sync + 'static) -> Self {
        self.screen(move |job: I| {
            std::future::ready(Ok(Screened { ruling: rules(job), ..Default::default() }))
        })
    }

    /// In place of [`rules`](Self::rules): a first step that may wait, and may fetch what the payload only points to.
    /// It has the pool's timeout, and its failures do not count against the provider.
    pub fn screen<I: Input, F>(self, look: impl Fn(I) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Screened<I::Job, Output<I>>, Failure>> + Send + 'static,
    {
        self.amend("rules", &[I::Job::KIND], |route| route.screen = Some(screen(look)))
    }

    /// The JSON Schema of a reviewer's decision, for the handler before this. By default it is read off the output
    /// type, which works unless that is untagged, flattened or parsed from a string.
    pub fn decision_shape(self, schema: impl Into<Value>) -> Self {
        self.amend("decision_shape", &[], |route| route.shape = Some(schema.into()))
    }

    #[doc(hidden)]
    pub fn attended_by(mut self, attendant: Arc<dyn Attendant>) -> Self {
        self.attendants.push(attendant);
        self
    }

    /// The fallback chain of the handler before this.
    pub fn fallback(self, fallback: Fallback) -> Self {
        let kinds: Vec<_> =
            fallback.guessers.iter().chain(&fallback.hinter).map(|guesser| guesser.kind).collect();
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

    /// The providers that are tried, in order, when that one gives no answer.
    pub fn failover(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.configure(|settings| settings.failover = names.into_iter().map(Into::into).collect())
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

    /// Sets any provider's settings, in place of [`breaker`](Self::breaker) and [`rate`](Self::rate).
    pub fn configure_provider(
        mut self,
        name: impl Into<String>,
        change: impl FnOnce(&mut ProviderSettings),
    ) -> Self {
        change(self.providers.entry(name.into()).or_default());
        self
    }

    fn route<I: Input>(mut self, call: Handler, is_batch: bool) -> Self {
        let known = self.routes.iter().position(|route| route.kind == I::Job::KIND);
        let mut route = known.map(|index| self.routes.remove(index)).unwrap_or_else(|| RouteSpec {
            kind: I::Job::KIND,
            version: (TypeId::of::<I::Job>() != TypeId::of::<AnyJob>()).then_some(I::Job::VERSION),
            handlers: Vec::new(),
            check_output: |json| serde_json::from_str::<Output<I>>(json.get()).map(drop),
            judges: Judges::default(),
            shape: shape_of::<Output<I>>(),
            screen: None,
            fallback: Fallback::new(),
        });
        route.handlers.push(HandlerSpec { via: None, call, is_batch, splitter: None });
        self.routes.push(route);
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

impl RouteSpec {
    fn last_handler(&mut self) -> &mut HandlerSpec {
        self.handlers.last_mut().expect("a route is made with its first handler")
    }

    pub fn has_rival_handlers(&self) -> bool {
        let vias: std::collections::BTreeSet<_> = self.handlers.iter().map(|handler| &handler.via).collect();
        vias.len() < self.handlers.len()
    }
}

fn blocking<I: Input>(handle: impl Fn(Vec<I>) -> Batch<I> + Send + Sync + 'static) -> Handler {
    let handle = Arc::new(handle);
    handler(move |jobs: Vec<I>, threads| {
        let (handle, threads) = (Arc::clone(&handle), Arc::clone(threads));
        async move { threads.take().await.run(move || handle(jobs)).await }
    })
}
