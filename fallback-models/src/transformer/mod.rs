//! A multi-label BERT classifier, run in process.

mod hub;
mod language;
mod network;

pub use hub::{Files, fetch};
pub use language::Language;

use backstop_job::{Error, Result};
use language::Lexicon;
use network::Network;
use tokenizers::{
    Tokenizer, models::wordpiece::WordPiece, normalizers::BertNormalizer,
    pre_tokenizers::bert::BertPreTokenizer,
};

/// Windows share this many tokens, so that no phrase is only ever seen cut in two.
const OVERLAP: usize = 64;
/// Tokens in one pass, padding included. It bounds memory.
const PASS_TOKENS: usize = 2048;

/// An English classifier with an uncased vocabulary, such as `unitary/toxic-bert`.
pub struct Transformer {
    tokenizer: Tokenizer,
    /// The tokens that open and close each window.
    frame: [u32; 2],
    lexicon: Lexicon,
    network: Network,
}

impl Transformer {
    /// Loads the weights. It blocks for about a second.
    pub fn load(files: &Files) -> Result<Self> {
        let invalid =
            |error: tokenizers::Error| Error::Invalid(format!("{}: {error}", files.vocabulary.display()));
        let vocabulary = WordPiece::read_file(&files.vocabulary.to_string_lossy()).map_err(invalid)?;
        let token = |name: &str| {
            vocabulary.get(name).copied().ok_or_else(|| invalid(format!("it has no {name}").into()))
        };
        let frame = [token("[CLS]")?, token("[SEP]")?];
        let lexicon = Lexicon::new(vocabulary.iter().map(|(word, rank)| (word.as_str(), *rank)));
        let mut tokenizer = Tokenizer::new(WordPiece::builder().vocab(vocabulary).build().map_err(invalid)?);
        tokenizer.with_normalizer(Some(BertNormalizer::default())).map_err(invalid)?;
        tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
        Ok(Self { tokenizer, frame, lexicon, network: Network::load(files)? })
    }

    /// The labels, in the order of each text's scores.
    pub fn labels(&self) -> &[String] {
        &self.network.labels
    }

    /// How much of a text the model can read.
    pub fn language(&self, text: &str) -> Language {
        self.lexicon.language(text)
    }

    /// Each text's score for each label. A long text is read in windows, and gets the highest of their scores.
    pub fn score(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let failed =
            |error: &dyn std::fmt::Display| Error::Unavailable(format!("the transformer failed: {error}"));
        let mut windows = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let encoding = self.tokenizer.encode_fast(*text, false).map_err(|error| failed(&error))?;
            let framed = |window: &[u32]| (index, [&self.frame[..1], window, &self.frame[1..]].concat());
            windows.extend(overlapping(encoding.get_ids(), self.network.max_tokens - 2).map(framed));
        }
        // Windows of like length share a pass, so that little of it is padding.
        windows.sort_by_key(|(_, tokens)| std::cmp::Reverse(tokens.len()));
        let mut scores = vec![vec![0.0f32; self.labels().len()]; texts.len()];
        let mut rest = &windows[..];
        while let Some((_, longest)) = rest.first() {
            let alike = rest.iter().take_while(|(_, tokens)| 4 * tokens.len() >= 3 * longest.len()).count();
            let (pass, later) = rest.split_at(alike.min(PASS_TOKENS / longest.len()).max(1));
            let tokens: Vec<_> = pass.iter().map(|(_, tokens)| &tokens[..]).collect();
            for ((index, _), window) in
                pass.iter().zip(self.network.score(&tokens).map_err(|error| failed(&error))?)
            {
                scores[*index]
                    .iter_mut()
                    .zip(window)
                    .for_each(|(highest, score)| *highest = highest.max(score));
            }
            rest = later;
        }
        Ok(scores)
    }
}

fn overlapping(tokens: &[u32], size: usize) -> impl Iterator<Item = &[u32]> {
    let overlap = OVERLAP.min(size / 2);
    let starts = (0..tokens.len().saturating_sub(overlap).max(1)).step_by(size - overlap);
    starts.map(move |start| &tokens[start..tokens.len().min(start + size)])
}

#[test]
fn windows_cover_a_text_of_any_length() {
    for length in [0, 1, 510, 511, 956, 957, 5000] {
        let tokens: Vec<u32> = (0..length).collect();
        let windows: Vec<_> = overlapping(&tokens, 510).collect();
        assert_eq!(windows.len() == 1, length <= 510, "{length}");
        assert!(windows.iter().all(|window| window.len() <= 510));
        assert!(windows.windows(2).all(|pair| pair[0][510 - OVERLAP] == pair[1][0]));
        assert_eq!(windows.last().unwrap().last(), tokens.last());
    }
}
