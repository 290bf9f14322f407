//! Reading a pile from end to end.

use crate::Ledger;
use backstop_backend::Piled;
use backstop_job::Result;
use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};

impl Ledger {
    /// A pile's values after a place, oldest first. What only a newer Backstop can read is passed over.
    pub(crate) fn pile<T: Send>(
        &self,
        name: &'static str,
        after: u64,
        read: fn(&Bytes) -> Result<T>,
    ) -> impl Stream<Item = Result<Piled<T>>> + Send + use<T> {
        let (store, queue) = (self.store.clone(), self.queue.clone());
        let pages = stream::try_unfold((store, queue, after), move |(store, queue, after)| async move {
            let page = store.pile_page(&queue, name, after).await?;
            let Some(last) = page.last().map(|piled| piled.place) else { return Ok(None) };
            let readable = page.into_iter().filter_map(move |Piled { place, key, value }| {
                Some(Ok(Piled { place, key, value: read(&value).ok()? }))
            });
            Ok(Some((stream::iter(readable), (store, queue, last))))
        });
        pages.try_flatten()
    }
}
