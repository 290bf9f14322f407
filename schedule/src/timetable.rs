//! A cron in a time zone.

use backstop_job::{Digest, Error, Result, Timestamp, did_you_mean};
use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Year},
};
use humantime::format_duration;
use jiff::{
    ZonedDateTime,
    tz::{TimeZone, TimeZoneDatabase},
};
use std::{iter::successors, sync::LazyLock, time::Duration};

const USUAL_SPREAD: Duration = Duration::from_secs(60);
/// The period is the shortest gap among this many ticks, which is more than a minute or an hour can have.
const SAMPLED_TICKS: usize = 64;

/// The program's own copy: a host may have none, and two hosts' copies may differ.
static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// When a schedule ticks.
#[derive(Debug, Clone)]
pub struct Timetable {
    cron: Cron,
    zone: TimeZone,
}

impl Timetable {
    /// With no zone, the cron is read in UTC.
    pub fn new(cron: &str, zone: Option<&str>) -> Result<Self> {
        // By croner's own default, "0 1,13 * * *" would fire twice in the hour that autumn repeats.
        let parser = CronParser::builder().year(Year::Disallowed).fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.build().parse(cron).map_err(|error| {
            Error::Invalid(format!(
                "cron {cron:?} cannot be read ({error}); give minute, hour, day, month and weekday, as in \"30 2 * * MON\""
            ))
        })?;
        Ok(Self { cron, zone: zone.map_or(Ok(TimeZone::UTC), zone_named)? })
    }

    /// The ticks after a time.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = Timestamp> {
        let next = |time: &Timestamp| stamp(self.cron.find_next_occurrence(&self.zoned(*time), false).ok()?);
        successors(next(&time), next)
    }

    /// The last tick up to and including a time.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        stamp(self.cron.find_previous_occurrence(&self.zoned(time), true).ok()?)
    }

    /// How long after each tick the schedule of this name fires.
    pub(crate) fn offset(&self, name: &str, spread: Option<Duration>) -> Result<Duration> {
        let period = self.period()?;
        let spread = spread.unwrap_or(USUAL_SPREAD.min(period / 10));
        if spread > period {
            let [spread, period] = [spread, period].map(format_duration);
            return Err(Error::Invalid(format!(
                "spread is {spread}; it may be at most its period, {period}"
            )));
        }
        let hash = u128::from_le_bytes(Digest::of(&[name.as_bytes()]).0);
        Ok(Duration::from_millis(hash.checked_rem(spread.as_millis()).unwrap_or_default() as u64))
    }

    /// From a fixed date and in UTC, so that every worker finds the same on any day.
    fn period(&self) -> Result<Duration> {
        let in_utc = Self { cron: self.cron.clone(), zone: TimeZone::UTC };
        let ticks = Vec::from_iter(in_utc.after(Timestamp::default()).take(SAMPLED_TICKS));
        let shortest = ticks.windows(2).map(|pair| pair[1].since(pair[0])).min();
        shortest.ok_or_else(|| Error::Invalid("its cron names a day that never comes".into()))
    }

    fn zoned(&self, time: Timestamp) -> ZonedDateTime {
        let second = jiff::Timestamp::from_second((time.min(Timestamp::MAX).0 / 1000) as i64);
        second.expect("MAX is in range").to_zoned_datetime(self.zone.clone())
    }
}

fn stamp(time: ZonedDateTime) -> Option<Timestamp> {
    time.timestamp().as_millisecond().try_into().ok().map(Timestamp).filter(|time| *time < Timestamp::MAX)
}

fn zone_named(name: &str) -> Result<TimeZone> {
    ZONES.get(name).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let known = Vec::from_iter(ZONES.available().map(|zone| zone.to_string()));
        let guess = did_you_mean(name, known.iter().map(String::as_str));
        Error::Invalid(format!("zone {name:?} is not an IANA time zone, such as Europe/Berlin{guess}"))
    })
}

#[cfg(test)]
mod tests;
