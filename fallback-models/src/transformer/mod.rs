//! A BERT-style sequence classifier, run in process.

mod architecture;
mod config;
pub(crate) mod files;
pub(crate) mod hub;
pub(crate) mod labels;
mod language;
mod network;
mod tokenizer;
mod vocabulary;
mod weights;

pub use files::Files;
pub use hub::fetch;
pub use language::Language;

use backstop_job::{Error, Result};
use config::Config;
use language::Lexicon;
use network::Network;
use tokenizer::Tokenizer;
use vocabulary::Vocabulary;

/// Tokens in one pass, padding included. It bounds memory.
const PASS_TOKENS: usize = 2048;

/// A BERT, DistilBERT, RoBERTa or XLM-RoBERTa sequence classifier, such as `unitary/toxic-bert`.
pub struct Transformer {
    tokenizer: Tokenizer,
    lexicon: Lexicon,
    is_english_only: bool,
    network: Network,
}

impl Transformer {
    /// Loads the weights. It blocks for about a second.
    pub fn load(files: &Files) -> Result<Self> {
        let config = Config::read(&files.config)?;
        let tokenizer = Tokenizer::load(&files.tokenizer, config.encoder.vocab_size)?;
        let vocabulary = Vocabulary::new(&tokenizer.vocabulary());
        Ok(Self {
            tokenizer,
            lexicon: Lexicon::new(vocabulary.ranked_words()),
            is_english_only: vocabulary.is_english_only(),
            network: Network::load(&files.weights, &config)?,
        })
    }

    /// The labels, in the order of each text's scores.
    pub fn labels(&self) -> &[String] {
        &self.network.labels
    }

    /// Whether its labels exclude each other, so that a window's scores add up to one.
    pub fn picks_one_label(&self) -> bool {
        self.network.picks_one_label
    }

    /// Whether its vocabulary is of English alone. It cannot tell which languages it was fine-tuned on.
    pub fn is_english_only(&self) -> bool {
        self.is_english_only
    }

    /// How much of a text the model can read, if it [is English only](Self::is_english_only).
    pub fn language(&self, text: &str) -> Language {
        self.lexicon.language(text)
    }

    /// Each text's score for each label. A long text is read in windows, and gets the highest of their scores.
    pub fn score(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let failed =
            |error: &dyn std::fmt::Display| Error::Unavailable(format!("the transformer failed: {error}"));
        let mut windows = Vec::new();
        for (index, text) in texts.iter().enumerate() {
            let of_text =
                self.tokenizer.windows(text, self.network.max_tokens).map_err(|error| failed(&error))?;
            windows.extend(of_text.into_iter().map(|tokens| (index, tokens)));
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
                    .for_each(|(highest, score)| *highest = higher(*highest, score));
            }
            rest = later;
        }
        Ok(scores)
    }
}

/// `f32::max` drops a NaN, which would make a broken model find every text harmless.
fn higher(highest: f32, score: f32) -> f32 {
    if score.is_nan() || score > highest { score } else { highest }
}
