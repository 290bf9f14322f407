use super::{
    mistakes::Owner,
    queue::{exact, size_schema},
};
use crate::Result;
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A `[queues.NAME.local_model]` section.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LocalModelSettings {
    /// Whether the fleet learns a model from the primary's and the reviewers' verdicts.
    pub learn: bool,
    /// The most that it may allow of what the primary would block.
    pub missed: f64,
    /// The most of its blocks that the primary may disagree with.
    pub wrong_blocks: f64,
    /// With false, it blocks but never allows.
    pub allows: bool,
    /// The budget in the store for the features that it learns from. The oldest go first.
    #[serde(serialize_with = "exact")]
    #[schemars(schema_with = "size_schema")]
    pub sample_size: ByteSize,
    /// A file from `backstop model train`, to start with.
    pub file: Option<PathBuf>,
    /// A transformer on the Hugging Face hub, to start with.
    pub transformer: Option<String>,
    /// A folder that holds such a transformer.
    pub transformer_folder: Option<PathBuf>,
    /// The transformer's labels that mean harmless.
    pub safe_labels: Option<Vec<String>>,
    /// How sure a transformer or an image classifier must be to answer.
    pub certainty: f64,
}

impl Default for LocalModelSettings {
    fn default() -> Self {
        Self {
            learn: true,
            missed: 0.02,
            wrong_blocks: 0.02,
            allows: true,
            sample_size: ByteSize::mib(32),
            file: None,
            transformer: None,
            transformer_folder: None,
            safe_labels: None,
            certainty: 0.98,
        }
    }
}

impl LocalModelSettings {
    pub(super) fn check(&self, owner: &Owner) -> Result<()> {
        owner.range("local_model.missed", self.missed, 0.0001..=0.2)?;
        owner.range("local_model.wrong_blocks", self.wrong_blocks, 0.0001..=0.2)?;
        owner.range("local_model.certainty", self.certainty, 0.5..=1.0)?;
        owner.range("local_model.sample_size", self.sample_size, ByteSize::mib(1)..=ByteSize::mib(512))?;
        let starters = [self.file.is_some(), self.transformer.is_some(), self.transformer_folder.is_some()];
        owner.require(
            starters.into_iter().filter(|is_named| *is_named).count() <= 1,
            "local_model takes only one of file, transformer and transformer_folder",
        )
    }
}
