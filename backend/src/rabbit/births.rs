//! The queues that this process has just made.

use parking_lot::Mutex;
use std::{collections::HashMap, time::Duration};
use tokio::time::Instant;

/// RabbitMQ confirms a new queue's messages some 0.6 s before the queue itself is safely on its disk.
/// If it is killed in between, they are lost.
const INFANCY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Births(Mutex<HashMap<String, Instant>>);

impl Births {
    pub fn note(&self, queue: &str) {
        let (mut young, now) = (self.0.lock(), Instant::now());
        young.retain(|_, safe_at| *safe_at > now);
        young.insert(queue.into(), now + INFANCY);
    }

    /// When the queue's confirms can be trusted, if it was made lately.
    pub fn safe_at(&self, queue: &str) -> Option<Instant> {
        self.0.lock().get(queue).copied()
    }
}
