use super::*;
use fastrand::Rng;

fn list(terms: &[&str], patterns: &[&str], domains: &[&str]) -> RuleList {
    let owned = |entries: &[&str]| entries.iter().map(|entry| entry.to_string()).collect();
    RuleList { name: "spam".into(), terms: owned(terms), patterns: owned(patterns), domains: owned(domains) }
}

#[track_caller]
fn check(list: RuleList, blocked: &[&str], passed: &[&str]) {
    let rules = Rules::new(std::slice::from_ref(&list)).unwrap();
    let is_blocked = |text: &&&str| rules.broken_by(text, |_| true).is_some();
    let missed: Vec<_> = blocked.iter().filter(|text| !is_blocked(text)).collect();
    let false_matches: Vec<_> = passed.iter().filter(is_blocked).collect();
    assert!(
        missed.is_empty() && false_matches.is_empty(),
        "{list:?} missed {missed:?}, hit {false_matches:?}"
    );
}

#[track_caller]
fn term(term: &str, blocked: &[&str], passed: &[&str]) {
    check(list(&[term], &[], &[]), &[blocked, &[term]].concat(), passed);
}

#[track_caller]
fn pattern(pattern: &str, blocked: &[&str], passed: &[&str]) {
    check(list(&[], &[pattern], &[]), blocked, passed);
}

#[track_caller]
fn domain(domain: &str, blocked: &[&str], passed: &[&str]) {
    check(list(&[], &[], &[domain]), blocked, passed);
}

#[test]
fn a_term_matches_in_any_case_and_form() {
    term(
        "Idiot",
        &["IDIOT!", "ｉｄｉｏｔ", "𝐢𝐝𝐢𝐨𝐭", "ⓘⓓⓘⓞⓣ", "🅸🅳🅸🅾🆃", "ɪᴅɪᴏᴛ", "idiot™", "id\u{200b}i\u{e0020}ot"],
        &[],
    );
    term("дурак", &["ДУРАК", "дура\u{301}к", "ДYPAK", "д у р а к"], &["дураки"]);
    term("βλάκας", &["ΒΛΑΚΑΣ", "Βλάκας"], &[]);
    term("spaß", &["SPASS"], &[]);
}

#[test]
fn a_term_matches_whole_words_only() {
    term(
        "ass",
        &["an ass.", "你ass啊", "ass's"],
        &["classic", "as s oon", "was sad", "cla$$", "cl\u{200b}ass", "aß"],
    );
    term("therapist", &[], &["the rapist", "the-rapist", "t h e  r a p i s t"]);
    term("the rapist", &[], &["therapist"]);
    term("hell", &[], &["he'll", "he’ll", "he´ll", "hello"]);
    term("carpet", &[], &["car pet", "car.Pet"]);
}

#[test]
fn look_alikes_match_in_a_word_that_no_language_writes() {
    term("idiot", &["іdіоt", "ΙDΙΟΤ", "i̶d̶i̶o̶t̶", "í̴̖d̀͝ïö̵t", "i d і o t", "1d10t", "!d!ot"], &[]);
    term("scam", &["\u{301}scam", "a \u{1d165}scam", "ѕсам", "$c@m", "5c4m"], &[]);
    term("ass", &["a$$", "a55", "@ss", "4ss", "a $ $"], &[]);
}

#[test]
fn look_alikes_do_not_merge_ordinary_words() {
    term("modem", &[], &["modern"]);
    term("fall", &["fa11"], &["fail", "FAIL"]);
    term("ano", &[], &["año", "an\u{303}o", "año да"]);
    term("má", &["MA\u{301}"], &["ma", "mà", "mạ"]);
    term("कम", &[], &["काम", "कमी"]);
    term("กู", &["กูไป"], &["กู้", "กา"]);
    term("cop", &["cоp"], &["сор", "СОР on the floor"]);
    term("сор", &[], &["cop", "cop да"]);
    term("กู้", &["กู้555"], &[]);
    term("anti", &[], &["an ant!"]);
}

#[test]
fn a_figure_is_not_a_word() {
    term("ass", &[], &["455", "4 5 5", "I got a 5 5 times", "4$$", "45s", "Galaxy A55"]);
    term("look", &["l00k"], &["100k"]);
    term("go to", &["g0 t0"], &["go 70"]);
    term("am i right", &[], &["am 1 right", "am ! right"]);
    term("420", &["at 420"], &["4.2.0", "4200", "4*20"]);
}

