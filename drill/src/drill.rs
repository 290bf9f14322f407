//! A whole drill: each scenario in a deployment of its own.

use crate::{
    Assumptions, Bounds, Health, Report, Sample, SampleRow, Scenario, Venue, report::in_seconds,
    stand_in::StandIn,
};
use backstop_backend::Backend;
use backstop_job::{Error, Result, Settings};
use backstop_producer::Producer;
use futures::future::try_join_all;
use humantime::format_duration;
use serde::Serialize;
use std::{sync::Arc, time::Duration};

/// Each job is remembered until its scenario ends.
const MOST_JOBS: f64 = 200_000.0;
const HOUR: Duration = Duration::from_secs(3600);

/// The traffic, and how long things take.
#[derive(Debug, Clone, Serialize)]
pub struct Options {
    /// Jobs a second.
    #[serde(rename = "jobs_per_s")]
    pub rate: f64,
    /// How long the longest faults last.
    #[serde(rename = "length_s", serialize_with = "in_seconds")]
    pub length: Duration,
    /// The healthy stretch before a fault, and the one that shows a recovery.
    #[serde(rename = "calm_s", serialize_with = "in_seconds")]
    pub calm: Duration,
    /// How long the healthy provider takes.
    #[serde(rename = "latency_s", serialize_with = "in_seconds")]
    pub latency: Duration,
    /// An answer that takes longer is late.
    #[serde(rename = "late_s", serialize_with = "in_seconds")]
    pub late: Duration,
    /// The share of calls that fail, at each step of the `errors` scenario.
    pub errors: Vec<f64>,
    /// What the suggestions rest on.
    #[serde(skip)]
    pub assumed: Assumptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rate: 50.0,
            length: Duration::from_secs(90),
            calm: Duration::from_secs(5),
            latency: Duration::from_millis(100),
            late: Duration::from_secs(3),
            errors: vec![0.1, 0.2, 0.3, 0.4, 0.5],
            assumed: Assumptions::default(),
        }
    }
}

impl Options {
    pub(crate) fn healthy(&self) -> Health {
        Health { latency: self.latency, ..Health::default() }
    }

    fn check(&self, bounds: &Bounds) -> Result<()> {
        let least = Duration::from_millis(100);
        let times = [
            ("--length", self.length, 10 * least),
            ("--calm", self.calm, least),
            ("--latency", self.latency, Duration::ZERO),
            ("--late", self.late, self.latency.saturating_add(least)),
            ("--usual-outage", self.assumed.usual_outage, least),
            ("--max-recover", bounds.recovery, Duration::ZERO),
            ("--max-recheck", bounds.recheck, Duration::ZERO),
        ];
        let mistake = times.into_iter().find(|(_, time, least)| !(*least..=HOUR).contains(time));
        Err(Error::Invalid(if let Some((flag, time, least)) = mistake {
            format!("{flag} is {}; it must be from {} to 1h", format_duration(time), format_duration(least))
        } else if !(1.0..=10_000.0).contains(&self.rate) {
            format!("--rate is {}; it must be from 1 to 10000 jobs a second", self.rate)
        } else if let jobs = self.rate * (self.length + self.calm).as_secs_f64()
            && jobs > MOST_JOBS
        {
            format!("a scenario would have {jobs:.0} jobs; it takes {MOST_JOBS} (lower --rate or --length)")
        } else if !(1..=10).contains(&self.errors.len()) {
            format!("--errors has {} steps; it takes 1 to 10", self.errors.len())
        } else {
            return Ok(());
        }))
    }
}

/// Rehearses trouble with one queue's settings, against a simulated provider.
pub struct Drill {
    pub(crate) stand_in: StandIn,
    pub(crate) sample: Arc<Sample>,
    pub(crate) options: Options,
    pub(crate) bounds: Bounds,
}

impl Drill {
    /// Checks the options and the queue. `read` then gives the sample, and is handed a check for each row.
    pub fn new<E: From<Error>>(
        (settings, queue): (&Settings, &str),
        options: Options,
        bounds: Bounds,
        read: impl FnOnce(&dyn Fn(&SampleRow) -> Result<()>) -> Result<Sample, E>,
    ) -> Result<Self, E> {
        options.check(&bounds)?;
        let stand_in = StandIn::of(settings, queue)?;
        let producer = Producer::with_settings(Backend::memory(), settings.clone());
        let fits = |row: &SampleRow| {
            row.repeated(u32::MAX as usize).job(&producer, queue, "0".into()).ticket().map(drop)
        };
        Ok(Self { stand_in, sample: Arc::new(read(&fits)?), options, bounds })
    }

    /// Plays the scenarios side by side, after `load`, which would disturb them. `say` hears of its progress.
    pub async fn run(&self, venue: &Venue, scenarios: &[Scenario], say: impl Fn(String)) -> Result<Report> {
        let (mut stages, mut played) = (Vec::new(), Vec::new());
        let play = async |stage| {
            self.play(stage).await.inspect(|figures| say(format!("{}: done", figures.scenario)))
        };
        for scenario in Scenario::ALL.into_iter().filter(|scenario| scenarios.contains(scenario)) {
            say(format!("{scenario}: warming up on {} rows", self.sample.warm_rows().len()));
            let stage = self.stage(venue, scenario).await?;
            match scenario {
                Scenario::Load => played.push(play(stage).await?),
                _ => stages.push(stage),
            }
        }
        if !stages.is_empty() {
            let length = format_duration(self.options.length);
            say(format!("the faults last up to {length}, and then the queue recovers"));
        }
        played.extend(try_join_all(stages.into_iter().map(play)).await?);
        Ok(Report::new(self, venue, played))
    }

    /// The calls a second that the provider takes, if the user or their settings say.
    pub(crate) fn capacity(&self) -> Option<u32> {
        let stated = self.stand_in.provider.rate.map(|rate| rate.gap().as_secs_f64().recip().ceil() as u32);
        self.options.assumed.capacity.or(stated)
    }
}
