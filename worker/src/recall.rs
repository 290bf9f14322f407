//! When the primary has time to spare, it checks provisional answers and takes back what an outage put in review.

use crate::{provider::Room, running::RunningPool};
use backstop_job::{Header, Level};
use futures::future::join_all;
use std::{sync::atomic::Ordering::Relaxed, time::Duration};
use tokio::time::{Instant, sleep};

const IDLE_LOOK: Duration = Duration::from_millis(500);
/// While there are jobs to recall.
const BUSY_LOOK: Duration = Duration::from_millis(20);
/// A job that has been under way for longer no longer holds back the next.
const LONGEST_AWAITED: Duration = Duration::from_secs(60);

impl RunningPool {
    /// The jobs that it sends may go to any worker, so it counts them until they end, as well as its own.
    pub async fn keep_recalling(&self) {
        let (mut sent, mut busy_until) = (Vec::<(Instant, Header)>::new(), Instant::now());
        loop {
            sleep(if Instant::now() < busy_until { BUSY_LOOK } else { IDLE_LOOK }).await;
            let mut are_out =
                join_all(sent.iter().map(|(_, job)| self.ledger.is_under_way(job))).await.into_iter();
            sent.retain(|(at, _)| are_out.next() == Some(true) && at.elapsed() < LONGEST_AWAITED);
            let (room, is_trial) = self.room_to_recall();
            let most @ 1.. = room.saturating_sub(sent.len().max(self.holdings.jobs.load(Relaxed) as usize))
            else {
                continue;
            };
            let recalled =
                self.ledger.recall(most, is_trial).await.inspect_err(|error| self.ledger.complain(error));
            for job in recalled.into_iter().flatten() {
                sent.push((Instant::now(), job));
                busy_until = Instant::now() + IDLE_LOOK;
            }
        }
    }

    /// How many jobs it could have in hand and still leave half of everything to new ones, and whether that is a trial.
    fn room_to_recall(&self) -> (usize, bool) {
        let (tuning, workers) = (self.tuning.load(), self.fleet.load().len());
        if tuning.level != Level::Primary
            || tuning.sheds
            || tuning.settings.switches.paused
            || !tuning.settings.switches.recheck
        {
            return (0, false);
        }
        let open = tuning.callers[0].usual().callers.iter().map(|caller| &caller.guarded);
        let rooms = open.filter_map(|guarded| match guarded.provider.room(workers)? {
            Room::Trial => Some((false, 1)),
            Room::Calls(calls) => Some((true, calls.saturating_mul(guarded.batch))),
        });
        let (is_well, jobs) = rooms.max().unwrap_or_default();
        let half = tuning.capacity.min(tuning.settings.prefetch.unwrap_or(usize::MAX)).div_ceil(2);
        (jobs.min(half), !is_well)
    }
}
