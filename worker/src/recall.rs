//! When the primary has time to spare, it checks provisional answers and takes back what an outage put in review.

use crate::{provider::Room, running::RunningPool};
use backstop_job::Level;
use std::{sync::atomic::Ordering::Relaxed, time::Duration};
use tokio::time::{Instant, sleep};

const IDLE_LOOK: Duration = Duration::from_millis(500);
/// While there are jobs to recall. Those just sent need this long to be in hand.
const BUSY_LOOK: Duration = Duration::from_millis(25);

impl RunningPool {
    pub async fn keep_recalling(&self) {
        let mut busy_until = Instant::now();
        loop {
            sleep(if Instant::now() < busy_until { BUSY_LOOK } else { IDLE_LOOK }).await;
            let (most @ 1.., is_trial) = self.room_to_recall() else { continue };
            match self.ledger.recall(most, is_trial).await {
                Ok(0) => {}
                Ok(_) if is_trial => sleep(IDLE_LOOK).await,
                Ok(_) => busy_until = Instant::now() + IDLE_LOOK,
                Err(error) => self.ledger.complain(&error),
            }
        }
    }

    /// How many more jobs it could take and still leave half of everything to new ones, and whether that is a trial.
    fn room_to_recall(&self) -> (usize, bool) {
        let (tuning, workers) = (self.tuning.load(), self.fleet.load().len());
        if tuning.level != Level::Primary || tuning.sheds || !tuning.settings.switches.recheck {
            return (0, false);
        }
        let open = tuning.callers[0].usual().callers.iter().map(|caller| &caller.guarded);
        let rooms = open.filter_map(|guarded| match guarded.provider.room(workers)? {
            Room::Trial => Some((false, 1)),
            Room::Calls(calls) => Some((true, calls.saturating_mul(guarded.batch))),
        });
        let (is_well, jobs) = rooms.max().unwrap_or_default();
        let half = tuning.capacity.min(tuning.settings.prefetch.unwrap_or(usize::MAX)).div_ceil(2);
        (jobs.min(half).saturating_sub(self.holdings.jobs.load(Relaxed) as usize), !is_well)
    }
}
