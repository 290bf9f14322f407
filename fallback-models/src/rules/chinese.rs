//! Traditional and simplified characters, from OpenCC's tables.

use hanconv::RawDictionary::{HKVariants, TSCharacters, TWVariants};
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

static SIMPLIFIED: LazyLock<FxHashMap<char, char>> = LazyLock::new(|| {
    // Later pairs win, so a regional form goes through its standard form only if it has no entry itself.
    let pairs = HKVariants.inv_iter().chain(TWVariants.inv_iter()).chain(TSCharacters.iter());
    let mut next: FxHashMap<char, char> =
        pairs.filter_map(|(from, to)| Some((from.parse().ok()?, to.parse().ok()?))).collect();
    // What is simplified already stays, or the pair for 吃 and 喫 would go round in a circle.
    for simplified in TSCharacters.iter().filter_map(|(_, to)| to.parse().ok()) {
        next.remove(&simplified);
    }
    next.iter().map(|(&from, to)| (from, *next.get(to).unwrap_or(to))).collect()
});

static FORMS: LazyLock<FxHashMap<char, String>> = LazyLock::new(|| {
    let mut forms = FxHashMap::<char, String>::default();
    for (&form, &simplified) in SIMPLIFIED.iter() {
        forms.entry(simplified).or_insert_with(|| simplified.into()).push(form);
    }
    forms
});

pub fn simplify(character: char) -> char {
    SIMPLIFIED.get(&character).copied().unwrap_or(character)
}

/// Every form of a character that has several.
pub fn forms(character: char) -> Option<&'static str> {
    FORMS.get(&simplify(character)).map(String::as_str)
}
