//! The operator's block lists, kept in step with the settings and with their files.

mod file;
mod lists;
mod rule;

pub use lists::BlockLists;
pub use rule::Scope;

use crate::heavy::off_thread;
use arc_swap::ArcSwap;
use async_trait::async_trait;
use backstop_job::{Digest, QueueSettings, Result};
use backstop_worker::attendant::{Attendant, Commit, Post};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const LOOK_AGAIN: Duration = Duration::from_millis(400);

pub(crate) struct LiveRules(ArcSwap<BlockLists>);

impl LiveRules {
    pub fn new(queue: &QueueSettings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self(ArcSwap::from_pointee(BlockLists::load(queue.rules.clone())?))))
    }

    pub fn current(&self) -> Arc<BlockLists> {
        self.0.load_full()
    }
}

#[async_trait]
impl Attendant for LiveRules {
    /// A bad rule only alerts. To refuse it would be to refuse every later change too, an emergency's included.
    fn prepare(self: Arc<Self>, queue: &QueueSettings, _: Vec<Digest>) -> Result<Commit> {
        let old = self.current();
        let lists = (old.settings != queue.rules).then(|| old.reloaded(queue.rules.clone())).transpose()?;
        Ok(Box::new(move || lists.into_iter().for_each(|lists| self.0.store(announced(lists)))))
    }

    /// A file is read once it has stood still from one look to the next, since one half written would lift blocks.
    async fn attend(self: Arc<Self>, post: &Post<'_>) {
        let mut seen = Vec::new();
        loop {
            sleep(LOOK_AGAIN).await;
            let old = self.current();
            if std::mem::replace(&mut seen, file::stamps(&old.settings)) == seen && seen != old.stamps {
                let lists = Arc::clone(&old);
                match off_thread(move || lists.reloaded(lists.settings.clone())).await.flatten() {
                    // The settings may have changed meanwhile.
                    Ok(lists) => _ = self.0.compare_and_swap(&old, announced(lists)),
                    Err(error) => post.ledger().complain(&error),
                }
            }
        }
    }

    fn not_loaded(&self) -> Vec<String> {
        self.current().mistakes.iter().map(|mistake| format!("{mistake}; the rule stays as it was")).collect()
    }
}

fn announced(lists: BlockLists) -> Arc<BlockLists> {
    tracing::info!("the rules have been read again");
    for mistake in &lists.mistakes {
        tracing::error!(mistake = ?mistake.to_string(), "a rule cannot be used, and stays as it was");
    }
    Arc::new(lists)
}
