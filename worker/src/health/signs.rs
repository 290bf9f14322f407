//! The signs of life that a pool notes as it works. Each costs a job one counter's step.

use super::vigil::Findings;
use crate::handler::HandlerSpec;
use backstop_ledger::Lane;
use futures::FutureExt;
use parking_lot::Mutex;
use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::*},
};

#[derive(Default)]
pub(crate) struct Signs {
    lanes: Mutex<Vec<Arc<LaneSigns>>>,
    /// Jobs that were settled or handed back.
    pub jobs_ended: AtomicU64,
    /// The handlers' calls, without any wait for a limit.
    pub calls: Arc<Flow>,
    /// Jobs that wait on purpose: for their next attempt, a tenant's limit or another worker's call.
    pub waits: Arc<Flow>,
    pub(super) findings: Mutex<Findings>,
}

pub(crate) struct LaneSigns {
    pub lane: Lane,
    /// Whether it had messages ready when the pool last held none of them.
    pub has_backlog: AtomicBool,
    pub state: Mutex<LaneState>,
    pub messages: Flow,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum LaneState {
    #[default]
    Subscribing,
    Consuming,
    Lost,
    /// It is left to other workers.
    CutOff,
    Paused,
}

/// Counts what goes into something, and what comes out.
#[derive(Default)]
pub(crate) struct Flow {
    begun: AtomicU64,
    ended: AtomicU64,
}

#[derive(Clone, Copy)]
pub(crate) struct FlowReading {
    pub inside: u64,
    pub ended: u64,
}

/// Counts as inside a [`Flow`] until it is dropped.
pub(crate) struct Inside(Arc<Flow>);

impl Signs {
    pub fn add_lane(&self, lane: Lane) -> Arc<LaneSigns> {
        let (has_backlog, state, messages) = Default::default();
        let signs = Arc::new(LaneSigns { lane, has_backlog, state, messages });
        self.lanes.lock().push(Arc::clone(&signs));
        signs
    }

    pub fn lanes(&self) -> Vec<Arc<LaneSigns>> {
        self.lanes.lock().clone()
    }

    /// The same handler, with its calls counted from before its first line, which may already block.
    pub fn counting(&self, handler: HandlerSpec) -> HandlerSpec {
        let (calls, call) = (Arc::clone(&self.calls), handler.call);
        HandlerSpec {
            call: Box::new(move |jobs, context| {
                let inside = calls.enter();
                call(jobs, context).inspect(|_| drop(inside)).boxed()
            }),
            ..handler
        }
    }
}

impl Flow {
    pub fn enter(self: &Arc<Self>) -> Inside {
        self.begin();
        Inside(Arc::clone(self))
    }

    pub fn begin(&self) {
        self.begun.fetch_add(1, Relaxed);
    }

    pub fn end(&self) {
        self.ended.fetch_add(1, Release);
    }

    pub fn read(&self) -> FlowReading {
        let ended = self.ended.load(Acquire);
        FlowReading { inside: self.begun.load(Relaxed).saturating_sub(ended), ended }
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.0.end();
    }
}
