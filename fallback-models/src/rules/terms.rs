//! Finds the terms whose letters a text has in order, then asks whether a reader would see them there.

use super::glyph::{self, Glyph, Kind};
use super::lookalike::{is_disguised, is_figure, readings};
use super::spacing::{self, LONGEST_GAP, Step};
use super::trie::{Node, ROOT, Trie};

/// In a shorter term, a digit or symbol for a letter leaves too little to go by: "h1", "4d".
const SHORTEST_WITH_STAND_INS: usize = 3;

#[derive(Debug, PartialEq)]
struct Term {
    list: usize,
    /// How many characters come before each word but the first.
    breaks: Box<[usize]>,
}

impl Term {
    fn is_meant_by(&self, text: &[Glyph], path: &[Step]) -> bool {
        let edges = || [0].into_iter().chain(self.breaks.iter().copied()).chain([path.len()]);
        let words: Vec<_> = edges().zip(edges().skip(1)).map(|(from, to)| &path[from..to]).collect();
        let is_twin = |step: &Step| step.is_swapped(text) && text[step.at].kind == Kind::Letter;
        let is_stand_in = |step: &Step| step.is_swapped(text) && !is_twin(step);
        let may_have_stand_ins = |word: &[Step]| {
            let last = word[word.len() - 1];
            let ends_in_punctuation = is_stand_in(&last) && matches!(text[last.at].folded, '!' | '+' | '|');
            // Digits that stand apart are numbers, as in "a 5 5 times".
            let digits = word.iter().filter(|step| text[step.at].kind == Kind::Digit).count();
            let is_loose =
                2 * digits > word.len() && span(text, word).iter().any(|glyph| glyph.kind == Kind::Space);
            path.len() >= SHORTEST_WITH_STAND_INS
                && !ends_in_punctuation
                && !is_loose
                && !is_figure(span(text, word))
        };
        (!path.iter().any(is_twin) || is_disguised(span(text, path)))
            && words.iter().all(|word| !word.iter().any(is_stand_in) || may_have_stand_ins(word))
            && spacing::fits(text, &words)
    }
}

fn span<'a>(text: &'a [Glyph], steps: &[Step]) -> &'a [Glyph] {
    &text[steps[0].at..=steps[steps.len() - 1].at]
}

/// Terms are keyed without their spaces, so one walk finds them however the text is spaced.
#[derive(Debug, Default)]
pub struct Terms(Trie<Term>);

impl Terms {
    pub fn insert(&mut self, term: &str, list: usize) {
        // "ß" is "SS" in capitals. A text keeps its own, as "aß" is an ordinary word.
        if term.contains('ß') {
            self.insert(&term.replace('ß', "ss"), list);
        }
        let glyphs = glyph::read(term);
        let is_letter = |at: usize| glyphs.get(at).is_some_and(|glyph| !glyph.is_separator());
        let (mut key, mut breaks) = (Vec::with_capacity(glyphs.len()), Vec::new());
        for (at, glyph) in glyphs.iter().enumerate() {
            let is_hyphen = glyph.folded == '-' && at > 0 && is_letter(at - 1) && is_letter(at + 1);
            if glyph.kind == Kind::Space || is_hyphen {
                breaks.push(key.len());
            } else {
                key.push(glyph.folded);
            }
        }
        breaks.dedup();
        breaks.retain(|&at| 0 < at && at < key.len());
        self.0.insert(key, Term { list, breaks: breaks.into() });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The list of the first term in `text` whose list applies.
    pub fn find(&self, text: &[Glyph], applies: impl Fn(usize) -> bool) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        let mut walk = Walk { trie: &self.0, text, in_disguise: is_disguised(text), pending: Vec::new() };
        let mut path = Vec::new();
        for start in 0..text.len() {
            walk.begin_at(start);
            while let Some((node, depth, step)) = walk.pending.pop() {
                path.truncate(depth);
                path.push(step);
                if spacing::can_end(text, step) {
                    let is_meant = |term: &&Term| term.is_meant_by(text, &path) && applies(term.list);
                    if let Some(term) = self.0.values(node).iter().find(is_meant) {
                        return Some(term.list);
                    }
                }
                walk.go_on(node, depth + 1, step.at + 1);
            }
        }
        None
    }
}

/// A depth-first search of the trie along a text.
struct Walk<'a> {
    trie: &'a Trie<Term>,
    text: &'a [Glyph],
    in_disguise: bool,
    /// Nodes to visit, each with its depth and the step that leads to it.
    pending: Vec<(Node, usize, Step)>,
}

impl Walk<'_> {
    fn begin_at(&mut self, at: usize) {
        for step in self.steps(at).filter(|&step| spacing::can_begin(self.text, step)) {
            self.pending.extend(self.trie.child(ROOT, step.read_as).map(|child| (child, 0, step)));
        }
    }

    /// Tries the glyph at `from` and, while there are separators to skip, those after it.
    ///
    /// The symbols in a run are all letters or all filler, and each node is entered one way.
    /// Otherwise a text of symbols would spell every term in the list.
    fn go_on(&mut self, node: Node, depth: usize, from: usize) {
        let is_ambiguous = |glyph: &Glyph| glyph.kind == Kind::Symbol && !readings(glyph, false).is_empty();
        let (siblings, mut is_filler) = (self.pending.len(), false);
        for (at, glyph) in self.text.iter().enumerate().skip(from).take(LONGEST_GAP + 1) {
            for step in self.steps(at) {
                let is_entered =
                    self.pending[siblings..].iter().any(|(.., taken)| taken.read_as == step.read_as);
                if !(is_entered || is_filler && is_ambiguous(glyph)) {
                    self.pending
                        .extend(self.trie.child(node, step.read_as).map(|child| (child, depth, step)));
                }
            }
            is_filler |= is_ambiguous(glyph);
            if !glyph.is_separator() || (is_filler && is_ambiguous(&self.text[from - 1])) {
                break;
            }
        }
    }

    fn steps(&self, at: usize) -> impl Iterator<Item = Step> + use<> {
        let glyph = &self.text[at];
        let itself = (glyph.kind != Kind::Space).then_some(glyph.folded);
        let others = readings(glyph, self.in_disguise).iter().copied();
        itself.into_iter().chain(others).map(move |read_as| Step { at, read_as })
    }
}
