use super::mistakes::Owner;
use crate::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A `[queues.NAME.images]` section.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ImageSettings {
    /// The only hosts that an image's URL is fetched from, such as `cdn.example.com`, `*.example.com` or `10.0.0.5:9000`.
    pub hosts: Vec<String>,
    /// A larger picture is not decoded.
    pub max_pixels: u64,
    /// An image classifier on the Hugging Face hub, as level 2.
    pub classifier: Option<String>,
    /// A folder that holds such a classifier.
    pub classifier_folder: Option<PathBuf>,
    /// Its labels that mean harmless.
    pub safe_labels: Option<Vec<String>>,
}

impl Default for ImageSettings {
    fn default() -> Self {
        Self {
            hosts: Vec::new(),
            max_pixels: 64_000_000,
            classifier: None,
            classifier_folder: None,
            safe_labels: None,
        }
    }
}

impl ImageSettings {
    pub(super) fn check(&self, owner: &Owner) -> Result<()> {
        owner.range("images.max_pixels", self.max_pixels, 1..=256_000_000)?;
        owner.require(
            self.classifier.is_none() || self.classifier_folder.is_none(),
            "images takes only one of classifier and classifier_folder",
        )
    }
}
