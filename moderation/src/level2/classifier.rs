//! An image classifier, as level 2.

use crate::{
    Action, Moderate, Verdict,
    heavy::{Heavy, off_thread},
    providers::labels::SafeLabels,
};
use async_trait::async_trait;
use backstop_fallback_models::image::Classifier;
use backstop_job::{Error, ImageSettings, Result};
use std::sync::{Arc, OnceLock};

pub(super) struct ImageClassifier {
    settings: ImageSettings,
    safe: SafeLabels,
    loaded: OnceLock<Classifier>,
}

impl ImageClassifier {
    pub fn new(settings: ImageSettings) -> Result<Arc<Self>> {
        if let Some(folder) = settings.classifier_folder.as_ref().filter(|folder| !folder.is_dir()) {
            return Err(Error::Invalid(format!(
                "images.classifier_folder: {} is not a folder",
                folder.display()
            )));
        }
        Ok(Arc::new(Self {
            safe: SafeLabels::new(settings.safe_labels.clone()),
            settings,
            loaded: OnceLock::new(),
        }))
    }
}

#[async_trait]
impl Heavy for ImageClassifier {
    async fn load(&self) -> Result<()> {
        let folder = match &self.settings.classifier {
            Some(name) => Classifier::fetch(name).await?,
            None => self.settings.classifier_folder.clone().unwrap_or_default(),
        };
        let model = off_thread(move || Classifier::load(&folder)).await??;
        if let Some(mistake) =
            self.safe.mistake(model.labels().iter().map(String::as_str), model.picks_one_label())
        {
            return Err(Error::Invalid(format!("images: {mistake}")));
        }
        _ = self.loaded.set(model);
        Ok(())
    }

    fn is_loaded(&self) -> bool {
        self.loaded.get().is_some()
    }

    fn judge(&self, job: &Moderate) -> Option<Verdict> {
        let (model, picture) =
            (self.loaded.get()?, job.image.as_ref()?.decode(self.settings.max_pixels).ok()?);
        let scores =
            model.scores(&picture).ok().filter(|scores| scores.iter().all(|score| score.is_finite()))?;
        let verdict =
            self.safe.verdict(model.labels().iter().map(String::as_str).zip(scores), model.picks_one_label());
        // It cannot vouch for frames or ends that it did not see.
        Some(verdict).filter(|verdict| {
            verdict.action == Action::Block || !(picture.is_animated() || picture.is_strip())
        })
    }
}
