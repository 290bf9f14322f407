//! A transformer in this process, as the primary.

use crate::{DEFAULT_MODEL, Moderate, Moderator, Verdict};
use backstop_fallback_models::transformer::{Files, Language, Transformer, fetch};
use backstop_job::{Error, Failure, ProviderSettings, Result};
use backstop_worker::Pool;
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

const FLAG_ABOVE: f32 = 0.5;
/// A call is not billed, and a batch of the longest texts takes an hour on a small machine.
const TIMEOUT: Duration = Duration::from_secs(4 * 3600);
const REFETCH_PAUSE: Duration = Duration::from_secs(60);

pub(crate) async fn primary(pool: Pool, provider: &ProviderSettings) -> Result<Moderator> {
    let loaded = Arc::new(OnceLock::new());
    let outage = match load(provider).await {
        Ok(transformer) => loaded.set(transformer).ok().and(None),
        Err(outage @ Error::Unavailable(_)) => {
            let (loaded, provider) = (Arc::downgrade(&loaded), provider.clone());
            tokio::spawn(async move {
                loop {
                    tokio::time::sleep(REFETCH_PAUSE).await;
                    let Some(loaded) = loaded.upgrade() else { return };
                    if let Ok(transformer) = load(&provider).await {
                        return drop(loaded.set(transformer));
                    }
                }
            });
            Some(outage)
        }
        Err(mistake) => return Err(mistake),
    };
    // One call's matrix products use every core; a second fills the gaps between them.
    let pool = pool.concurrency(2).timeout(TIMEOUT).handle_batch_blocking(move |jobs: Vec<Moderate>| {
        moderate(loaded.get().ok_or_else(|| Failure::denied("the model could not be fetched"))?, &jobs)
    });
    Ok(Moderator { pool, outage })
}

async fn load(provider: &ProviderSettings) -> Result<Transformer> {
    let files = match &provider.folder {
        Some(folder) => Files::in_folder(folder)?,
        None => fetch(provider.model.as_deref().unwrap_or(DEFAULT_MODEL)).await?,
    };
    let loaded = tokio::task::spawn_blocking(move || Transformer::load(&files)).await;
    loaded.map_err(|error| Error::Invalid(format!("the transformer cannot be loaded: {error}")))?
}

fn moderate(transformer: &Transformer, jobs: &[Moderate]) -> Result<Vec<Result<Verdict, Failure>>, Failure> {
    let languages: Vec<_> = jobs.iter().map(|job| transformer.language(&job.text)).collect();
    let readable = jobs.iter().zip(&languages).filter(|(_, language)| **language != Language::Foreign);
    let mut scores =
        transformer.score(&readable.map(|(job, _)| job.text.as_str()).collect::<Vec<_>>())?.into_iter();
    let verdict = |language: Language| {
        if language == Language::Foreign {
            return Err(Failure::declined("not in English"));
        }
        let scores = scores.next().expect("each readable text was scored");
        if scores.iter().any(|score| !score.is_finite()) {
            return Err(Failure::transient("the model gave a score that is not a number"));
        }
        let flagged = scores.iter().any(|score| *score > FLAG_ABOVE);
        if language == Language::Mixed && !flagged {
            return Err(Failure::declined("partly not in English"));
        }
        // Further digits are noise, and differ with the batch that a text was in.
        let rounded = scores.iter().map(|score| (score * 1e4).round() / 1e4);
        Ok(Verdict::scored(flagged, transformer.labels().iter().cloned().zip(rounded).collect()))
    };
    Ok(languages.into_iter().map(verdict).collect())
}
