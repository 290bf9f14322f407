//! A classifier behind Hugging Face Text Embeddings Inference.

use super::{Limits, Provider, TextLimit, Verdicts, labels::SafeLabels, no_verdict};
use crate::{Moderate, Verdict};
use backstop_job::{Failure, ProviderSettings, Result};
use backstop_worker::http::Endpoint;
use serde::Deserialize;
use serde_json::json;

pub(crate) struct Tei {
    endpoint: Endpoint,
    safe: SafeLabels,
}

#[derive(Deserialize)]
struct Prediction {
    label: String,
    score: f32,
}

impl Tei {
    pub fn new(name: &str, provider: &ProviderSettings) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new(name, provider)?,
            safe: SafeLabels::new(provider.safe_labels.clone()),
        })
    }

    /// The server's own scores are always a softmax, which is wrong for a model with several labels that
    /// can hold at once. So it gives logits, and the labels tell which kind of model it is.
    fn verdict(&self, logits: Vec<Prediction>) -> Result<Verdict, Failure> {
        let labels = logits.iter().map(|logit| logit.label.as_str());
        let has_safe = labels.clone().any(|label| self.safe.has(label));
        let picks_one = has_safe || logits.len() == 2 && !self.safe.are_named();
        if logits.iter().all(|logit| self.safe.has(&logit.label))
            || logits.iter().any(|logit| !logit.score.is_finite())
        {
            return Err(no_verdict());
        } else if let Some(mistake) = self.safe.mistake(labels.clone(), picks_one) {
            return Err(Failure::denied(mistake));
        }
        let odds_against = |own: f32| match picks_one {
            true => logits.iter().map(|other| (other.score - own).exp()).sum(),
            false => 1.0 + (-own).exp(),
        };
        Ok(self
            .safe
            .verdict(labels.zip(logits.iter().map(|logit| 1.0 / odds_against(logit.score))), picks_one))
    }
}

impl Provider for Tei {
    /// Most classifiers read 512 tokens.
    fn limits(&self) -> Limits {
        Limits { batches: true, text: TextLimit::Bytes(500), ..Default::default() }
    }

    async fn moderate(&self, jobs: Vec<Moderate>) -> Verdicts {
        // A flat array of two texts would be read as one pair of sentences.
        let inputs: Vec<_> = jobs.iter().map(|job| [&job.text]).collect();
        let request = json!({ "inputs": inputs, "raw_scores": true, "truncate": false });
        let results: Vec<_> = self.endpoint.post(self.endpoint.url("/predict"), &request).await?;
        Ok(results.into_iter().map(|logits| self.verdict(logits)).collect())
    }
}
