//! Classifiers of one narrow layer, saved as `transformers` saves them.

use backstop_fallback_models::transformer::{Files, Transformer};
use backstop_job::Result;
use candle_core::{Device, Tensor, safetensors};
use serde_json::{Map, Value, json};
use std::{collections::HashMap, path::Path};
use tempfile::TempDir;

const WORDS: [&str; 11] =
    ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "you", "are", "a", "kind", "rude", "person", "Rude"];
const WIDTH: usize = 8;
const POSITIONS: usize = 16;

pub struct Tiny {
    folder: TempDir,
    config: Value,
}

impl Tiny {
    /// A model with a `vocab.txt`, whose config says nothing of its labels.
    pub fn new(model_type: &str, outputs: usize) -> Self {
        let sizes = if model_type == "distilbert" {
            json!({"dim": WIDTH, "n_layers": 1, "n_heads": 2, "hidden_dim": WIDTH})
        } else {
            json!({"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": WIDTH})
        };
        Self::saved(sizes, &weights(model_type, outputs))
            .with_file("vocab.txt", WORDS.join("\n"))
            .with_config("model_type", json!(model_type))
            .with_config("vocab_size", json!(WORDS.len()))
            .with_config("max_position_embeddings", json!(POSITIONS))
    }

    pub fn saved(config: Value, weights: &HashMap<String, Tensor>) -> Self {
        let tiny = Self { folder: TempDir::new().unwrap(), config: config.clone() };
        safetensors::save(weights, tiny.path().join("model.safetensors")).unwrap();
        tiny.with_file("config.json", config)
    }

    pub fn with_config(mut self, key: &str, value: Value) -> Self {
        self.config[key] = value;
        let config = self.config.to_string();
        self.with_file("config.json", config)
    }

    pub fn with_file(self, name: &str, contents: impl ToString) -> Self {
        std::fs::write(self.path().join(name), contents.to_string()).unwrap();
        self
    }

    pub fn without_file(self, name: &str) -> Self {
        std::fs::remove_file(self.path().join(name)).unwrap();
        self
    }

    pub fn with_weights(self, change: impl FnOnce(&mut HashMap<String, Tensor>)) -> Self {
        let path = self.path().join("model.safetensors");
        let mut weights = safetensors::load(&path, &Device::Cpu).unwrap();
        change(&mut weights);
        safetensors::save(&weights, path).unwrap();
        self
    }

    /// Adds a cased tokenizer that asks to cut every text to 4 tokens and to pad it to 12.
    pub fn with_tokenizer_json(self) -> Self {
        let vocab: Map<_, _> =
            WORDS.iter().zip(0..).map(|(word, id)| (word.to_string(), json!(id))).collect();
        let tokenizer = json!({
            "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
            "padding": {"strategy": {"Fixed": 12}, "direction": "Right", "pad_id": 1, "pad_type_id": 0, "pad_token": "[PAD]"},
            "added_tokens": [{"id": 2, "content": "[SEP]", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}],
            "pre_tokenizer": {"type": "Whitespace"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 0], "sep": ["[SEP]", 2]},
            "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "[UNK]"},
        });
        self.with_file("tokenizer.json", tokenizer)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn load(&self) -> Result<Transformer> {
        Transformer::load(&Files::in_folder(self.path())?)
    }

    pub fn score(&self, texts: &[&str]) -> Vec<Vec<f32>> {
        self.load().unwrap().score(texts).unwrap()
    }
}

fn weights(model_type: &str, outputs: usize) -> HashMap<String, Tensor> {
    let (root, [pooler, classifier]) = match model_type {
        "bert" => ("bert", ["bert.pooler.dense", "classifier"]),
        "distilbert" => ("distilbert", ["pre_classifier", "classifier"]),
        _ => ("roberta", ["classifier.dense", "classifier.out_proj"]),
    };
    let mut tables = vec![("word", WORDS.len()), ("position", POSITIONS)];
    let (stack, linears, norms) = if model_type == "distilbert" {
        let linears = "attention.q_lin attention.k_lin attention.v_lin attention.out_lin ffn.lin1 ffn.lin2";
        ("transformer", linears, "sa_layer_norm output_layer_norm")
    } else {
        tables.push(("token_type", 2));
        let linears = "attention.self.query attention.self.key attention.self.value attention.output.dense \
                       intermediate.dense output.dense";
        ("encoder", linears, "attention.output.LayerNorm output.LayerNorm")
    };
    let mut modules = vec![
        (format!("{root}.embeddings.LayerNorm"), vec![WIDTH]),
        (pooler.into(), vec![WIDTH, WIDTH]),
        (classifier.into(), vec![outputs, WIDTH]),
    ];
    for (names, shape) in [(linears, vec![WIDTH, WIDTH]), (norms, vec![WIDTH])] {
        modules
            .extend(names.split(' ').map(|name| (format!("{root}.{stack}.layer.0.{name}"), shape.clone())));
    }
    let tables = tables
        .into_iter()
        .map(|(name, rows)| seeded(format!("{root}.embeddings.{name}_embeddings.weight"), &[rows, WIDTH]));
    let modules = modules.into_iter().flat_map(|(name, shape)| {
        [seeded(format!("{name}.weight"), &shape), seeded(format!("{name}.bias"), &shape[..1])]
    });
    tables.chain(modules).collect()
}

/// Values that follow from the name by plain arithmetic, so that PyTorch can be given the same ones.
pub fn seeded(name: String, shape: &[usize]) -> (String, Tensor) {
    let mut state = name.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let values = std::iter::repeat_with(|| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 16) as f32 / 32768.0 - 1.0
    });
    (name, Tensor::from_vec(values.take(shape.iter().product()).collect(), shape, &Device::Cpu).unwrap())
}
