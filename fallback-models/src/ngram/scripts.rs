use super::characters::Character;
use unicode_script::Script;

/// A character of an unspaced script says about as much as this many letters.
const UNSPACED_LETTERS: usize = 3;
/// Names and loanwords in Latin turn up in every language.
const MAX_STRAY_WORDS: usize = 2;

/// A text's main script, and whether it has more of another than a lone letter or some stray Latin.
pub(super) fn main_script(characters: &[Character]) -> (Script, bool) {
    let kana =
        characters.iter().filter(|letter| matches!(letter.script, Script::Hiragana | Script::Katakana));
    let is_japanese = kana.count() > 1;
    let mut letters: Vec<(Script, usize)> = Vec::new();
    for run in characters.chunk_by(|a, b| a.script == b.script) {
        let script = match run[0].script {
            Script::Common | Script::Inherited => continue,
            Script::Han | Script::Katakana if is_japanese => Script::Hiragana,
            script => script,
        };
        let weight = run.len() * if run[0].is_unspaced { UNSPACED_LETTERS } else { 1 };
        match letters.iter_mut().find(|(other, _)| *other == script) {
            Some((_, count)) => *count += weight,
            None => letters.push((script, weight)),
        }
    }
    let main = letters.iter().max_by_key(|(_, count)| count).map_or(Script::Common, |(script, _)| *script);
    let is_passage = |(script, count): &(Script, usize)| match script {
        Script::Latin => spaced_latin_words(characters) > MAX_STRAY_WORDS,
        _ => *count > 1,
    };
    (main, letters.iter().filter(|(script, _)| *script != main).any(is_passage))
}

fn spaced_latin_words(characters: &[Character]) -> usize {
    characters.windows(2).filter(|pair| pair[0].value == ' ' && pair[1].script == Script::Latin).count()
}

#[test]
fn scraps_of_another_script_do_not_make_a_text_mixed() {
    for (text, expected) in [
        ("今天的NBA比赛", (Script::Han, false)),
        ("a fine π", (Script::Latin, false)),
        ("東京都内の天気予報です", (Script::Hiragana, false)),
        ("👍 42", (Script::Common, false)),
        ("thanks for the post 白痴", (Script::Latin, true)),
        ("今天天气很好我们去公园 you are an idiot", (Script::Han, true)),
    ] {
        assert_eq!(main_script(&super::characters::characters(text)), expected, "{text}");
    }
}
