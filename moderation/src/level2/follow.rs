//! Keeps a pool's level 2 on its settings and on the fleet's book.

use super::{Heard, Level2, Terms, teacher::Teacher};
use crate::heavy::off_thread;
use async_trait::async_trait;
use backstop_fallback_models::NgramModel;
use backstop_guards::Bound;
use backstop_job::{Digest, QueueSettings, Result};
use backstop_ledger::{Ledger, ModelBook, ModelVersion, Shared};
use backstop_worker::attendant::{Attendant, Commit, Post, Witnessed};
use std::{sync::Arc, time::Duration};
use tokio::time::sleep;

const LOOK_AGAIN: Duration = Duration::from_millis(150);

#[async_trait]
impl Attendant for Level2 {
    fn prepare(self: Arc<Self>, queue: &QueueSettings, standard: Vec<Digest>) -> Result<Commit> {
        let terms = Terms::new(queue, standard);
        Ok(Box::new(move || self.terms.store(Arc::new(terms))))
    }

    /// A new worker starts with the current model, and the first of a fleet with its starter.
    async fn catch_up(&self, post: &Post<'_>) {
        let (book, terms) =
            (ModelBook::shared(post.backend(), post.ledger().queue()), self.terms.load_full());
        book.refresh().await;
        book.update(|book| {
            if book.basis.is_none_or(|basis| basis == terms.basis()) {
                book.bound = Bound::from(&terms.settings);
                book.adopt(terms.bases, terms.settings.learn, &self.named.enrolled(&terms));
            }
        })
        .await;
        self.follow(post.ledger(), &book).await.unwrap_or_else(|error| post.ledger().complain(&error));
    }

    async fn attend(self: Arc<Self>, post: &Post<'_>) {
        let (ledger, book) = (post.ledger(), ModelBook::shared(post.backend(), post.ledger().queue()));
        let follow = async {
            let mut teacher = None::<Teacher>;
            loop {
                let round = async {
                    book.refresh().await;
                    self.follow(ledger, &book).await?;
                    teacher = post.is_steward().then(|| teacher.take().unwrap_or_default());
                    let Some(teacher) = &mut teacher else { return Ok(()) };
                    teacher.work(&self, ledger, &book).await.and(self.follow(ledger, &book).await)
                };
                round.await.unwrap_or_else(|error| ledger.complain(&error));
                match &mut teacher {
                    Some(teacher) => teacher
                        .rest(LOOK_AGAIN, ledger, &book)
                        .await
                        .unwrap_or_else(|error| ledger.complain(&error)),
                    None => sleep(LOOK_AGAIN).await,
                }
            }
        };
        tokio::join!(follow, Arc::clone(&self).keep_writing(ledger));
    }

    fn witness(&self, verdict: Witnessed<'_>) {
        if self.terms.load().settings.learn || !self.named.is_empty() {
            self.inbox.offer(verdict);
        }
    }

    fn not_loaded(&self) -> Vec<String> {
        let missing = self.named.heavy().filter(|(_, model)| !model.is_loaded());
        missing.map(|(name, _)| format!("{name} could not be fetched, so level 2 does without it")).collect()
    }
}

impl Level2 {
    /// Takes up the book and its current version. A store that has lost that version gets this pool's copy.
    async fn follow(&self, ledger: &Ledger, book: &Shared<ModelBook>) -> Result<()> {
        let (book, old) = (book.get().clone(), self.heard.load_full());
        let Some(version) = book.current().cloned() else {
            self.heard.store(Arc::new(Heard { book, learned: None }));
            return Ok(());
        };
        let held =
            old.learned.clone().filter(|_| old.book.current().is_some_and(|old| old.file == version.file));
        let learned = match held {
            Some(model) => Ok(Some(model)),
            None => fetch(ledger, &version).await,
        };
        // A model that has stood down must stop, whatever else fails.
        self.heard.store(Arc::new(Heard { book, learned: learned.clone().unwrap_or_default() }));
        match learned? {
            Some(model) if !ledger.has_model(&version).await? => {
                ledger.put_model(&version, off_thread(move || model.to_bytes()).await?.into()).await
            }
            _ => Ok(()),
        }
    }
}

async fn fetch(ledger: &Ledger, version: &ModelVersion) -> Result<Option<Arc<NgramModel>>> {
    let file = ledger.model(version).await?;
    off_thread(move || file.map(|file| NgramModel::from_bytes(&file).map(Arc::new)).transpose()).await?
}
