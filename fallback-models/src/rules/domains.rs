//! Hosts and their subdomains. Look-alikes are not folded: they spell somebody else's host.

use super::glyph::{self, Glyph, Kind, lower};
use super::trie::{ROOT, Trie};

const WRITTEN_DOTS: [&str; 5] = ["[.]", "(.)", "{.}", "[dot]", "(dot)"];
const LONGEST_LABEL: usize = 63;
const LONGEST_HOST: usize = 253;

/// The lists of each host, by its Unicode form.
#[derive(Debug, Default)]
pub struct Domains(Trie<usize>);

impl Domains {
    pub fn insert(&mut self, entry: &str, list: usize) -> Result<(), String> {
        let host = host_of(entry).map_err(|problem| format!("the domain {entry:?} {problem}"))?;
        self.0.insert(host.chars(), list);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The list of the first host in `text` whose list applies.
    pub fn find(&self, text: &[Glyph], applies: impl Fn(usize) -> bool) -> Option<usize> {
        if self.is_empty() || !text.iter().any(|glyph| matches!(glyph.written, '.' | '。' | '[' | '(')) {
            return None;
        }
        let text = without_userinfo(&with_plain_dots(text));
        let text = glyph::read(&without_punycode(text));
        let mut in_url = false;
        (0..text.len()).find_map(|start| {
            let before = &text[..start];
            in_url = matches!(before, [.., Glyph { written: '/', .. }, Glyph { written: '/', .. }])
                || (in_url && before.last().is_some_and(|last| !last.is_separator() || last.written == '.'));
            // Prose may run straight into a Chinese host. A URL says where its host begins.
            let follows_unspaced = before.last().is_some_and(|last| last.kind == Kind::Unspaced);
            let is_inside_label = (in_url && follows_unspaced && text[start].kind == Kind::Unspaced)
                || (text[start].is_in_word() && label_goes_on(before.iter().rev()));
            if is_inside_label { None } else { self.find_at_start(&text[start..], in_url, &applies) }
        })
    }

    fn find_at_start(&self, text: &[Glyph], in_url: bool, applies: impl Fn(usize) -> bool) -> Option<usize> {
        let (mut node, mut has_wide_dots) = (ROOT, false);
        for (at, glyph) in text.iter().enumerate() {
            let rest = &text[at + 1..];
            // Before Chinese, "。" ends a sentence.
            let is_wide_dot = glyph.written == '。'
                && (in_url || rest.first().is_some_and(|next| next.kind != Kind::Unspaced));
            has_wide_dots |= is_wide_dot;
            node = self.0.child(node, if is_wide_dot { '.' } else { lower(glyph.written) })?;
            let goes_on = match rest {
                [dot, next, ..] if dot.written == '.' || (dot.written == '。' && has_wide_dots) => {
                    next.is_in_word() || (in_url && dot.written == '.' && next.kind == Kind::Unspaced)
                }
                _ => glyph.is_in_word() && label_goes_on(rest.iter()),
            };
            if !goes_on && let Some(&list) = self.0.values(node).iter().find(|&&list| applies(list)) {
                return Some(list);
            }
        }
        None
    }
}

/// The host in an entry as people paste it.
fn host_of(entry: &str) -> Result<String, &'static str> {
    let entry = with_plain_dots(&glyph::read(entry)).replace('。', ".");
    let address =
        entry.split_once("://").map_or(&*entry, |(_, address)| address).trim().trim_end_matches('/');
    if address.contains(['/', '?', '#']) {
        return Err("has a path; list the host alone, or use a pattern");
    }
    let host = address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = host.map_or(address, |(host, _)| host).trim_start_matches("*.").trim_matches('.');
    let is_label =
        |label: &str| (1..=LONGEST_LABEL).contains(&label.len()) && label.chars().all(is_in_ascii_label);
    let is_domain = |host: &String| {
        host.len() <= LONGEST_HOST
            && host.split('.').all(is_label)
            && host.rsplit_once('.').is_some_and(|(_, top)| top.starts_with(char::is_alphabetic))
    };
    let ascii = idna::domain_to_ascii(host).ok().filter(is_domain);
    ascii.map(without_punycode).ok_or("is not a name such as \"example.com\"")
}

fn is_in_ascii_label(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

/// Whether a letter comes next, with or without hyphens before it.
fn label_goes_on<'a>(side: impl Iterator<Item = &'a Glyph>) -> bool {
    side.take(LONGEST_LABEL).find(|glyph| !matches!(glyph.written, '-' | '_')).is_some_and(Glyph::is_in_word)
}

fn with_plain_dots(text: &[Glyph]) -> String {
    let text: String = text.iter().map(|glyph| lower(glyph.written)).collect();
    if !text.contains(['[', '(', '{']) {
        return text;
    }
    WRITTEN_DOTS.iter().fold(text, |text, dot| text.replace(dot, "."))
}

/// "http://example.com@other.org" leads to other.org.
fn without_userinfo(text: &str) -> String {
    let is_in_authority = |character: char| is_in_ascii_label(character) || ".:%@".contains(character);
    let mut parts = text.split("://");
    let before = parts.next().unwrap_or_default().to_owned();
    parts.fold(before, |text, url| {
        let authority = url.split(|character| !is_in_authority(character)).next().unwrap_or_default();
        text + "://" + &url[authority.rfind('@').map_or(0, |at| at + 1)..]
    })
}

fn without_punycode(text: String) -> String {
    if !text.contains("xn--") {
        return text;
    }
    let decode = |label: &[char]| {
        let label = String::from_iter(label);
        let encoded = label.strip_prefix("xn--").filter(|_| label.len() <= LONGEST_LABEL);
        encoded.and_then(idna::punycode::decode_to_string).unwrap_or(label)
    };
    let characters = Vec::from_iter(text.chars());
    characters.chunk_by(|&a, &b| is_in_ascii_label(a) == is_in_ascii_label(b)).map(decode).collect()
}
