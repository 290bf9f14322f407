//! Reads `config.json`, and refuses a model that cannot be run.

use super::{
    files::{PREPROCESSOR, require},
    preprocessing::Preprocessing,
    preprocessor_config::{Processor, Timm},
};
use crate::transformer::files::{CONFIG, invalid, read_json};
use backstop_job::Result;
use candle_transformers::models::vit;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::{collections::BTreeMap, path::Path};

const RESNET: &str = "ResNetForImageClassification";
const VIT: &str = "ViTForImageClassification";
/// timm's other ResNets differ in ways that their weights do not show.
const TIMM_RESNETS: [&str; 7] =
    ["resnet18", "resnet26", "resnet34", "resnet50", "resnet101", "resnet152", "resnet200"];

pub(super) struct Config {
    pub architecture: Architecture,
    pub label_names: BTreeMap<usize, String>,
    pub is_multi_label: bool,
}

pub(super) enum Architecture {
    TimmResNet(Timm),
    ResNet,
    Vit(vit::Config),
}

#[derive(Deserialize)]
struct Stated {
    /// timm's name for the model.
    architecture: Option<String>,
    architectures: Option<Vec<String>>,
    model_type: Option<String>,
    problem_type: Option<String>,
    #[serde(alias = "labels")]
    label_names: Option<Vec<String>>,
    id2label: Option<BTreeMap<usize, String>>,
    pretrained_cfg: Option<Timm>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let mut stated: Stated = read_json(path)?;
        Ok(Self {
            architecture: stated.architecture().map_err(|cause| invalid(path, cause))?,
            label_names: stated
                .id2label
                .unwrap_or_else(|| stated.label_names.into_iter().flatten().enumerate().collect()),
            is_multi_label: stated.problem_type.as_deref() == Some("multi_label_classification"),
        })
    }

    pub fn needs_preprocessor_file(&self) -> bool {
        !matches!(self.architecture, Architecture::TimmResNet(_))
    }

    pub fn preprocessing(&self, folder: &Path) -> Result<Preprocessing> {
        let usual_class = match &self.architecture {
            Architecture::TimmResNet(timm) => {
                return timm.preprocessing().map_err(|cause| invalid(&folder.join(CONFIG), cause));
            }
            Architecture::ResNet => "ConvNext",
            Architecture::Vit(_) => "ViT",
        };
        let path = require(folder, PREPROCESSOR)?;
        read_json::<Processor>(&path)?.preprocessing(usual_class).map_err(|cause| invalid(&path, cause))
    }
}

impl Stated {
    fn architecture(&mut self) -> Result<Architecture, String> {
        if self.problem_type.as_deref() == Some("regression") {
            return Err("its problem_type is \"regression\"; only classifiers are supported".into());
        }
        let class = self.architectures.iter().flatten().next();
        match self.architecture.as_ref().or(class).or(self.model_type.as_ref()).map(String::as_str) {
            Some(name) if TIMM_RESNETS.contains(&name) => {
                self.insist_on([("global_pool", json!("avg")), ("model_args", json!({}))])?;
                Ok(Architecture::TimmResNet(self.pretrained_cfg.take().ok_or("it has no pretrained_cfg")?))
            }
            Some(RESNET | "resnet") => {
                self.insist_on([
                    ("hidden_act", json!("relu")),
                    ("downsample_in_first_stage", json!(false)),
                    ("downsample_in_bottleneck", json!(false)),
                ])?;
                Ok(Architecture::ResNet)
            }
            Some(VIT | "vit") => self.vit().map(Architecture::Vit),
            other => Err(format!(
                "its architecture is {}; only {RESNET}, {VIT} and timm's {} are supported",
                other.unwrap_or("not stated"),
                TIMM_RESNETS.join(", ")
            )),
        }
    }

    fn insist_on<const N: usize>(&self, settings: [(&str, Value); N]) -> Result<(), String> {
        settings.into_iter().try_for_each(|(key, supported)| match self.rest.get(key) {
            Some(value) if *value != supported => {
                Err(format!("its {key} is {value}; only {supported} is supported"))
            }
            _ => Ok(()),
        })
    }

    fn vit(&mut self) -> Result<vit::Config, String> {
        // The first ViTs were saved before this setting existed.
        self.rest.entry("qkv_bias").or_insert(true.into());
        let config = vit::Config::deserialize(&self.rest).map_err(|error| error.to_string())?;
        if config.patch_size == 0 || config.num_attention_heads == 0 {
            return Err("its patch_size and num_attention_heads must be at least 1".into());
        }
        Ok(config)
    }
}
