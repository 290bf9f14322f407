//! A ResNet or ViT image classifier, run in process.

mod config;
mod files;
mod network;
mod preprocessing;
mod preprocessor_config;
mod resnet;

use super::Picture;
use crate::transformer::files::{CONFIG, WEIGHTS, invalid};
use backstop_job::{Error, Result};
use config::Config;
use image::RgbImage;
use network::Network;
use preprocessing::Preprocessing;
use std::path::{Path, PathBuf};

/// A ResNet saved by timm or `transformers`, or a ViT saved by `transformers`.
pub struct Classifier {
    preprocessing: Preprocessing,
    network: Network,
}

impl Classifier {
    /// A model's folder in the Hugging Face cache, where it is first downloaded to if need be.
    pub async fn fetch(model: &str) -> Result<PathBuf> {
        files::fetch(model).await
    }

    /// Loads a folder that is laid out like the model's page on the hub. It blocks.
    pub fn load(folder: &Path) -> Result<Self> {
        let config = Config::read(&files::require(folder, CONFIG)?)?;
        let preprocessing = config.preprocessing(folder)?;
        let weights = files::require(folder, WEIGHTS)?;
        let network = Network::load(&weights, &config).map_err(|error| invalid(&weights, error))?;
        let classifier = Self { preprocessing, network };
        // Files that do not fit each other are refused now, not at the first picture.
        classifier
            .run(&RgbImage::new(1, 1))
            .map_err(|error| invalid(folder, format!("it does not run: {error}")))?;
        Ok(classifier)
    }

    /// The labels, in the order of a picture's scores.
    pub fn labels(&self) -> &[String] {
        &self.network.labels
    }

    /// Whether its labels exclude each other.
    pub fn picks_one_label(&self) -> bool {
        self.network.picks_one_label
    }

    /// A picture's score for each label. They add up to one, unless the model is multi-label. It blocks.
    pub fn scores(&self, picture: &Picture) -> Result<Vec<f32>> {
        self.run(&picture.pixels)
            .map_err(|error| Error::Unavailable(format!("the image classifier failed: {error}")))
    }

    fn run(&self, pixels: &RgbImage) -> candle_core::Result<Vec<f32>> {
        self.network.score(&self.preprocessing.apply(pixels)?)
    }
}
