//! A plain ResNet, as deep and as wide as its weights.
//!
//! candle's own come in five fixed shapes, and `transformers` allows any.

use candle_core::{D, Module, Result, Tensor};
use candle_nn::{Conv2d, Conv2dConfig, Linear, VarBuilder, batch_norm};

const NORM_EPSILON: f64 = 1e-5;

/// Parts of the names that `transformers` gives to weights, and what timm calls them.
const RENAMES: [(&str, &str); 12] = [
    ("resnet.embedder.embedder.", "layer.0."),
    ("layer.0.convolution", "conv1"),
    ("layer.1.convolution", "conv2"),
    ("layer.2.convolution", "conv3"),
    ("layer.0.normalization", "bn1"),
    ("layer.1.normalization", "bn2"),
    ("layer.2.normalization", "bn3"),
    ("shortcut.convolution", "downsample.0"),
    ("shortcut.normalization", "downsample.1"),
    ("classifier.1", "fc"),
    (".layers.", "."),
    ("resnet.encoder.stages.", "stage"),
];

pub(super) fn timm_name(name: &str) -> String {
    let name = RENAMES.iter().fold(name.to_owned(), |name, (own, timms)| name.replace(own, timms));
    // timm counts its stages from 1.
    let stage = name.strip_prefix("stage").and_then(|rest| rest.split_once('.'));
    let renumbered =
        stage.and_then(|(index, rest)| Some(format!("layer{}.{rest}", index.parse::<u32>().ok()? + 1)));
    renumbered.unwrap_or(name)
}

pub(super) struct ResNet {
    stem: Conv2d,
    blocks: Vec<Block>,
    head: Linear,
}

struct Block {
    convolutions: Vec<Conv2d>,
    shortcut: Option<Conv2d>,
}

impl ResNet {
    pub fn load(weights: &VarBuilder) -> Result<Self> {
        let block = |stage: usize, index: usize| {
            Some(weights.pp(format!("layer{stage}.{index}")))
                .filter(|block| block.contains_tensor("conv1.weight"))
        };
        let mut blocks = Vec::new();
        for stage in (1..).take_while(|&stage| block(stage, 0).is_some()) {
            for (index, weights) in (0..).map_while(|index| block(stage, index)).enumerate() {
                blocks.push(Block::load(&weights, if stage > 1 && index == 0 { 2 } else { 1 })?);
            }
        }
        let head = Linear::new(weights.get_unchecked("fc.weight")?, Some(weights.get_unchecked("fc.bias")?));
        Ok(Self { stem: normalised_convolution(weights, "conv1", "bn1", 2)?, blocks, head })
    }
}

impl Module for ResNet {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        // After a ReLU, a border of zeros never wins the pooling.
        let padded = self.stem.forward(input)?.relu()?.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?;
        let pooled = padded.max_pool2d_with_stride(3, 2)?;
        let features = self.blocks.iter().try_fold(pooled, |features, block| block.forward(&features))?;
        self.head.forward(&features.flatten_from(2)?.mean(D::Minus1)?)
    }
}

impl Block {
    fn load(weights: &VarBuilder, stride: usize) -> Result<Self> {
        let is_bottleneck = weights.contains_tensor("conv3.weight");
        let strides: &[usize] = if is_bottleneck { &[1, stride, 1] } else { &[stride, 1] };
        let convolutions = strides.iter().zip(1..).map(|(&stride, number)| {
            normalised_convolution(weights, &format!("conv{number}"), &format!("bn{number}"), stride)
        });
        let shortcut = weights
            .contains_tensor("downsample.0.weight")
            .then(|| normalised_convolution(weights, "downsample.0", "downsample.1", stride));
        Ok(Self { convolutions: convolutions.collect::<Result<_>>()?, shortcut: shortcut.transpose()? })
    }

    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let first = self.convolutions[0].forward(input)?;
        let change = self.convolutions[1..]
            .iter()
            .try_fold(first, |features, next| next.forward(&features.relu()?))?;
        (change + self.shortcut.as_ref().forward(input)?)?.relu()
    }
}

/// A convolution with the batch norm that follows it folded in.
fn normalised_convolution(
    weights: &VarBuilder,
    convolution: &str,
    norm: &str,
    stride: usize,
) -> Result<Conv2d> {
    let kernel = weights.pp(convolution).get_unchecked("weight")?;
    let (outputs, _, side, _) = kernel.dims4()?;
    let config = Conv2dConfig { padding: side / 2, stride, ..Default::default() };
    Conv2d::new(kernel, None, config).absorb_bn(&batch_norm(outputs, NORM_EPSILON, weights.pp(norm))?)
}
