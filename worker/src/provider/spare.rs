//! How much of a provider can go to work that no one is waiting for.

use super::Provider;
use backstop_guards::{Gate, Pace};
use std::time::Duration;

/// After this many failures in a row, it is tried with one job at a time, though its breaker is closed.
const DOUBTFUL: u32 = 3;
const FIRST_REST: Duration = Duration::from_millis(250);
/// Under a rate, no more calls are lined up than take this long, since new work would wait behind them.
const LINED_UP: Duration = Duration::from_millis(250);

pub(crate) enum Room {
    /// It may be down: one job finds out.
    Trial,
    /// The most calls that this worker should have in hand, new work included.
    Calls(usize),
}

impl Provider {
    pub fn room(&self, workers: usize) -> Option<Room> {
        let (own, now, workers) = (self.own.lock(), self.store.now(), workers.max(1));
        let (failures, last) = own.failed;
        let rest = (FIRST_REST * (1 << failures.min(16))).min(own.settings.breaker.cool_down);
        match self.gate(&own).ok()? {
            Gate::Wait | Gate::Refuse(_) => return None,
            Gate::Probe => return Some(Room::Trial),
            Gate::Pass if failures >= DOUBTFUL => return (now.since(last) >= rest).then_some(Room::Trial),
            Gate::Pass => {}
        }
        let fleet_seats = own.settings.concurrency.map(|limit| limit as usize / workers);
        let seats = fleet_seats.unwrap_or(usize::MAX).min(self.seats.size()) / 2;
        let fleet_gap =
            own.fleet_pace(&self.word.get(), now).map(|pace| pace.gap.saturating_mul(workers as u32));
        let gap = fleet_gap.max(Pace::of(own.settings.worker).map(|pace| pace.gap));
        // A call that is out has had its turn, but the first in line has a seat too.
        let out = self.seats.taken().saturating_sub(self.line.try_lock().is_err().into());
        let turns = gap.map(|gap| out + (LINED_UP.div_duration_f64(gap) as usize).max(1));
        Some(Room::Calls(turns.unwrap_or(usize::MAX).min(seats).max(1)))
    }
}
