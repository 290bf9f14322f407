//! Where the simulated provider's verdicts come from.

use backstop_job::Digest;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Words are picked until this share of the texts has one.
const FLAGGED: f64 = 0.3;
/// A word in more texts than this would decide too much by itself.
const COMMONEST: f64 = 0.1;

/// The source of the verdicts.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "from", rename_all = "snake_case")]
pub enum Labels {
    /// A column of the file.
    Column {
        /// Its name.
        column: String,
    },
    /// A text is flagged if it has one of some frequent words of the file.
    Words {
        /// How many words.
        words: usize,
    },
}

/// Which texts are flagged, and how many words that took. The same texts in any order give the same.
pub(crate) fn made_up<'a>(texts: impl ExactSizeIterator<Item = &'a str>) -> (Vec<bool>, usize) {
    let (mut flagged, mut texts_with) = (vec![false; texts.len()], BTreeMap::<_, Vec<usize>>::new());
    for (index, text) in texts.enumerate() {
        words(text).into_iter().for_each(|word| texts_with.entry(word).or_default().push(index));
    }
    let most = ((COMMONEST * flagged.len() as f64) as usize).max(1);
    let mut candidates = Vec::from_iter(texts_with.into_iter().filter(|(_, texts)| texts.len() <= most));
    // Frequent words first, since a model must meet a word often to learn it.
    candidates
        .sort_by_cached_key(|(word, texts)| (usize::MAX - texts.len(), Digest::of(&[word.as_bytes()]).0));
    let (mut count, mut picked) = (0, 0);
    for (_, texts) in candidates {
        if count as f64 >= FLAGGED * flagged.len() as f64 {
            break;
        }
        count += texts.into_iter().filter(|text| !std::mem::replace(&mut flagged[*text], true)).count();
        picked += 1;
    }
    (flagged, picked)
}

/// In a script that is written without spaces, each character is a word.
fn words(text: &str) -> BTreeSet<String> {
    let is_unspaced = |letter: char| matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}');
    let spaced = text.split(|letter: char| !letter.is_alphabetic() || is_unspaced(letter));
    let spaced = spaced.filter(|word| word.chars().count() >= 4);
    spaced.chain(text.matches(is_unspaced)).map(str::to_lowercase).collect()
}

#[test]
fn made_up_labels_follow_the_words_in_any_order_of_the_texts() {
    let english = Vec::from_iter((0..1000).map(crate::comments::comment));
    let character = |number: u32| char::from_u32(0x4e00 + number).unwrap();
    let chinese = (0..1000).map(|number| String::from_iter([number % 47, 100 + number % 53].map(character)));
    for texts in [english, chinese.collect()] {
        let (flagged, words) = made_up(texts.iter().map(String::as_str));
        assert!((300..400).contains(&flagged.iter().filter(|flag| **flag).count()) && words < 20);
        let (backwards, _) = made_up(texts.iter().rev().map(String::as_str));
        assert!(flagged.iter().eq(backwards.iter().rev()));
    }
}
