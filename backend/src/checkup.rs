//! What a checkup asks of the servers directly, on connections of its own. These are facts; it is for the
//! caller to judge them.

use crate::{DEFAULT_NAMESPACE, choose_cryptography, rabbit, redis::RedisStore};
use backstop_job::{Error, Result, Settings};
use futures::future::join_all;
use std::{collections::BTreeMap, time::Duration};

/// The longest that a server may take over one step.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// What RabbitMQ says and does.
#[derive(Debug, Clone)]
pub struct RabbitFacts {
    /// Its host and port.
    pub address: String,
    /// The version that it greets a client with.
    pub version: Option<String>,
    /// Whether it has blocked publishers, as it does during a memory or disk alarm.
    pub is_blocked: bool,
    /// How long a message took to be confirmed, or why it was not.
    pub publish: Result<Duration>,
}

/// What Redis says and does.
#[derive(Debug, Clone, Default)]
pub struct RedisFacts {
    /// Its host and port.
    pub address: String,
    /// What `HELLO`, `CONFIG GET` and `INFO` give, as far as it allows them, with `_` for `-` in the names.
    pub fields: BTreeMap<String, String>,
    /// Whether it is one of the masters of a cluster that the URL names as such.
    pub is_shard: bool,
    /// The ACL rules that its user needs and lacks.
    pub missing_rules: Vec<String>,
    /// Why a script could not write a key, if it could not.
    pub refusal: Option<String>,
    /// The seconds by which its clock is surely ahead of this host's, or behind it if negative.
    pub clock_ahead: Option<f64>,
    /// Each queue's records, from a sample of the keys.
    pub records: BTreeMap<String, Records>,
}

/// One queue's records in Redis.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Records {
    /// About how many there are.
    pub count: f64,
    /// The memory that one takes on average.
    pub bytes_each: f64,
}

/// Connects to each RabbitMQ node in the URL, and publishes one empty message to a queue that ends with the connection.
pub async fn ask_rabbit(url: &str, settings: &Settings) -> Vec<Result<RabbitFacts>> {
    choose_cryptography();
    match rabbit::url::parse(url) {
        Ok(nodes) => {
            join_all(nodes.into_iter().map(|node| rabbit::checkup::facts(node, namespace(settings)))).await
        }
        Err(error) => vec![Err(error)],
    }
}

/// Connects to Redis, or to each master of a cluster. Reads its state and a sample of its records, and writes one key
/// that lasts a second.
pub async fn ask_redis(url: &str, settings: &Settings) -> Vec<Result<RedisFacts>> {
    choose_cryptography();
    let facts = async { RedisStore::new(url, namespace(settings))?.facts().await };
    facts.await.unwrap_or_else(|error| vec![Err(error)])
}

/// Gives up on a request after [`PATIENCE`], with the error that `silent` makes of the words for it.
pub(crate) async fn patiently<T>(
    request: impl Future<Output = Result<T>>,
    silent: impl FnOnce(String) -> Error,
) -> Result<T> {
    let reply = tokio::time::timeout(PATIENCE, request).await;
    reply.unwrap_or_else(|_| Err(silent(format!("no answer in {PATIENCE:?}"))))
}

fn namespace(settings: &Settings) -> &str {
    settings.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE)
}

impl RedisFacts {
    /// One of its [`fields`](Self::fields).
    pub fn get<T: std::str::FromStr>(&self, field: &str) -> Option<T> {
        self.fields.get(field)?.parse().ok()
    }
}
