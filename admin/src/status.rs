use crate::{Admin, Alert, alerts::alerts};
use backstop_job::{Result, Shelf};
use serde::Serialize;

/// A deployment at one moment.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Status {
    /// Each queue.
    pub queues: Vec<QueueStatus>,
    /// Each live worker, once for each queue that it runs.
    pub workers: Vec<PoolStatus>,
    /// What needs attention now.
    pub alerts: Vec<Alert>,
}

/// One queue's counts, in jobs.
#[derive(Debug, Clone, Default, Serialize)]
pub struct QueueStatus {
    /// Its name.
    pub name: String,
    /// Queued, and not yet taken by a worker.
    pub backlog: u64,
    /// How long the oldest of those has been queued, in seconds.
    pub oldest_s: f64,
    /// Taken by workers, as of their last heartbeats.
    pub in_hand: u64,
    /// Parked until their next attempt.
    pub waiting: u64,
    /// In review.
    pub review: u64,
    /// In the dead letters.
    pub dead: u64,
    /// Live workers that run it.
    pub workers: usize,
}

/// One worker's pool.
#[derive(Debug, Clone, Default, Serialize)]
pub struct PoolStatus {
    /// The host and process.
    pub name: String,
    /// The worker's version.
    pub version: String,
    /// The pool's queue.
    pub queue: String,
    /// Jobs that it has taken.
    pub in_hand: u64,
    /// The provider that it calls.
    pub provider: String,
    /// That provider's breaker here: `closed`, `open` or `half_open`.
    pub breaker: String,
    /// Whether it has slowed to a trickle because most jobs die.
    pub braking: bool,
}

impl QueueStatus {
    /// Whether any job is yet to be run: queued, in a worker's hand or waiting.
    pub fn has_work(&self) -> bool {
        self.backlog + self.in_hand + self.waiting > 0
    }
}

impl Admin {
    /// Queues, workers, breakers and alerts.
    pub async fn status(&self) -> Result<Status> {
        self.status_of(&self.queues().await?).await
    }

    /// The same, for these queues only.
    pub async fn status_of(&self, queues: &[String]) -> Result<Status> {
        let mut status = Status::default();
        for name in queues {
            let ledger = self.restored(name).await?;
            let (backlog, presences) = (ledger.backlog().await?, ledger.presences().await?);
            let pools = presences.into_iter().map(|pool| PoolStatus {
                name: pool.worker,
                version: pool.version,
                queue: name.clone(),
                in_hand: pool.in_hand,
                provider: pool.provider,
                breaker: pool.breaker,
                braking: pool.braking,
            });
            let pools: Vec<_> = pools.collect();
            let queue = QueueStatus {
                name: name.clone(),
                backlog: backlog.jobs,
                oldest_s: backlog.oldest.as_millis() as f64 / 1000.0,
                in_hand: pools.iter().map(|pool| pool.in_hand).sum(),
                waiting: ledger.count(Shelf::Waiting).await?,
                review: ledger.count(Shelf::Review).await?,
                dead: ledger.count(Shelf::Dead).await?,
                workers: pools.len(),
            };
            status.alerts.extend(alerts(&queue, &pools));
            status.workers.extend(pools);
            status.queues.push(queue);
        }
        Ok(status)
    }
}
