//! Where a transformer's files come from.

use backstop_job::{Error, Result};
use hf_hub::{
    HFClient,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
    split_id,
};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};

const NAMES: [&str; 3] = ["config.json", "vocab.txt", "model.safetensors"];
/// hf-hub has no timeout of its own. A mirror that is slow to start sets `HF_HUB_DOWNLOAD_TIMEOUT`.
const STALL_SECONDS: u64 = 60;
/// With no terminal to draw a bar on, a download of this many bytes is announced.
const WORTH_A_LINE: u64 = 10 << 20;

/// A transformer's files on disk.
#[derive(Debug, Clone)]
pub struct Files {
    pub(super) config: PathBuf,
    pub(super) vocabulary: PathBuf,
    pub(super) weights: PathBuf,
}

impl Files {
    /// The files in a folder that is laid out like the model's page on the hub.
    pub fn in_folder(folder: &Path) -> Result<Self> {
        if let Some(missing) = NAMES.iter().find(|name| !folder.join(name).is_file()) {
            return Err(Error::Invalid(format!(
                "{} has no {missing}; it needs {}",
                folder.display(),
                NAMES.join(", ")
            )));
        }
        let [config, vocabulary, weights] = NAMES.map(|name| folder.join(name));
        Ok(Self { config, vocabulary, weights })
    }
}

/// A model's files from the Hugging Face cache, where they are first downloaded to if need be.
///
/// It follows `HF_HOME` and `HF_ENDPOINT`, and draws a progress bar if standard error is a terminal.
pub async fn fetch(model: &str) -> Result<Files> {
    let [config, vocabulary, weights] = NAMES;
    Ok(Files {
        config: fetch_file(model, config).await?,
        vocabulary: fetch_file(model, vocabulary).await?,
        weights: fetch_file(model, weights).await?,
    })
}

async fn fetch_file(model: &str, name: &str) -> Result<PathBuf> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Unavailable(format!("cannot fetch {model} from the Hugging Face hub: {cause}"))
    };
    let (owner, repository) = split_id(model);
    let hub = HFClient::new().map_err(|error| failed(&error))?.model(owner, repository);
    if let Ok(cached) = hub.download_file().filename(name).local_files_only(true).send().await {
        return Ok(cached);
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left")
        .expect("a valid template");
    let bar = ProgressBar::new(0).with_style(style).with_message(format!("fetching {model}"));
    let stated = std::env::var("HF_HUB_DOWNLOAD_TIMEOUT").ok().and_then(|seconds| seconds.parse().ok());
    let stall = Duration::from_secs(stated.unwrap_or(STALL_SECONDS));
    let stalled = async {
        let mut position = None;
        while position.replace(bar.position()) != Some(bar.position()) {
            tokio::time::sleep(stall).await;
        }
    };
    let fetched = tokio::select! {
        path = hub.download_file().filename(name).progress(Bar(bar.clone())).send() => path.map_err(|error| failed(&error)),
        () = stalled => Err(failed(&format!("nothing came for {stall:?}"))),
    };
    bar.finish_and_clear();
    fetched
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
