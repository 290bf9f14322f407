//! Regular expressions. Each runs only on a text that holds a literal it needs, so thousands stay cheap.

use super::chinese::{forms, simplify};
use super::glyph::{Glyph, Kind, lower, upper};
use super::lookalike::{is_disguised, latin};
use aho_corasick::AhoCorasick;
use backstop_job::Error;
use regex::{Regex, RegexBuilder};
use regex_syntax::ast::{self, Ast, ClassSetItem};
use regex_syntax::hir::{Hir, HirKind};
use rustc_hash::FxHashMap;

/// A pattern that matches all of these is taken to match every text.
const UNLIKE_TEXTS: [&str; 4] = ["a", "7", "好", "Thank you, and see you at 10 tomorrow."];

#[derive(Debug)]
pub struct Pattern {
    list: usize,
    regex: Regex,
    /// Every match holds one of these, if there are any.
    clues: Vec<String>,
}

impl Pattern {
    pub fn new(source: &str, list: usize) -> Result<Self, String> {
        let compile = |source: &str| RegexBuilder::new(source).case_insensitive(true).build();
        let regex = compile(&in_every_chinese_form(source))
            .map_err(|error| format!("the pattern {source:?} does not compile: {error}"))?;
        if UNLIKE_TEXTS.iter().all(|text| regex.is_match(text)) {
            return Err(format!("the pattern {source:?} matches every text"));
        }
        // Parsed with its case, so that its literals stay literals.
        let parsed = regex_syntax::parse(source.trim_start_matches("(?i)"));
        Ok(Self { list, regex, clues: parsed.ok().as_ref().and_then(clues).unwrap_or_default() })
    }
}

#[derive(Debug)]
pub struct Patterns {
    patterns: Vec<Pattern>,
    clues: AhoCorasick,
    /// The patterns that each clue calls for.
    by_clue: Vec<Vec<usize>>,
    without_clues: Vec<usize>,
}

impl Patterns {
    pub fn new(patterns: Vec<Pattern>) -> backstop_job::Result<Self> {
        let mut by_clue = FxHashMap::<&str, Vec<usize>>::default();
        for (index, pattern) in patterns.iter().enumerate() {
            pattern.clues.iter().for_each(|clue| by_clue.entry(clue).or_default().push(index));
        }
        let (clues, by_clue): (Vec<_>, _) = by_clue.into_iter().unzip();
        let clues = AhoCorasick::new(clues)
            .map_err(|error| Error::Invalid(format!("the rules' patterns: {error}")))?;
        let without_clues = (0..patterns.len()).filter(|&index| patterns[index].clues.is_empty()).collect();
        Ok(Self { patterns, clues, by_clue, without_clues })
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// The list of a pattern that matches the text as it came, in plain forms, or with look-alikes undone.
    pub fn find(&self, text: &str, glyphs: &[Glyph], applies: impl Fn(usize) -> bool) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let mut views = vec![text.to_owned(), plain(glyphs)];
        views.extend(is_disguised(glyphs).then(|| plain(&in_latin(glyphs))));
        views.dedup();
        views.iter().find_map(|view| {
            let mut candidates = self.candidates(view).into_iter().map(|index| &self.patterns[index]);
            candidates
                .find(|pattern| applies(pattern.list) && pattern.regex.is_match(view))
                .map(|found| found.list)
        })
    }

    fn candidates(&self, text: &str) -> Vec<usize> {
        let (mut candidates, mut is_seen) = (self.without_clues.clone(), vec![false; self.by_clue.len()]);
        for found in self.clues.find_overlapping_iter(&as_clue(text)) {
            if !std::mem::replace(&mut is_seen[found.pattern()], true) {
                candidates.extend(&self.by_clue[found.pattern()]);
            }
        }
        candidates.sort_unstable();
        candidates.dedup();
        candidates
    }
}

/// With one space for each run of white space.
fn plain(glyphs: &[Glyph]) -> String {
    let runs = glyphs.chunk_by(|a, b| a.kind == Kind::Space && b.kind == Kind::Space);
    runs.map(|run| if run[0].kind == Kind::Space { ' ' } else { run[0].written }).collect()
}

fn in_latin(glyphs: &[Glyph]) -> Vec<Glyph> {
    let mut glyphs = glyphs.to_vec();
    for word in glyphs.chunk_by_mut(|a, b| a.is_in_word() && b.is_in_word()).filter(|word| is_disguised(word))
    {
        for glyph in word.iter_mut().filter(|glyph| !glyph.written.is_ascii()) {
            glyph.written =
                latin(glyph.written).or_else(|| latin(upper(glyph.written))).unwrap_or(glyph.written);
        }
    }
    glyphs
}

/// Makes the same all that a pattern's literal takes to be the same.
fn as_clue(text: &str) -> String {
    let fold = |character: char| match character {
        '\0'..='\x7f' => character.to_ascii_lowercase(),
        '\u{4e00}'..='\u{9fff}' => simplify(character),
        _ => simplify(lower(upper(lower(character)))),
    };
    text.chars().map(fold).collect()
}

fn clues(pattern: &Hir) -> Option<Vec<String>> {
    match pattern.kind() {
        HirKind::Literal(literal) => Some(vec![as_clue(str::from_utf8(&literal.0).ok()?)]),
        HirKind::Capture(group) => clues(&group.sub),
        HirKind::Repetition(repetition) if repetition.min > 0 => clues(&repetition.sub),
        HirKind::Concat(parts) => {
            parts.iter().filter_map(clues).max_by_key(|clues| clues.iter().map(String::len).min())
        }
        HirKind::Alternation(choices) => {
            Some(choices.iter().map(clues).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => None,
    }
}

/// Turns `骗` into `[骗騙]`. Classes nest, so `[^骗]` keeps its meaning, and ranges are left alone.
fn in_every_chinese_form(source: &str) -> String {
    let parsed = ast::parse::Parser::new().parse(source).ok();
    let literals = parsed.and_then(|parsed| ast::visit(&parsed, Literals::default()).ok());
    let mut widened = source.to_owned();
    for literal in literals.unwrap_or_default().iter().rev() {
        if let Some(forms) = forms(literal.c) {
            widened.replace_range(literal.span.start.offset..literal.span.end.offset, &format!("[{forms}]"));
        }
    }
    widened
}

#[derive(Default)]
struct Literals(Vec<ast::Literal>);

impl ast::Visitor for Literals {
    type Output = Vec<ast::Literal>;
    type Err = ();

    fn visit_pre(&mut self, node: &Ast) -> Result<(), ()> {
        if let Ast::Literal(literal) = node {
            self.0.push(*literal.clone());
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        if let ClassSetItem::Literal(literal) = item {
            self.0.push(literal.clone());
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, ()> {
        Ok(self.0)
    }
}
