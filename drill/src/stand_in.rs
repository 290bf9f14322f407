//! The settings that a drill runs on. They are written anew, with one queue and one provider, so that no
//! address, key, webhook, alert, plan or schedule of the user's is in them.

use backstop_job::{
    Error, ProviderKind, ProviderSettings, QueueSettings, Result, Settings, Switches, did_you_mean,
};
use backstop_moderation::is_moderation_queue;
use backstop_worker::http;
use std::collections::BTreeMap;

/// Texts go whole, since a piece of one has no label.
const MAX_CHARS: usize = 8 << 20;

/// A queue of the user's, and the guards of its provider.
#[derive(Clone)]
pub(crate) struct StandIn {
    pub queue_name: String,
    pub provider_name: String,
    pub queue: QueueSettings,
    pub provider: ProviderSettings,
    /// The queue's settings that are not rehearsed.
    pub left_out: Vec<&'static str>,
}

impl StandIn {
    pub fn of(settings: &Settings, name: &str) -> Result<Self> {
        if !is_moderation_queue(settings, name) {
            let guess = did_you_mean(name, settings.queue_names().filter(|known| *known != name));
            let problem = "a drill needs a moderation queue of the settings file";
            return Err(Error::Invalid(format!("{problem}, and {name:?} is not one{guess}")));
        }
        let mut queue =
            settings.queue(name, QueueSettings { timeout: http::TIMEOUT, ..Default::default() })?;
        let provider_name = queue.provider.get_or_insert("main".into()).clone();
        let left_out = [
            ("failover", !std::mem::take(&mut queue.failover).is_empty()),
            ("rollout", std::mem::take(&mut queue.rollout).provider.is_some()),
            ("shadow", std::mem::take(&mut queue.shadow).provider.is_some()),
            ("webhook", queue.webhook.take().is_some()),
            ("results", queue.results.take().is_some()),
            ("images", queue.images.take().is_some()),
        ];
        Ok(Self {
            provider: guards_of(settings.provider(&provider_name, ProviderSettings::default())?),
            queue_name: name.into(),
            provider_name,
            queue,
            left_out: left_out.into_iter().filter(|(_, was_set)| *was_set).map(|(name, _)| name).collect(),
        })
    }

    /// With no limit or switch, so that hours of verdicts take seconds. It teaches the same model and fills the same cache.
    pub fn unhindered(&self) -> Self {
        let QueueSettings { provider, max_payload, cache_size, policy, rules, local_model, .. } =
            self.queue.clone();
        let own = QueueSettings { provider, max_payload, cache_size, policy, rules, ..Default::default() };
        let switches = Switches { cache: self.queue.switches.cache, ..Default::default() };
        let ProviderSettings { kind, max_chars, .. } = self.provider;
        Self {
            queue: QueueSettings { local_model, switches, pack: 25, ..own },
            provider: ProviderSettings { kind, max_chars, ..Default::default() },
            ..self.clone()
        }
    }

    /// With the simulated provider at `url`.
    pub fn settings(&self, url: &str) -> Result<Settings> {
        #[derive(serde::Serialize)]
        struct File<'a> {
            drain: &'a str,
            providers: BTreeMap<&'a str, ProviderSettings>,
            queues: BTreeMap<&'a str, &'a QueueSettings>,
        }
        let provider = ProviderSettings { url: Some(url.into()), ..self.provider.clone() };
        let file = File {
            drain: "1s",
            providers: [(&*self.provider_name, provider)].into(),
            queues: [(&*self.queue_name, &self.queue)].into(),
        };
        Settings::parse(&toml::to_string(&file).map_err(|error| Error::Invalid(error.to_string()))?)
    }

    /// A category that the policy has a threshold for, so that the simulated scores meet it.
    pub fn category(&self) -> Option<&String> {
        self.queue.policy.block.keys().chain(self.queue.policy.review.keys()).find(|name| *name != "*")
    }
}

/// Only what is named here is kept.
fn guards_of(own: ProviderSettings) -> ProviderSettings {
    let batches = match own.kind {
        Some(ProviderKind::Azure | ProviderKind::LlamaGuard) => false,
        Some(ProviderKind::Mapped) => own.mapping.is_some_and(|mapping| mapping.is_batch()),
        Some(ProviderKind::Http) => own.batch.is_some(),
        _ => true,
    };
    ProviderSettings {
        kind: Some(ProviderKind::Openai),
        max_chars: Some(MAX_CHARS),
        batch: if batches { own.batch } else { Some(1) },
        timeout: own.timeout,
        rate: own.rate,
        burst: own.burst,
        concurrency: own.concurrency,
        worker: own.worker,
        adaptive: own.adaptive,
        spend: own.spend,
        breaker: own.breaker,
        ..Default::default()
    }
}

#[test]
fn the_guards_are_kept_and_every_way_out_is_not() {
    let file = r#"
        amqp_url = "amqp://theirs.invalid"
        namespace = "theirs"
        webhooks.theirs = { url = "https://theirs.invalid", secret_env = "THEIRS" }
        plans.theirs.queues.moderation.provider = "theirs"
        providers.theirs = { kind = "openai" }
        [providers.main]
        kind = "azure"
        url = "https://theirs.invalid"
        api_key_env = "THEIRS"
        headers.theirs = "1"
        rate = "7/min"
        breaker.cool_down = "9s"
        [queues.moderation]
        provider = "main"
        concurrency = 3
        failover = ["theirs"]
        rollout = { provider = "theirs", share = 0.5 }
        shadow.provider = "theirs"
        webhook = "theirs"
        results = "theirs"
        images.hosts = ["theirs.invalid"]
        rules.spam.terms_file = "spam.txt"
    "#;
    let stand_in = StandIn::of(&Settings::parse(file).unwrap().in_folder("conf"), "moderation").unwrap();
    let settings = stand_in.settings("http://127.0.0.1:1").unwrap();
    let queue = settings.queue("moderation", Default::default()).unwrap();
    let provider = settings.provider("main", Default::default()).unwrap();
    let all = format!("{queue:?} {provider:?} {:?} {:?}", settings.amqp_url, settings.namespace);
    assert!(!all.to_lowercase().contains("theirs"), "{all}");
    assert_eq!(
        (settings.provider_names().count(), settings.plans().count(), settings.webhooks.len()),
        (1, 0, 0)
    );
    assert_eq!((queue.concurrency, queue.timeout, provider.batch), (3, http::TIMEOUT, Some(1)));
    assert_eq!((provider.rate, provider.breaker.cool_down.as_secs()), ("7/min".parse().ok(), 9));
    assert_eq!(queue.rules["spam"].terms_file, Some("conf/spam.txt".into()));
    assert_eq!(stand_in.left_out.len(), 6);
}
