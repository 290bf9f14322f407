//! What a pool does for its review queue: it publishes the shape of a decision, and logs each one.

use crate::running::RunningPool;
use backstop_job::Result;
use backstop_ledger::Decision;
use futures::TryStreamExt;
use std::{pin::pin, time::Duration};
use tokio::time::sleep;

const GAP: Duration = Duration::from_secs(2);

impl RunningPool {
    pub async fn publish_kinds(&self) {
        // It is published again and again, in case the store has lost it.
        _ = self.ledger.publish_kinds(&self.kinds).await;
    }

    pub async fn keep_review(&self) {
        let mut logged_until = 1000 * self.ledger.now().0;
        loop {
            sleep(GAP).await;
            self.publish_kinds().await;
            let undo = self.tuning.load().settings.review.undo;
            if let Err(error) =
                self.ledger.drop_decided(undo).await.and(self.log_decisions(&mut logged_until).await)
            {
                self.ledger.complain(&error);
            }
        }
    }

    /// The log keeps the record when the store does not. A reviewer's own words stay out of it.
    async fn log_decisions(&self, logged_until: &mut u64) -> Result<()> {
        let (queue, mut decisions) = (self.ledger.queue(), pin!(self.ledger.decisions(*logged_until)));
        while let Some(piled) = decisions.try_next().await? {
            *logged_until = piled.place;
            let Decision { at, by, act, job, key, tenant, result, .. } = piled.value;
            if self.is_steward() {
                tracing::info!(%queue, %job, ?key, tenant = ?tenant.unwrap_or_default(), ?by, %at, result = %result.unwrap_or_default(), "a reviewer has {act} a job");
            }
        }
        Ok(())
    }
}
