//! Cancelling jobs, and pausing, resuming and purging a queue.

use super::{InQueue, Limit, Reason, Why, jobs::Name, listed, outcomes};
use crate::{
    access::Access,
    input::Body,
    output::Reply,
    problem::Result,
    route::{Api, Call},
};
use backstop_admin::{Changed, Filter, ItemLine, TokenRole};
use backstop_job::{JobId, Json, Report, Shelf};
use backstop_producer::Lookup;
use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) fn routes(api: &mut Api) {
    api.section = (Access::Producer, "jobs");
    api.route(
        "POST /v1/jobs/{job}/cancel",
        "Cancel a job by its id, and hear how it then stands",
        cancel_by_id,
    )
    .route(
        "POST /v1/queues/{queue}/jobs/cancel",
        "Cancel a job by its key, and hear how it then stands",
        cancel_by_key,
    );
    api.section = (Access::Operator, "queues");
    api.route(
        "GET /v1/queues/{queue}/waiting",
        "Jobs that are delayed, snoozed or between attempts, soonest first",
        waiting,
    )
    .route("POST /v1/queues/{queue}/pause", "Start no more of its jobs. Enqueueing goes on", pause)
    .route("POST /v1/queues/{queue}/resume", "Let its jobs start again", resume)
    .route("POST /v1/queues/{queue}/purge", "Cancel its queued and waiting jobs", purge);
}

#[derive(Deserialize, JsonSchema)]
struct ById {
    /// The job's id.
    job: JobId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ByKey {
    /// The job's key.
    key: Name,
    /// The tenant that the key belongs to.
    tenant: Option<Name>,
    #[serde(default)]
    why: Why,
}

#[derive(Deserialize, JsonSchema)]
struct Soonest {
    /// The queue's name.
    queue: String,
    /// Only this customer's.
    tenant: Option<String>,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
struct WaitingJobs {
    /// How many wait in the queue, whoever's they are.
    total: u64,
    /// Each one's `since` is when it is due.
    items: Vec<ItemLine>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Purge {
    /// Only this customer's.
    tenant: Option<Name>,
    #[serde(default)]
    why: Why,
}

#[derive(Serialize, JsonSchema)]
struct Purged {
    /// How many jobs it cancelled.
    cancelled: u64,
}

type Cancelled = Result<Reply<Report<Json>>>;

async fn cancel_by_id(call: Call, ById { job }: ById, Body(Reason { why }): Body<Reason>) -> Cancelled {
    cancel(&call, outcomes::find(&call, job).await?, Some(job), why).await
}

async fn cancel_by_key(
    call: Call,
    InQueue { queue }: InQueue,
    Body(ByKey { key, tenant, why }): Body<ByKey>,
) -> Cancelled {
    let tenant = call.tenant(tenant.map(|tenant| tenant.0))?;
    cancel(&call, call.producer.lookup(&queue, tenant.as_deref(), &key.0)?, None, why).await
}

/// An operator's goes into the record of actions, which a producer's many would crowd out.
async fn cancel(call: &Call, lookup: Lookup, id: Option<JobId>, why: Why) -> Cancelled {
    // A later job may have taken the key of the one that is meant.
    let report = lookup.report().await?.filter(|report| id.is_none_or(|id| id == report.job));
    let Report { queue, tenant, outcome, .. } = report.ok_or_else(outcomes::unknown)?;
    Ok(Reply(match call.token.role {
        TokenRole::Operator => {
            call.admin.cancel(&outcome.key, Some(&queue), tenant.as_deref(), &call.author(why.0)).await?
        }
        _ => lookup.cancel().await?.ok_or_else(outcomes::unknown)?,
    }))
}

async fn waiting(call: Call, Soonest { queue, tenant, limit }: Soonest, _: ()) -> Result<Reply<WaitingJobs>> {
    let items = call.admin.list_where(&queue, Shelf::Waiting, Filter { tenant, ..Default::default() });
    let items = items.take(limit.0).map_ok(listed).try_collect().await?;
    Ok(Reply(WaitingJobs { total: call.admin.count(&queue, Shelf::Waiting).await?, items }))
}

async fn pause(
    call: Call,
    InQueue { queue }: InQueue,
    Body(Reason { why }): Body<Reason>,
) -> Result<Reply<Changed>> {
    Ok(Reply(call.admin.pause(&queue, &call.author(why.0)).await?))
}

async fn resume(
    call: Call,
    InQueue { queue }: InQueue,
    Body(Reason { why }): Body<Reason>,
) -> Result<Reply<Changed>> {
    Ok(Reply(call.admin.resume(&queue, &call.author(why.0)).await?))
}

async fn purge(
    call: Call,
    InQueue { queue }: InQueue,
    Body(Purge { tenant, why }): Body<Purge>,
) -> Result<Reply<Purged>> {
    let tenant = tenant.map(|tenant| tenant.0);
    Ok(Reply(Purged { cancelled: call.admin.purge(&queue, tenant.as_deref(), &call.author(why.0)).await? }))
}
