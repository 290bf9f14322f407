use crate::text::{fold, is_in_word};
use aho_corasick::AhoCorasick;
use backstop_job::{Error, Result, RuleSettings};
use regex::{Regex, RegexBuilder};

/// Lists of terms and patterns. A text that matches none gets no verdict, never an allow.
#[derive(Debug)]
pub struct Rules {
    names: Vec<String>,
    terms: AhoCorasick,
    /// The index in `names` of each term's rule.
    term_rules: Vec<usize>,
    patterns: Vec<(usize, Regex)>,
}

impl Rules {
    /// Compiles rules, and reads their `terms_file`s.
    pub fn new<'a>(rules: impl IntoIterator<Item = &'a RuleSettings>) -> Result<Self> {
        let (mut names, mut terms, mut term_rules, mut patterns) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, rule) in rules.into_iter().enumerate() {
            let invalid = |problem: String| Error::Invalid(format!("rule {:?}: {problem}", rule.name));
            let read = |path: &std::path::PathBuf| {
                std::fs::read_to_string(path)
                    .map_err(|error| invalid(format!("cannot read {}: {error}", path.display())))
            };
            let listed = rule.terms_file.as_ref().map(read).transpose()?.unwrap_or_default();
            let own_terms = rule.terms.iter().map(String::as_str).chain(listed.split(['\n', '\r']));
            terms.extend(own_terms.map(fold).filter(|term| !term.is_empty()));
            if terms.len() == term_rules.len() && rule.patterns.is_empty() {
                return Err(invalid("it has no terms and no patterns".into()));
            }
            term_rules.resize(terms.len(), index);
            for pattern in &rule.patterns {
                let regex = RegexBuilder::new(pattern).case_insensitive(true).build();
                let regex = regex.map_err(|error| invalid(error.to_string()))?;
                if regex.is_match("") {
                    return Err(invalid(format!("the pattern {pattern:?} matches every text")));
                }
                patterns.push((index, regex));
            }
            names.push(rule.name.clone());
        }
        let terms =
            AhoCorasick::new(terms).map_err(|error| Error::Invalid(format!("the rules' terms: {error}")))?;
        Ok(Self { names, terms, term_rules, patterns })
    }

    /// Whether there are no rules.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The name of a rule that `text` breaks. A term matches whole words only, where its script has words.
    pub fn broken_by(&self, text: &str) -> Option<&str> {
        let text = fold(text);
        let splits_word = |at: usize| {
            let (before, after) = text.split_at(at);
            before.ends_with(is_in_word) && after.starts_with(is_in_word)
        };
        let term = self
            .terms
            .find_overlapping_iter(&text)
            .find(|found| !splits_word(found.start()) && !splits_word(found.end()));
        let by_pattern =
            || self.patterns.iter().find(|(_, regex)| regex.is_match(&text)).map(|(rule, _)| *rule);
        term.map(|found| self.term_rules[found.pattern()])
            .or_else(by_pattern)
            .map(|rule| self.names[rule].as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(name: &str, terms: &[&str], patterns: &[&str]) -> RuleSettings {
        let owned = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect();
        RuleSettings {
            name: name.into(),
            terms: owned(terms),
            patterns: owned(patterns),
            ..Default::default()
        }
    }

    #[test]
    fn a_term_matches_whole_words_however_they_are_typed() {
        let rules =
            Rules::new(&[rule("spam", &["Free Money", "ass"], &[]), rule("zh", &["骗子"], &[r"\d{11}"])])
                .unwrap();
        for text in ["FREE  money!", "ｆｒｅｅ\nｍｏｎｅｙ", "fr\u{200b}ee money", "classy ass", "你ass啊"]
        {
            assert_eq!(rules.broken_by(text), Some("spam"), "{text}");
        }
        for text in ["他是骗子吧", "call 13800138000"] {
            assert_eq!(rules.broken_by(text), Some("zh"), "{text}");
        }
        for text in ["a classic assignment", "carefree moneylender", ""] {
            assert_eq!(rules.broken_by(text), None, "{text}");
        }
    }

    #[test]
    fn a_rule_that_cannot_work_is_refused_by_name() {
        for (bad, problem) in [
            (rule("a", &[" "], &[]), "no terms"),
            (rule("a", &[], &["("]), "unclosed"),
            (rule("a", &[], &["x*"]), "every text"),
        ] {
            let error = Rules::new(&[bad]).unwrap_err().to_string();
            assert!(error.starts_with("rule \"a\"") && error.contains(problem), "{error}");
        }
    }
}
