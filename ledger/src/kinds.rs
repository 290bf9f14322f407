//! What workers publish of their job types, so that a program that knows none of them can review them all.

use crate::{
    Ledger,
    format::{decode, encode},
};
use backstop_backend::Pile;
use backstop_job::{Digest, Result, ReviewSettings};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;

const KINDS: Pile = Pile { name: "kinds", max_age: Duration::from_secs(365 * 24 * 3600), budget: 16 << 20 };

/// One job type of a queue.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kind {
    /// Its name. `None` for a handler that takes every other kind.
    pub name: Option<String>,
    /// The JSON Schema of a decision, if the worker knows it.
    pub shape: Option<Value>,
    /// The settings that the worker has in code.
    pub review: ReviewSettings,
}

impl Ledger {
    /// Publishes a pool's job types.
    pub async fn publish_kinds(&self, kinds: &[Kind]) -> Result<()> {
        let key = |kind: &Kind| Digest::of(&[kind.name.as_deref().unwrap_or_default().as_bytes()]);
        let values = Vec::from_iter(kinds.iter().map(|kind| (key(kind), encode(kind).into())));
        self.store.pile_put(&self.queue, KINDS, &values).await
    }

    /// The job types that workers have published, the latest last.
    pub async fn kinds(&self) -> Result<Vec<Kind>> {
        self.pile(KINDS.name, 0, |kind| decode(kind)).map_ok(|piled| piled.value).try_collect().await
    }
}
