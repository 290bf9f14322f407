#![doc = include_str!("../docs/library.md")]

#[cfg(all(doctest, feature = "moderation"))]
#[doc = include_str!("../docs/moderation.md")]
struct ModerationManual;

pub use backstop_admin::{
    Act, Admin, Alert, Author, Bound, BreakerState, Changed, Counts, Decision, Desk, Filter, Forget,
    Forgotten, Item, Live, ModelStanding, ModelStatus, Outlook, Payload, PoolStatus, ProviderReport,
    QueueStatus, Reviewer, Role, RolloutStatus, SettingsStatus, ShadowStatus, Spending, Status,
    VersionStatus,
};
pub use backstop_backend::Backend;
pub use backstop_job::{
    AnyJob, Assignments, Attempt, BreakerSettings, Cause, DegradeRule, Edit, Error, Failure, FailureKind,
    Forced, Header, ImageSettings, Job, JobId, Level, Limit, LocalModelSettings, Mapping, Outcome, OverLimit,
    Overrides, Parked, Policy, Priority, ProviderKind, ProviderSettings, QueueSettings, Rate, Result,
    RetrySettings, ReviewSettings, Rollout, RuleSettings, ServedBy, Settings, Shadow, Shelf, SpendSettings,
    State, Switches, Timestamp, Window,
};
#[cfg(feature = "moderation")]
pub use backstop_moderation as moderation;
pub use backstop_producer::{BulkError, Enqueue, Producer, Ticket, Unconfirmed};
#[cfg(feature = "http")]
pub use backstop_worker::http;
pub use backstop_worker::{Content, Fallback, Input, Part, Pool, Screened, Task, Worker, testing};
