//! Heartbeats. A claim names its pool and lapses with the pool's heartbeat, so no job needs renewing.

use crate::{
    Ledger,
    format::{decode, encode},
};
use backstop_backend::Backend;
use backstop_job::Result;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::time::Instant;

/// The time between a pool's heartbeats.
pub const BEAT: Duration = Duration::from_secs(1);
/// A pool that is silent for this long has vanished.
const LEASE: Duration = Duration::from_secs(9);
/// How long it is remembered that a pool left in good order.
const FAREWELL: Duration = Duration::from_secs(600);

/// No queue can have this name.
const QUEUES: &str = ":queues";
const REGISTRATION: Duration = Duration::from_secs(365 * 24 * 3600);
/// Renewed this often, so that a queue is listed again soon after a wipe.
const REGISTRATION_RENEWAL: Duration = Duration::from_secs(5);

/// What a pool says of itself with each heartbeat.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    /// The host and process.
    pub worker: String,
    /// The worker's version.
    pub version: String,
    /// Jobs that it has taken and not yet acked.
    pub in_hand: u64,
    /// Of those, the jobs beyond the first of each message.
    pub riders: u64,
    /// Its provider's name.
    pub provider: String,
    /// Its breaker: `closed`, `open` or `half_open`.
    pub breaker: String,
    /// Whether it has slowed to a trickle because most jobs die.
    pub braking: bool,
}

pub(crate) enum Fate {
    Alive,
    Left,
    Vanished,
}

/// The queues that producers and workers have used.
pub async fn known_queues(backend: &Backend) -> Result<Vec<String>> {
    Ok(backend.store.roster(QUEUES, None).await?.into_iter().map(|(queue, _)| queue).collect())
}

impl Ledger {
    /// Keeps `pool`'s claims alive, however long the store is away.
    pub async fn beat(&self, pool: u64, presence: &Presence) {
        let (pool, presence) = (pool.to_string(), encode(presence));
        self.insist(|| self.store.roster(&self.queue, Some((&pool, &presence, LEASE)))).await;
        self.insist(|| self.register()).await;
    }

    /// Ends `pool`'s claims at once, and without blame to their jobs.
    pub async fn leave(&self, pool: u64) -> Result<()> {
        self.store.roster(&self.queue, Some((&pool.to_string(), b"", FAREWELL))).await.map(drop)
    }

    /// A value that changes whenever the store may have lost some writes and kept others.
    pub async fn epoch(&self) -> String {
        self.insist(|| self.store.epoch()).await
    }

    /// The pools that are alive.
    pub async fn presences(&self) -> Result<Vec<Presence>> {
        Ok(self.rosters.call(()).await?.iter().filter_map(|(_, presence)| decode(presence).ok()).collect())
    }

    pub(crate) async fn fate_of(&self, pool: u64) -> Result<Fate> {
        Ok(match self.rosters.call(()).await?.iter().find(|(member, _)| member.parse() == Ok(pool)) {
            Some((_, presence)) if presence.is_empty() => Fate::Left,
            Some(_) => Fate::Alive,
            None => Fate::Vanished,
        })
    }

    pub(crate) async fn register(&self) -> Result<()> {
        {
            let registered = &mut self.contact.lock().registered;
            if registered.is_some_and(|at| at.elapsed() < REGISTRATION_RENEWAL) {
                return Ok(());
            }
            *registered = Some(Instant::now());
        }
        self.store.roster(QUEUES, Some((&self.queue, b"", REGISTRATION))).await.map(drop)
    }

    pub(crate) async fn unregister(&self) -> Result<()> {
        self.store.roster(QUEUES, Some((&self.queue, b"", Duration::ZERO))).await.map(drop)
    }
}
