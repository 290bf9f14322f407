//! Heartbeats. A claim names its pool and lapses with the pool's heartbeat, so no job needs renewing.

use crate::{
    Effort, Ledger,
    format::{decode, encode},
};
use backstop_guards::{BreakerState, Latencies, Tally};
use backstop_job::{Forced, Level, Result};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

/// The time between a pool's heartbeats.
pub const BEAT: Duration = Duration::from_secs(1);
/// A pool that is silent for this long has vanished.
pub const LEASE: Duration = Duration::from_secs(9);
/// How long it is remembered that a pool left in good order.
const FAREWELL: Duration = Duration::from_secs(600);

/// What a pool says of itself with each heartbeat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Presence {
    /// Names its heartbeat.
    pub pool: u64,
    /// The host and process.
    pub worker: String,
    /// The worker's version.
    pub version: String,
    /// Each kind of job that it runs, with the latest version. One without a version stands for every kind.
    pub handles: Vec<(String, Option<u32>)>,
    /// Jobs that it has taken and not yet acked.
    pub in_hand: u64,
    /// Of those, the jobs beyond the first of each message.
    pub riders: u64,
    /// Whether it has slowed to a trickle because most jobs die.
    pub braking: bool,
    /// Whether it leaves jobs to other workers, because it alone cannot reach the provider.
    pub cut_off: bool,
    /// The version of the live settings that it runs on.
    pub settings: u64,
    /// A later version that it could not apply, and why.
    pub refused: Option<(u64, String)>,
    /// Why it does without a rule list or a model that its settings name.
    pub not_loaded: Vec<String>,
    /// What it asks first.
    pub level: Level,
    /// Whether it sets low-priority jobs aside.
    pub sheds: bool,
    /// The degrade rules in force.
    pub degraded_by: Vec<String>,
    /// The degrade rules that wait for confirmation, and why each fired.
    pub proposals: BTreeMap<String, String>,
    /// The providers that it calls, the queue's own first.
    pub providers: Vec<ProviderReport>,
    /// The rollout's provider and share.
    pub rollout: Option<(String, f64)>,
    /// Whether that provider has been rolled back.
    pub rolled_back: bool,
    /// The shadow's provider, and the name of its report.
    pub shadow: Option<(String, String)>,
    /// What the degrade rules and the rollout are judged by.
    pub vitals: Vitals,
    /// How fast it works.
    pub effort: Effort,
}

/// One provider's guards, as one worker sees them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ProviderReport {
    /// Its name.
    pub name: String,
    /// Its breaker.
    pub breaker: BreakerState,
    /// Whether it fails for this worker alone, or may.
    pub in_doubt: bool,
    /// The state that an operator holds the breaker in.
    pub forced: Option<Forced>,
    /// The calls a second that the fleet keeps to, as set or as learned from 429s.
    pub rate: Option<f64>,
    /// The seconds left of a pause that it asked for.
    pub paused_s: f64,
    /// Each cap on spending.
    pub spend: Vec<Spending>,
}

/// How much of one cap is spent, in money if the provider has a price and otherwise in inputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spending {
    /// `hourly` or `daily`.
    pub period: String,
    /// What this period has cost.
    pub spent: f64,
    /// The most that it may.
    pub cap: f64,
}

/// How a pool is doing. It measures only what its queue's settings ask about.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    /// Its latest calls.
    pub calls: Tally,
    /// How long they took.
    pub latencies: Latencies,
    /// The longest that a job it has just started was queued.
    pub lag: Duration,
    /// The share of its processors in use.
    pub cpu: f64,
    /// The share of its `concurrency` in use.
    pub saturation: f64,
    /// The calls to the queue's own provider, and to the rollout's.
    pub versions: [Tally; 2],
}

pub(crate) enum Fate {
    Alive,
    Left,
    Vanished,
}

fn alive(roster: &[(String, Bytes)]) -> Vec<Presence> {
    roster.iter().filter_map(|(_, presence)| decode(presence).ok()).collect()
}

impl Ledger {
    /// Keeps a pool's claims alive, however long the store is away. Gives every pool that is alive.
    pub async fn beat(&self, presence: &Presence) -> Vec<Presence> {
        let (pool, presence) = (presence.pool.to_string(), encode(presence));
        let roster = self.insist(|| self.store.roster(&self.queue, Some((&pool, &presence, LEASE)))).await;
        self.insist(|| self.register()).await;
        alive(&roster)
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
        Ok(alive(&self.rosters.call(()).await?))
    }

    pub(crate) async fn fate_of(&self, pool: u64) -> Result<Fate> {
        Ok(match self.rosters.call(()).await?.iter().find(|(member, _)| member.parse() == Ok(pool)) {
            Some((_, presence)) if presence.is_empty() => Fate::Left,
            Some(_) => Fate::Alive,
            None => Fate::Vanished,
        })
    }
}
