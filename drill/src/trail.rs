//! What became of one job, as its producer saw it.

use backstop_job::{Cause, Json, Outcome, ServedBy, State};
use backstop_moderation::{Action, Verdict};
use serde::Serialize;
use std::time::Duration;

/// Who first answered a job.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// The primary, in good time. The policy may have passed its verdict to review, as on any day.
    Primary,
    /// A binding rule.
    Rule,
    /// An earlier verdict on the same content.
    Cache,
    /// One of those three, but late, or after the job was parked.
    Late,
    /// Level 1.
    Simplified,
    /// Level 2.
    LocalModel,
    /// The queue's fixed answer.
    Default,
    /// No level did, so it went to a person.
    Review,
    /// It went to the dead letters, or could not be enqueued.
    Failed,
    /// No one, by the end of the scenario.
    #[default]
    Unanswered,
}

impl Fate {
    /// Whether a healthy provider would have given the job something better.
    pub fn is_affected(self) -> bool {
        self >= Self::Late
    }

    pub(crate) fn is_guess(self) -> bool {
        matches!(self, Self::Simplified | Self::LocalModel | Self::Default)
    }
}

/// Times are from the start of the scenario.
#[derive(Debug, Clone, Default)]
pub(crate) struct Trail {
    pub sent: Duration,
    pub enqueue_took: Duration,
    pub is_repeat: bool,
    pub fate: Fate,
    /// Whether it was parked because no level answered.
    pub has_waited: bool,
    pub guess_blocks: Option<bool>,
    /// By its label, until the primary has checked a guess under the policy.
    pub primary_blocks: bool,
    /// When the primary was seen to have checked its guess, or taken it back from review.
    pub settled: Option<Duration>,
}

impl Trail {
    /// Notes the first outcome that is an answer, review or death.
    pub fn end(&mut self, outcome: &Outcome<Json>, is_late: bool) {
        self.fate = match (outcome.state, outcome.served_by) {
            (State::Review, _) if outcome.cause == Some(Cause::Outage) => Fate::Review,
            (State::Dead | State::Cancelled, _) => Fate::Failed,
            (_, Some(ServedBy::Simplified)) => Fate::Simplified,
            (_, Some(ServedBy::LocalModel)) => Fate::LocalModel,
            (_, Some(ServedBy::Default)) => Fate::Default,
            _ if is_late || self.has_waited => Fate::Late,
            (_, Some(ServedBy::Rule)) => Fate::Rule,
            (_, Some(ServedBy::Cache)) => Fate::Cache,
            _ => Fate::Primary,
        };
        self.has_waited |= self.fate == Fate::Review;
        self.guess_blocks = blocks(outcome).filter(|_| self.fate.is_guess());
    }

    /// Notes the outcome that stands.
    pub fn settle(&mut self, outcome: &Outcome<Json>, now: Duration) {
        self.settled = Some(now);
        self.primary_blocks = blocks(outcome).filter(|_| !outcome.provisional).unwrap_or(self.primary_blocks);
        if outcome.state == State::Dead {
            self.fate = Fate::Failed;
        }
    }

    pub fn needs_settling(&self) -> bool {
        self.fate.is_guess() || self.fate == Fate::Review
    }
}

fn blocks(outcome: &Outcome<Json>) -> Option<bool> {
    let verdict: Verdict = serde_json::from_str(outcome.result.as_ref()?.get()).ok()?;
    Some(verdict.action == Action::Block)
}
