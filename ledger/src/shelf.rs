//! A parked job's two forms: its true copy in the broker, and its entry in the store's index.

use crate::{
    Ledger,
    format::{decode, encode},
};
use backstop_backend::{Content, Entry, EntryWrite, Position};
use backstop_job::{JobId, Parked, Result, Shelf, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// A parked job.
#[derive(Debug, Clone)]
pub struct ParkedJob {
    /// All but its payload.
    pub parked: Parked,
    /// Missing when it was over the store's budget. [`Ledger::fetch`] gets it from the broker.
    pub payload: Option<Bytes>,
}

/// Where a listing of a shelf has got to.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cursor(Option<Position>);

/// The start of a message on a shelf. A NUL follows it, and then the payload, untouched.
#[derive(Serialize, Deserialize)]
pub(crate) struct Label<P> {
    /// The pass of the sweep that last published it, or zero.
    pub pass: u64,
    /// A pass's marker has none.
    pub parked: Option<P>,
}

pub(crate) fn copy_message(parked: Option<&Parked>, payload: &[u8], pass: u64) -> Bytes {
    // The caller's metadata may hold line breaks, but no JSON holds a NUL.
    [&encode(&Label { pass, parked })[..], b"\0", payload].concat().into()
}

pub(crate) fn read_copy(message: &Bytes) -> Result<(Label<Parked>, Bytes)> {
    let end = message.iter().position(|byte| *byte == 0).unwrap_or(message.len());
    Ok((decode(&message[..end])?, message.slice(message.len().min(end + 1)..)))
}

fn parked_job(entry: Entry) -> Option<Result<ParkedJob>> {
    let content = entry.content?;
    Some(decode(&content.header).map(|parked| ParkedJob { parked, payload: content.payload }))
}

impl Ledger {
    /// The next jobs on a shelf, oldest first. The page is empty at the end.
    pub async fn page(&self, shelf: Shelf, cursor: &mut Cursor) -> Result<Vec<ParkedJob>> {
        self.page_until(shelf, cursor, Timestamp::MAX).await?.into_iter().collect()
    }

    pub(crate) async fn page_until(
        &self,
        shelf: Shelf,
        cursor: &mut Cursor,
        until: Timestamp,
    ) -> Result<Vec<Result<ParkedJob>>> {
        let entries = self.store.page(&self.queue, shelf, cursor.0, until).await?;
        if let Some(Entry { id, content: Some(content), .. }) = entries.last() {
            cursor.0 = Some((content.at, *id));
        }
        Ok(entries.into_iter().filter_map(parked_job).collect())
    }

    /// Those of these jobs that are on the shelf.
    pub async fn parked(&self, shelf: Shelf, ids: &[JobId]) -> Result<Vec<ParkedJob>> {
        self.store
            .entries(&self.queue, shelf, ids)
            .await?
            .into_iter()
            .flatten()
            .filter_map(parked_job)
            .collect()
    }

    /// How many jobs are on a shelf.
    pub async fn count(&self, shelf: Shelf) -> Result<u64> {
        Ok(self.store.tally(&self.queue, shelf).await?.parked)
    }

    pub(crate) fn listing(&self, parked: &Parked, payload: Bytes, room: Option<u64>) -> EntryWrite {
        let content = Content { at: parked.at, header: encode(parked).into(), payload: Some(payload) };
        let entry = Entry { id: parked.job.id, step: parked.job.step, content: Some(content) };
        EntryWrite { shelf: parked.cause.shelf(), entry, budget: self.settings.parked_size.as_u64(), room }
    }

    /// The evidence on which the sweep drops the copy parked at `step`.
    pub(crate) fn retirement(&self, shelf: Shelf, id: JobId, step: u32) -> EntryWrite {
        EntryWrite { shelf, entry: Entry { id, step: step + 1, content: None }, budget: 0, room: None }
    }
}
