//! The rosters of the queues and the results queues that are in use.

use crate::Ledger;
use backstop_backend::Backend;
use backstop_job::Result;
use std::time::Duration;
use tokio::time::Instant;

// No queue can have these names.
pub(crate) const QUEUES: &str = ":queues";
pub(crate) const RESULTS: &str = ":results";
const LISTED_FOR: Duration = Duration::from_secs(365 * 24 * 3600);
/// Renewed this often, so that a queue is listed again soon after a wipe.
const RENEWAL: Duration = Duration::from_secs(5);

/// The queues that producers and workers have used.
pub async fn known_queues(backend: &Backend) -> Result<Vec<String>> {
    names_on(backend, QUEUES).await
}

/// The results queues that events have been sent to.
pub async fn known_results_queues(backend: &Backend) -> Result<Vec<String>> {
    names_on(backend, RESULTS).await
}

async fn names_on(backend: &Backend, roster: &str) -> Result<Vec<String>> {
    Ok(backend.store.roster(roster, None).await?.into_iter().map(|(name, _)| name).collect())
}

impl Ledger {
    /// Lists the queue among those in use.
    pub async fn register(&self) -> Result<()> {
        self.list_on(QUEUES, &self.queue).await
    }

    pub(crate) async fn unregister(&self) -> Result<()> {
        self.store.roster(QUEUES, Some((&self.queue, b"", Duration::ZERO))).await.map(drop)
    }

    pub(crate) async fn list_on(&self, roster: &'static str, name: &str) -> Result<()> {
        {
            let mut contact = self.contact.lock();
            let listed = contact.listed.entry(roster).or_default();
            if listed.get(name).is_some_and(|at| at.elapsed() < RENEWAL) {
                return Ok(());
            }
            listed.retain(|_, at| at.elapsed() < RENEWAL);
            listed.insert(name.into(), Instant::now());
        }
        self.store.roster(roster, Some((name, b"", LISTED_FOR))).await.map(drop)
    }
}
