//! What happened, as each process saw it: a file of JSON lines for each. A line is written at once, so a kill loses none.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Milliseconds on this host's clock.
pub type Millis = u64;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The broker confirmed the job with this key.
    Enqueued(u64),
    /// A cancel was asked for. If its producer was killed then, it may or may not have been made.
    Cancelling(u64),
    Cancelled {
        key: u64,
        at: Millis,
    },
    /// A handler began. If it answers, its result is `run`.
    Ran {
        key: u64,
        run: u64,
        worker: u64,
        at: Millis,
    },
    /// A result came through the results queue.
    Done {
        key: u64,
        run: u64,
        at: Millis,
    },
    /// Between `began` and `ended`, Redis lost writes that were made after `since`.
    Loss {
        since: Millis,
        began: Millis,
        ended: Millis,
    },
    Thawed {
        worker: u64,
        at: Millis,
    },
}

pub struct Journal(File);

pub fn now() -> Millis {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub fn path(folder: &Path, name: &str) -> PathBuf {
    folder.join(name).with_extension("jsonl")
}

impl Journal {
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let journal = Self(File::options().create(true).append(true).open(path(folder, name))?);
        // A kill may have cut the last line short.
        (&journal.0).write_all(b"\n")?;
        Ok(journal)
    }

    pub fn write(&self, lines: impl IntoIterator<Item = Line>) {
        let lines =
            lines.into_iter().map(|line| serde_json::to_string(&line).expect("a line is plain JSON") + "\n");
        (&self.0).write_all(String::from_iter(lines).as_bytes()).expect("the journal can be written");
    }
}

pub fn read(path: &Path) -> Result<Vec<Line>> {
    Ok(fs::read_to_string(path)?.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
}

pub fn read_all(folder: &Path) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "jsonl") {
            lines.extend(read(&path)?);
        }
    }
    Ok(lines)
}
