use crate::{Digest, Header, Json, State, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where a queue parks its jobs. Each shelf is a broker queue of its own, indexed in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shelf {
    /// The dead letters.
    Dead,
    /// Jobs that a person must decide.
    Review,
    /// Jobs with a provisional answer, until the primary has time for them.
    Recheck,
    /// Jobs that wake at a set time.
    Waiting,
}

impl Shelf {
    /// Waiting comes last: after a wipe, a job's later copy is then restored before a stale one can wake.
    pub const ALL: [Self; 4] = [Self::Dead, Self::Review, Self::Recheck, Self::Waiting];

    /// The state of a job on this shelf.
    pub fn state(self) -> State {
        match self {
            Self::Dead => State::Dead,
            Self::Review => State::Review,
            Self::Recheck => State::Done,
            Self::Waiting => State::Waiting,
        }
    }
}

/// Why a job was parked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It waits for its next attempt.
    Retry,
    /// It waits for its turn under a limit, or is set aside.
    Deferred,
    /// It was enqueued for a later time.
    Delayed,
    /// Its handler put it off.
    Snoozed,
    /// It has a provisional answer, for the primary to check.
    Recheck,
    /// No level answered before its patience ended.
    Outage,
    /// The primary declined to judge it.
    Declined,
    /// Its verdict was appealed.
    Appeal,
    /// A reviewer passed it up.
    Escalated,
    /// A reviewer's decision was undone.
    Reopened,
    /// An operator sent it on from the dead letters.
    Referred,
    /// It used all its attempts.
    Exhausted,
    /// The job itself is at fault.
    Invalid,
    /// It was over a limit, in a queue that rejects such jobs.
    Rejected,
    /// Its deadline passed before it was answered.
    Expired,
    /// It keeps killing its worker.
    Crashed,
    /// Its key belongs to another payload.
    Conflict,
    /// The message could not be read. Its bytes stand in for a payload.
    Malformed,
}

impl Cause {
    /// Whether such a job has a key to be answered under.
    pub fn holds_key(self) -> bool {
        !matches!(self, Self::Conflict | Self::Malformed)
    }

    /// Where such a job is parked.
    pub fn shelf(self) -> Shelf {
        match self {
            Self::Retry | Self::Deferred | Self::Delayed | Self::Snoozed => Shelf::Waiting,
            Self::Recheck => Shelf::Recheck,
            Self::Outage
            | Self::Declined
            | Self::Appeal
            | Self::Escalated
            | Self::Reopened
            | Self::Referred => Shelf::Review,
            Self::Exhausted
            | Self::Invalid
            | Self::Rejected
            | Self::Expired
            | Self::Crashed
            | Self::Conflict
            | Self::Malformed => Shelf::Dead,
        }
    }
}

/// A parked job, less its payload.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Parked {
    /// The job, with its failed attempts.
    pub job: Header,
    /// Why it is here.
    pub cause: Cause,
    /// The cause in words.
    pub reason: String,
    /// When a waiting job or a re-check is due, or since when any other has been parked.
    pub at: Timestamp,
    /// The version of the worker that parked it.
    pub worker_version: String,
    /// Names its tenant and content. A reviewer's decision holds for all that share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// What a model makes of it, for a reviewer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<Json>,
}

impl fmt::Display for Shelf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
