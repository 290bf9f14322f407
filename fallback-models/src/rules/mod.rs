//! Block lists. A match is final, so a disguise counts only where ordinary writing would not look the same.
//!
//! A text is read once into [`glyph`]s, which [`terms`], [`domains`] and [`patterns`] then search.

mod chinese;
mod domains;
mod glyph;
mod lookalike;
mod patterns;
mod spacing;
mod terms;
#[cfg(test)]
mod tests;
mod trie;

use backstop_job::{Error, Result};
use domains::Domains;
use patterns::{Pattern, Patterns};
use terms::Terms;

/// What one rule blocks. Blank entries are ignored.
#[derive(Debug, Clone, Default)]
pub struct RuleList {
    /// Names the rule in errors.
    pub name: String,
    /// Words and phrases, matched whole where their script has words.
    pub terms: Vec<String>,
    /// Regular expressions, matched in any case.
    pub patterns: Vec<String>,
    /// Hosts, each with its subdomains.
    pub domains: Vec<String>,
}

/// Lists of terms, patterns and domains. A text that matches none gets no verdict, never an allow.
#[derive(Debug)]
pub struct Rules {
    terms: Terms,
    domains: Domains,
    patterns: Patterns,
}

impl Rules {
    /// Compiles the lists. An entry that cannot work is refused, with its list's name.
    pub fn new(lists: &[RuleList]) -> Result<Self> {
        let (mut terms, mut domains, mut patterns) = (Terms::default(), Domains::default(), Vec::new());
        for (index, list) in lists.iter().enumerate() {
            let invalid = |problem: String| Error::Invalid(format!("rule {:?}: {problem}", list.name));
            filled(&list.terms).for_each(|term| terms.insert(term, index));
            for domain in filled(&list.domains) {
                domains.insert(domain, index).map_err(invalid)?;
            }
            for pattern in filled(&list.patterns) {
                patterns.push(Pattern::new(pattern, index).map_err(invalid)?);
            }
        }
        Ok(Self { terms, domains, patterns: Patterns::new(patterns)? })
    }

    /// The index of a list that `text` breaks, among those that apply. Terms are tried first, then
    /// domains, then patterns.
    pub fn broken_by(&self, text: &str, applies: impl Fn(usize) -> bool) -> Option<usize> {
        if self.terms.is_empty() && self.domains.is_empty() && self.patterns.is_empty() {
            return None;
        }
        let glyphs = glyph::read(text);
        self.terms
            .find(&glyphs, &applies)
            .or_else(|| self.domains.find(&glyphs, &applies))
            .or_else(|| self.patterns.find(text, &glyphs, &applies))
    }
}

fn filled(entries: &[String]) -> impl Iterator<Item = &String> {
    entries.iter().filter(|entry| !entry.trim().is_empty())
}
