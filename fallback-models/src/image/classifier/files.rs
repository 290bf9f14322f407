//! Which files make up a classifier, and fetching them.

use super::config::Config;
use crate::transformer::{
    files::{CONFIG, WEIGHTS},
    hub::Hub,
};
use backstop_job::{Error, Result};
use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

pub(super) const PREPROCESSOR: &str = "preprocessor_config.json";

pub(super) async fn fetch(model: &str) -> Result<PathBuf> {
    let hub = Hub::new(model)?;
    if let Some(folder) = hub.cached_folder().await.filter(|folder| is_complete(folder)) {
        return Ok(folder);
    }
    let path = hub.download_config().await?;
    let folder = path.parent().expect("a file is in a folder");
    let config = Config::read(&path)?;
    if config.needs_preprocessor_file() {
        hub.download(PREPROCESSOR).await?.ok_or_else(|| missing(model, PREPROCESSOR))?;
    }
    // An unsupported model is refused before the long download.
    config.preprocessing(folder)?;
    hub.download(WEIGHTS).await?.ok_or_else(|| missing(model, WEIGHTS))?;
    Ok(folder.into())
}

pub(super) fn require(folder: &Path, name: &str) -> Result<PathBuf> {
    Some(folder.join(name)).filter(|path| path.is_file()).ok_or_else(|| missing(folder.display(), name))
}

fn is_complete(folder: &Path) -> bool {
    folder.join(WEIGHTS).is_file()
        && Config::read(&folder.join(CONFIG)).and_then(|config| config.preprocessing(folder)).is_ok()
}

fn missing(model: impl Display, name: &str) -> Error {
    Error::Invalid(format!(
        "{model} has no {name}; an image classifier needs {CONFIG}, {WEIGHTS} and, unless it is timm's, {PREPROCESSOR}"
    ))
}
