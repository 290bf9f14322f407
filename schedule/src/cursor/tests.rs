use super::*;
use crate::Origin;
use backstop_job::{Digest, ScheduleSettings};
use proptest::{prelude::*, test_runner::RngSeed};

const MINUTE: u64 = 60_000;

fn minutely(missed: Missed) -> (Entry, Timetable) {
    let entry = Entry {
        settings: ScheduleSettings { cron: "* * * * *".into(), missed, ..Default::default() },
        offset_ms: 2000,
        origin: Origin::Code,
        deploy: Digest::default(),
        home: String::new(),
        since: Timestamp(MINUTE + 3000),
        is_paused: false,
        retired: None,
    };
    let timetable = entry.timetable().unwrap();
    (entry, timetable)
}

/// The minutes whose ticks fire, when a worker looks at these times and, with `true`, dies before it sends.
fn fired(missed: Missed, looks: &[(u64, bool)]) -> Vec<u64> {
    let ((entry, timetable), mut cursor, mut fired) = (minutely(missed), Cursor::default(), Vec::new());
    for &(now, dies) in looks {
        loop {
            match cursor.step(&entry, &timetable, Timestamp(now)) {
                Step::Sleep(_) | Step::Held(_) => break,
                Step::Note(next) => cursor = next,
                Step::Fire(taken) if dies => cursor = taken,
                Step::Fire(taken) => {
                    assert!(entry.due(taken.through) <= Timestamp(now));
                    fired.push(taken.through.0 / MINUTE);
                    cursor = taken.sent(None, Timestamp(now));
                }
            }
        }
    }
    fired
}

#[test]
fn of_missed_ticks_the_latest_fires_once_or_none_does() {
    let looks = [2 * MINUTE + 1999, 2 * MINUTE + 2000, 50 * MINUTE + 30_000, 51 * MINUTE + 12_000];
    assert_eq!(fired(Missed::Latest, &looks.map(|now| (now, false))), [2, 50, 51]);
    assert_eq!(fired(Missed::Skip, &looks.map(|now| (now, false))), [2, 51]);
}

#[test]
fn a_tick_that_was_taken_fires_however_late_but_not_within_its_lease() {
    let taken = (2 * MINUTE + 2000, true);
    assert_eq!(fired(Missed::Skip, &[taken, (2 * MINUTE + 6999, false)]), [0; 0]);
    assert_eq!(fired(Missed::Skip, &[taken, (9 * MINUTE, false)]), [2]);
}

#[test]
fn what_a_worker_remembers_outweighs_a_later_guess() {
    let (entry, _) = minutely(Missed::Latest);
    let (remembered, guess) =
        (Cursor::new(&entry, Timestamp(MINUTE)), Cursor::guess(&entry, Timestamp(9 * MINUTE)));
    assert!(remembered.is_ahead_of(&guess) && !guess.is_ahead_of(&remembered));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_tick_fires_twice_or_early_and_the_last_always_fires(
        mut looks in prop::collection::vec((0..20 * MINUTE, any::<bool>()), 0..60),
    ) {
        looks.sort();
        looks.push((20 * MINUTE + 30_000, false));
        let fired = fired(Missed::Latest, &looks);
        prop_assert!(fired.is_sorted_by(|a, b| a < b) && fired[0] >= 2 && fired.ends_with(&[20]), "{fired:?}");
    }
}
