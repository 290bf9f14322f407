use super::*;
use proptest::{prelude::*, test_runner::RngSeed};

const HOUR: Duration = Duration::from_secs(3600);
/// Each with a time before a change of its clocks. Lord Howe's is of half an hour, and Santiago's at midnight.
const CHANGES: [(&str, &str); 6] = [
    ("Europe/Berlin", "2027-03-27T12:00Z"),
    ("Europe/Berlin", "2027-10-30T12:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T00:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T00:00Z"),
    ("America/Santiago", "2027-04-03T12:00Z"),
    ("America/Santiago", "2027-09-04T12:00Z"),
];

fn at(time: &str) -> Timestamp {
    Timestamp(time.parse::<jiff::Timestamp>().unwrap().as_millisecond() as u64)
}

/// In Berlin, as the day and the time in UTC.
fn ticks(cron: &str, after: &str, count: usize) -> Vec<String> {
    let timetable = Timetable::new(cron, Some("Europe/Berlin")).unwrap();
    timetable.after(at(after)).take(count).map(|tick| tick.to_string()[8..16].into()).collect()
}

#[test]
fn across_the_autumn_change_daily_ticks_once_and_hourly_every_real_hour() {
    // 02:30 comes twice on the 31st: at 00:30 and at 01:30 in UTC.
    assert_eq!(ticks("30 2 * * *", "2027-10-29T12:00Z", 3), ["30T00:30", "31T00:30", "01T01:30"]);
    assert_eq!(ticks("30 2,14 * * *", "2027-10-30T23:00Z", 2), ["31T00:30", "31T13:30"]);
    assert_eq!(ticks("@hourly", "2027-10-30T22:30Z", 4), ["30T23:00", "31T00:00", "31T01:00", "31T02:00"]);
}

#[test]
fn across_the_spring_change_a_daily_time_in_the_gap_ticks_at_its_end() {
    assert_eq!(ticks("30 2 * * *", "2027-03-26T12:00Z", 3), ["27T01:30", "28T01:00", "29T00:30"]);
    assert_eq!(ticks("@hourly", "2027-03-27T23:30Z", 3), ["28T00:00", "28T01:00", "28T02:00"]);
}

#[test]
fn a_mistake_is_named() {
    for (cron, zone, spread, cause) in [
        ("* * *", None, None, "minute, hour"),
        ("0 0 0 1 1 * 2030", None, None, "cannot be read"),
        ("61 * * * *", None, None, "cannot be read"),
        ("0 0 30 2 *", None, None, "never comes"),
        ("@daily", Some("Europe/Berlim"), None, "did you mean `Europe/Berlin`"),
        ("0,50 * * * *", None, Some(HOUR / 2), "at most its period, 10m"),
    ] {
        let error = Timetable::new(cron, zone).and_then(|table| table.offset("a", spread)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn the_spread_is_stable_even_and_less_than_the_period() {
    let offsets = |cron, spread| {
        let timetable = Timetable::new(cron, None).unwrap();
        Vec::from_iter((0..120).map(|name| timetable.offset(&format!("s{name}"), spread).unwrap()))
    };
    for (cron, spread, seconds) in [
        ("@daily", None, 60.0),
        ("* * * * *", None, 6.0),
        ("* * * * * *", None, 0.1),
        ("@hourly", Some(HOUR), 3600.0),
    ] {
        let mut quarters = [0; 4];
        offsets(cron, spread)
            .iter()
            .for_each(|offset| quarters[(4.0 * offset.as_secs_f64() / seconds) as usize] += 1);
        assert!(quarters.iter().all(|count| *count > 15), "{cron}: {quarters:?}");
    }
    assert!(offsets("@daily", Some(Duration::ZERO)).iter().all(Duration::is_zero));
    assert_eq!(offsets("@daily", None), offsets("0 3 * * MON", None));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// A worker that catches up must find the very tick that one on time would have fired.
    #[test]
    fn looking_back_finds_the_ticks_that_looking_ahead_does(
        (zone, start) in prop::sample::select(&CHANGES[..]),
        cron in "(0|30|15,45|\\*/20) (0|1|2|3|23|1-3|2,14|\\*|\\*/2) \\* \\* \\*",
        later in 0..30 * 3_600_000u64,
    ) {
        let (timetable, now) = (Timetable::new(&cron, Some(zone)).unwrap(), Timestamp(at(start).0 + later));
        let ticks = Vec::from_iter(timetable.after(Timestamp(now.0 - 72 * 3_600_000)).take_while(|tick| *tick <= now));
        prop_assert!(ticks.is_sorted_by(|a, b| a < b));
        prop_assert_eq!(timetable.latest(now), ticks.last().copied());
        prop_assert_eq!(timetable.after(now).next(), timetable.after(ticks[ticks.len() - 1]).next());
    }

    #[test]
    fn no_text_makes_it_panic(cron in "([0-9*/,#LW?+@é-]{1,4} ){4,5}[0-9*/,#L+A-Z-]{1,4}") {
        if let Ok(timetable) = Timetable::new(&cron, None) {
            prop_assert!(timetable.offset("a", None).ok() < Some(USUAL_SPREAD));
        }
    }
}
