//! Whether the gaps in and around a term's letters leave it the same words.

use super::glyph::{Glyph, Kind};
use icu_properties::props::{GeneralCategory, TerminalPunctuation};
use icu_properties::{CodePointMapData, CodePointSetData};

/// The most separators between two letters of a term.
pub const LONGEST_GAP: usize = 5;
/// Fewer letters set apart are initials.
const SHORTEST_SPELLED_OUT: usize = 3;
/// The shortest words that may be run together. Shorter ones make other words: "the rapist", "pen is".
const SHORTEST_JOINED: (usize, usize) = (4, 3);
/// The fewest unspaced characters that are taken for a clause.
const SHORTEST_CLAUSE: usize = 4;

/// A glyph of the text, taken as one character of a term.
#[derive(Clone, Copy)]
pub struct Step {
    pub at: usize,
    pub read_as: char,
}

impl Step {
    pub fn is_swapped(self, text: &[Glyph]) -> bool {
        self.read_as != text[self.at].folded
    }

    fn is_in_word(self, text: &[Glyph]) -> bool {
        text[self.at].is_in_word() || self.is_swapped(text)
    }
}

pub fn can_begin(text: &[Glyph], step: Step) -> bool {
    !(text[..step.at].last().is_some_and(Glyph::is_in_word) && step.is_in_word(text))
}

pub fn can_end(text: &[Glyph], step: Step) -> bool {
    text.get(step.at + 1)
        .is_none_or(|next| next.kind != Kind::Sign && !(next.is_in_word() && step.is_in_word(text)))
}

/// Whether the steps of a term's words are spaced as those words may be.
pub fn fits(text: &[Glyph], words: &[&[Step]]) -> bool {
    let steps = || words.iter().copied().flatten();
    let may_be_spelled =
        steps().count() >= SHORTEST_SPELLED_OUT && steps().any(|step| text[step.at].kind == Kind::Letter);
    let is_spelled = |word: &[Step]| may_be_spelled && is_spelled_out(text, word);
    let (first, last) = (words[0], words[words.len() - 1]);
    words.iter().all(|word| is_whole(text, word) || is_spelled(word))
        && words.windows(2).all(|pair| are_one_phrase(text, pair[0], pair[1]))
        && !(is_spelled(first) && is_spelled_on_before(text, first))
        && !(is_spelled(last) && is_spelled_on_after(text, last))
}

fn gap(text: &[Glyph], from: Step, to: Step) -> &[Glyph] {
    &text[from.at + 1..to.at]
}

fn is_alike(gap: &[Glyph], other: &[Glyph]) -> bool {
    gap.iter().map(|glyph| glyph.kind).eq(other.iter().map(|glyph| glyph.kind))
}

/// Whether nothing parts the word but filler: "id*iot", "骗 子".
fn is_whole(text: &[Glyph], word: &[Step]) -> bool {
    word.windows(2).all(|pair| {
        let kinds = [text[pair[0].at].kind, text[pair[1].at].kind];
        match gap(text, pair[0], pair[1]) {
            [] => true,
            gap if kinds.contains(&Kind::Unspaced) => {
                let is_chance = word.len() == 2 && is_space_for_comma(text, pair[0], pair[1]);
                !(is_chance || ends_clause(gap) || gap.iter().any(|glyph| glyph.folded == '\n'))
            }
            [filler] => kinds == [Kind::Letter; 2] && matches!(filler.folded, '*' | '~' | '^'),
            _ => false,
        }
    })
}

/// Casual Chinese parts its clauses with spaces, and any two characters may meet across one.
fn is_space_for_comma(text: &[Glyph], from: Step, to: Step) -> bool {
    let is_clause =
        |run: Option<&[Glyph; SHORTEST_CLAUSE]>| run.is_some_and(|run| !run.iter().any(Glyph::is_separator));
    gap(text, from, to).iter().any(|glyph| glyph.kind == Kind::Space)
        && is_clause(text[..=from.at].last_chunk())
        && is_clause(text[to.at..].first_chunk())
}

/// Whether every letter stands alone, with no wider gap to part them into words.
fn is_spelled_out(text: &[Glyph], word: &[Step]) -> bool {
    let gaps = || word.windows(2).map(|pair| gap(text, pair[0], pair[1]));
    let is_wide = |gap: &[Glyph]| gap.windows(2).any(|two| two.iter().all(|glyph| glyph.kind == Kind::Space));
    let is_list = |gap: &[Glyph]| matches!(gap, [Glyph { folded: ',', .. }, _, ..]);
    word.len() > 1
        && !gaps().any(is_list)
        && word.iter().all(|step| step.is_in_word(text))
        && gaps().all(|gap| !gap.is_empty() && gap.iter().all(|glyph| glyph.folded != '\''))
        && (gaps().all(is_wide) || !gaps().any(is_wide))
}

fn are_one_phrase(text: &[Glyph], left: &[Step], right: &[Step]) -> bool {
    let (from, to) = (left[left.len() - 1], right[0]);
    let between = gap(text, from, to);
    if between.is_empty() {
        let are_long = left.len() >= SHORTEST_JOINED.0 && right.len() >= SHORTEST_JOINED.1;
        return are_long || !from.is_in_word(text) || !to.is_in_word(text);
    }
    !ends_clause(between) || matches!(left, [.., before, _] if is_alike(gap(text, *before, from), between))
}

/// Whether it is the end of a longer word, as in "c l a s s". The word "a" or "I" may come before it.
fn is_spelled_on_before(text: &[Glyph], word: &[Step]) -> bool {
    let gap = gap(text, word[0], word[1]);
    let letter_before = |at: usize| {
        let letter = at.checked_sub(gap.len() + 1)?;
        (is_alike(&text[letter + 1..at], gap) && is_lone_letter(text, letter)).then_some(letter)
    };
    let is_word = |at: usize| matches!(text[at].folded, 'a' | 'i') && letter_before(at).is_none();
    !is_alone(text, word[0].at) || letter_before(word[0].at).is_some_and(|at| !is_word(at))
}

fn is_spelled_on_after(text: &[Glyph], word: &[Step]) -> bool {
    let last = word[word.len() - 1];
    let gap = gap(text, word[word.len() - 2], last);
    let letter = last.at + gap.len() + 1;
    letter < text.len() && is_alike(&text[last.at + 1..letter], gap) && is_lone_letter(text, letter)
}

fn is_lone_letter(text: &[Glyph], at: usize) -> bool {
    text[at].kind == Kind::Letter && is_alone(text, at)
}

/// The "s" of "it's" and the "I" of "I'm" are not.
fn is_alone(text: &[Glyph], at: usize) -> bool {
    fn is_word<'a>(mut side: impl Iterator<Item = &'a Glyph>) -> bool {
        side.find(|glyph| glyph.folded != '\'').is_some_and(Glyph::is_in_word)
    }
    !is_word(text[..at].iter().rev().take(2)) && !is_word(text[at + 1..].iter().take(2))
}

/// A dot ends one only before a space or another dot, so "加.微.信" goes on.
fn ends_clause(gap: &[Glyph]) -> bool {
    use GeneralCategory::*;
    gap.iter().enumerate().any(|(at, glyph)| match glyph.folded {
        '.' => gap.get(at + 1).is_some_and(|next| next.kind == Kind::Space || next.folded == '.'),
        '"' | '\'' | '—' => true,
        other => {
            let category = CodePointMapData::<GeneralCategory>::new().get(other);
            matches!(category, OpenPunctuation | ClosePunctuation | InitialPunctuation | FinalPunctuation)
                || CodePointSetData::new::<TerminalPunctuation>().contains(other)
        }
    })
}
