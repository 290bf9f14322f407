//! The broker queues that a queue's jobs run from. A few are always there, and the rest are made as they are needed.

use crate::{Ledger, Shared};
use backstop_backend::{Subscription, key_digest};
use backstop_job::{Header, Priority, Result, Shelf};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// Jobs that must not wait behind those of another track.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Track {
    /// High priority.
    High,
    /// Normal priority, on their first way round.
    Main,
    /// Low priority.
    Low,
    /// Woken jobs of normal priority: a backlog does not make them late, and they do not bury new jobs.
    Retry,
    /// Replayed dead letters, which run behind the others.
    Replay,
    /// The true copies of jobs that have run for too long to keep their deliveries.
    Running,
}

/// One broker queue of a track. Workers take from all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// Its track.
    pub track: Track,
    /// Lane 0 is always there, for jobs with no tenant. `placing.rs` says what the others hold.
    pub number: u8,
}

/// What the store knows of a queue's lanes. The broker has the last word.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Layout {
    /// The store's epoch when the broker was last asked.
    checked: Option<String>,
    /// Each track's last lane. Lanes are made in order, and before they are noted here or used.
    pub made: BTreeMap<Track, u8>,
    /// The tenants that have pools of their own.
    pub dedicated: Vec<u64>,
}

impl Track {
    const STANDING: [Self; 5] = [Self::Main, Self::High, Self::Low, Self::Retry, Self::Replay];
    const GROWING: [Self; 5] = [Self::High, Self::Main, Self::Low, Self::Retry, Self::Running];

    pub(crate) fn of(job: &Header) -> Self {
        match job.priority {
            Priority::High => Self::High,
            Priority::Normal if job.step == 0 && job.run_at.is_none() => Self::Main,
            Priority::Normal => Self::Retry,
            Priority::Low => Self::Low,
        }
    }

    pub(crate) fn lane(self, number: u8) -> Lane {
        Lane { track: self, number }
    }
}

impl fmt::Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.number {
            0 => write!(f, "{}", self.track),
            number => write!(f, "{}.{number}", self.track),
        }
    }
}

impl Layout {
    fn lanes(&self) -> Vec<Lane> {
        let made = self.made.iter().flat_map(|(track, last)| (1..=*last).map(|number| track.lane(number)));
        Track::STANDING.into_iter().map(|track| track.lane(0)).chain(made).collect()
    }

    pub fn has(&self, lane: Lane) -> bool {
        lane.number <= self.made.get(&lane.track).copied().unwrap_or_default()
    }

    pub fn note(&mut self, lane: Lane) {
        if !self.has(lane) {
            self.made.insert(lane.track, lane.number);
        }
    }
}

impl Ledger {
    /// The broker queue that holds a lane.
    pub fn lane_name(&self, lane: Lane) -> String {
        format!("{}:{lane}", self.queue)
    }

    /// The broker queue that holds a shelf.
    pub fn shelf_name(&self, shelf: Shelf) -> String {
        format!("{}:{shelf}", self.queue)
    }

    /// The queue's lanes, from the broker if the store may have lost some.
    pub async fn lanes(&self) -> Result<Vec<Lane>> {
        let (epoch, mut layout) = futures::try_join!(self.store.epoch(), self.change_layout(|_| ()))?;
        if layout.checked.as_ref() != Some(&epoch) {
            let lasts = try_join_all(Track::GROWING.map(|track| self.last_lane(track))).await?;
            let checked = self.change_layout(|layout| {
                layout.checked = Some(epoch.clone());
                lasts.iter().for_each(|lane| layout.note(*lane));
            });
            layout = checked.await?;
        }
        Ok(layout.lanes())
    }

    /// Tells producers which tenants have pools of their own, so that they give them lanes of their own too.
    pub async fn dedicate(&self, tenants: &[&str]) -> Result<()> {
        let tenants = Vec::from_iter(tenants.iter().map(|tenant| key_digest(tenant)));
        self.change_layout(|layout| layout.dedicated.clone_from(&tenants)).await.map(drop)
    }

    /// Subscribes to a lane, however long the broker is away.
    pub async fn subscribe(&self, lane: Lane, prefetch: u16) -> Box<dyn Subscription> {
        let name = self.lane_name(lane);
        // The lane may hold a job that its last worker had in hand when it was erased or cancelled.
        self.insist(|| self.hear()).await;
        self.insist(|| self.broker.subscribe(&name, prefetch)).await
    }

    /// Makes a lane, and every one before it on its track, so that none lies past a gap.
    pub(crate) async fn declare_up_to(&self, lane: Lane) -> Result<()> {
        for number in 1..=lane.number {
            self.broker.declare(&self.lane_name(lane.track.lane(number))).await?;
        }
        Ok(())
    }

    /// Gives the layout after a change, which workers hear of at once.
    pub(crate) async fn change_layout(&self, change: impl Fn(&mut Layout)) -> Result<Layout> {
        let shared = Shared::<Layout>::new(&self.backend(), format!("lanes:{}", self.queue));
        shared
            .update_in_store(|layout| {
                change(layout);
                Ok(layout.clone())
            })
            .await
    }

    async fn last_lane(&self, track: Track) -> Result<Lane> {
        let mut last = 0;
        while last < Lane::LAST && self.broker.depth(&self.lane_name(track.lane(last + 1))).await?.is_some() {
            last += 1;
        }
        Ok(track.lane(last))
    }
}
