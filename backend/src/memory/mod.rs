//! The backend that needs no server. It keeps the same contract, on tokio's clock.

mod broker;
mod limits;
mod pile;
mod shelf;
mod store;

pub(crate) use broker::MemoryBroker;
pub(crate) use store::MemoryStore;
