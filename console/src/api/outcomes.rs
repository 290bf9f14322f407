//! Fetching an outcome, at once or by a long poll.

use crate::{
    access::Access,
    output::Reply,
    problem::{Problem, Result},
    route::{Api, Call},
};
use backstop_job::{JobId, Json, Outcome, Report};
use backstop_producer::Lookup;
use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;
use tokio::time::timeout;

pub(super) fn routes(api: &mut Api) {
    api.section = (Access::Producer, "jobs");
    api.route("GET /v1/jobs/{job}", "A job's outcome, by its id", by_id).route(
        "GET /v1/queues/{queue}/outcome",
        "A job's outcome, by its key",
        by_key,
    );
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    /// Waits up to this many seconds for the job to be answered, dead or cancelled, and then tells how it stands.
    #[serde(default)]
    #[schemars(range(max = 60))]
    wait_s: u64,
    /// Also waits for the re-check of a provisional answer.
    #[serde(default)]
    r#final: bool,
}

#[derive(Deserialize, JsonSchema)]
struct ById {
    /// The job's id.
    job: JobId,
    #[serde(flatten)]
    wait: Wait,
}

#[derive(Deserialize, JsonSchema)]
struct ByKey {
    /// The job's queue.
    queue: String,
    /// Its key.
    key: String,
    /// The tenant that the key belongs to.
    tenant: Option<String>,
    #[serde(flatten)]
    wait: Wait,
}

async fn by_id(call: Call, ById { job, wait }: ById, _: ()) -> Result<Reply<Report<Json>>> {
    report(&call, find(&call, job).await?, wait).await
}

/// The job with this id, on any queue. A tenant's token finds no other's.
pub(super) async fn find(call: &Call, job: JobId) -> Result<Lookup> {
    let (queues, tenant) = (call.directory.queues.read().clone(), call.token.tenant.as_deref());
    let found =
        try_join_all(Vec::from_iter(queues.iter().map(|queue| call.producer.find(queue, tenant, job))))
            .await?;
    found.into_iter().flatten().next().ok_or_else(unknown)
}

async fn by_key(call: Call, ByKey { queue, key, tenant, wait }: ByKey, _: ()) -> Result<Reply<Report<Json>>> {
    report(&call, call.producer.lookup(&queue, call.tenant(tenant)?.as_deref(), &key)?, wait).await
}

async fn report(call: &Call, lookup: Lookup, wait: Wait) -> Result<Reply<Report<Json>>> {
    let is_enough =
        |outcome: &Outcome<Json>| if wait.r#final { outcome.is_final() } else { outcome.state.has_ended() };
    let report = lookup.report().await?.ok_or_else(unknown)?;
    if wait.wait_s == 0 || is_enough(&report.outcome) {
        return Ok(Reply(report));
    }
    let waiting = timeout(Duration::from_secs(wait.wait_s), lookup.wait_until(is_enough));
    Ok(Reply(match call.stopping.run_until_cancelled(waiting).await {
        Some(Ok(report)) => report?,
        _ => lookup.report().await?.ok_or_else(unknown)?,
    }))
}

pub(super) fn unknown() -> Problem {
    Problem::not_found(
        "no such job is remembered. One that was enqueued while Redis was away shows, by its key, once it runs",
    )
}
