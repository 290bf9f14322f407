use super::{characters::characters, gaps, ngrams, scripts::main_script};
use backstop_job::{Error, Result};
use unicode_script::Script;

const FORMAT: u8 = 1;

/// What the model reads of a text: hashed n-grams and its scripts, never the text.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Features {
    /// Distinct and ascending.
    pub(super) buckets: Box<[u32]>,
    script: Script,
    /// Part of it is in another script, which the main script's network cannot read.
    pub(super) is_mixed: bool,
}

impl Features {
    /// Reads a text, whatever its case, width and spacing.
    pub fn of(text: &str) -> Self {
        let characters = characters(text);
        let (script, is_mixed) = main_script(&characters);
        Self { buckets: ngrams::buckets(&characters), script, is_mixed }
    }

    /// The Unicode name of the main script, such as `Latin` or `Han`. Japanese is `Hiragana`, and a text
    /// without letters is `Common`.
    pub fn script(&self) -> &'static str {
        self.script.full_name()
    }

    /// Sorts copies together.
    pub(super) fn key(&self) -> impl Ord {
        (&self.buckets, self.script as u8, self.is_mixed)
    }

    /// An unordered bag of hashes. It is not encryption: a guessed word can be looked for.
    pub fn to_bytes(&self) -> Vec<u8> {
        let gaps = gaps::between(self.buckets.iter().copied());
        postcard::to_allocvec(&(FORMAT, self.script.short_name(), self.is_mixed, gaps))
            .expect("a vector takes any length")
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let decode = || match postcard::take_from_bytes(bytes) {
            Ok(((FORMAT, script, is_mixed, gaps), [])) => Some(Self {
                buckets: gaps::buckets(gaps)?.into(),
                script: Script::from_short_name(script)?,
                is_mixed,
            }),
            _ => None,
        };
        decode().ok_or_else(|| Error::Invalid(format!("the features are damaged, or not in format {FORMAT}")))
    }
}
