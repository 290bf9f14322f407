//! The settings. Those in code are defaults, the file overrides them, and live changes override the file.

pub(crate) mod alerts;
mod breaker;
mod degrade;
mod images;
mod limit;
mod live;
mod local_model;
mod mapping;
mod mistakes;
mod policy;
mod provider;
mod queue;
mod review;
mod routing;
mod rules;
mod schedule;
mod switches;
mod tables;
mod webhook;

pub use breaker::{BreakerSettings, Forced, Window};
pub use degrade::DegradeRule;
pub use images::ImageSettings;
pub use limit::*;
pub use live::{Assignments, Edit, Overrides};
pub use local_model::LocalModelSettings;
pub use mapping::Mapping;
pub use mistakes::{check_name, did_you_mean};
pub use policy::Policy;
pub use provider::{ProviderKind, ProviderSettings};
pub use queue::{QueueSettings, RetrySettings};
pub use review::ReviewSettings;
pub use routing::{Rollout, Shadow};
pub use rules::RuleSettings;
pub use schedule::{Missed, ScheduleSettings};
pub use switches::{Level, Switches};
pub use webhook::WebhookSettings;

use crate::{Error, Result};
use mistakes::explained;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};
use tables::overlay;
use toml::{Table, Value};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// The contents of `backstop.toml`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// RabbitMQ's URL.
    pub amqp_url: Option<String>,
    /// Redis's URL.
    pub redis_url: Option<String>,
    /// Deployments with different namespaces share servers without meeting.
    pub namespace: Option<String>,
    /// How long running jobs get to finish after SIGTERM.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "Option<String>")]
    pub drain: Option<Duration>,
    /// Where alerts go.
    pub alerts: alerts::AlertSettings,
    /// The URLs that outcomes may be posted to, by name.
    pub webhooks: BTreeMap<String, WebhookSettings>,
    /// The jobs that workers enqueue by cron, by name.
    pub schedules: BTreeMap<String, ScheduleSettings>,
    /// The providers, by name.
    providers: BTreeMap<String, ProviderSettings>,
    /// The queues, by name.
    queues: BTreeMap<String, QueueSettings>,
    /// Sets of live settings that one command applies and another undoes, by name.
    #[schemars(with = "BTreeMap<String, live::Plan>")]
    plans: BTreeMap<String, Table>,
    /// The file as written, which tells a setting left out from one set to its default.
    #[serde(skip)]
    written: Table,
    #[serde(skip)]
    folder: PathBuf,
}

impl Settings {
    /// Reads and checks the text of a settings file.
    pub fn parse(text: &str) -> Result<Self> {
        // The parser's own message quotes the line, which may hold a password.
        let invalid = |error: toml::de::Error| {
            let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
            Error::Invalid(format!(
                "line {}: {}",
                before.matches('\n').count() + 1,
                explained(error.message())
            ))
        };
        let settings =
            Self { written: text.parse().map_err(invalid)?, ..toml::from_str(text).map_err(invalid)? };
        settings.check(&Vec::from_iter(settings.provider_names()))?;
        settings.alerts.check()?;
        settings.schedules.iter().try_for_each(|(name, schedule)| schedule.check(name))?;
        settings.webhooks.keys().try_for_each(|name| WebhookSettings::check_name(name))?;
        for webhook in settings.queues.values().flat_map(|queue| &queue.webhook) {
            settings.webhook(webhook)?;
        }
        for (name, plan) in settings.plans() {
            check_name("plan", name)?;
            for (section, known) in [
                ("providers", Vec::from_iter(settings.provider_names())),
                ("queues", Vec::from_iter(settings.queue_names())),
            ] {
                if let Some(unknown) = plan.names_in(section).find(|name| !known.contains(name)) {
                    let guess = did_you_mean(unknown, known);
                    return Err(Error::Invalid(format!(
                        "plan {name:?}: there is no [{section}.{unknown}]{guess}"
                    )));
                }
            }
            (settings.with_plan(name))
                .and_then(|applied| applied.check(&Vec::from_iter(applied.provider_names())))
                .map_err(|error| Error::Invalid(format!("plan {name:?}: {error}")))?;
        }
        Ok(settings)
    }

    /// The JSON Schema of a settings file.
    pub fn schema() -> serde_json::Value {
        SchemaSettings::draft07().into_generator().into_root_schema_for::<Self>().into()
    }

