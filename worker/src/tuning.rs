//! One version of a pool's settings, made ready to run by. A change swaps it whole.

use crate::{
    caller::{Caller, Guarded},
    handler::Context,
    hooks::Hooks,
    provider::{Provider, Terms},
    running::{Route, RunningPool},
};
use backstop_job::{
    Digest, Error, Header, Level, OverLimit, ProviderSettings, QueueSettings, Result, did_you_mean,
};
use backstop_ledger::Source;
use backstop_producer::Producer;
use std::{collections::BTreeMap, sync::Arc};
use tokio_util::sync::CancellationToken;

const MAX_CAPACITY: usize = 1 << 20;

/// The providers that a worker's pools name, each with its settings.
pub(crate) type Providers = BTreeMap<String, (Arc<Provider>, ProviderSettings)>;

#[derive(Default)]
pub(crate) struct Tuning {
    /// The version of the live settings.
    pub version: u64,
    /// Their `concurrency` includes the dedicated pools.
    pub settings: QueueSettings,
    pub level: Level,
    pub sheds: bool,
    /// How many jobs the pool runs at once.
    pub capacity: usize,
    /// Whether anything answers when no provider does.
    pub has_chain: bool,
    /// One for each route.
    pub callers: Vec<Callers>,
    /// Every provider that it names, the queue's own first.
    pub providers: Vec<Arc<Provider>>,
    pub outdated: CancellationToken,
}

/// Whom one kind of job is sent to.
pub(crate) struct Callers {
    /// The rollout's provider if there is one, then the queue's own, then those to fail over to.
    pub all: Vec<Arc<Caller>>,
    has_rollout: bool,
    pub shadow: Option<Arc<Caller>>,
}

/// The providers that one job is tried on, in order.
#[derive(Clone, Copy)]
pub(crate) struct Lineup<'a> {
    pub callers: &'a [Arc<Caller>],
    /// Where the queue's own provider is: after the rollout's, for a job in the rollout.
    pub own: usize,
}

impl Tuning {
    pub fn new(
        pool: &RunningPool,
        version: u64,
        mut settings: QueueSettings,
        (providers, producer): (&Providers, &Producer),
    ) -> Result<Self> {
        settings.concurrency += settings.dedicated().map(|(_, calls)| calls).sum::<usize>();
        let (ledger, board) = (Arc::clone(&pool.ledger), Arc::clone(&pool.board));
        let hooks =
            Arc::new(Hooks { ledger, producer: producer.clone(), board, lease: Arc::clone(&pool.lease) });
        let mut tuning =
            Self { version, level: settings.level(), sheds: settings.sheds(), settings, ..Self::default() };
        let mut levels =
            tuning.settings.degrade.values().map(|rule| rule.level).chain([tuning.settings.switches.level]);
        if let Some(level) = levels.find(|level| !pool.routes.iter().any(|route| route.chain.has(*level))) {
            let remedy = "give it that level, or name a later one";
            return Err(Error::Invalid(format!(
                "queue {:?} has no {level} level to degrade to: {remedy}",
                pool.ledger.queue()
            )));
        }
        for route in &pool.routes {
            let callers = tuning.callers_of(pool, route, providers, &hooks)?;
            let batch = callers.usual().callers[0].guarded.batch;
            tuning.capacity = tuning.capacity.max(tuning.settings.concurrency * batch).min(MAX_CAPACITY);
            tuning.has_chain |=
                tuning.level == Level::Default || route.chain.has_levels(&tuning.settings.switches);
            tuning.callers.push(callers);
        }
        tuning.providers = provider_names(pool, &tuning.settings)
            .iter()
            .map(|name| Arc::clone(&providers[name].0))
            .collect();
        Ok(tuning)
    }