#[test]
fn a_word_matches_when_it_is_spelled_out() {
    let spelled =
        ["i d i o t", "i.d.i.o.t", "i-d-i-o-t", "i. d. i. o. t.", "a i d i o t", "y o u  i d i o t"];
    term("idiot", &spelled, &["i d i o t i c", "id iot"]);
    term("idiot", &["id*iot", "he's i d i o t", "'i d i o t'"], &[]);
    term("ass", &[], &["c l a s s", "a s s e t"]);
    term("sad", &[], &["it's a D"]);
    term("rid", &[], &["R, I, D"]);
    term("ill", &[], &["c😂h😭i😂l😭l"]);
    term("us", &[], &["U.S."]);
}

#[test]
fn a_phrase_matches_however_its_words_are_parted_within_a_clause() {
    let parted = ["free \n  money", "freemoney", "free_money", "f r e e  m o n e y", "f.r.e.e.m.o.n.e.y"];
    term("free money", &parted, &["carefree moneylender", "It's free. Money isn't.", "free, money"]);
    term("free-money", &parted, &[]);
}

#[test]
fn chinese_matches_in_either_script_but_not_across_a_clause() {
    let across =
        ["被骗，子女", "被骗。子女", "被骗！子女", "被骗？子女", "被骗……子女", "“骗”子女", "被骗\n子女"];
    for written in ["骗子", "騙子"] {
        term(written, &["他是骗子吧", "他是騙子吧", "骗 子", "骗*子", "骗😀子"], &across);
    }
    term("骗子", &["他就是个骗 子吧"], &["老人容易被骗 子女要多留心"]);
    term("加微信", &["加.微.信"], &[]);
    term("加v", &["请加 V 吧"], &["加vip"]);
    term("看着里面吃什么", &["看著裡面喫什麼", "看着裏麪吃什么"], &[]);
}

#[test]
fn symbols_in_a_term_are_needed() {
    term("c++", &["C++17"], &["c", "c+", "abc++", "c + +"]);
    term("18+", &["(18+)"], &["18", "118+"]);
    term("🖕", &["a🖕🏽b"], &["👍"]);
    term("a$$", &[], &["a", "ass"]);
}

#[test]
fn a_pattern_sees_through_forms_and_still_reads_plain_text() {
    pattern(r"BUY now\.", &["buy now.", "ｂｕｙ\n ｎｏｗ．", "b\u{200b}uy now.", "buу nоw."], &["buy now"]);
    pattern(r"\b1\d{10}\b", &["13800138000", "１３８００１３８０００"], &["1380013800"]);
    pattern("[騙傻]子，", &["骗子，", "騙子，"], &["骗子"]);
    pattern("[^騙]子[一-龥]", &["孩子們"], &["骗子们", "騙子們"]);
    pattern("(?i)(cop|發財)+s?|λόγος", &["COP", "发财", "ΛΌΓΟΣ"], &["сор ok"]);
    pattern("(free)?money", &["money"], &[]);
}

#[test]
fn a_domain_matches_its_host_and_subdomains_only() {
    let blocked = [
        "https://me:pw@www.EXAMPLE.com:8080/a",
        "see example.com.",
        "请看example.com了解",
        "example.com。Thanks",
        "example。com",
        "example[.]com",
        "ｅｘａｍｐｌｅ．ｃｏｍ",
        "me@example.com",
    ];
    let passed = [
        "notexample.com",
        "not-example.com",
        "example.com.au",
        "example。com。au",
        "example.community",
        "example.com-shop.org",
        "http://example.com:1@other.org",
        "for example. Com",
    ];
    for entry in
        ["example.com", " https://Example.com:443/ ", "*.example.com", ".example.com.", "example[.]com"]
    {
        domain(entry, &blocked, &passed);
    }
}

