//! What a watchman asks of one queue, beyond its counts.

use crate::{Backlog, Ledger, Track};
use backstop_job::{Result, Shelf, Timestamp};
use std::time::Duration;

const PEEK_AGAIN: Duration = Duration::from_secs(30);

/// The last count of a backlog that no worker takes from.
#[derive(Debug, Clone, Copy)]
pub struct Standstill {
    messages: u64,
    backlog: Backlog,
    at: Timestamp,
    /// Whether the count before it was the same.
    is_sure: bool,
}

impl Ledger {
    /// The backlog of a queue with no worker. A peek hides the head of a lane from any other count, so while
    /// nothing moves, the oldest job is aged instead.
    pub async fn standing_backlog(&self, last: &mut Option<Standstill>) -> Result<Backlog> {
        let messages = self.ready_messages().await?;
        let same = last.take().filter(|last| last.messages == messages);
        if let Some(Standstill { backlog, at, is_sure: true, .. }) = same
            && self.now().since(at) < PEEK_AGAIN
        {
            *last = same;
            return Ok(Backlog { oldest: backlog.oldest + self.now().since(at), ..backlog });
        } else if messages == 0 {
            return Ok(Backlog::default());
        }
        let backlog = self.backlog().await?;
        let is_sure = backlog.jobs >= messages && same.is_some_and(|same| same.backlog.jobs == backlog.jobs);
        *last = Some(Standstill { messages, backlog, at: self.now(), is_sure });
        Ok(backlog)
    }

    /// Whether at least `count` of the dead letters died after this time.
    pub async fn has_dead_since(&self, since: Timestamp, count: u64) -> Result<bool> {
        let (mut after, mut left) = ((since, [0; 16].into()), count as usize);
        while left > 0 {
            let page = self.store.page(&self.queue, Shelf::Dead, Some(after), Timestamp::MAX, left).await?;
            let last = page.last().and_then(|entry| Some((entry.content.as_ref()?.at, entry.id)));
            let Some(last) = last else { return Ok(false) };
            (after, left) = (last, left.saturating_sub(page.len()));
        }
        Ok(true)
    }

    /// Whether the lanes are truly empty. One with no leader says that it is, but cannot be read from.
    pub async fn is_surely_empty(&self) -> Result<bool> {
        for lane in self.lanes().await? {
            let lane = self.lane_name(lane);
            if self.broker.depth(&lane).await? == Some(Default::default())
                && self.broker.peek(&lane).await?.is_some()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether the broker has the queue, whatever the store has lost.
    pub async fn exists(&self) -> Result<bool> {
        Ok(self.broker.depth(&self.lane_name(Track::Main.lane(0))).await?.is_some())
    }
}
