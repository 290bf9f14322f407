//! One version of the block lists, ready to match.

use super::{
    file::{self, Stamp},
    rule::{Rule, Scope},
};
use crate::{Action, Image, Moderate, Verdict};
use backstop_fallback_models::{Rules, image::HashLists};
use backstop_job::{Error, Result, RuleSettings};
use std::{collections::BTreeMap, sync::Arc};

/// A queue's rules, with their files read.
pub struct BlockLists {
    pub(super) settings: BTreeMap<String, RuleSettings>,
    pub(super) stamps: Vec<Stamp>,
    /// Why some rules are not as their settings and files now say.
    pub(super) mistakes: Vec<Error>,
    rules: Vec<Arc<Rule>>,
    texts: Rules,
    pictures: HashLists,
}

impl BlockLists {
    /// Reads and compiles them. It blocks.
    pub fn load(settings: BTreeMap<String, RuleSettings>) -> Result<Self> {
        let lists = Self::load_over(&[], settings)?;
        lists.mistakes.first().cloned().map_or(Ok(lists), Err)
    }

    /// A rule that cannot be read or compiled stays as it is here, and holds up no other.
    pub(super) fn reloaded(&self, settings: BTreeMap<String, RuleSettings>) -> Result<Self> {
        Self::load_over(&self.rules, settings)
    }

    fn load_over(old: &[Arc<Rule>], settings: BTreeMap<String, RuleSettings>) -> Result<Self> {
        let (stamps, mut rules, mut mistakes) = (file::stamps(&settings), Vec::new(), Vec::new());
        for (name, rule) in &settings {
            let read = Rule::read(name, rule).map(Arc::new).map_err(|mistake| mistakes.push(mistake));
            rules.extend(read.ok().or_else(|| old.iter().find(|old| old.texts.name == *name).cloned()));
        }
        let texts = Rules::new(&Vec::from_iter(rules.iter().map(|rule| rule.texts.clone())))?;
        let pictures = HashLists::new(rules.iter().map(|rule| rule.hashes.clone()).collect());
        Ok(Self { settings, stamps, mistakes, rules, texts, pictures })
    }

    /// The verdict of a rule that a job breaks. It blocks, and fails on a picture that it needs and cannot see.
    pub fn ruling(&self, job: &Moderate, scope: &Scope, max_pixels: u64) -> Result<Option<Verdict>> {
        self.on_text(&job.text, scope)
            .map_or_else(|| self.on_image(job.image.as_ref(), scope, max_pixels), |verdict| Ok(Some(verdict)))
    }

    pub(crate) fn on_text(&self, text: &str, scope: &Scope) -> Option<Verdict> {
        self.rules.iter().find(|rule| rule.applies(scope))?;
        self.texts.broken_by(text, |rule| self.rules[rule].applies(scope)).map(|rule| self.verdict(rule))
    }

    pub(crate) fn on_image(
        &self,
        image: Option<&Image>,
        scope: &Scope,
        max_pixels: u64,
    ) -> Result<Option<Verdict>> {
        let Some(image) = image.filter(|_| self.has_hashes(scope)) else { return Ok(None) };
        let rule =
            self.pictures.matched_by(&image.decode(max_pixels)?, |rule| self.rules[rule].applies(scope));
        Ok(rule.map(|rule| self.verdict(rule)))
    }

    pub(crate) fn has_hashes(&self, scope: &Scope) -> bool {
        self.rules.iter().any(|rule| !rule.hashes.is_empty() && rule.applies(scope))
    }

    fn verdict(&self, rule: usize) -> Verdict {
        Verdict { rule: Some(self.rules[rule].texts.name.clone()), ..Action::Block.into() }
    }
}