#[test]
fn a_domain_matches_in_unicode_and_punycode() {
    for entry in ["例子.中国", "xn--fsqu00a.xn--fiqs8s"] {
        let blocked =
            ["请看例子.中国吧", "http://例子。中国", "www.XN--FSQU00A.xn--fiqs8s", "xn--fsqu00a.中国"];
        domain(entry, &blocked, &["一个例子。中国很大", "http://好例子.中国"]);
    }
    domain("bücher.de", &["BÜCHER.de", "xn--bcher-kva.de"], &["bucher.de"]);
}

#[test]
fn an_entry_that_cannot_work_is_refused_by_name() {
    let patterns = [("(", "unclosed"), ("x*", "every text"), (".", "every text")];
    let patterns = patterns.map(|(entry, problem)| (list(&[], &[entry], &[]), entry, problem));
    let domains = ["com", "a b.com", "a..com", "me@a.com", "1.2.3.4"].map(|entry| (entry, "not a name"));
    let domains = domains.into_iter().chain([("a.com/b", "path")]);
    for (list, entry, problem) in
        domains.map(|(entry, problem)| (list(&[], &[], &[entry]), entry, problem)).chain(patterns)
    {
        let error = Rules::new(&[list]).unwrap_err().to_string();
        assert!(
            error.starts_with("rule \"spam\"") && error.contains(entry) && error.contains(problem),
            "{error}"
        );
    }
}

#[test]
fn blank_entries_match_nothing() {
    check(list(&["", " ", "\u{200b}"], &["", " "], &[" "]), &[], &["", " ", "a \u{200b}"]);
}

#[test]
fn only_a_list_that_applies_is_broken() {
    let shared = list(&["idiot"], &[r"\d{5}"], &["example.com"]);
    let rules = Rules::new(&[shared.clone(), RuleList::default(), shared]).unwrap();
    for text in ["idiot", "12345", "example.com"] {
        assert_eq!(rules.broken_by(text, |_| true), Some(0));
        assert_eq!(rules.broken_by(text, |list| list > 0), Some(2));
        assert_eq!(rules.broken_by(text, |_| false), None);
    }
}

#[test]
fn any_disguise_of_a_term_matches() {
    let mut rng = Rng::with_seed(1);
    let forms = ["aAａ𝐚аα4@", "eEｅ𝐞е3", "oOｏ𝐨оο0", "sSｓ𝐬ѕ5$", "tTｔ𝐭Т7", "iIｉ𝐢і1"];
    for _ in 0..2000 {
        let gap = rng.choice(["", "", " ", ".", "-", " * ", "_"]).unwrap();
        let (mut word, mut disguise) = (String::from("dn"), format!("d{gap}n"));
        for _ in 0..rng.usize(2..8) {
            let forms: Vec<_> = rng.choice(forms).unwrap().chars().collect();
            let extra = rng.choice(["", "", "\u{200d}", "\u{ad}", "\u{336}\u{301}\u{316}"]).unwrap();
            word.push(forms[0]);
            disguise += &format!("{gap}{}{extra}", rng.choice(&forms).unwrap());
        }
        term(&format!("{word}n"), &[&format!("you {disguise}{gap}n, you")], &[&word]);
    }
}

#[test]
fn no_entry_or_text_panics() {
    let mut rng = Rng::with_seed(2);
    let pieces: Vec<_> =
        "a,s,1,$,!, ,.,-,',。,騙,ß,İ,ѕ,ู,\u{301},\u{200b},\n,xn--,://,@,[.],ﷺ".split(',').collect();
    let mut any = |longest: usize| -> String {
        let piece = |rng: &mut Rng| {
            if rng.u8(..10) == 0 { rng.char(..).into() } else { pieces[rng.usize(..pieces.len())].to_owned() }
        };
        (0..rng.usize(..longest)).map(|_| piece(&mut rng)).collect()
    };
    for _ in 0..2000 {
        let (entry, text) = (any(6), any(30));
        for list in [list(&[&entry], &[], &["a.s"]), list(&[], &[&entry], &[]), list(&[], &[], &[&entry])] {
            if let Ok(rules) = Rules::new(&[list]) {
                rules.broken_by(&format!("{text}{entry}{text}"), |_| true);
            }
        }
    }
}

#[test]
fn a_run_of_symbols_is_walked_one_way() {
    term(&"s".repeat(40), &[], &[&"$".repeat(2000)]);
    term("seat", &["$€at", "s!e!a!t"], &["$+€|a+"]);
}
