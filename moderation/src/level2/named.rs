//! The models that the operator named: a starter for text, and a classifier for images.

use super::Terms;
use crate::{Moderate, Verdict, heavy::Heavy};
use backstop_fallback_models::{Features, NgramModel};
use backstop_guards::{Bound, Guess};
use backstop_job::{Digest, QueueSettings, Result};
use backstop_ledger::{Enrolled, Role};
use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

pub(super) struct Named {
    pub file: Option<NgramModel>,
    transformer: Option<Arc<dyn Heavy>>,
    classifier: Option<Arc<dyn Heavy>>,
    names: BTreeMap<Role, String>,
}

impl Named {
    pub fn new(queue: &QueueSettings) -> Result<Self> {
        let (text, images) = (&queue.local_model, queue.images.clone().unwrap_or_default());
        let last_part = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let file = text.file.as_deref().map(NgramModel::open).transpose()?;
        // Another file under the same name is another model.
        let file_name = text.file.as_ref().zip(file.as_ref()).map(|(path, model)| {
            format!("{} ({:.8})", last_part(path), Digest::of(&[&model.to_bytes()]).to_string())
        });
        let transformer = text.transformer.clone().or(text.transformer_folder.as_ref().map(last_part));
        let classifier = images.classifier.clone().or(images.classifier_folder.as_ref().map(last_part));
        Ok(Self {
            file,
            transformer: transformer.as_ref().map(|_| heavy(Role::Starter, queue)).transpose()?,
            classifier: classifier.as_ref().map(|_| heavy(Role::Images, queue)).transpose()?,
            names: [(Role::Starter, file_name.or(transformer)), (Role::Images, classifier)]
                .into_iter()
                .filter_map(|(role, name)| Some((role, name?)))
                .collect(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn heavy(&self) -> impl Iterator<Item = (&String, &Arc<dyn Heavy>)> {
        let models = [(Role::Starter, &self.transformer), (Role::Images, &self.classifier)];
        models.into_iter().filter_map(|(role, model)| self.names.get(&role).zip(model.as_ref()))
    }

    pub fn enrolled(&self, terms: &Terms) -> BTreeMap<Role, Enrolled> {
        let Bound { missed, wrong_blocks } = Bound::from(&terms.settings);
        let is_looser = self.file.as_ref().map(NgramModel::bound).is_some_and(|own| {
            own.missed > missed && terms.settings.allows || own.wrong_blocks > wrong_blocks
        });
        let enrolled = self.names.iter().map(|(role, name)| {
            let doubt =
                (is_looser && *role == Role::Starter).then(|| "it was trained to a looser bound".into());
            (*role, Enrolled { name: name.clone(), doubt })
        });
        enrolled.collect()
    }

    pub fn on_text(&self, job: &Moderate, terms: &Terms) -> Guess {
        match &self.file {
            Some(model) => terms.permitted(model.guess(&Features::of(&job.text))),
            None => guess(self.transformer.as_ref().and_then(|model| model.judge(job)), terms),
        }
    }

    pub fn on_image(&self, job: &Moderate, terms: &Terms) -> Guess {
        guess(self.classifier.as_ref().and_then(|model| model.judge(job)), terms)
    }

    /// Whether it has a network for a role. One that is not yet fetched has nothing to be scored on.
    pub fn has_loaded(&self, role: Role) -> bool {
        let model = if role == Role::Images { &self.classifier } else { &self.transformer };
        model.as_ref().is_some_and(|model| model.is_loaded())
    }

    pub fn chance_of_text(&self, job: &Moderate) -> Option<f32> {
        match &self.file {
            Some(model) => model.chance(&Features::of(&job.text)),
            None => Some(harm(&self.transformer.as_ref()?.judge(job)?).0),
        }
    }

    pub fn chance_of_image(&self, job: &Moderate) -> Option<f32> {
        Some(harm(&self.classifier.as_ref()?.judge(job)?).0)
    }
}

/// The chance of some harm is at least the highest score, and at most their sum.
fn harm(verdict: &Verdict) -> (f32, f32) {
    verdict.categories.values().fold((0.0, 0.0), |(least, most), score| (score.max(least), most + score))
}

fn guess(verdict: Option<Verdict>, terms: &Terms) -> Guess {
    let certainty = terms.settings.certainty as f32;
    terms.permitted(match verdict.as_ref().map(harm) {
        Some((least, _)) if least > certainty => Guess::Block,
        Some((_, most)) if most < 1.0 - certainty => Guess::Allow,
        _ => Guess::Abstain,
    })
}

#[cfg(feature = "transformer")]
fn heavy(role: Role, queue: &QueueSettings) -> Result<Arc<dyn Heavy>> {
    if role == Role::Images {
        return Ok(super::classifier::ImageClassifier::new(queue.images.clone().unwrap_or_default())?);
    }
    let backstop_job::LocalModelSettings {
        transformer: model, transformer_folder: folder, safe_labels, ..
    } = queue.local_model.clone();
    let settings = backstop_job::ProviderSettings { model, folder, safe_labels, ..Default::default() };
    Ok(crate::providers::transformer::InProcess::new("local_model".into(), settings)?)
}

#[cfg(not(feature = "transformer"))]
fn heavy(role: Role, _: &QueueSettings) -> Result<Arc<dyn Heavy>> {
    Err(crate::heavy::needs_feature(if role == Role::Images {
        "images.classifier"
    } else {
        "local_model.transformer"
    }))
}
