//! Where jobs and their records live: a [`Broker`] and a [`Store`].
//!
//! RabbitMQ with Redis is one backend and memory is the other. Their operations are few and know no
//! policy, so each decision is written once, in the ledger. Start with the two traits.

mod broker;
pub mod checkup;
mod choices;
mod memory;
mod rabbit;
mod redis;
mod store;
mod unavailable;

pub use broker::{Broker, Delivery, Depth, Receipt, Settle, Subscription};
pub use store::{
    Allowance, Change, Content, Entry, EntryWrite, Expect, Pile, Piled, Position, Row, RowWrite, Set, Spent,
    Stamp, Store, Tally, Written, key_digest,
};

use backstop_job::{Error, Result, Settings, check_name};
use std::sync::Arc;

const DEFAULT_NAMESPACE: &str = "backstop";

/// A broker and a store. Clones share their connections.
#[derive(Clone)]
pub struct Backend {
    /// Holds the true copy of every unfinished job.
    pub broker: Arc<dyn Broker>,
    /// Holds keys, results, indexes and the cache.
    pub store: Arc<dyn Store>,
}

impl Backend {
    /// A backend that lives and ends with this process.
    pub fn memory() -> Self {
        Self {
            broker: Arc::new(memory::MemoryBroker::default()),
            store: Arc::new(memory::MemoryStore::new()),
        }
    }

    /// RabbitMQ and Redis. Connections open on first use, and again whenever they are lost.
    ///
    /// `amqp_url` may list a cluster's nodes, as whole URLs with commas between them. `redis_url` may be
    /// `redis+sentinel://HOST:PORT,HOST:PORT/MASTER_NAME` or `redis+cluster://HOST:PORT,HOST:PORT`.
    pub fn servers(amqp_url: &str, redis_url: &str, namespace: &str) -> Result<Self> {
        check_name("namespace", namespace)?;
        choose_cryptography();
        Ok(Self {
            broker: Arc::new(rabbit::RabbitBroker::new(amqp_url, namespace)?),
            store: Arc::new(redis::RedisStore::new(redis_url, namespace)?),
        })
    }

    /// The servers that `settings` name.
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let missing = match (&settings.amqp_url, &settings.redis_url) {
            (Some(amqp_url), Some(redis_url)) => {
                let namespace = settings.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
                return Self::servers(amqp_url, redis_url, namespace);
            }
            (None, None) => "RabbitMQ and Redis: set BACKSTOP_AMQP_URL and BACKSTOP_REDIS_URL",
            (None, Some(_)) => "RabbitMQ as well as Redis: set BACKSTOP_AMQP_URL",
            (Some(_), None) => "Redis as well as RabbitMQ: set BACKSTOP_REDIS_URL",
        };
        Err(Error::Invalid(format!("this needs {missing}")))
    }
}

/// rustls panics rather than choose when a program links two providers. An earlier choice stands.
fn choose_cryptography() {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}
