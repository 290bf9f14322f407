//! The settings file. Settings in code are defaults, and the file overrides them.

mod provider;
mod queue;

pub use provider::{BreakerSettings, ProviderKind, ProviderSettings, Rate};
pub use queue::{QueueSettings, RetrySettings, RuleSettings};

use crate::{Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};
use toml::{Table, Value};

/// The contents of `backstop.toml`.
#[derive(Clone, Default, Deserialize)]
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
    pub drain: Option<Duration>,
    providers: BTreeMap<String, ProviderSettings>,
    queues: BTreeMap<String, QueueSettings>,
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
            Error::Invalid(format!("line {}: {}", before.matches('\n').count() + 1, error.message()))
        };
        let settings =
            Self { written: text.parse().map_err(invalid)?, ..toml::from_str(text).map_err(invalid)? };
        for (name, queue) in &settings.queues {
            queue.check(name)?;
            if let Some(provider) =
                queue.provider.as_ref().filter(|name| !settings.providers.contains_key(*name))
            {
                return Err(Error::Invalid(format!(
                    "queue {name:?} names provider {provider:?}, but there is no [providers.{provider}]"
                )));
            }
        }
        settings.providers.iter().try_for_each(|(name, provider)| provider.check(name))?;
        Ok(settings)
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

    /// The queues that the file names.
    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str)
    }

    /// The providers that the file names.
    pub fn provider_names(&self) -> impl Iterator<Item = &str> {
        self.providers.keys().map(String::as_str)
    }

    /// A queue's settings: what the file says, over `defaults`.
    pub fn queue(&self, name: &str, defaults: QueueSettings) -> Result<QueueSettings> {
        let mut queue = self.over("queues", name, defaults)?;
        let lists = queue.rules.iter_mut().flat_map(|rule| &mut rule.terms_file);
        lists.chain(&mut queue.local_model).for_each(|path| *path = self.folder.join(&path));
        queue.check(name).map(|()| queue)
    }

    /// A provider's settings: what the file says, over `defaults`.
    pub fn provider(&self, name: &str, defaults: ProviderSettings) -> Result<ProviderSettings> {
        let mut provider = self.over("providers", name, defaults)?;
        provider.folder = provider.folder.map(|path| self.folder.join(path));
        provider.check(name).map(|()| provider)
    }

    fn over<T: Serialize + DeserializeOwned>(&self, section: &str, name: &str, defaults: T) -> Result<T> {
        let Some(written) = self.written.get(section).and_then(|section| section.get(name)) else {
            return Ok(defaults);
        };
        let invalid = |error: &dyn std::error::Error| Error::Invalid(format!("[{section}.{name}]: {error}"));
        let mut merged = Value::try_from(defaults).map_err(|error| invalid(&error))?;
        overlay(&mut merged, written);
        merged.try_into().map_err(|error| invalid(&error))
    }
}

fn overlay(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Table(base), Value::Table(over)) => {
            for (name, value) in over {
                overlay(base.entry(name).or_insert_with(|| value.clone()), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

/// Names go into broker queues and store keys, so they keep to characters that mean nothing there.
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if plain && (1..=100).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::Invalid(format!("{what} {name:?} must be 1 to 100 ASCII letters, digits, '-', '_' or '.'")))
}

fn check_range<T: PartialOrd + std::fmt::Debug>(
    owner: &str,
    setting: &str,
    value: T,
    range: std::ops::RangeInclusive<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(Error::Invalid(format!("{owner}: {setting} is {value:?}; it must be from {low:?} to {high:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Settings::parse(text).err().expect("the file is refused").to_string()
    }

    #[test]
    fn the_file_overrides_only_what_it_names() {
        let file = Settings::parse("[queues.a]\npatience = \"5s\"\nretry.attempts = 4").unwrap();
        let retry = RetrySettings { quick_attempts: 1, ..Default::default() };
        let queue = file.queue("a", QueueSettings { concurrency: 7, retry, ..Default::default() }).unwrap();
        assert_eq!((queue.concurrency, queue.patience), (7, Duration::from_secs(5)));
        assert_eq!((queue.retry.attempts, queue.retry.quick_attempts), (4, 1));
        assert_eq!(queue.max_payload, QueueSettings::default().max_payload);
    }

    #[test]
    fn a_mistake_is_named() {
        assert!(error("[queues.a]\nconcurency = 3").starts_with("line 2: unknown field `concurency`"));
        assert!(error("[queues.a]\nconcurrency = 0").contains("concurrency is 0"));
        assert!(error("[queues.a]\nprovider = \"b\"").contains("no [providers.b]"));
        assert!(error("[queues.\"a b\"]").contains("ASCII letters"));
        assert!(error("[providers.a]\nrate = \"fast\"").contains("200/s"));
    }

    #[test]
    fn an_error_does_not_quote_a_password() {
        assert!(!error("amqp_url = \"amqp://user:hunter2@host").contains("hunter2"));
    }

    #[test]
    fn a_rate_gives_the_gap_between_calls() {
        let gap = |text: &str| text.parse::<Rate>().unwrap().gap();
        assert_eq!(gap("200/s"), Duration::from_millis(5));
        assert_eq!(gap("30 / min"), Duration::from_secs(2));
        assert_eq!(gap("5/10s"), Duration::from_secs(2));
        assert!("0/s".parse::<Rate>().is_err());
    }
}
