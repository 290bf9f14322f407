use super::Files;
use backstop_job::{Error, Result};
use candle_core::{DType, Device, IndexOp, Module, Tensor};
use candle_nn::{Linear, VarBuilder, linear, ops::sigmoid};
use candle_transformers::models::bert::{BertModel, Config};
use serde::Deserialize;
use std::{collections::BTreeMap, path::Path};

/// BERT with the pooler and classifier of `BertForSequenceClassification`.
pub(super) struct Network {
    pub labels: Vec<String>,
    pub max_tokens: usize,
    bert: BertModel,
    pooler: Linear,
    classifier: Linear,
}

#[derive(Deserialize)]
struct Head {
    id2label: BTreeMap<usize, String>,
    problem_type: Option<String>,
}

impl Network {
    pub fn load(files: &Files) -> Result<Self> {
        let invalid = |path: &Path, error: &dyn std::fmt::Display| {
            Error::Invalid(format!("{}: {error}", path.display()))
        };
        let text = std::fs::read_to_string(&files.config).map_err(|error| invalid(&files.config, &error))?;
        let both = serde_json::from_str::<Config>(&text)
            .and_then(|config| Ok((config, serde_json::from_str::<Head>(&text)?)));
        let (config, head) = both.map_err(|error| invalid(&files.config, &error))?;
        if head.problem_type.as_deref() != Some("multi_label_classification")
            || config.max_position_embeddings < 8
        {
            return Err(invalid(&files.config, &"it is not a multi-label BERT classifier"));
        }
        Self::build(&files.weights, &config, head.id2label.into_values().collect())
            .map_err(|error| invalid(&files.weights, &error))
    }

    fn build(weights: &Path, config: &Config, labels: Vec<String>) -> candle_core::Result<Self> {
        let weights =
            VarBuilder::from_buffered_safetensors(std::fs::read(weights)?, DType::F32, &Device::Cpu)?;
        Ok(Self {
            bert: BertModel::load(weights.pp("bert"), config)?,
            pooler: linear(config.hidden_size, config.hidden_size, weights.pp("bert.pooler.dense"))?,
            classifier: linear(config.hidden_size, labels.len(), weights.pp("classifier"))?,
            max_tokens: config.max_position_embeddings,
            labels,
        })
    }

    /// Each window's score for each label.
    pub fn score(&self, windows: &[&[u32]]) -> candle_core::Result<Vec<Vec<f32>>> {
        let width = windows.iter().map(|window| window.len()).max().unwrap_or_default();
        let padded = |cell: fn(Option<&u32>) -> u32| {
            let cells =
                windows.iter().flat_map(|window| (0..width).map(move |index| cell(window.get(index))));
            Tensor::from_vec(cells.collect(), (windows.len(), width), &Device::Cpu)
        };
        let (tokens, mask) =
            (padded(|token| token.copied().unwrap_or(0))?, padded(|token| token.is_some().into())?);
        let first_states =
            self.bert.forward(&tokens, &tokens.zeros_like()?, Some(&mask))?.i((.., 0))?.contiguous()?;
        sigmoid(&self.classifier.forward(&self.pooler.forward(&first_states)?.tanh()?)?)?.to_vec2()
    }
}
