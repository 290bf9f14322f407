use crate::{JobId, Outcome, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An outcome, with the job that it is of.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Report")]
pub struct Report<T> {
    /// The job's id.
    pub job: JobId,
    /// Its queue.
    pub queue: String,
    /// The customer that it belongs to.
    pub tenant: Option<String>,
    /// The end user that it is about.
    pub subject: Option<String>,
    /// What has come of it.
    #[serde(flatten)]
    pub outcome: Outcome<T>,
}

/// What a webhook or a results queue gets when a job's outcome changes. It may come more than once, and out of order.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Event")]
pub struct Event<T> {
    /// The version of this format, which is 1.
    pub v: u32,
    /// The same each time that this event is sent.
    pub id: JobId,
    /// What happened.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// When it was sent.
    pub timestamp: Time,
    /// The outcome.
    pub data: Report<T>,
}

/// What an [`Event`] tells of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EventKind {
    /// An answer, or a later revision of one.
    #[serde(rename = "job.done")]
    Done,
    /// It waits for a person.
    #[serde(rename = "job.review")]
    Review,
    /// It is in the dead letters.
    #[serde(rename = "job.dead")]
    Dead,
    /// It is in the dead letters, because its key belongs to another payload.
    #[serde(rename = "job.conflict")]
    Conflict,
    /// It was cancelled, purged, discarded or erased.
    #[serde(rename = "job.cancelled")]
    Cancelled,
}

impl<T> Event<T> {
    /// The version of the format that is written.
    pub const FORMAT: u32 = 1;
    /// The kind of the job that posts an event to a webhook.
    pub const WEBHOOK_KIND: &str = "webhook";
}
