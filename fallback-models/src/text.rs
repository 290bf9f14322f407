use unicode_normalization::UnicodeNormalization;
use unicode_script::{Script, UnicodeScript};

/// Folds case and full-width forms, drops invisible characters, and leaves single spaces.
pub(crate) fn fold(text: &str) -> String {
    let mut folded = String::with_capacity(text.len());
    let push = |character: char| match character {
        '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => {}
        space if space.is_whitespace() => {
            folded.extend((!folded.is_empty() && !folded.ends_with(' ')).then_some(' '))
        }
        other => folded.extend(other.to_lowercase()),
    };
    if text.is_ascii() {
        text.chars().for_each(push)
    } else {
        text.nfkc().for_each(push)
    }
    folded.truncate(folded.trim_end().len());
    folded
}

/// Whether its script is written without spaces between words.
pub(crate) fn is_unspaced(character: char) -> bool {
    use Script::*;
    !character.is_ascii()
        && matches!(character.script(), Han | Hiragana | Katakana | Thai | Lao | Khmer | Myanmar)
}

/// Whether it is part of a word that spaces set apart.
pub(crate) fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() && !is_unspaced(character)
}
