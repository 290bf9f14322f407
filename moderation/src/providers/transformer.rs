//! A classifier in this process.

use super::{Verdicts, labels::SafeLabels};
use crate::{
    Action, DEFAULT_MODEL, Moderate, Verdict,
    heavy::{Heavy, off_thread},
};
use async_trait::async_trait;
use backstop_fallback_models::transformer::{Files, Language, Transformer, fetch};
use backstop_job::{Error, Failure, ProviderSettings, Result};
use std::sync::{Arc, OnceLock};

pub(crate) struct InProcess {
    /// The setting that names it.
    owner: String,
    provider: ProviderSettings,
    safe: SafeLabels,
    loaded: OnceLock<Transformer>,
}

#[async_trait]
impl Heavy for InProcess {
    async fn load(&self) -> Result<()> {
        let files = match &self.provider.folder {
            Some(folder) => Files::in_folder(folder)?,
            None => fetch(self.provider.model.as_deref().unwrap_or(DEFAULT_MODEL)).await?,
        };
        let model = off_thread(move || Transformer::load(&files)).await??;
        if let Some(mistake) =
            self.safe.mistake(model.labels().iter().map(String::as_str), model.picks_one_label())
        {
            return Err(Error::Invalid(format!("{}: {mistake}", self.owner)));
        }
        _ = self.loaded.set(model);
        Ok(())
    }

    fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    fn judge(&self, job: &Moderate) -> Option<Verdict> {
        self.moderate(&[Moderate::text(&job.text)]).ok()?.pop()?.ok()
    }
}

impl InProcess {
    pub fn new(owner: String, provider: ProviderSettings) -> Result<Arc<Self>> {
        provider.folder.as_deref().map(Files::in_folder).transpose()?;
        let safe = SafeLabels::new(provider.safe_labels.clone());
        Ok(Arc::new(Self { owner, safe, provider, loaded: OnceLock::new() }))
    }

    pub fn moderate(&self, jobs: &[Moderate]) -> Verdicts {
        let model = self.loaded.get().ok_or_else(|| Failure::denied("the model could not be fetched"))?;
        let is_english_only = self.provider.english_only.unwrap_or(model.is_english_only());
        let read = |job: &Moderate| match is_english_only.then(|| model.language(&job.text)) {
            _ if job.image.is_some() => Err(Failure::declined("the model cannot judge an image")),
            Some(Language::Foreign) => Err(Failure::declined("not in English")),
            language => Ok(language == Some(Language::Mixed)),
        };
        let readings: Vec<_> = jobs.iter().map(read).collect();
        let readable = jobs.iter().zip(&readings).filter(|(_, reading)| reading.is_ok());
        let mut scores =
            model.score(&Vec::from_iter(readable.map(|(job, _)| job.text.as_str())))?.into_iter();
        let verdict = |reading: Result<bool, Failure>| {
            let (is_mixed, scores) = (reading?, scores.next().expect("each readable text was scored"));
            if scores.iter().any(|score| !score.is_finite()) {
                return Err(Failure::transient("the model gave a score that is not a number"));
            }
            let verdict = self
                .safe
                .verdict(model.labels().iter().map(String::as_str).zip(scores), model.picks_one_label());
            if is_mixed && verdict.action == Action::Allow {
                Err(Failure::declined("partly not in English"))
            } else {
                Ok(verdict)
            }
        };
        Ok(readings.into_iter().map(verdict).collect())
    }
}
