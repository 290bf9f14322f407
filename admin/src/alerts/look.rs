//! One look at one queue: what `status` and the watchman are both made from.

use super::lag;
use crate::{Admin, MissedTick, ModelStanding, QueueStatus, RolloutStatus, ShadowStatus};
use backstop_backend::Backend;
use backstop_job::{AlertThresholds, QueueSettings, Result, Settings, Shelf, Timestamp};
use backstop_ledger::{Ledger, Live, ModelBook, Presence, Standstill, Trend};
use futures::{future::try_join_all, try_join};
use std::{sync::Arc, time::Duration};

/// A worker is not behind the live settings until they are this old.
const SETTLING: Duration = Duration::from_secs(3);

/// The file's settings under the live ones, merged once for all queues.
#[derive(Default)]
pub struct InForce {
    pub(crate) live: Live,
    merged: Option<Settings>,
    missed: Vec<MissedTick>,
}

/// A queue at one moment.
#[derive(Debug, Clone, Default)]
pub struct Look {
    /// When it was taken.
    pub at: Timestamp,
    /// The queue's counts.
    pub queue: QueueStatus,
    /// Its live pools.
    pub pools: Vec<Presence>,
    /// Its schedules' overdue ticks.
    pub missed: Vec<MissedTick>,
    /// When its alerts fire.
    pub thresholds: AlertThresholds,
    /// The jobs that one worker can finish each second, if that is known.
    pub worker_per_s: Option<f64>,
    /// A version of the live settings that every worker has had time to apply.
    pub settled: u64,
    /// Spares the next look a peek, while no worker runs.
    pub standstill: Option<Standstill>,
}

impl Admin {
    /// What a watchman works on: the servers, and the file's settings.
    pub fn watched(&self) -> (&Backend, &Settings) {
        (&self.backend, &self.settings)
    }

    /// A queue's ledger, for what a watchman asks beyond a [`look`](Self::look).
    pub fn watched_queue(&self, queue: &str) -> Result<Arc<Ledger>> {
        self.ledger(queue)
    }

    /// The settings that hold now.
    pub async fn in_force(&self) -> Result<InForce> {
        let (live, missed) = try_join!(self.live(), self.missed_ticks())?;
        let merged = (live.version > 0).then(|| self.settings.with_overrides(&live.value).ok()).flatten();
        Ok(InForce { live, merged, missed })
    }

    /// Looks at a queue. One who looks often passes on each look's `standstill`.
    pub async fn look(
        &self,
        name: &str,
        in_force: &InForce,
        trend: Trend,
        mut standstill: Option<Standstill>,
    ) -> Result<Look> {
        let ledger = self.restored(name).await?;
        let mut pools = ledger.presences().await?;
        standstill.take_if(|_| !pools.is_empty());
        let shelves = [Shelf::Dead, Shelf::Review, Shelf::Recheck, Shelf::Waiting];
        let backlog = async {
            if pools.is_empty() {
                ledger.standing_backlog(&mut standstill).await
            } else {
                ledger.backlog().await
            }
        };
        let (backlog, models, parked) = try_join!(
            backlog,
            ModelBook::read(&self.backend, name),
            try_join_all(shelves.map(|shelf| ledger.count(shelf))),
        )?;
        let [dead, review, rechecks, waiting] = std::array::from_fn(|shelf| parked[shelf]);
        let (mut waited, mut review_overdue) = (Duration::ZERO, false);
        if review > 0 {
            waited =
                ledger.oldest_in_review().await?.map(|since| ledger.now().since(since)).unwrap_or_default();
            review_overdue = waited > self.settings_of(&ledger, &in_force.live).await?.review.overdue;
        }
        pools.sort_by(|a, b| a.worker.cmp(&b.worker));
        let latest = pools.iter().max_by_key(|pool| pool.settings).cloned().unwrap_or_default();
        // Live settings that were made with another file may make no sense with this one.
        let of = |settings: &Settings| settings.queue(name, QueueSettings::default());
        let merged = in_force.merged.as_ref().and_then(|merged| of(merged).ok());
        let QueueSettings { alerts: thresholds, switches, .. } =
            merged.map_or_else(|| of(&self.settings), Ok)?;
        let mut queue = QueueStatus {
            paused: switches.paused,
            name: name.into(),
            backlog: backlog.jobs,
            oldest_s: backlog.oldest.as_millis() as f64 / 1000.0,
            drain_s: None,
            workers_needed: None,
            in_hand: pools.iter().map(|pool| pool.in_hand).sum(),
            waiting,
            review,
            review_oldest_s: waited.as_secs(),
            review_overdue,
            rechecks,
            models_down: (ModelStanding::all(&models).into_iter())
                .filter_map(|model| Some(format!("{}: {}", model.name, model.down?)))
                .collect(),
            dead,
            workers: pools.len(),
            proposed: pools.iter().flat_map(|pool| pool.proposals.keys().cloned()).collect(),
            rollout: RolloutStatus::new(&latest, &pools),
            shadow: ShadowStatus::new(&latest, &self.backend).await,
            level: latest.level,
            sheds: latest.sheds,
            degraded_by: latest.degraded_by,
        };
        let worker_per_s = lag::forecast(&mut queue, &pools, trend);
        let (at, live) = (ledger.now(), &in_force.live);
        let settled = live.version.saturating_sub((at.since(live.at) < SETTLING).into());
        let missed = in_force.missed.iter().filter(|tick| tick.queue == name).cloned().collect();
        Ok(Look { at, queue, pools, missed, thresholds, worker_per_s, settled, standstill })
    }
}
