//! What a drill found. Its JSON is this type.

use crate::{Bounds, Drill, Figures, Labels, Options, Venue, advice::suggest, figures::share};
use backstop_job::Timestamp;
use serde::{Serialize, Serializer};
use std::time::{Duration, SystemTime};

/// The headings of [`Figures::cells`].
pub const COLUMNS: [&str; 11] = [
    "Scenario",
    "Jobs",
    "Affected",
    "Waited",
    "Review",
    "Wrong",
    "Failed",
    "Wasted calls",
    "Detect",
    "Recover",
    "Result",
];

/// A drill's result.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The version of this format, which is 1.
    pub v: u32,
    /// When it ended.
    pub at: String,
    /// The queue whose settings it ran on.
    pub queue: String,
    /// Whether it ran on real servers, and not in memory.
    pub on_servers: bool,
    /// Whether every scenario stayed within the bounds.
    pub passed: bool,
    /// The rows of the sample.
    pub rows: usize,
    /// Those that warmed the model and the cache. The rest were the traffic.
    pub warm_rows: usize,
    /// Where the verdicts came from.
    pub labels: Labels,
    /// The share of rows that they flag.
    pub flagged: f64,
    /// The traffic and the times.
    pub options: Options,
    /// What it was held to.
    pub bounds: Bounds,
    /// Each scenario.
    pub scenarios: Vec<Figures>,
    /// A section for the settings file, in TOML.
    pub suggested_settings: String,
    /// What to know when reading the figures.
    pub notes: Vec<String>,
}

impl Report {
    pub(crate) fn new(drill: &Drill, venue: &Venue, scenarios: Vec<Figures>) -> Self {
        let calms = || scenarios.iter().map(|figures| &figures.calm);
        let (time, calls): (f64, u64) =
            (calms().map(|calm| calm.until_s).sum(), calms().map(|calm| calm.calls.made).sum());
        let gap = Duration::try_from_secs_f64(time / calls as f64).ok();
        Self {
            v: 1,
            at: Timestamp::from(SystemTime::now()).to_string(),
            queue: drill.stand_in.queue_name.clone(),
            on_servers: venue.namespaces().is_some(),
            passed: scenarios.iter().all(|figures| figures.breaches.is_empty()),
            rows: drill.sample.len(),
            warm_rows: drill.sample.warm_rows().len(),
            labels: drill.sample.labels.clone(),
            flagged: drill.sample.flagged_share(),
            options: drill.options.clone(),
            bounds: drill.bounds.clone(),
            suggested_settings: suggest(&drill.stand_in, &drill.options.assumed, gap),
            notes: notes(drill, &scenarios),
            scenarios,
        }
    }
}

fn notes(drill: &Drill, scenarios: &[Figures]) -> Vec<String> {
    let (flagged, left_out) = (percent(drill.sample.flagged_share()), &drill.stand_in.left_out);
    let mut notes = vec![match &drill.sample.labels {
        Labels::Column { column } => {
            format!("The verdicts are the column \"{column}\", which flags {flagged} of the rows.")
        }
        Labels::Words { .. } => format!(
            "The verdicts are made up: {flagged} of the rows are flagged for having certain frequent words. \
             That is easier to learn than real verdicts; give --label for true figures of the model."
        ),
    }];
    if let Some(cold) = scenarios.iter().find(|figures| figures.model.decides.is_none()) {
        notes.push(format!(
            "Level 2 had no model in service, after {} verdicts. To learn one it needs some thousands of rows.",
            cold.model.lessons
        ));
    }
    if let Some(most) = scenarios.iter().map(|figures| figures.repeats).max().filter(|most| *most > 0) {
        notes.push(format!(
            "The sample ran out, so up to {most} jobs of a scenario repeat a row. The model may have seen those."
        ));
    }
    if let Some(least) = scenarios.iter().map(|figures| figures.calm.affected).reduce(f64::min)
        && least > 0.5
    {
        notes.push(
            "Most jobs were affected before any fault: a limit or a switch is too tight for this --rate."
                .into(),
        );
    }
    if let Some((calls, last)) =
        scenarios.iter().find_map(|figures| figures.capacity.zip(figures.steps.last()))
    {
        let source = match (drill.options.assumed.capacity, drill.capacity()) {
            (Some(_), _) => "as --capacity says",
            (None, Some(_)) => "the rate in the settings",
            (None, None) => "twice the calm's; give --capacity for the real one's",
        };
        let [failed, affected] = [share(last.calls.wasted, last.calls.made), last.affected].map(percent);
        notes.push(format!(
            "The load rose to {}, where {failed} of calls failed and {affected} of jobs were affected. \
             The provider could take {calls} calls a second ({source}).",
            last.name
        ));
    }
    if !left_out.is_empty() {
        notes.push(format!("These settings of the queue were left out: {}.", left_out.join(", ")));
    }
    notes
}

impl Figures {
    /// Its row of a table, under [`COLUMNS`].
    pub fn cells(&self) -> [String; 11] {
        [
            self.scenario.to_string(),
            self.jobs.to_string(),
            percent(self.affected),
            percent(self.waited),
            percent(self.review),
            percent(self.wrong),
            self.failed.to_string(),
            self.calls.wasted.to_string(),
            time(self.detect_s, "-"),
            time(self.recover_s, "never"),
            if self.breaches.is_empty() { "pass" } else { "FAIL" }.into(),
        ]
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub(crate) fn time(seconds: Option<f64>, otherwise: &str) -> String {
    seconds.map_or(otherwise.into(), |seconds| format!("{seconds:.1} s"))
}

pub(crate) fn in_seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
