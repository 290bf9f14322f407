//! Which files make up a model.

use backstop_job::{Error, Result};
use serde::de::DeserializeOwned;
use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

pub(crate) const CONFIG: &str = "config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const WORD_LIST: &str = "vocab.txt";
pub(super) const WORD_LIST_SETTINGS: &str = "tokenizer_config.json";
pub(crate) const WEIGHTS: &str = "model.safetensors";

/// A transformer's files on disk.
#[derive(Debug, Clone)]
pub struct Files {
    pub(super) config: PathBuf,
    pub(super) tokenizer: TokenizerFiles,
    pub(super) weights: PathBuf,
}

#[derive(Debug, Clone)]
pub(super) enum TokenizerFiles {
    /// A tokenizer that describes itself in full.
    Whole(PathBuf),
    /// The words of BERT's own tokenizer.
    WordList { words: PathBuf, settings: Option<PathBuf> },
}

impl Files {
    /// The files in a folder that is laid out like the model's page on the hub.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        let find = |name| Some(folder.join(name)).filter(|path| path.is_file());
        let require = |name| find(name).ok_or_else(|| missing(folder.display(), name));
        let config = require(CONFIG)?;
        let tokenizer = match (find(TOKENIZER), find(WORD_LIST)) {
            (Some(whole), _) => TokenizerFiles::Whole(whole),
            (None, Some(words)) => TokenizerFiles::WordList { words, settings: find(WORD_LIST_SETTINGS) },
            (None, None) => return Err(missing_tokenizer(folder.display())),
        };
        Ok(Self { config, tokenizer, weights: require(WEIGHTS)? })
    }
}

pub(super) fn missing(model: impl Display, name: &str) -> Error {
    Error::Invalid(format!(
        "{model} has no {name}; a model needs {CONFIG}, {WEIGHTS}, and {TOKENIZER} or {WORD_LIST}"
    ))
}

pub(super) fn missing_tokenizer(model: impl Display) -> Error {
    missing(model, &format!("{TOKENIZER} or {WORD_LIST}"))
}

pub(crate) fn invalid(path: &Path, cause: impl Display) -> Error {
    Error::Invalid(format!("{}: {cause}", path.display()))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| invalid(path, error))?;
    serde_json::from_slice(&bytes).map_err(|error| invalid(path, error))
}
