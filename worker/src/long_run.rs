//! What goes on beside a run that takes a while: it stops at a cancel, tells its progress, and lets go of its delivery.

use crate::{intake::Hold, running::RunningPool};
use backstop_job::Envelope;
use backstop_ledger::{Claim, Runner};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const TICK: Duration = Duration::from_millis(500);
/// Time for a live runner to renew a claim that the store has lost, or has been away from.
const GRACE: Duration = Duration::from_secs(4);

impl RunningPool {
    /// Ends only if the run must stop, because the job is cancelled or another pool has it.
    pub async fn mind(&self, job: &Envelope, claim: &Claim, delivery: &mut Hold) {
        let (began, mut progress) = (Instant::now(), None);
        loop {
            sleep(TICK).await;
            if self.ledger.is_cancelled(job.job.id) {
                return;
            }
            if !delivery.is_settled()
                && began.elapsed() >= self.max_hold()
                && Box::pin(self.ledger.lend(job)).await
            {
                delivery.settle();
            }
            let news = self.board.take(job.job.id).filter(|news| progress.as_ref() != Some(news));
            if news.is_some() || delivery.is_settled() {
                progress = news.or(progress);
                if !Box::pin(self.ledger.renew(claim, &job.job, self.id(), progress.clone())).await {
                    return;
                }
            }
        }
    }

    /// Holds a lent copy while its run goes on. Gives whether it is settled, or `None` once it must be claimed.
    pub async fn stand_by(&self, job: &Envelope, delivery: &Hold) -> Option<bool> {
        let (began, mut missing_since) = (Instant::now(), None);
        while !self.should_let_go(delivery) {
            match self.ledger.runner_of(&job.job).await {
                Ok(Runner::Ended) => return None,
                Ok(Runner::Missing) if missing_since.get_or_insert_with(Instant::now).elapsed() >= GRACE => {
                    return None;
                }
                Ok(Runner::Missing) => {}
                // A new copy, since the broker cannot trim its log past an old one.
                _ if began.elapsed() >= self.max_hold() => return Some(self.ledger.lend(job).await),
                Ok(Runner::Alive) | Err(_) => missing_since = None,
            }
            sleep(TICK).await;
        }
        Some(false)
    }
}