    fn callers_of(
        &self,
        pool: &RunningPool,
        route: &Route,
        providers: &Providers,
        hooks: &Arc<Hooks>,
    ) -> Result<Callers> {
        let QueueSettings { provider, failover, rollout, shadow, switches, .. } = &self.settings;
        let invalid = |problem: String| Error::Invalid(format!("queue {:?}: {problem}", pool.ledger.queue()));
        if let Some(answer) = &switches.default {
            (route.check_output)(&backstop_job::canonical_json(answer)?).map_err(|error| {
                invalid(format!("switches.default is not a {:?} job's output: {error}", route.kind))
            })?;
        }
        let caller = |name: &str, is_shadow| {
            let via = |via: Option<&str>| route.handlers.iter().find(|handler| handler.via.as_deref() == via);
            let handler = via(Some(name)).or(via(None)).ok_or_else(|| {
                let guess =
                    did_you_mean(name, route.handlers.iter().filter_map(|handler| handler.via.as_deref()));
                invalid(format!(
                    "this worker has no handler for provider {name:?}, which may need a kind{guess}"
                ))
            })?;
            let (guards, own) = &providers[name];
            let (calls, threads) =
                if is_shadow { pool.shadowing.room() } else { (&pool.calls, &pool.threads) };
            let most = self.settings.batch.min(own.batch.unwrap_or(usize::MAX));
            let terms = Terms { timeout: own.timeout.unwrap_or(self.settings.timeout), ..self.terms() };
            Ok(Caller::new(Guarded {
                context: Context {
                    threads: Arc::clone(threads),
                    provider: (provider.is_some() || name != pool.ledger.queue()).then(|| name.into()),
                    hooks: (!is_shadow).then(|| Arc::clone(hooks)),
                },
                provider: Arc::clone(guards),
                source: Source {
                    // Providers in code differ only by their names.
                    model: Digest::of(&[&own.identity().0, own.kind.map_or(name, |_| "").as_bytes()]),
                    provider: name.into(),
                    version: own.version.clone().or_else(|| own.model.clone()),
                },
                calls: calls.clone(),
                meter: pool.meters.of_provider(name),
                terms: if is_shadow {
                    Terms { over_limit: OverLimit::Degrade, over_limit_after: Default::default(), ..terms }
                } else {
                    terms
                },
                batch: if handler.is_batch { most.min(self.settings.prefetch.unwrap_or(most)) } else { 1 },
                batch_wait: self.settings.batch_wait,
                handler: Arc::clone(handler),
            }))
        };
        let own = provider.as_deref().unwrap_or(pool.ledger.queue());
        let new = rollout
            .provider
            .as_deref()
            .filter(|new| *new != own && switches.rollout && !rollout.is_rolled_back());
        let backups =
            failover.iter().map(String::as_str).filter(|backup| *backup != own && switches.failover);
        Ok(Callers {
            all: new
                .into_iter()
                .chain([own])
                .chain(backups)
                .map(|name| caller(name, false))
                .collect::<Result<_>>()?,
            has_rollout: new.is_some(),
            shadow: shadow
                .provider
                .as_deref()
                .filter(|_| switches.shadow)
                .map(|name| caller(name, true))
                .transpose()?,
        })
    }

    pub fn terms(&self) -> Terms {
        let QueueSettings { over_limit, over_limit_after, patience, timeout, .. } = self.settings;
        Terms { over_limit, over_limit_after, patience, timeout, outdated: self.outdated.clone() }
    }

    /// The identities of the queue's own provider and the rollout's: those whose verdicts are the standard.
    pub fn standard(&self) -> Vec<Digest> {
        let callers = &self.callers[0];
        callers.all[..=usize::from(callers.has_rollout)]
            .iter()
            .map(|caller| caller.guarded.source.model)
            .collect()
    }

    pub fn has_rollout(&self) -> bool {
        self.callers.iter().any(|callers| callers.has_rollout)
    }

    /// Whether no job would get a call now.
    pub fn is_shut_out(&self) -> bool {
        self.settings.switches.level != Level::Primary
            || self.callers.iter().all(|callers| callers.usual().is_refused())
    }

    pub fn lineup(&self, route: usize, job: &Header) -> Lineup<'_> {
        let callers = &self.callers[route];
        if callers.has_rollout && self.is_in_rollout(job) {
            Lineup { callers: &callers.all, own: 1 }
        } else {
            callers.usual()
        }
    }

    /// A larger share keeps all that a smaller one had.
    fn is_in_rollout(&self, job: &Header) -> bool {
        let rollout = &self.settings.rollout;
        let who = job.subject.as_ref().map_or(&job.hash.0[..], String::as_bytes);
        let lot = Digest::of(&[rollout.provider.as_deref().unwrap_or_default().as_bytes(), who]);
        job.tenant.as_ref().is_some_and(|tenant| rollout.tenants.contains(tenant))
            || f64::from(u128::from_le_bytes(lot.0) as u32) < rollout.share * 2f64.powi(32)
    }
}

impl Callers {
    pub fn usual(&self) -> Lineup<'_> {
        Lineup { callers: &self.all[usize::from(self.has_rollout)..], own: 0 }
    }
}

impl<'a> Lineup<'a> {
    /// The first provider that would take a call now.
    pub fn first_open(self) -> Option<&'a Guarded> {
        self.callers
            .iter()
            .map(|caller| &*caller.guarded)
            .find(|guarded| guarded.provider.refusal().is_none())
    }

    pub fn is_refused(self) -> bool {
        self.first_open().is_none()
    }
}

/// The queue's own first. A queue that names none has one of its own name.
pub(crate) fn provider_names(pool: &RunningPool, settings: &QueueSettings) -> Vec<String> {
    let mut names = vec![settings.provider.clone().unwrap_or_else(|| pool.ledger.queue().into())];
    for name in settings.provider_names() {
        if !names.iter().any(|other| other == name) {
            names.push(name.into());
        }
    }
    names
}
