//! Fetches a model from the Hugging Face hub.

use super::{
    config::Config,
    files::{
        CONFIG, Files, TOKENIZER, TokenizerFiles, WEIGHTS, WORD_LIST, WORD_LIST_SETTINGS, missing,
        missing_tokenizer,
    },
};
use backstop_job::{Error, Result};
use hf_hub::{
    HFClient, HFError, HFRepository, RepoTypeModel,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
    split_id,
};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use std::{fmt::Display, path::PathBuf, time::Duration};

/// hf-hub has no timeout of its own. A mirror that is slow to start sets `HF_HUB_DOWNLOAD_TIMEOUT`.
const STALL_SECONDS: u64 = 60;
/// With no terminal to draw a bar on, a download of this many bytes is announced.
const WORTH_A_LINE: u64 = 10 << 20;

/// A model's files from the Hugging Face cache, where they are first downloaded to if need be.
///
/// It follows `HF_HOME` and `HF_ENDPOINT`, and draws a progress bar if standard error is a terminal.
pub async fn fetch(model: &str) -> Result<Files> {
    let hub = Hub::new(model)?;
    match hub.cached_folder().await.and_then(|folder| Files::in_folder(&folder).ok()) {
        Some(files) => Ok(files),
        None => hub.download_all().await,
    }
}

pub(crate) struct Hub<'a> {
    model: &'a str,
    repository: HFRepository<RepoTypeModel>,
}

impl<'a> Hub<'a> {
    pub fn new(model: &'a str) -> Result<Self> {
        let (owner, name) = split_id(model);
        let client = HFClient::new().map_err(|error| unavailable(model, error))?;
        Ok(Self { model, repository: client.model(owner, name) })
    }

    /// The cache need not record that a model lacks a file, so it is asked for a whole model, not file by file.
    pub async fn cached_folder(&self) -> Option<PathBuf> {
        let config =
            self.repository.download_file().filename(CONFIG).local_files_only(true).send().await.ok()?;
        config.parent().map(PathBuf::from)
    }

    pub async fn download_config(&self) -> Result<PathBuf> {
        let absent = || unavailable(self.model, format!("there is no such model, or it has no {CONFIG}"));
        self.download(CONFIG).await?.ok_or_else(absent)
    }

    /// The weights come last, so that an unsupported model is refused before the long download.
    async fn download_all(&self) -> Result<Files> {
        let config = self.download_config().await?;
        Config::read(&config)?;
        let tokenizer = self.download_tokenizer().await?;
        let weights = self.download(WEIGHTS).await?.ok_or_else(|| missing(self.model, WEIGHTS))?;
        Ok(Files { config, tokenizer, weights })
    }

    async fn download_tokenizer(&self) -> Result<TokenizerFiles> {
        if let Some(whole) = self.download(TOKENIZER).await? {
            return Ok(TokenizerFiles::Whole(whole));
        }
        // The optional file comes first, so that a download that was cut short never looks complete.
        let settings = self.download(WORD_LIST_SETTINGS).await?;
        let words = self.download(WORD_LIST).await?.ok_or_else(|| missing_tokenizer(self.model))?;
        Ok(TokenizerFiles::WordList { words, settings })
    }

    /// `None` if the model has no such file.
    pub async fn download(&self, name: &str) -> Result<Option<PathBuf>> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
            .expect("a valid template");
        let bar = ProgressBar::new(0).with_style(style).with_message(format!("fetching {}", self.model));
        let download = self.repository.download_file().filename(name).progress(Bar(bar.clone())).send();
        let fetched = tokio::select! {
            outcome = download => match outcome {
                Ok(path) => Ok(Some(path)),
                Err(HFError::EntryNotFound { .. }) => Ok(None),
                Err(error) => Err(unavailable(self.model, error)),
            },
            silence = stalled(&bar) => Err(unavailable(self.model, format!("nothing came for {silence:?}"))),
        };
        bar.finish_and_clear();
        fetched
    }
}

/// Waits until a bar has stood still for too long, and says how long that is.
async fn stalled(bar: &ProgressBar) -> Duration {
    let stated = std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    let stall = Duration::from_secs(stated.unwrap_or(STALL_SECONDS));
    let mut position = None;
    while position.replace(bar.position()) != Some(bar.position()) {
        tokio::time::sleep(stall).await;
    }
    stall
}

fn unavailable(model: &str, cause: impl Display) -> Error {
    Error::Unavailable(format!("cannot fetch {model} from the Hugging Face hub: {cause}"))
}

struct Bar(ProgressBar);

impl ProgressHandler for Bar {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                if self.0.is_hidden() && *total_bytes > WORTH_A_LINE {
                    eprintln!("{} ({}), once", self.0.message(), HumanBytes(*total_bytes));
                }
                self.0.set_length(*total_bytes);
            }
            DownloadEvent::Progress { files } => {
                files.iter().for_each(|file| self.0.set_position(file.bytes_completed))
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => self.0.set_position(*bytes_completed),
            DownloadEvent::Complete => {}
        }
    }
}
