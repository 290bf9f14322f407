//! Keeps a worker's pools and providers on the latest settings, and on the fleet's latest word.

use crate::{
    attendant::Commit,
    provider::Provider,
    running::RunningPool,
    tuning::{Providers, Tuning, provider_names},
};
use backstop_backend::Backend;
use backstop_job::{Error, ProviderSettings, QueueSettings, Result, Settings};
use backstop_ledger::{Live, LiveSettings, fleet_news};
use backstop_producer::Producer;
use futures::future::join_all;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{sync::watch, time::sleep};

const RETRY: Duration = Duration::from_millis(250);

/// A pool's settings in code.
pub(crate) struct Defaults {
    pub queue: QueueSettings,
    pub providers: BTreeMap<String, ProviderSettings>,
}

pub(crate) struct Tuner {
    backend: Backend,
    file: Settings,
    /// Checks follow-ups.
    producer: Producer,
    /// Names this worker to the fleet.
    id: u64,
    pub pools: Vec<(Arc<RunningPool>, Defaults)>,
    /// Kept when no pool names them any more, in case one does again.
    providers: Mutex<BTreeMap<String, Arc<Provider>>>,
}

impl Tuner {
    /// Tunes the pools by the file. A plan that could not be applied is refused now, not in the emergency.
    pub fn new(backend: Backend, file: Settings, pools: Vec<(Arc<RunningPool>, Defaults)>) -> Result<Self> {
        let producer = Producer::with_settings(backend.clone(), file.clone());
        let tuner =
            Self { backend, file, producer, id: fastrand::u64(..), pools, providers: Mutex::default() };
        tuner.apply(&Live::default())?;
        for (name, _) in tuner.file.plans() {
            let prepared = tuner.prepare(0, &tuner.file.with_plan(name)?);
            prepared.map_err(|error| Error::Invalid(format!("plan {name:?}: {error}")))?;
        }
        Ok(tuner)
    }

    /// Waits for the live settings and the fleet's word, so that no job runs without them.
    pub async fn catch_up(&self) -> Live {
        let live = loop {
            match LiveSettings::new(&self.backend).current().await {
                Ok(live) => break live,
                Err(error) => self.pools[0].0.ledger.complain(&error),
            }
            sleep(RETRY).await;
        };
        self.adopt(&live);
        self.refresh_providers().await;
        live
    }

    pub async fn keep_up(&self, mut own: Live) {
        let (news, live) = (watch::Sender::new(()), LiveSettings::new(&self.backend));
        let (mut of_settings, mut of_providers) = (news.subscribe(), news.subscribe());
        let settings = async {
            while of_settings.changed().await.is_ok() {
                match live.later_than(&own).await {
                    Ok(Some(later)) => {
                        self.adopt(&later);
                        own = later;
                    }
                    Ok(None) => {}
                    Err(error) => self.pools[0].0.ledger.complain(&error),
                }
            }
        };
        let providers = async {
            while of_providers.changed().await.is_ok() {
                self.refresh_providers().await;
            }
        };
        let lanes = join_all(self.pools.iter().map(async |(pool, _)| {
            let mut news = news.subscribe();
            while news.changed().await.is_ok() {
                pool.follow_lanes().await.unwrap_or_else(|error| pool.ledger.complain(&error));
            }
        }));
        tokio::join!(fleet_news(&self.backend, &news), settings, providers, lanes);
    }

    async fn refresh_providers(&self) {
        let providers: Vec<_> = self.providers.lock().values().cloned().collect();
        join_all(providers.iter().map(|provider| provider.refresh())).await;
        self.pools.iter().for_each(|(pool, _)| pool.follow_providers());
    }

    fn adopt(&self, live: &Live) {
        let Live { version, by, what, why, .. } = live;
        let refused = self.apply(live).err().map(|error| (*version, error.to_string()));
        match &refused {
            Some((_, error)) => {
                tracing::error!(version, ?error, "the live settings cannot be applied; the old ones hold")
            }
            None if *version > 0 => {
                tracing::info!(version, ?by, ?what, ?why, "the live settings are applied")
            }
            None => {}
        }
        for (pool, _) in &self.pools {
            *pool.refused_settings.lock() = refused.clone();
            pool.has_news.notify_one();
        }
    }

    /// Applies all of a version, or none of it.
    fn apply(&self, live: &Live) -> Result<()> {
        let (tunings, providers, commits) =
            self.prepare(live.version, &self.file.with_overrides(&live.value)?)?;
        for (provider, settings) in providers.into_values() {
            let users = tunings
                .iter()
                .filter(|tuning| tuning.providers.iter().any(|other| other.name == provider.name));
            provider.tune(settings, users.map(|tuning| tuning.settings.concurrency).sum());
        }
        commits.into_iter().for_each(|commit| commit());
        self.pools.iter().zip(tunings).for_each(|((pool, _), tuning)| pool.tune(tuning));
        Ok(())
    }

    fn prepare(&self, version: u64, settings: &Settings) -> Result<(Vec<Tuning>, Providers, Vec<Commit>)> {
        let (mut tunings, mut providers, mut commits) = (Vec::new(), Providers::new(), Vec::new());
        for (pool, defaults) in &self.pools {
            let queue = settings.queue(pool.ledger.queue(), defaults.queue.clone())?;
            for name in provider_names(pool, &queue) {
                let own =
                    settings.provider(&name, defaults.providers.get(&name).cloned().unwrap_or_default())?;
                let new = || Provider::new(&name, own.clone(), &self.backend, self.id);
                let provider = Arc::clone(self.providers.lock().entry(name.clone()).or_insert_with(new));
                providers.entry(name).or_insert((provider, own));
            }
            let tuning = Tuning::new(pool, version, queue, (&providers, &self.producer))?;
            for attendant in &pool.attendants {
                commits.push(Arc::clone(attendant).prepare(&tuning.settings, tuning.standard())?);
            }
            tunings.push(tuning);
        }
        Ok((tunings, providers, commits))
    }
}
