//! What else a glyph may stand for, and when to believe that it does.

use super::glyph::{Glyph, Kind, bare, lower, upper};
use crate::text::is_unspaced;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;
use unicode_normalization::char::is_combining_mark;
use unicode_script::{Script, UnicodeScript};

/// Look-alikes so rare in their own script that one of them gives a disguise away.
const RARE_LETTERS: [char; 7] = ['ɑ', 'ɡ', 'ɩ', 'ѕ', 'ԁ', 'ԛ', 'ԝ'];
/// After a number, these make a quantity or a time. So does any one letter.
const UNITS: [&str; 12] = ["am", "pm", "st", "nd", "rd", "th", "gb", "mb", "kg", "km", "lb", "lbs"];

/// For each lower-case letter, those that it resembles in either case.
static TWINS: LazyLock<FxHashMap<char, Vec<char>>> = LazyLock::new(|| {
    let mut twins = FxHashMap::<char, Vec<char>>::default();
    let is_letter =
        |&letter: &char| letter.is_alphabetic() && lower(letter) == letter && !is_unspaced(letter);
    for letter in ('\u{80}'..'\u{3000}').chain('\u{a4d0}'..'\u{ac00}').filter(is_letter) {
        for twin in [latin(letter), latin(upper(letter)), Some(bare(letter))].into_iter().flatten() {
            twins.entry(letter).or_default().push(twin);
            if twin.is_ascii() && matches!(letter, 'а'..='я' | 'і' | 'α'..='ω') {
                twins.entry(twin).or_default().push(letter);
            }
        }
    }
    for (letter, twins) in &mut twins {
        twins.retain(|twin| twin != letter);
        twins.dedup();
    }
    twins
});

/// What a glyph may be read as. A letter stands for another only in a text that [`is_disguised`].
pub fn readings(glyph: &Glyph, in_disguise: bool) -> &'static [char] {
    match glyph.folded {
        '0' => &['o', 'о'],
        '1' | '|' => &['i', 'l'],
        '3' => &['e', 'з'],
        '4' => &['a', 'ч'],
        '5' | '$' => &['s'],
        '6' => &['б'],
        '7' | '+' => &['t'],
        '8' => &['b'],
        '9' => &['g'],
        '@' => &['a', 'а'],
        '!' | '¡' => &['i'],
        '€' => &['e'],
        '¢' => &['c'],
        letter if in_disguise => TWINS.get(&letter).map_or(&[], Vec::as_slice),
        _ => &[],
    }
}

/// The plain Latin letter that Unicode's confusables give for a letter.
pub fn latin(letter: char) -> Option<char> {
    let base = bare(letter);
    if base.is_ascii() {
        return Some(lower(base));
    }
    let skeleton: String =
        unicode_security::skeleton(&base.to_string()).filter(|&part| !is_combining_mark(part)).collect();
    // Confusables spell a capital I as l, and m as rn.
    match skeleton.as_str() {
        "l" if letter.is_uppercase() => Some('i'),
        "rn" => Some('m'),
        other => other.parse().ok().filter(char::is_ascii_alphabetic).map(lower),
    }
}

/// Whether no language writes so. Otherwise "año" would be "ano", and the Russian "сор" would be "cop".
pub fn is_disguised(glyphs: &[Glyph]) -> bool {
    let mut first_script = None;
    glyphs.iter().filter(|glyph| glyph.kind == Kind::Letter).any(|glyph| {
        let script = if glyph.folded.is_ascii() { Script::Latin } else { glyph.folded.script() };
        glyph.is_decorated
            || RARE_LETTERS.contains(&glyph.folded)
            || (script != Script::Common && *first_script.get_or_insert(script) != script)
    })
}

/// Whether its digits mean themselves: "455", "100k", "5am", or a model such as "A55".
pub fn is_figure(glyphs: &[Glyph]) -> bool {
    let word: String = glyphs.iter().filter(|glyph| glyph.is_in_word()).map(|glyph| glyph.written).collect();
    let is_number = |text: &str| !text.is_empty() && text.chars().all(char::is_numeric);
    let unit = word.trim_start_matches(char::is_numeric).to_lowercase();
    word.is_empty()
        || word.strip_prefix(char::is_uppercase).is_some_and(is_number)
        || (word.starts_with(char::is_numeric) && (unit.chars().count() < 2 || UNITS.contains(&&*unit)))
}
