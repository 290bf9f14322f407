//! What a job type keeps up beside its handlers, such as rule lists or a model that learns.

use crate::running::RunningPool;
use async_trait::async_trait;
use backstop_backend::Backend;
use backstop_job::{Digest, Envelope, Json, QueueSettings, Result};
use backstop_ledger::{Ledger, Source};
use std::sync::Arc;

/// Puts prepared settings in force.
pub type Commit = Box<dyn FnOnce()>;

/// A pool's companion. It lives as long as the pool.
#[async_trait]
pub trait Attendant: Send + Sync {
    /// Gets ready for a version of the settings, or refuses it. `standard` has the identities of the queue's own
    /// provider and the rollout's.
    fn prepare(self: Arc<Self>, settings: &QueueSettings, standard: Vec<Digest>) -> Result<Commit>;

    /// Runs before the pool's first job.
    async fn catch_up(&self, _post: &Post<'_>) {}

    /// Runs beside the pool's jobs.
    async fn attend(self: Arc<Self>, post: &Post<'_>);

    /// Hears of a provider's verdict. The job waits, so it must return at once.
    fn witness(&self, _verdict: Witnessed<'_>) {}

    /// Why it does without something that the settings name.
    fn not_loaded(&self) -> Vec<String>;
}

/// A provider's verdict, before the policy.
#[derive(Clone, Copy)]
pub struct Witnessed<'a> {
    /// The job, with any content that was fetched for it.
    pub job: &'a Arc<Envelope>,
    /// The verdict.
    pub result: &'a Json,
    /// Names the job's tenant and content.
    pub content: Digest,
    /// The provider.
    pub source: &'a Source,
}

/// An attendant's view of its pool.
pub struct Post<'a>(pub(crate) &'a RunningPool);

impl Post<'_> {
    /// The pool's backend.
    pub fn backend(&self) -> &Backend {
        &self.0.backend
    }

    /// Its queue's ledger.
    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    /// Whether this is the one pool of its queue that acts for all. For a moment, two may think so.
    pub fn is_steward(&self) -> bool {
        self.0.is_steward()
    }
}
