use super::characters::Character;
use std::cmp::Reverse;
use unicode_script::Script;

/// A character of an unspaced script says about as much as this many letters.
const UNSPACED_LETTERS: usize = 3;

/// The scripts that a text is written in, the main one first. Scraps do not count: a lone letter, or
/// Latin, which turns up in every language.
pub(super) fn scripts(characters: &[Character]) -> Box<[Script]> {
    let mut letters: Vec<(Script, usize)> = Vec::new();
    let has_kana =
        characters.iter().filter(|c| matches!(c.script, Script::Hiragana | Script::Katakana)).count() > 1;
    for character in characters {
        let script = match character.script {
            Script::Common | Script::Inherited | Script::Unknown => continue,
            // Japanese mixes three scripts, and is not Chinese.
            Script::Han | Script::Katakana if has_kana => Script::Hiragana,
            script => script,
        };
        let weight = if character.is_unspaced { UNSPACED_LETTERS } else { 1 };
        match letters.iter_mut().find(|(other, _)| *other == script) {
            Some((_, count)) => *count += weight,
            None => letters.push((script, weight)),
        }
    }
    letters.sort_by_key(|(script, count)| (Reverse(*count), *script as u8));
    let is_scrap = |(script, count): (Script, usize)| count == 1 || script == Script::Latin;
    let kept = letters.into_iter().enumerate().filter(|(rank, script)| *rank == 0 || !is_scrap(*script));
    kept.map(|(_, (script, _))| script).collect()
}
