//! Redis's time, from this host's monotonic clock and the times that Redis has told.

use backstop_job::Timestamp;
use parking_lot::Mutex;
use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant, SystemTime},
};

pub(super) struct Clock {
    started: Instant,
    /// The earliest that Redis's clock can have read at `started`. This host's stands in until Redis is heard.
    earliest: AtomicU64,
    /// The latest that it can have.
    latest: Mutex<Option<u64>>,
}

impl Clock {
    pub fn new() -> Self {
        let earliest = Timestamp::from(SystemTime::now()).0.into();
        Self { started: Instant::now(), earliest, latest: Mutex::default() }
    }

    pub fn now(&self) -> Timestamp {
        Timestamp(self.earliest.load(Relaxed)) + self.started.elapsed()
    }

    pub fn lag(&self) -> Option<Duration> {
        self.latest.lock().map(|latest| Duration::from_millis(latest - self.earliest.load(Relaxed) + 1))
    }

    /// Redis read this time at some moment between `asked` and `answered`.
    pub fn hear(&self, time: u64, asked: Instant, answered: Instant) {
        let [asked, answered] = [asked, answered].map(|at| (at - self.started).as_millis() as u64);
        let (mut earliest, mut latest) =
            (time.saturating_sub(answered + 1), (time + 1).saturating_sub(asked));
        let mut known = self.latest.lock();
        // A slow reply tells less than is known. What is known widens a little, since clocks drift.
        if let Some(known) = *known {
            let both = (earliest.max(self.earliest.load(Relaxed).saturating_sub(1)), latest.min(known + 1));
            if both.0 <= both.1 {
                (earliest, latest) = both;
            }
        }
        self.earliest.store(earliest, Relaxed);
        *known = Some(latest);
    }
}

#[test]
fn a_slow_reply_does_not_set_the_clock_back_but_a_step_of_redis_does() {
    let clock = Clock::new();
    let hear = |time, asked, answered| {
        let [asked, answered] = [asked, answered].map(|millis| clock.started + Duration::from_millis(millis));
        clock.hear(time, asked, answered);
        (clock.earliest.load(Relaxed), clock.lag().unwrap().as_millis())
    };
    assert_eq!(clock.lag(), None);
    assert_eq!(hear(900_010, 10, 10), (899_999, 3));
    assert_eq!(hear(900_100, 100, 900), (899_998, 4));
    assert_eq!(hear(601_000, 1000, 1000), (599_999, 3));
}
