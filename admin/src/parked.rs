//! Looking at parked jobs, and replaying the dead.

use crate::{Admin, Item, item::is_named};
use backstop_job::{JobId, Result, Shelf};
use backstop_ledger::{Cursor, Ledger};
use futures::{Stream, TryStreamExt, stream};
use std::sync::Arc;

pub(crate) fn items_on(ledger: Arc<Ledger>, shelf: Shelf) -> impl Stream<Item = Result<Item>> + Send {
    let pages = stream::try_unfold((ledger, Cursor::default()), move |(ledger, mut cursor)| async move {
        let page = Item::all(&ledger, ledger.page(shelf, &mut cursor).await?).await?;
        Ok((!page.is_empty()).then(|| (stream::iter(page.into_iter().map(Ok)), (ledger, cursor))))
    });
    pages.try_flatten()
}

impl Admin {
    /// A queue's dead letters, review items or waiting jobs, oldest first; in review, within each priority.
    /// Looking changes nothing.
    pub fn list<'a>(&'a self, queue: &'a str, shelf: Shelf) -> impl Stream<Item = Result<Item>> + Send + 'a {
        stream::once(self.restored(queue)).map_ok(move |ledger| items_on(ledger, shelf)).try_flatten()
    }

    /// The items whose job id, key or [own id](Item::own_id) is `name`, with their payloads.
    pub async fn find(&self, queue: &str, shelf: Shelf, name: &str) -> Result<Vec<Item>> {
        let ledger = self.restored(queue).await?;
        let mut ids = Vec::from_iter(name.parse().ok());
        if ledger.parked(shelf, &ids).await?.is_empty() {
            let named = items_on(Arc::clone(&ledger), shelf)
                .try_filter(|item| std::future::ready(is_named(&item.parked, name)));
            ids = named.map_ok(|item| item.parked.job.id).try_collect().await?;
        }
        Item::whole(&ledger, shelf, &ids).await
    }

    /// Sends dead letters round again with fresh attempts, and says how many it found.
    pub async fn replay(&self, queue: &str, jobs: &[JobId]) -> Result<usize> {
        self.restored(queue).await?.replay(jobs).await
    }

    /// Replays the dead letters that are there now. One that dies again meanwhile stays dead.
    pub async fn replay_all(&self, queue: &str) -> Result<usize> {
        let ledger = self.restored(queue).await?;
        let jobs: Vec<_> =
            items_on(Arc::clone(&ledger), Shelf::Dead).map_ok(|job| job.parked.job.id).try_collect().await?;
        ledger.replay(&jobs).await
    }
}
