use std::collections::BTreeMap;
use unicode_script::{Script, UnicodeScript};

/// A script counts as learned once this many examples are mainly in it.
const MIN_EXAMPLES: usize = 100;
pub(super) const MAX_SCRIPTS: usize = 16;

/// The ISO 15924 tags of the scripts that a model has learned, padded with zeros.
///
/// Hash collisions make any text look partly familiar to a well-filled model, so scripts are checked apart.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Scripts(pub [u32; MAX_SCRIPTS]);

/// How many letters a text has in each script.
fn letters(text: &str) -> Vec<(u32, usize)> {
    let mut counts: Vec<(u32, usize)> = Vec::new();
    for letter in text.chars().filter(|character| character.is_alphabetic()) {
        let tag = if letter.is_ascii() { Script::Latin } else { letter.script() }.as_iso15924_tag();
        match counts.iter_mut().find(|(other, _)| *other == tag) {
            Some((_, count)) => *count += 1,
            None => counts.push((tag, 1)),
        }
    }
    counts
}

fn main_script(letters: &[(u32, usize)]) -> Option<u32> {
    letters.iter().max_by_key(|(_, count)| count).map(|(tag, _)| *tag)
}

impl Scripts {
    pub fn learn<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut examples = BTreeMap::<u32, usize>::new();
        texts
            .filter_map(|text| main_script(&letters(text)))
            .for_each(|tag| *examples.entry(tag).or_default() += 1);
        let mut learned =
            examples.into_iter().filter(|(_, count)| *count >= MIN_EXAMPLES).map(|(tag, _)| tag);
        Self(std::array::from_fn(|_| learned.next().unwrap_or(0)))
    }

    /// Whether the model has learned all that the text says. Scraps of Latin turn up in every language.
    pub fn cover(&self, text: &str) -> bool {
        let letters = letters(text);
        let is_scrap = |(tag, count): &(u32, usize)| *count == 1 || *tag == Script::Latin.as_iso15924_tag();
        main_script(&letters).is_some_and(|main| self.0.contains(&main))
            && letters.iter().all(|script| is_scrap(script) || self.0.contains(&script.0))
    }
}

#[test]
fn a_text_is_covered_by_the_scripts_that_were_learned() {
    let chinese = Scripts::learn(["这个app很好用啊"; 100].into_iter().chain(["hello"; 99]));
    let english = Scripts::learn(["hello"; 100].into_iter());
    let covered = |text| [chinese.cover(text), english.cover(text)];
    assert_eq!(covered("今天的NBA比赛"), [true, false]);
    assert_eq!(covered("a fine π"), [false, true]);
    assert_eq!(covered("thanks for the post 白痴"), [false, false]);
    assert_eq!(covered("👍 42"), [false, false]);
}
