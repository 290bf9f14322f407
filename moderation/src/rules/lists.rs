//! One version of the block lists, ready to match.

use super::file::{self, Stamp};
use crate::{Action, Image, Moderate, Verdict};
use backstop_fallback_models::{RuleList, Rules, image::HashLists};
use backstop_job::{Error, Result, RuleSettings};
use std::collections::BTreeMap;

/// What a spreadsheet leaves around an entry.
const PADDING: [char; 5] = ['"', ',', ';', '\t', ' '];

/// A queue's rules, with their files read.
pub struct BlockLists {
    pub(super) settings: BTreeMap<String, RuleSettings>,
    pub(super) stamps: Vec<Stamp>,
    rules: Vec<Rule>,
    texts: Rules,
    pictures: HashLists,
}

struct Rule {
    name: String,
    tenants: Option<Vec<String>>,
    outage_only: bool,
    has_hashes: bool,
}

/// Which rules apply: the binding ones or the rough ones, of all tenants and of this one.
#[derive(Debug, Clone)]
pub struct Scope {
    /// The job's tenant.
    pub tenant: Option<String>,
    /// Whether it is the rules for outages only.
    pub is_outage: bool,
}

impl BlockLists {
    /// Reads and compiles them. It blocks.
    pub fn load(settings: BTreeMap<String, RuleSettings>) -> Result<Self> {
        let (stamps, mut rules, mut texts, mut pictures) =
            (file::stamps(&settings), Vec::new(), Vec::new(), Vec::new());
        for (name, rule) in &settings {
            let invalid = |problem: String| Error::Invalid(format!("rule {name:?}: {problem}"));
            let [terms, patterns, domains, hashes] = rule.lists().map(|(own, file)| {
                let listed = file.map(|file| file::entries(file)).transpose().map_err(invalid)?;
                Ok::<_, Error>([own, &listed.unwrap_or_default()].concat())
            });
            // Shared lists of hashes have further columns.
            let hashes = unpadded(hashes?)
                .into_iter()
                .map(|line| line.split(PADDING).next().unwrap_or_default().parse());
            let hashes: Vec<_> = hashes.collect::<Result<_>>().map_err(|error| invalid(error.to_string()))?;
            let (tenants, outage_only) = (rule.tenants.clone(), rule.outage_only);
            rules.push(Rule { name: name.clone(), tenants, outage_only, has_hashes: !hashes.is_empty() });
            texts.push(RuleList {
                name: name.clone(),
                terms: unpadded(terms?),
                patterns: patterns?,
                domains: unpadded(domains?),
            });
            pictures.push(hashes);
        }
        Ok(Self { settings, stamps, rules, texts: Rules::new(&texts)?, pictures: HashLists::new(pictures) })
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
        self.rules.iter().any(|rule| rule.has_hashes && rule.applies(scope))
    }

    fn verdict(&self, rule: usize) -> Verdict {
        Verdict { rule: Some(self.rules[rule].name.clone()), ..Action::Block.into() }
    }
}

impl Rule {
    fn applies(&self, Scope { tenant, is_outage }: &Scope) -> bool {
        self.outage_only == *is_outage
            && self
                .tenants
                .as_ref()
                .is_none_or(|tenants| tenant.as_ref().is_some_and(|own| tenants.contains(own)))
    }
}

fn unpadded(entries: Vec<String>) -> Vec<String> {
    entries
        .iter()
        .map(|entry| entry.trim_matches(PADDING))
        .filter(|entry| !entry.is_empty())
        .map(String::from)
        .collect()
}
