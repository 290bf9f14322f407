//! From windows of tokens to scores.

use super::{architecture::Activation, config::Config, files::invalid, labels::labels, weights};
use backstop_job::Result;
use candle_core::{Device, IndexOp, Module, Tensor, bail};
use candle_nn::{
    Linear, linear,
    ops::{sigmoid, softmax_last_dim},
};
use candle_transformers::models::bert::BertModel;
use std::path::Path;

/// BERT with the pooler and classifier of `BertForSequenceClassification`.
pub(super) struct Network {
    pub labels: Vec<String>,
    pub max_tokens: usize,
    pub picks_one_label: bool,
    bert: BertModel,
    pooler: Linear,
    pooler_activation: Activation,
    classifier: Linear,
}

impl Network {
    pub fn load(path: &Path, config: &Config) -> Result<Self> {
        Self::build(path, config).map_err(|error| invalid(path, error))
    }

    fn build(path: &Path, config: &Config) -> candle_core::Result<Self> {
        let weights = weights::read_as_bert(path, config)?;
        let Ok(biases) = weights.get_unchecked("classifier.bias") else {
            bail!("it has no classifier head; only sequence classifiers are supported")
        };
        let (width, outputs) = (config.encoder.hidden_size, biases.elem_count());
        Ok(Self {
            labels: labels(&config.label_names, outputs)?,
            max_tokens: config.encoder.max_position_embeddings,
            bert: BertModel::load(weights.pp("bert"), &config.encoder)?,
            pooler: linear(width, width, weights.pp("bert.pooler.dense"))?,
            pooler_activation: config.architecture.head_activation,
            classifier: linear(width, outputs, weights.pp("classifier"))?,
            picks_one_label: !config.is_multi_label && outputs > 1,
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
        let pooled = (self.pooler_activation)(&self.pooler.forward(&first_states)?)?;
        let to_scores = if self.picks_one_label { softmax_last_dim } else { sigmoid };
        to_scores(&self.classifier.forward(&pooled)?)?.to_vec2()
    }
}
