//! The files of a queue's learned models. The [`ModelBook`](crate::ModelBook) says which are kept.

use crate::{Ledger, ModelVersion};
use backstop_backend::Pile;
use backstop_job::{Digest, Result};
use bytes::Bytes;
use std::time::Duration;

const FILES: Pile = Pile { name: "models", max_age: Duration::from_secs(400 * 24 * 3600), budget: 96 << 20 };

/// A byte beside each file shows that it is there, without fetching it.
fn keys(version: &ModelVersion) -> [Digest; 2] {
    [version.file, Digest::of(&[&version.file.0])]
}

impl Ledger {
    /// Stores a version's file.
    pub async fn put_model(&self, version: &ModelVersion, file: Bytes) -> Result<()> {
        let [key, mark] = keys(version);
        self.store.pile_put(&self.queue, FILES, &[(mark, Bytes::from_static(b"1")), (key, file)]).await
    }

    /// A version's file, unless the store has lost it.
    pub async fn model(&self, version: &ModelVersion) -> Result<Option<Bytes>> {
        Ok(self.store.pile_get(&self.queue, FILES.name, &keys(version)[..1]).await?.remove(0))
    }

    /// Whether the store has a version's file.
    pub async fn has_model(&self, version: &ModelVersion) -> Result<bool> {
        Ok(self.store.pile_get(&self.queue, FILES.name, &keys(version)[1..]).await?[0].is_some())
    }

    /// Deletes these versions' files.
    pub async fn drop_models(&self, versions: &[ModelVersion]) -> Result<()> {
        let values = Vec::from_iter(versions.iter().flat_map(keys).map(|key| (key, Bytes::new())));
        self.store.pile_put(&self.queue, FILES, &values).await
    }
}
