//! How much of a provider can go to work that no one is waiting for.

use super::Provider;
use backstop_guards::{Gate, Pace};
use backstop_job::{FailureKind, Timestamp};
use std::time::Duration;

/// After this many failures in a row, or past this share of recent calls, a provider gets one such job at a time,
/// though its breaker is closed.
const DOUBTFUL: (u32, f64) = (3, 0.1);
/// About how many calls are recent.
const RECENT: f64 = 50.0;
const FIRST_REST: Duration = Duration::from_millis(250);
/// Under a rate, no more calls are lined up than take this long, since new work would wait behind them.
const LINED_UP: Duration = Duration::from_millis(250);

pub(crate) enum Room {
    /// It may be down: one job finds out.
    Trial,
    /// The most calls that this worker should have in hand, new work included.
    Calls(usize),
}

/// How a provider's latest calls have gone.
#[derive(Default)]
pub(super) struct Form {
    failures_in_a_row: u32,
    failing_share: f64,
    last_call: Timestamp,
}

impl Form {
    pub fn record(&mut self, failure: Option<FailureKind>, now: Timestamp) {
        let has_failed = match failure {
            Some(FailureKind::RateLimited(_)) => return,
            Some(
                FailureKind::Transient | FailureKind::Timeout | FailureKind::Denied | FailureKind::Loading(_),
            ) => true,
            _ => false,
        };
        self.failures_in_a_row = if has_failed { self.failures_in_a_row.saturating_add(1) } else { 0 };
        self.failing_share += (f64::from(has_failed) - self.failing_share) / RECENT;
        self.last_call = now;
    }
}

impl Provider {
    pub fn room(&self, workers: usize) -> Option<Room> {
        let (own, now, workers) = (self.own.lock(), self.store.now(), workers.max(1));
        let Form { failures_in_a_row, failing_share, last_call } = own.form;
        let rest = (FIRST_REST * (1 << failures_in_a_row.min(16))).min(own.settings.breaker.cool_down);
        match self.gate(&own).ok()? {
            Gate::Wait | Gate::Refuse(_) => return None,
            Gate::Probe => return Some(Room::Trial),
            Gate::Pass if failures_in_a_row >= DOUBTFUL.0 => {
                return (now.since(last_call) >= rest).then_some(Room::Trial);
            }
            Gate::Pass if failing_share > DOUBTFUL.1 => return Some(Room::Trial),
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
