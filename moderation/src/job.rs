use backstop_job::Job;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// A text to moderate.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moderate {
    /// The text.
    pub text: String,
}

impl Job for Moderate {
    const KIND: &str = "moderate";
    const QUEUE: &str = "moderation";
    type Output = Verdict;
}

/// What to do with a text, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// What to do.
    pub action: Action,
    /// The provider's own categories, with scores from 0 to 1. Rules, the tiny model and people give none.
    #[serde(default)]
    pub categories: BTreeMap<String, f32>,
    /// The rule that the text broke.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

/// What to do with a text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Let it through.
    Allow,
    /// Hold it back.
    Block,
}

impl Verdict {
    pub(crate) fn scored(flagged: bool, categories: BTreeMap<String, f32>) -> Self {
        Self { categories, ..if flagged { Action::Block } else { Action::Allow }.into() }
    }
}

impl From<Action> for Verdict {
    fn from(action: Action) -> Self {
        Self { action, categories: BTreeMap::new(), rule: None }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
