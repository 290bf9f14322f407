//! How many messages a pool takes from each lane.

use crate::tuning::Tuning;
use backstop_ledger::{Lane, Track};

/// Beyond what it can run at once, a pool takes no more of a lane's messages than could fill this.
const SPARE_BYTES: u64 = 256 << 20;

/// Whether a pool takes jobs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Intake {
    /// It leaves them to other workers.
    #[default]
    CutOff,
    Paused,
    Open(Prefetch),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Prefetch {
    stated: Option<usize>,
    capacity: usize,
    concurrency: usize,
    pack: usize,
    spare: usize,
}

impl Intake {
    pub fn open(Tuning { settings, capacity, .. }: &Tuning) -> Self {
        Self::Open(Prefetch {
            stated: settings.prefetch,
            capacity: *capacity,
            concurrency: settings.concurrency,
            pack: settings.pack,
            spare: (SPARE_BYTES / settings.max_payload.as_u64()) as usize,
        })
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open(_))
    }

    /// In messages. RabbitMQ cannot limit bytes, but no pack is larger than the largest payload.
    pub fn prefetch(&self, lane: Lane) -> Result<u16, Self> {
        let Self::Open(Prefetch { stated, capacity, concurrency, pack, spare }) = *self else {
            return Err(*self);
        };
        let jobs = stated.unwrap_or(2 * capacity);
        let pack = if matches!(lane.track, Track::High | Track::Main | Track::Low) { pack } else { 1 };
        // Even a small pool then sees past two tenants' first jobs.
        let least =
            if lane.number == Lane::QUICK && stated.is_none() { 2 * Lane::FEW as usize + 2 } else { 0 };
        let messages = jobs.div_ceil(pack).max(concurrency.min(jobs)).max(least);
        // These lanes are in use only beside others.
        let spare = if lane.number > Lane::FIRST_OWN { spare / 8 } else { spare };
        Ok(messages.min(capacity.div_ceil(pack).max(concurrency) + spare).try_into().unwrap_or(u16::MAX))
    }
}
