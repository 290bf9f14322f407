use backstop_job::{Cause, Parked};
use backstop_ledger::ParkedJob;
use serde_json::Value;

/// A dead letter, or a job in review.
#[derive(Debug, Clone)]
pub struct Item {
    /// Its queue.
    pub queue: String,
    /// The job, why it is here, and its failed attempts.
    pub parked: Parked,
    /// What it carries.
    pub payload: Payload,
}

/// What a parked job carries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Payload {
    /// The job's value.
    Json(Value),
    /// The bytes of a message that could not be read.
    Bytes(Vec<u8>),
    /// It is over the queue's `parked_size`, so a listing leaves it out. [`find`](crate::Admin::find) gets it.
    InBroker,
}

impl Item {
    pub(crate) fn new(queue: &str, ParkedJob { parked, payload }: ParkedJob) -> Self {
        let payload = payload.map_or(Payload::InBroker, |bytes| match serde_json::from_slice(&bytes) {
            Ok(value) if parked.cause != Cause::Malformed => Payload::Json(value),
            _ => Payload::Bytes(bytes.into()),
        });
        Self { queue: queue.into(), parked, payload }
    }

    /// The `id` in the job's metadata: the caller's own name for it, such as a row's id.
    pub fn own_id(&self) -> Option<String> {
        own_id(&self.parked)
    }
}

pub(crate) fn own_id(parked: &Parked) -> Option<String> {
    match serde_json::from_str::<Value>(parked.job.meta.as_ref()?.get()).ok()?.get("id")? {
        Value::String(id) => Some(id.clone()),
        other => Some(other.to_string()),
    }
}
