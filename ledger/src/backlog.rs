//! How much is queued. The broker counts messages; the store counts *riders*, the jobs beyond the
//! first of each pack.

use crate::{Lane, Ledger};
use backstop_job::{Envelope, MAX_PACK, Result};
use futures::future::try_join_all;
use std::time::Duration;

/// The jobs that no worker has taken yet.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Backlog {
    /// How many.
    pub jobs: u64,
    /// How long the oldest has been in its lane.
    pub oldest: Duration,
}

impl Ledger {
    /// The queue's backlog.
    pub async fn backlog(&self) -> Result<Backlog> {
        let (depths, mut oldest, mut head_pack) = (self.depths().await?, Duration::ZERO, 1);
        let messages: u64 = depths.iter().map(|(_, ready)| ready).sum();
        if messages == 0 {
            return Ok(Backlog::default());
        }
        for (lane, _) in depths.into_iter().filter(|(_, ready)| *ready > 0) {
            let head = self.broker.peek(&self.lane_name(lane)).await?;
            let jobs = head.and_then(|message| Envelope::read_all(&message).ok()).unwrap_or_default();
            oldest = jobs
                .iter()
                .map(|envelope| self.now().since(envelope.job.queued_at))
                .fold(oldest, Duration::max);
            head_pack = head_pack.max(jobs.len() as u64);
        }
        let in_hand: u64 = self.presences().await?.iter().map(|presence| presence.riders).sum();
        let riders = match self.count_riders(0).await? {
            // The count was lost, so the pack at the head stands for all.
            ..=0 => messages * (head_pack - 1),
            riders => (riders as u64).saturating_sub(in_hand).min(messages * (MAX_PACK as u64 - 1)),
        };
        Ok(Backlog { jobs: messages + riders, oldest })
    }

    /// Takes acked riders off the count. A crash leaves the count high, so it is reset at an empty queue.
    pub async fn settle_riders(&self, acked: u64) -> Result<()> {
        let riders = self.count_riders(-(acked as i64)).await?;
        if riders != 0
            && acked == 0
            && self.presences().await?.iter().all(|presence| presence.in_hand == 0)
            && self.ready_messages().await? == 0
        {
            self.count_riders(-riders).await?;
        }
        Ok(())
    }

    pub(crate) async fn count_riders(&self, change: i64) -> Result<i64> {
        self.store.add(&self.queue, "riders", change).await
    }

    pub(crate) async fn ready_messages(&self) -> Result<u64> {
        Ok(self.depths().await?.iter().map(|(_, ready)| ready).sum())
    }

    async fn depths(&self) -> Result<Vec<(Lane, u64)>> {
        let depth = async |lane| {
            Ok((lane, self.broker.depth(&self.lane_name(lane)).await?.unwrap_or_default().ready))
        };
        try_join_all(Vec::from_iter(self.lanes().await?.into_iter().map(depth))).await
    }
}
