//! A text as its reader sees it: without invisible characters, compatibility forms or piled-up marks.

use super::chinese::simplify;
use crate::text::is_unspaced;
use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_canonical, is_combining_mark};
use unicode_script::{Script, UnicodeScript};

const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// Of a script that puts spaces between words.
    Letter,
    Digit,
    /// A letter of a script that does not.
    Unspaced,
    /// A vowel sign or tone that belongs to the letter before it.
    Sign,
    Space,
    Symbol,
}

#[derive(Debug, Clone, Copy)]
pub struct Glyph {
    pub written: char,
    /// In lower case, and simplified.
    pub folded: char,
    pub kind: Kind,
    /// Whether it bore marks that no spelling calls for.
    pub is_decorated: bool,
}

impl Glyph {
    fn new(written: char) -> Self {
        let kind = match written {
            'a'..='z' | 'A'..='Z' => Kind::Letter,
            '\u{4e00}'..='\u{9fff}' | 'ー' => Kind::Unspaced,
            _ if written.is_whitespace() => Kind::Space,
            _ if !written.is_ascii() && is_combining_mark(written) => Kind::Sign,
            _ if written.is_numeric() => Kind::Digit,
            _ if !written.is_alphabetic() => Kind::Symbol,
            _ if is_unspaced(written) => Kind::Unspaced,
            _ => Kind::Letter,
        };
        let folded = match written {
            _ if kind == Kind::Unspaced => simplify(written),
            'ς' => 'σ',
            // Greek capitals are written without accents.
            'Ά'..='ώ' => lower(bare(written)),
            _ => lower(written),
        };
        Self { written, folded, kind, is_decorated: false }
    }

    /// Whether it is part of a word that spaces set apart.
    pub fn is_in_word(&self) -> bool {
        matches!(self.kind, Kind::Letter | Kind::Digit)
            || (self.kind == Kind::Sign && !is_unspaced(self.written))
    }

    pub fn is_separator(&self) -> bool {
        matches!(self.kind, Kind::Space | Kind::Symbol)
    }
}

pub fn read(text: &str) -> Vec<Glyph> {
    let mut glyphs = Vec::<Glyph>::with_capacity(text.len());
    let push = |character: char| match glyphs.as_mut_slice() {
        [] if is_combining_mark(character) => {}
        [.., base] if is_decoration(character, base.written) => {
            // Russian stress and Yoruba tones have no composed form, but are no disguise.
            let is_spelling = !base.written.is_ascii() && matches!(character, '\u{300}' | '\u{301}');
            base.is_decorated |= !is_spelling;
        }
        // Two spaces are enough to tell a wide gap from a narrow one.
        [.., Glyph { kind: Kind::Space, .. }, Glyph { kind: Kind::Space, .. }]
            if character.is_whitespace() => {}
        _ => glyphs.push(Glyph::new(character)),
    };
    if text.is_ascii() {
        text.chars().filter(is_visible).for_each(push);
    } else {
        text.chars().filter(is_visible).map(plain_form).nfkc().for_each(push);
    }
    glyphs
}

pub fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

pub fn upper(character: char) -> char {
    character.to_uppercase().next().unwrap_or(character)
}

/// The letter under its accents.
pub fn bare(letter: char) -> char {
    let mut base = None;
    decompose_canonical(letter, |part| base = base.or(Some(part)));
    base.unwrap_or(letter)
}

fn is_visible(&character: &char) -> bool {
    match character {
        ' '..='~' | '\u{4e00}'..='\u{9fff}' => true,
        // The tatweel only stretches an Arabic word.
        '\u{640}' => false,
        _ if character.is_control() => character.is_whitespace(),
        _ => !CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character),
    }
}

/// Covers what NFKC leaves alone, or would run into the word before it.
fn plain_form(character: char) -> char {
    let nth_letter = |index: usize| char::from(b'a' + index as u8);
    match character {
        '’' | '‘' | 'ʼ' | '´' => '\'',
        '™' | '℠' => '®',
        '\u{2800}' => ' ',
        '🅐'..='🅩' => nth_letter(character as usize - '🅐' as usize),
        '🅰'..='🆉' => nth_letter(character as usize - '🅰' as usize),
        'ɢ'..='ʟ' | 'ᴀ'..='ᴢ' | 'ꜰ'..='ꞯ' => {
            SMALL_CAPITALS.chars().position(|small| small == character).map_or(character, nth_letter)
        }
        _ => character,
    }
}

/// Whether it is a mark left over from composing, and no sign of its base's own script.
fn is_decoration(mark: char, base: char) -> bool {
    !mark.is_ascii()
        && is_combining_mark(mark)
        && (mark.script() != base.script() || matches!(mark.script(), Script::Common | Script::Cyrillic))
}
