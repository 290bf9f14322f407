use crate::{Cause, Json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where a job stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// In a lane, waiting for a worker.
    Queued,
    /// Claimed by a worker.
    Running,
    /// Parked until its time, or its next attempt.
    Waiting,
    /// Parked until a person decides it.
    Review,
    /// Answered.
    Done,
    /// In the dead letters.
    Dead,
    /// Withdrawn before it was answered.
    Cancelled,
    /// The store has no record of it.
    Unknown,
}

/// Who gave an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ServedBy {
    /// The operator's binding rules.
    Rule,
    /// The pool's handler.
    Primary,
    /// Level 1: rules for outages only.
    Simplified,
    /// Level 2: a local model.
    LocalModel,
    /// Level 3: an earlier verdict on the same content.
    Cache,
    /// Level 4: a reviewer.
    Human,
    /// The queue's fixed answer, which an operator switched on.
    Default,
}

impl ServedBy {
    /// Whether the answer is a guess that a later one may replace.
    pub fn is_provisional(self) -> bool {
        matches!(self, Self::Simplified | Self::LocalModel | Self::Default)
    }

    /// A rank rather than a count, so that revisions still compare after the store was wiped.
    pub fn revision(self, round: u32) -> u32 {
        match self {
            Self::Simplified | Self::LocalModel | Self::Default => 1,
            Self::Rule | Self::Primary | Self::Cache => 2,
            Self::Human => 3 + round,
        }
    }
}

/// A result, and who gave it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    /// Who gave it.
    pub by: ServedBy,
    /// The job type's output.
    pub result: Json,
    /// The provider that it came from, if the queue names one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// Whether it is a guess that the primary will not check, since the job's deadline has passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
}

/// How far a running job has got, as its handler says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// The share that is done, from 0 to 1.
    pub done: f64,
    /// The same in words.
    pub note: String,
}

impl Answer {
    /// An answer that came from no provider.
    pub fn new(by: ServedBy, result: Json) -> Self {
        Self { by, result, provider: None, expired: false }
    }
}

/// What has come of a job so far.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Outcome<T> {
    /// The job's idempotency key.
    pub key: String,
    /// Where it stands.
    pub state: State,
    /// Who answered, once it is done.
    pub served_by: Option<ServedBy>,
    /// The provider that the answer came from, if the queue names one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<String>,
    /// Whether the answer is a guess from level 1 or 2, or the queue's default, that the primary has yet to check.
    pub provisional: bool,
    /// Of two outcomes for one key, the higher revision holds. Zero until there is an answer.
    pub revision: u32,
    /// The answer, once it is done.
    pub result: Option<T>,
    /// Why it is waiting, in review or dead; or `expired`, for a guess that will not be checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// The cause in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// While it runs: its latest progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The metadata that it was enqueued with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<serde_json::Value>,
}

impl State {
    /// Whether the job is answered, dead or cancelled.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Done | Self::Dead | Self::Cancelled)
    }
}

impl<T> Outcome<T> {
    /// An outcome with no answer.
    pub fn unanswered(key: String, state: State) -> Self {
        Self {
            key,
            state,
            served_by: None,
            provider: None,
            provisional: false,
            revision: 0,
            result: None,
            cause: None,
            reason: None,
            progress: None,
            meta: None,
        }
    }

    /// Whether the job has ended, and awaits no re-check.
    pub fn is_final(&self) -> bool {
        self.state.has_ended() && (!self.provisional || self.cause == Some(Cause::Expired))
    }
}

// Each enum's word is its serde name, so text and JSON cannot disagree.
impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ServedBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
