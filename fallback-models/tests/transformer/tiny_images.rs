//! Narrow image classifiers with three outputs, saved as `transformers` saves them.

use crate::tiny::{Tiny, seeded};
use candle_core::Tensor;
use serde_json::json;
use std::collections::HashMap;

pub const PREPROCESSOR: &str = "preprocessor_config.json";
const WIDTH: usize = 8;

pub fn vit() -> Tiny {
    let mut weights = HashMap::from([
        seeded("vit.embeddings.cls_token".into(), &[1, 1, WIDTH]),
        seeded("vit.embeddings.position_embeddings".into(), &[1, 17, WIDTH]),
    ]);
    weights.extend(module("vit.embeddings.patch_embeddings.projection", &[WIDTH, 3, 8, 8]));
    let linears = "attention.attention.query attention.attention.key attention.attention.value \
                   attention.output.dense intermediate.dense output.dense";
    for (names, shape) in [(linears, &[WIDTH, WIDTH][..]), ("layernorm_before layernorm_after", &[WIDTH])] {
        weights
            .extend(names.split(' ').flat_map(|name| module(&format!("vit.encoder.layer.0.{name}"), shape)));
    }
    weights.extend(module("vit.layernorm", &[WIDTH]));
    weights.extend(module("classifier", &[3, WIDTH]));
    let config = json!({
        "model_type": "vit", "hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2,
        "intermediate_size": WIDTH, "hidden_act": "gelu", "layer_norm_eps": 1e-12, "image_size": 32,
        "patch_size": 8, "num_channels": 3,
    });
    Tiny::saved(config, &weights).with_file(PREPROCESSOR, json!({"size": {"width": 32, "height": 32}}))
}

/// Two stages of one bottleneck each.
pub fn resnet() -> Tiny {
    let mut weights = HashMap::from(module("classifier.1", &[3, WIDTH]));
    weights.extend(convolution("resnet.embedder.embedder", [WIDTH, 3, 7, 7]));
    weights.extend(convolution("resnet.encoder.stages.1.layers.0.shortcut", [WIDTH, WIDTH, 1, 1]));
    for stage in 0..2 {
        for (layer, shape) in [[2, WIDTH, 1, 1], [2, 2, 3, 3], [WIDTH, 2, 1, 1]].into_iter().enumerate() {
            weights
                .extend(convolution(&format!("resnet.encoder.stages.{stage}.layers.0.layer.{layer}"), shape));
        }
    }
    Tiny::saved(json!({"model_type": "resnet"}), &weights)
        .with_file(PREPROCESSOR, json!({"size": {"shortest_edge": 32}, "crop_pct": 0.875}))
}

fn module(name: &str, shape: &[usize]) -> [(String, Tensor); 2] {
    [seeded(format!("{name}.weight"), shape), seeded(format!("{name}.bias"), &shape[..1])]
}

fn convolution(name: &str, shape: [usize; 4]) -> Vec<(String, Tensor)> {
    let (kernel_name, kernel) = seeded(format!("{name}.convolution.weight"), &shape);
    // Larger weights would push every score to 0 or 1, where a mistake cannot be seen.
    let kernel = (kernel_name, (kernel / (shape[1..].iter().product::<usize>() as f64).sqrt()).unwrap());
    let norm = ["weight", "bias", "running_mean", "running_var"].map(|part| {
        let (name, values) = seeded(format!("{name}.normalization.{part}"), &shape[..1]);
        (name, values.abs().unwrap())
    });
    [&[kernel][..], &norm].concat()
}
