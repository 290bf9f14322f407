//! Follow-ups: jobs that are recorded with a result, and enqueued by whoever meets that record.

use crate::{Ledger, Submission, record::Outgoing};
use backstop_job::{Digest, Envelope, Header, JobId, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A job that is enqueued only if its parent's result is recorded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FollowUp {
    /// Where it goes.
    pub queue: String,
    /// The job.
    pub envelope: Envelope,
    /// Whether it can be found by its id alone.
    pub findable: bool,
}

impl FollowUp {
    /// Their ids derive from the parent's, so even a parent that runs again after a wipe sends the same jobs.
    pub(crate) fn outbox(parent: &Header, mut jobs: Vec<Self>) -> Vec<Outgoing> {
        for (index, Self { envelope: Envelope { job, .. }, .. }) in (0_u64..).zip(&mut jobs) {
            let id: JobId = Digest::of(&[&<[u8; 16]>::from(parent.id), &index.to_le_bytes()]).0.into();
            if job.key.parse() == Ok(job.id) {
                job.key = id.to_string();
            }
            job.id = id;
        }
        Vec::from_iter((!jobs.is_empty()).then_some(Outgoing::Follow(jobs)))
    }
}

impl Ledger {
    pub(crate) async fn send_follow_ups(&self, jobs: &[FollowUp]) -> Result<()> {
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        for FollowUp { queue, envelope, findable } in jobs {
            let submission =
                Submission { is_follow_up: true, findable: *findable, ..Submission::new(envelope.clone()) };
            queues.entry(queue).or_default().push(submission);
        }
        for (queue, mut submissions) in queues {
            let results = self.other(queue).enqueue(&mut Vec::from_iter(&mut submissions)).await;
            results.into_iter().try_for_each(|result| result.map(drop))?;
        }
        Ok(())
    }
}
