//! Text to folded characters. Unicode's tables are slow to search, so their answers are kept.

use crate::text::{fold, is_in_word, is_unspaced};
use std::sync::LazyLock;
use unicode_normalization::{IsNormalized, char::is_combining_mark, is_nfc_quick};
use unicode_script::{Script, UnicodeScript};

#[derive(Clone, Copy)]
pub(super) struct Character {
    pub value: char,
    /// `Common` unless it is a letter.
    pub script: Script,
    pub is_in_word: bool,
    pub is_unspaced: bool,
}

const SPACE: Character =
    Character { value: ' ', script: Script::Common, is_in_word: false, is_unspaced: false };

/// Each character of the basic plane as it stands.
static DESCRIBED: LazyLock<Vec<Character>> = LazyLock::new(|| basic_plane().map(describe).collect());
/// What each folds to, where that is one character whatever its neighbours are.
static FOLDED: LazyLock<Vec<Option<Character>>> = LazyLock::new(|| basic_plane().map(fold_alone).collect());

fn basic_plane() -> impl Iterator<Item = char> {
    (0..=0xffff).map(|code| char::from_u32(code).unwrap_or(' '))
}

fn describe(value: char) -> Character {
    let is_unspaced = is_unspaced(value);
    Character {
        value,
        script: if value.is_alphabetic() { value.script() } else { Script::Common },
        is_in_word: is_in_word(value) || (is_combining_mark(value) && !is_unspaced),
        is_unspaced,
    }
}

fn described(value: char) -> Character {
    DESCRIBED.get(value as usize).copied().unwrap_or_else(|| describe(value))
}

fn fold_alone(value: char) -> Option<Character> {
    if value.is_whitespace() {
        return Some(SPACE);
    }
    let folded: char = fold(value.encode_utf8(&mut [0; 4])).parse().ok()?;
    let stands_alone = !is_combining_mark(folded) && is_nfc_quick([folded].into_iter()) == IsNormalized::Yes;
    stands_alone.then(|| described(folded))
}

/// The characters of [`fold`]'s text, between two spaces.
pub(super) fn characters(text: &str) -> Vec<Character> {
    let folded = &*FOLDED;
    let mut characters = Vec::with_capacity(text.len() + 2);
    characters.push(SPACE);
    for value in text.chars() {
        let Some(character) = folded.get(value as usize).copied().unwrap_or_else(|| fold_alone(value)) else {
            characters.truncate(1);
            characters.extend(fold(text).chars().map(described));
            break;
        };
        characters.push(character);
    }
    characters.push(SPACE);
    characters.dedup_by(|a, b| (a.value == ' ') & (b.value == ' '));
    characters
}

#[test]
fn the_tables_agree_with_folding_the_whole_text() {
    for value in basic_plane().chain(['𝐀', '😀']) {
        let text = format!("E{value} {value}가{value}");
        let read: String = characters(&text).iter().map(|character| character.value).collect();
        assert_eq!(read, format!(" {} ", fold(&text)), "{value:?}");
    }
}
