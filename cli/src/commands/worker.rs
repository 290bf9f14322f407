use crate::{Exit, deployment::Deployment};
use backstop_admin::{Schedule, ScheduleOrigin};
use backstop_backend::Backend;
use backstop_job::{Error, ProviderKind, ProviderSettings, QueueSettings, Result, Settings, WebhookSettings};
use backstop_moderation::{Moderate, Moderator, is_moderation_queue};
use backstop_observe::Probes;
use backstop_worker::{Pool, Worker, http};

#[derive(clap::Args)]
pub struct Arguments {
    /// Serve /metrics, /livez and /readyz here, with no token, as in 127.0.0.1:9464
    #[arg(long, value_name = "ADDR")]
    probes: Option<String>,
}

pub async fn run(Arguments { probes }: Arguments, deployment: &Deployment) -> anyhow::Result<Exit> {
    let settings = &deployment.settings;
    check_schedules(deployment)?;
    let mut worker = Worker::with_settings(deployment.servers()?, settings.clone());
    // Before any model is loaded, which can take minutes.
    let _listener =
        probes.map(|address| Probes::new().worker(worker.health()).listen(address)).transpose()?;
    let (mut wirings, webhooks) = (Vec::new(), webhook_pools(deployment)?);
    if deployment.named_queue.is_none() {
        wirings = Wiring::of_file(deployment)?;
    }
    if wirings.is_empty() && webhooks.is_empty() {
        wirings.push(Wiring::new(settings, deployment.queue())?);
    }
    for wiring in wirings {
        worker = worker.pool(wiring.load().await?);
    }
    webhooks.into_iter().fold(worker, Worker::pool).run().await?;
    Ok(Exit::Done)
}

/// A pool for each webhook, or for the one whose queue is named.
pub fn webhook_pools(Deployment { settings, named_queue, .. }: &Deployment) -> Result<Vec<Pool>> {
    let is_wanted =
        |name: &&String| named_queue.as_ref().is_none_or(|queue| *queue == WebhookSettings::queue(name));
    settings.webhooks.keys().filter(is_wanted).map(|name| http::webhook_pool(settings, name)).collect()
}

/// Finds a mistake in the file's schedules, even in those of another program's queues.
pub fn check_schedules(deployment: &Deployment) -> Result<()> {
    let producer = deployment.producer(&Backend::memory());
    deployment.settings.schedules.iter().try_for_each(|(name, own)| {
        Schedule::from_settings(name, own.clone()).checked(ScheduleOrigin::File, &producer)?;
        Moderate::check(&own.kind, &own.payload)
            .map_err(|error| Error::Invalid(format!("schedule {name:?}: {error}")))
    })
}

/// Finds what would keep a worker from starting the file's queues. It reaches no server and loads no model.
pub fn check(deployment: &Deployment) -> Result<()> {
    check_schedules(deployment)?;
    let pools: Vec<_> =
        Wiring::of_file(deployment)?.into_iter().map(Wiring::unloaded).collect::<Result<_>>()?;
    if pools.is_empty() {
        return Ok(());
    }
    let worker = Worker::with_settings(Backend::memory(), deployment.settings.clone());
    pools.into_iter().fold(worker, Worker::pool).check()
}

/// How the program runs a queue.
pub enum Wiring {
    Moderation(Box<Moderator>),
    /// Jobs of any kind go to the operator's own servers.
    Relay(Box<Pool>),
}

impl Wiring {
    fn new(settings: &Settings, queue: &str) -> Result<Self> {
        let kinds = kinds(settings, queue)?;
        if is_moderation_queue(settings, queue) || kinds.is_empty() || kinds.contains(&None) {
            return Moderator::new(settings, queue).map(Box::new).map(Self::Moderation);
        }
        http::pool(settings, queue).map(Box::new).map(Self::Relay)
    }

    fn of_file(deployment: &Deployment) -> Result<Vec<Self>> {
        let of_queue = |queue| Self::of_kinds(&deployment.settings, queue).transpose();
        deployment.queues_with_providers().filter_map(of_queue).collect()
    }

    /// `None` for a queue whose providers have no kind: the file may also name queues that other programs run.
    pub fn of_kinds(settings: &Settings, queue: &str) -> Result<Option<Self>> {
        kinds(settings, queue)?.iter().any(Option::is_some).then(|| Self::new(settings, queue)).transpose()
    }

    pub fn unloaded(self) -> Result<Pool> {
        match self {
            Self::Moderation(moderator) => moderator.unloaded(),
            Self::Relay(pool) => Ok(*pool),
        }
    }

    async fn load(self) -> Result<Pool> {
        let Self::Moderation(moderator) = self else { return self.unloaded() };
        let (pool, outages) = moderator.load().await?;
        outages.iter().for_each(|outage| {
            tracing::warn!("{outage}; the fallback chain answers until it can be fetched")
        });
        Ok(pool)
    }
}

fn kinds(settings: &Settings, queue: &str) -> Result<Vec<Option<ProviderKind>>> {
    let own = settings.queue(queue, QueueSettings::default())?;
    own.provider_names().map(|name| Ok(settings.provider(name, ProviderSettings::default())?.kind)).collect()
}
