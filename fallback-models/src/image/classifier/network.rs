//! From a preprocessed picture to scores.

use super::{
    config::{Architecture, Config},
    resnet::{ResNet, timm_name},
};
use crate::transformer::labels::labels;
use candle_core::{DType, Device, Module, Result, Tensor, bail, safetensors};
use candle_nn::{
    VarBuilder, func,
    ops::{sigmoid, softmax_last_dim},
};
use candle_transformers::models::vit;
use std::path::Path;

pub(super) struct Network {
    pub labels: Vec<String>,
    pub picks_one_label: bool,
    model: Box<dyn Module + Send + Sync>,
}

impl Network {
    pub fn load(path: &Path, config: &Config) -> Result<Self> {
        let mut tensors = safetensors::load(path, &Device::Cpu)?;
        if let Architecture::ResNet = config.architecture {
            tensors = tensors.into_iter().map(|(name, tensor)| (timm_name(&name), tensor)).collect();
        }
        let Some(biases) = tensors.get("fc.bias").or(tensors.get("classifier.bias")) else {
            bail!("it has no classifier head; only image classifiers are supported")
        };
        let outputs = biases.elem_count();
        let weights = VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu);
        let model: Box<dyn Module + Send + Sync> = match &config.architecture {
            Architecture::TimmResNet(_) | Architecture::ResNet => Box::new(ResNet::load(&weights)?),
            Architecture::Vit(config) => {
                let vit = vit::Model::new(config, outputs, weights)?;
                Box::new(func(move |input| vit.forward(input)))
            }
        };
        let picks_one_label = !config.is_multi_label && outputs > 1;
        Ok(Self { labels: labels(&config.label_names, outputs)?, picks_one_label, model })
    }

    pub fn score(&self, input: &Tensor) -> Result<Vec<f32>> {
        let to_scores = if self.picks_one_label { softmax_last_dim } else { sigmoid };
        let scores: Vec<f32> = to_scores(&self.model.forward(input)?)?.squeeze(0)?.to_vec1()?;
        // A NaN is under every threshold, so a broken model would find every picture harmless.
        if scores.iter().any(|score| score.is_nan()) {
            bail!("a score is not a number")
        }
        Ok(scores)
    }
}
