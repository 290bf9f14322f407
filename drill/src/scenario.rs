//! What goes wrong, step by step.

use crate::{Health, Options, RateLimit, provider::Manner};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use std::{fmt, time::Duration};

const LATENCIES_MS: [u64; 5] = [100, 300, 1000, 3000, 10_000];
/// The load grows by this much at each of at most so many steps, each a fifteenth of the length.
const LOAD_STEPS: (f64, i32) = (1.5, 10);
/// The share of calls that a storm refuses, and then its tail, in which a fleet could learn a false limit.
const STORM: [f64; 2] = [0.8, 0.3];

/// One kind of trouble.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scenario {
    /// Load rises until errors pass 1%.
    Load,
    /// Latency rises from 100 ms to 10 s.
    Latency,
    /// A rising share of server errors.
    Errors,
    /// "Model is loading", inside a 200.
    Loading,
    /// A storm of 429s.
    Storm,
    /// A total outage.
    Outage,
    /// An outage, a shaky return, and the re-check of every guess.
    Recovery,
}

/// A stretch of a scenario.
pub(crate) struct Step {
    pub name: String,
    pub lasts: Duration,
    pub health: Health,
    pub jobs_per_s: f64,
}

impl Scenario {
    /// Each, in order.
    pub const ALL: [Self; 7] =
        [Self::Load, Self::Latency, Self::Errors, Self::Loading, Self::Storm, Self::Outage, Self::Recovery];

    /// What happens in it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Load => "Load rises until errors pass 1%",
            Self::Latency => "Latency rises from 100 ms to 10 s",
            Self::Errors => "Server errors",
            Self::Loading => "“Model is loading”, inside a 200",
            Self::Storm => "A storm of 429s",
            Self::Outage => "Total outage",
            Self::Recovery => "Recovery, with a shaky return",
        }
    }

    pub(crate) fn manner(self, options: &Options) -> Manner {
        let stated_wait = match self {
            Self::Loading => options.length / 9,
            _ => (options.length / 30).min(Duration::from_secs(1)),
        };
        // An overloaded server does not say why it fails.
        Manner {
            stated_wait: Some(stated_wait),
            refusal: StatusCode::SERVICE_UNAVAILABLE,
            ..Manner::default()
        }
    }

    /// `capacity` is the calls a second past which the provider fails under load.
    pub(crate) fn steps(self, options: &Options, capacity: u32) -> Vec<Step> {
        let (length, well) = (options.length, options.healthy());
        let step =
            |name: &str, lasts, health| Step { name: name.into(), lasts, health, jobs_per_s: options.rate };
        let failing = |status, share: f64| Health { failure: Some(status), spared: 1.0 - share, ..well };
        match self {
            Self::Load => {
                let limit =
                    RateLimit { rate: capacity, burst: capacity.div_ceil(4), retry_after: Duration::ZERO };
                let rates = (1..=LOAD_STEPS.1).map(|steps| options.rate * LOAD_STEPS.0.powi(steps));
                let health = Health { limit: Some(limit), ..well };
                rates
                    .map(|rate| Step {
                        jobs_per_s: rate,
                        ..step(&format!("{rate:.0}/s"), length / 15, health)
                    })
                    .collect()
            }
            Self::Latency => Vec::from(LATENCIES_MS.map(Duration::from_millis).map(|latency| {
                step(&format!("{latency:?}"), length / LATENCIES_MS.len() as u32, Health { latency, ..well })
            })),
            Self::Errors => {
                let each = length / options.errors.len() as u32;
                let of = |share: &f64| step(&format!("{:.0}%", 100.0 * share), each, failing(500, *share));
                options.errors.iter().map(of).collect()
            }
            Self::Loading => vec![step("loading", length / 3, failing(200, 1.0))],
            Self::Storm => Vec::from(STORM.map(|share| {
                step(&format!("{:.0}% refused", 100.0 * share), length / 4, failing(429, share))
            })),
            Self::Outage => vec![step("every call fails", length, failing(503, 1.0))],
            Self::Recovery => vec![
                step("every call fails", length / 2, failing(503, 1.0)),
                step(
                    "slow, 20% errors",
                    length / 2,
                    Health { latency: 5 * well.latency, ..failing(500, 0.2) },
                ),
            ],
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
