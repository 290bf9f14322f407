use super::mistakes::Owner;
use crate::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A `[queues.NAME.rules.RULE]` section. Content that matches is blocked, and the verdict names the rule.
///
/// Each file has more entries, one to a line, and is read again when it changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSettings {
    /// Words and phrases.
    pub terms: Vec<String>,
    /// More terms.
    pub terms_file: Option<PathBuf>,
    /// Regular expressions.
    pub patterns: Vec<String>,
    /// More patterns.
    pub patterns_file: Option<PathBuf>,
    /// Hosts, each with its subdomains.
    pub domains: Vec<String>,
    /// More domains.
    pub domains_file: Option<PathBuf>,
    /// PDQ hashes of pictures.
    pub hashes: Vec<String>,
    /// More hashes.
    pub hashes_file: Option<PathBuf>,
    /// The tenants that it holds for. Left out, it holds for every job.
    pub tenants: Option<Vec<String>>,
    /// Too rough to bind: it answers only when the primary cannot, as level 1.
    pub outage_only: bool,
}

impl RuleSettings {
    /// Its terms, patterns, domains and hashes, each with its file.
    pub fn lists(&self) -> [(&[String], Option<&PathBuf>); 4] {
        [
            (&self.terms, self.terms_file.as_ref()),
            (&self.patterns, self.patterns_file.as_ref()),
            (&self.domains, self.domains_file.as_ref()),
            (&self.hashes, self.hashes_file.as_ref()),
        ]
    }

    pub(super) fn check(&self, owner: &Owner, name: &str) -> Result<()> {
        owner.require(
            self.lists().iter().any(|(entries, file)| {
                entries.iter().any(|entry| !entry.trim().is_empty()) || file.is_some()
            }),
            format_args!("rule {name:?} has no terms, patterns, domains or hashes"),
        )?;
        owner.require(
            self.tenants.as_ref().is_none_or(|tenants| !tenants.is_empty()),
            format_args!("rule {name:?} has no tenants; leave the setting out, and it holds for all"),
        )
    }
}
