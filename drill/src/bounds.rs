//! What a drill must stay within to pass.

use crate::{
    Figures, Scenario,
    report::{in_seconds, percent},
};
use serde::Serialize;
use std::time::Duration;

/// The most that any one scenario may cost. Shares are of its jobs.
#[derive(Debug, Clone, Serialize)]
pub struct Bounds {
    /// Jobs that die or stay unanswered.
    pub failed: u64,
    /// The share that is affected in any way.
    pub affected: Option<f64>,
    /// The share that waits for the primary or a person.
    pub waited: f64,
    /// The share that reaches a person.
    pub review: Option<f64>,
    /// The share that is guessed wrongly.
    pub wrong: f64,
    /// The time until a guard acts, in the scenarios where every call fails.
    #[serde(rename = "detect_s", serialize_with = "in_seconds")]
    pub detect: Duration,
    /// The time to re-check every guess, in the `recovery` scenario.
    #[serde(rename = "recheck_s", serialize_with = "in_seconds")]
    pub recheck: Duration,
    /// The time to recover.
    #[serde(rename = "recover_s", serialize_with = "in_seconds")]
    pub recovery: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        let [detect, recovery, recheck] = [10, 60, 180].map(Duration::from_secs);
        Self { failed: 0, affected: None, waited: 0.12, review: None, wrong: 0.04, detect, recheck, recovery }
    }
}

impl Bounds {
    /// How long after a fault's end it is worth waiting.
    pub(crate) fn longest_wait(&self, scenario: Scenario) -> Duration {
        if scenario == Scenario::Recovery { self.recovery.max(self.recheck) } else { self.recovery }
    }

    /// Each names the figure, the bound, and the flag that sets it.
    pub(crate) fn breaches(&self, figures: &Figures, rechecks: bool) -> Vec<String> {
        let of_share = |share, most: Option<f64>, what, flag| {
            let most = most.filter(|most| share > *most)?;
            Some(format!("{} of jobs {what}; {flag} is {}", percent(share), percent(most)))
        };
        let of_time = |time: Option<f64>, most: Duration, what, flag| {
            let limit = format!("{flag} is {}", humantime::format_duration(most));
            match time {
                Some(time) if time <= most.as_secs_f64() => None,
                Some(time) => Some(format!("it took {time:.1} s to {what}; {limit}")),
                None => Some(format!("it did not {what}; {limit}")),
            }
        };
        let Figures { scenario, failed, .. } = *figures;
        let is_total = matches!(scenario, Scenario::Loading | Scenario::Outage | Scenario::Recovery);
        let breaches = [
            (failed > self.failed).then(|| {
                format!("jobs that died or stayed unanswered: {failed}; --max-failed is {}", self.failed)
            }),
            of_share(figures.affected, self.affected, "were affected", "--max-affected"),
            of_share(figures.waited, Some(self.waited), "waited for the primary or a person", "--max-waited"),
            of_share(figures.review, self.review, "reached a person", "--max-review"),
            of_share(figures.wrong, Some(self.wrong), "were guessed wrongly", "--max-wrong"),
            of_time(figures.detect_s, self.detect, "detect the fault", "--max-detect").filter(|_| is_total),
            of_time(figures.recover_s, self.recovery, "recover", "--max-recover"),
            of_time(figures.recheck_s, self.recheck, "re-check every guess", "--max-recheck")
                .filter(|_| rechecks && scenario == Scenario::Recovery),
        ];
        breaches.into_iter().flatten().collect()
    }
}
