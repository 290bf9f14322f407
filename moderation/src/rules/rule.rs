//! One rule, with its files read and its entries checked.

use super::file;
use backstop_fallback_models::{RuleList, Rules, image::ImageHash};
use backstop_job::{Error, Result, RuleSettings};

/// What a spreadsheet leaves around an entry.
const PADDING: [char; 5] = ['"', ',', ';', '\t', ' '];

pub(super) struct Rule {
    pub texts: RuleList,
    pub hashes: Vec<ImageHash>,
    tenants: Option<Vec<String>>,
    outage_only: bool,
}

/// Which rules apply: the binding ones or the rough ones, of all tenants and of this one.
#[derive(Debug, Clone)]
pub struct Scope {
    /// The job's tenant.
    pub tenant: Option<String>,
    /// Whether it is the rules for outages only.
    pub is_outage: bool,
}

impl Rule {
    pub fn read(name: &str, settings: &RuleSettings) -> Result<Self> {
        let invalid = |problem: String| Error::Invalid(format!("rule {name:?}: {problem}"));
        let [terms, patterns, domains, hashes] = settings.lists().map(|(own, file)| {
            let listed = file.map(|file| file::entries(file)).transpose().map_err(invalid)?;
            Ok::<_, Error>([own, &listed.unwrap_or_default()].concat())
        });
        // Shared lists of hashes have further columns.
        let hashes =
            bare(hashes?).into_iter().map(|line| line.split(PADDING).next().unwrap_or_default().parse());
        let hashes = hashes.collect::<Result<_>>().map_err(|error| invalid(error.to_string()))?;
        // Any text is a term, but the others can be wrong.
        let checked =
            RuleList { name: name.into(), terms: Vec::new(), patterns: patterns?, domains: bare(domains?) };
        Rules::new(std::slice::from_ref(&checked))?;
        let texts = RuleList { terms: bare(terms?), ..checked };
        Ok(Self { texts, hashes, tenants: settings.tenants.clone(), outage_only: settings.outage_only })
    }

    pub fn applies(&self, Scope { tenant, is_outage }: &Scope) -> bool {
        self.outage_only == *is_outage
            && self
                .tenants
                .as_ref()
                .is_none_or(|tenants| tenant.as_ref().is_some_and(|own| tenants.contains(own)))
    }
}

/// Without padding, or a comment after the entry.
fn bare(entries: Vec<String>) -> Vec<String> {
    let entries =
        entries.iter().map(|entry| entry.split(" # ").next().unwrap_or(entry).trim_matches(PADDING));
    entries.filter(|entry| !entry.is_empty()).map(String::from).collect()
}
