use crate::window::Window;
use backstop_job::Timestamp;
use std::time::Duration;

const WINDOW: usize = 200;
const TRICKLE: Duration = Duration::from_millis(500);
/// Jobs in a row that must survive before the pool runs freely again.
const SURVIVORS: u32 = 10;

/// Slows a pool to a trickle when most of its last 200 jobs died, so that a bad deploy does not
/// drain a backlog into the dead letters.
#[derive(Debug)]
pub struct Brake {
    deaths: Window,
    survivors: u32,
    next_start: Timestamp,
}

impl Default for Brake {
    fn default() -> Self {
        Self { deaths: Window::new(WINDOW), survivors: 0, next_start: Timestamp::default() }
    }
}

impl Brake {
    /// Counts a job that was answered, or died.
    pub fn record(&mut self, died: bool) {
        self.survivors = if died { 0 } else { self.survivors.saturating_add(1) };
        self.deaths.push(died);
        if self.is_on() && self.survivors >= SURVIVORS {
            self.deaths.clear();
        }
    }

    /// Whether the pool is held to a trickle.
    pub fn is_on(&self) -> bool {
        self.deaths.len() == WINDOW && self.deaths.bad() > WINDOW / 2
    }

    /// Lets a job start, or says how long to wait before asking again.
    pub fn admit(&mut self, now: Timestamp) -> Result<(), Duration> {
        if !self.is_on() {
            return Ok(());
        }
        if now < self.next_start {
            return Err(self.next_start.since(now));
        }
        self.next_start = now + TRICKLE;
        Ok(())
    }
}

#[test]
fn the_brake_holds_while_most_jobs_die_and_lifts_when_they_stop() {
    let mut brake = Brake::default();
    (0..200).for_each(|job| brake.record(job % 2 == 0));
    assert!(!brake.is_on());
    (0..4).for_each(|_| brake.record(true));
    assert_eq!(brake.admit(Timestamp(0)), Ok(()));
    assert_eq!(brake.admit(Timestamp(100)), Err(Duration::from_millis(400)));
    (0..200).for_each(|_| brake.record(true));
    (0..9).for_each(|_| brake.record(false));
    assert!(brake.is_on());
    brake.record(false);
    assert_eq!(brake.admit(Timestamp(100)), Ok(()));
}
