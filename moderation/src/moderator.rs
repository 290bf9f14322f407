use crate::{Action, Moderate, Verdict, openai::OpenAi};
use backstop_fallback_models::{Guess, NgramModel, Rules};
use backstop_job::{Error, ProviderKind, ProviderSettings, QueueSettings, Result, Settings};
use backstop_worker::{Fallback, Pool};
use std::{sync::Arc, time::Duration};

/// The transformer that a provider of that kind runs unless it names another.
pub const DEFAULT_MODEL: &str = "unitary/toxic-bert";

/// A timed-out call is billed too, so it is not left to run long.
const HTTP_TIMEOUT: Duration = Duration::from_secs(10);

/// A moderation queue's primary and its four levels.
pub struct Moderator {
    /// The pool, for a `Worker` that has the same settings.
    pub pool: Pool,
    /// Why the primary cannot be reached, if that is known already. The chain answers meanwhile.
    pub outage: Option<Error>,
}

impl Moderator {
    /// Wires up `queue` with the provider that its settings name.
    pub async fn new(settings: &Settings, queue: &str) -> Result<Self> {
        let Some(name) = settings.queue(queue, QueueSettings::default())?.provider else {
            return Err(Error::Invalid(format!(
                "queue {queue:?} has no provider: add a [providers.NAME] section, and provider = \"NAME\" under [queues.{queue}]"
            )));
        };
        Self::with_provider(settings, queue, &name, settings.provider(&name, ProviderSettings::default())?)
            .await
    }

    /// Wires up `queue` with a provider of your choosing.
    pub async fn with_provider(
        settings: &Settings,
        queue: &str,
        name: &str,
        provider: ProviderSettings,
    ) -> Result<Self> {
        let own = settings.queue(queue, QueueSettings::default())?;
        let rules = |outage_only| Rules::new(own.rules.iter().filter(|rule| rule.outage_only == outage_only));
        let (binding, simplified) = (rules(false)?, rules(true)?);
        let tiny_model = own.local_model.as_deref().map(NgramModel::open).transpose()?;

        let scope = format!("{:?}", (provider.kind, &provider.url, &provider.model, &provider.folder));
        let mut fallback = Fallback::new().cache(Fallback::LONGEST_CACHE).cache_scope(scope).human();
        if !simplified.is_empty() {
            fallback = fallback.simplified(move |job: Moderate| ruling(&simplified, &job));
        }
        if let Some(model) = tiny_model {
            fallback = fallback.local_model(move |job: Moderate| match model.guess(&job.text) {
                Guess::Allow => Some(Action::Allow.into()),
                Guess::Block => Some(Action::Block.into()),
                Guess::Abstain => None,
            });
        }

        let Self { mut pool, outage } = primary(Pool::new(queue).provider(name), name, &provider).await?;
        if !binding.is_empty() {
            pool = pool.rules(move |job: Moderate| ruling(&binding, &job));
        }
        Ok(Self { pool: pool.fallback(fallback), outage })
    }
}

async fn primary(pool: Pool, name: &str, provider: &ProviderSettings) -> Result<Moderator> {
    match provider.kind {
        Some(ProviderKind::Openai) => {
            let api = Arc::new(OpenAi::new(name, provider)?);
            let pool = pool.timeout(HTTP_TIMEOUT).handle_batch(move |jobs| Arc::clone(&api).moderate(jobs));
            Ok(Moderator { pool, outage: None })
        }
        #[cfg(feature = "transformer")]
        Some(ProviderKind::Transformer) => crate::transformer::primary(pool, provider).await,
        #[cfg(not(feature = "transformer"))]
        Some(ProviderKind::Transformer) => {
            Err(Error::Invalid(format!("provider {name:?} needs the `transformer` feature")))
        }
        None => Err(Error::Invalid(format!("provider {name:?} needs a kind: \"openai\" or \"transformer\""))),
    }
}

fn ruling(rules: &Rules, job: &Moderate) -> Option<Verdict> {
    rules.broken_by(&job.text).map(|rule| Verdict { rule: Some(rule.into()), ..Action::Block.into() })
}
