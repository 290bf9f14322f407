#![doc = include_str!("../docs/library.md")]

pub use backstop_admin::{Admin, Alert, Item, Payload, PoolStatus, QueueStatus, Status};
pub use backstop_backend::Backend;
pub use backstop_job::{
    Attempt, BreakerSettings, Cause, Error, Failure, FailureKind, Header, Job, JobId, Outcome, Parked,
    ProviderKind, ProviderSettings, QueueSettings, Rate, Result, RetrySettings, RuleSettings, ServedBy,
    Settings, Shelf, State, Timestamp,
};
#[cfg(feature = "moderation")]
pub use backstop_moderation as moderation;
pub use backstop_producer::{BulkError, Enqueue, Producer, Ticket, Unconfirmed};
pub use backstop_worker::{Fallback, Input, Pool, Task, Worker, testing};
