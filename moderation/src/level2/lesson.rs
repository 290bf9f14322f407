//! What is noted of a verdict, beside its content's features.

use super::Terms;
use crate::{Action, Verdict};
use backstop_guards::Guess;
use backstop_ledger::Role;
use serde::{Deserialize, Serialize};

/// A lower score meets no threshold that a policy would set, and most scores are lower.
const NEGLIGIBLE: f32 = 0.005;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Note {
    /// Before the policy, so that a new policy costs no lesson.
    pub verdict: Verdict,
    /// How many of the primary's verdicts it is the sample of.
    pub stands_for: u32,
    /// A verdict that came late is on what level 2 did or did not decide, and so is no fair test of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_late: bool,
    /// What a named model made of the content, which the teacher never sees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub named: Option<(Role, Guess)>,
}

impl Note {
    pub fn new(mut verdict: Verdict, stands_for: u32) -> Self {
        verdict.categories.retain(|name, score| *score >= NEGLIGIBLE || verdict.flagged.contains(name));
        Self { verdict, stands_for, is_late: false, named: None }
    }

    /// The categories that the content is blocked for, or `None` if it is not. A person's verdict is not subject to
    /// the policy.
    pub fn blocked_for(&self, terms: &Terms, is_by_person: bool) -> Option<Vec<String>> {
        let blocked_for =
            |verdict: &Verdict| (verdict.action == Action::Block).then(|| verdict.flagged.clone());
        if is_by_person || terms.policy.is_empty() {
            return blocked_for(&self.verdict);
        }
        blocked_for(&self.verdict.clone().under(&terms.policy).ok()?)
    }
}