    /// Lets `BACKSTOP_AMQP_URL`, `BACKSTOP_REDIS_URL` and `BACKSTOP_NAMESPACE` override the file.
    pub fn with_env(mut self) -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        self.amqp_url = variable("BACKSTOP_AMQP_URL").or(self.amqp_url);
        self.redis_url = variable("BACKSTOP_REDIS_URL").or(self.redis_url);
        self.namespace = variable("BACKSTOP_NAMESPACE").or(self.namespace);
        self
    }

    /// Says where the file is, so that the paths in it are found from there.
    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..self }
    }

    /// These settings under live changes. Values are checked when they are asked for, since those of
    /// another program's queue may make sense only with that program's file.
    pub fn with_overrides(&self, overrides: &Overrides) -> Result<Self> {
        let layers: Vec<_> = overrides.layers().collect();
        layers.iter().try_for_each(|layer| live::check_is_live(layer))?;
        self.with_layers(layers)
    }

    /// These settings under one of their plans.
    pub fn with_plan(&self, name: &str) -> Result<Self> {
        self.with_overrides(&Overrides::default().edited(&Edit::ApplyPlan(name.into()), self)?)
    }

    /// These settings with no plan and no provider but this one, which answers `queue`.
    pub fn with_only_provider(&self, queue: &str, name: &str, provider: &ProviderSettings) -> Result<Self> {
        let mut settings = Self { plans: BTreeMap::new(), ..self.clone() };
        settings.written.remove("providers");
        for setting in ["failover", "rollout", "shadow"] {
            tables::remove(&mut settings.written, &["queues", queue, setting], 0);
        }
        let provider = Value::try_from(provider).map_err(|error| Error::Invalid(error.to_string()))?;
        let layers = [
            Assignments::one(&["providers", name], provider),
            Assignments::one(&["queues", queue, "provider"], name),
        ];
        settings.with_layers(layers.iter().map(|layer| &layer.0))
    }

    fn with_layers<'a>(&self, layers: impl IntoIterator<Item = &'a Table>) -> Result<Self> {
        let mut written = self.written.clone();
        for layer in layers {
            overlay(&mut written, layer);
            live::apply_nones(&mut written, layer);
        }
        let Self { providers, queues, .. } = read(written.clone())?;
        Ok(Self { providers, queues, written, ..self.clone() })
    }

    /// Checks every value, and that queues name no provider but those that are `known`.
    pub fn check(&self, known: &[&str]) -> Result<()> {
        self.providers
            .keys()
            .try_for_each(|name| self.provider(name, ProviderSettings::default()).map(drop))?;
        for (name, queue) in &self.queues {
            queue.check(name)?;
            if let Some(provider) = queue.provider_names().find(|provider| !known.contains(provider)) {
                return Err(Error::Invalid(format!(
                    "queue {name:?} names provider {provider:?}, but there is no [providers.{provider}]{}",
                    did_you_mean(provider, known.iter().copied())
                )));
            }
        }
        Ok(())
    }

    /// The webhook of this name.
    pub fn webhook(&self, name: &str) -> Result<&WebhookSettings> {
        let guess = || did_you_mean(name, self.webhooks.keys().map(String::as_str));
        self.webhooks
            .get(name)
            .ok_or_else(|| Error::Invalid(format!("there is no [webhooks.{name}]{}", guess())))
    }

    /// The kinds of the providers that the file gives a queue.
    pub fn provider_kinds(&self, queue: &str) -> impl Iterator<Item = ProviderKind> {
        let providers = self.queues.get(queue).into_iter().flat_map(QueueSettings::provider_names);
        providers.filter_map(|name| {
            let own = self.providers.get(name)?;
            own.kind.or_else(|| self.providers.get(own.version_of.as_ref()?)?.kind)
        })
    }

    /// Whether the file gives a queue any setting that only moderation has.
    pub fn has_moderation_settings(&self, queue: &str) -> bool {
        self.queues.get(queue).is_some_and(|own| {
            !own.rules.is_empty()
                || own.local_model != Default::default()
                || own.images.is_some()
                || !own.policy.is_empty()
        })
    }

    /// The queues that the file names.
    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str)
    }

    /// The providers that the file names.
    pub fn provider_names(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().map(String::as_str)
    }

    /// The plans that the file names, with what each sets.
    pub fn plans(&self) -> impl Iterator<Item = (&str, Assignments)> {
        self.plans.iter().map(|(name, plan)| (name.as_str(), Assignments(plan.clone())))
    }

    /// A queue's settings: what the file says, over `defaults`.
    pub fn queue(&self, name: &str, mut defaults: QueueSettings) -> Result<QueueSettings> {
        if let Some(own) = self.queues.get(name).filter(|own| own.images.is_some()) {
            defaults.max_payload = queue::LARGEST_PAYLOAD;
            // Images are not batched, so whole batches of them in hand would only fill memory.
            defaults.prefetch.get_or_insert((2 * own.concurrency).max(64));
        }
        let mut queue = self.over("queues", name, defaults)?;
        queue.paths().for_each(|path| *path = self.folder.join(&path));
        queue.check(name).map(|()| queue)
    }

    /// A provider's settings: what the file says of it, over what it says of the provider that it is a
    /// version of, over `defaults`.
    pub fn provider(&self, name: &str, mut defaults: ProviderSettings) -> Result<ProviderSettings> {
        if let Some((own, base)) =
            self.providers.get(name).and_then(|own| Some((own, own.version_of.as_ref()?)))
        {
            own.check_as_version(name, base, &self.providers)?;
            defaults = self.over("providers", base, defaults)?;
            defaults.breaker.force = None;
        }
        let mut provider = self.over("providers", name, defaults)?;
        provider.folder = provider.folder.map(|path| self.folder.join(path));
        provider.check(name).map(|()| provider)
    }

    fn over<T: Serialize + DeserializeOwned>(&self, section: &str, name: &str, defaults: T) -> Result<T> {
        let Some(Value::Table(written)) = self.written.get(section).and_then(|section| section.get(name))
        else {
            return Ok(defaults);
        };
        let mut merged = Table::try_from(defaults)
            .map_err(|error| Error::Invalid(format!("[{section}.{name}]: {error}")))?;
        overlay(&mut merged, written);
        read(merged)
    }
}

fn read<T: DeserializeOwned>(table: Table) -> Result<T> {
    serde_path_to_error::deserialize(table)
        .map_err(|error| Error::Invalid(format!("{}: {}", error.path(), explained(error.inner().message()))))
}

#[cfg(test)]
mod tests;
