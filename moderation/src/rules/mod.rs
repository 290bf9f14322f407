//! The operator's block lists, kept in step with the settings and with their files.

mod file;
mod lists;

pub use lists::{BlockLists, Scope};

use crate::heavy::off_thread;
use arc_swap::ArcSwap;
use async_trait::async_trait;
use backstop_job::{Digest, QueueSettings, Result};
use backstop_worker::attendant::{Attendant, Commit, Post};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const LOOK_AGAIN: Duration = Duration::from_millis(400);

pub(crate) struct LiveRules {
    lists: ArcSwap<BlockLists>,
    /// Why the files as they now are cannot be used.
    mistake: Mutex<Option<String>>,
}

impl LiveRules {
    pub fn new(queue: &QueueSettings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            lists: ArcSwap::from_pointee(BlockLists::load(queue.rules.clone())?),
            mistake: None.into(),
        }))
    }

    pub fn current(&self) -> Arc<BlockLists> {
        self.lists.load_full()
    }

    async fn reload(&self, queue: &str, old: &Arc<BlockLists>) {
        let settings = old.settings.clone();
        *self.mistake.lock() = match off_thread(|| BlockLists::load(settings)).await.flatten() {
            Ok(lists) => {
                // The settings may have changed meanwhile.
                self.lists.compare_and_swap(old, Arc::new(lists));
                tracing::info!(%queue, "the rules' files have changed, and are in force");
                None
            }
            Err(error) => {
                tracing::error!(%queue, error = ?error.to_string(), "the rules' files cannot be used; the old lists hold");
                Some(format!("{error}; the old lists hold"))
            }
        };
    }
}

#[async_trait]
impl Attendant for LiveRules {
    fn prepare(self: Arc<Self>, queue: &QueueSettings, _: Vec<Digest>) -> Result<Commit> {
        let lists = (self.current().settings != queue.rules)
            .then(|| BlockLists::load(queue.rules.clone()))
            .transpose()?;
        Ok(Box::new(move || {
            if let Some(lists) = lists {
                self.lists.store(Arc::new(lists));
                self.mistake.lock().take();
            }
        }))
    }

    /// A file is read once it has stood still from one look to the next, since one half written would lift blocks.
    async fn attend(self: Arc<Self>, post: &Post<'_>) {
        let (mut seen, mut tried) = (Vec::new(), Vec::new());
        loop {
            sleep(LOOK_AGAIN).await;
            let lists = self.current();
            let now = file::stamps(&lists.settings);
            if std::mem::replace(&mut seen, now) != seen {
                continue;
            } else if seen == lists.stamps {
                tried.clear();
                self.mistake.lock().take();
            } else if seen != tried {
                tried = seen.clone();
                self.reload(post.ledger().queue(), &lists).await;
            }
        }
    }

    fn not_loaded(&self) -> Vec<String> {
        self.mistake.lock().iter().cloned().collect()
    }
}
