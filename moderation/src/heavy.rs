//! Networks that are fetched from the hub or read from a folder.

use crate::{Moderate, Verdict};
use async_trait::async_trait;
use backstop_job::{Error, Result};
use std::{sync::Arc, time::Duration};

const REFETCH_PAUSE: Duration = Duration::from_secs(60);

#[async_trait]
pub(crate) trait Heavy: Send + Sync {
    async fn load(&self) -> Result<()>;

    fn is_loaded(&self) -> bool;

    /// Its verdict on its own part of a job, the text or the image, if it can give one. It blocks.
    fn judge(&self, job: &Moderate) -> Option<Verdict>;
}

/// Loads a model. If the hub cannot be reached, it gives the reason and goes on trying.
pub(crate) async fn start(model: Arc<dyn Heavy>) -> Result<Option<Error>> {
    let outage = match model.load().await {
        Err(outage @ Error::Unavailable(_)) => outage,
        loaded => return loaded.map(|()| None),
    };
    let model = Arc::downgrade(&model);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(REFETCH_PAUSE).await;
            let Some(model) = model.upgrade() else { return };
            if model.load().await.is_ok() {
                return;
            }
        }
    });
    Ok(Some(outage))
}

/// Runs work that would hold up an async thread.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::Invalid(error.to_string()))
}

#[cfg(not(feature = "transformer"))]
pub(crate) fn needs_feature(owner: &str) -> Error {
    Error::Invalid(format!("{owner} needs the `transformer` feature"))
}
