//! Enqueueing.

use super::timing::{Seconds, Timing};
use crate::{
    access::Access,
    input::Body,
    output::Reply,
    problem::{Problem, Result},
    route::{Api, Call},
};
use axum::http::StatusCode;
use backstop_job::{AnyJob, Error, Job, JobId, Priority, ProviderKind, Time, WebhookSettings};
use backstop_moderation::{Moderate, is_moderation_queue};
use backstop_producer::{Enqueue, Ticket};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) fn routes(api: &mut Api) {
    api.section = (Access::Producer, "jobs");
    api.route(
        "POST /v1/queues/{queue}/jobs",
        "Enqueue a job. 202 means that RabbitMQ has confirmed it",
        enqueue,
    )
    .route(
        "POST /v1/queues/{queue}/batches",
        "Enqueue many jobs, and hear of each how it went",
        enqueue_all,
    );
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    /// The queue's name.
    queue: String,
    #[serde(flatten)]
    headers: Headers,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct Headers {
    /// The job's key. In a request with many, each that has none gets this, a colon and its index.
    #[serde(rename = "Idempotency-Key")]
    #[schemars(length(min = 1, max = 1000))]
    pub key: Option<String>,
    /// The W3C trace that the jobs join.
    #[serde(rename = "Traceparent")]
    pub trace: Option<String>,
}

/// 1 to 1,024 bytes.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Name(#[schemars(length(min = 1, max = 1024))] pub String);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewJob {
    /// The job's value. For moderation: `{"text": "…"}`, perhaps with `"image": {"url": "…"}` or `{"base64": "…"}`.
    payload: Value,
    /// Its kind. A queue that `backstop worker` runs needs none.
    kind: Option<Name>,
    /// That kind's version. By default, 1.
    #[schemars(range(max = 4294967295u32))]
    version: Option<u32>,
    /// The idempotency key. While it is remembered, the same job is a duplicate and another is a conflict.
    key: Option<Name>,
    /// The customer that it belongs to.
    tenant: Option<Name>,
    /// The end user that it is about.
    subject: Option<Name>,
    /// Your own metadata, up to 8 KiB, which comes back in the outcome.
    meta: Option<Value>,
    /// The order in which it runs and is reviewed. Low is also set aside first.
    priority: Option<Priority>,
    /// It starts no sooner than this long from now.
    delay_s: Option<Seconds>,
    /// Or no sooner than this time.
    run_at: Option<Time>,
    /// It does not start after this time, but goes to the fallback levels or dies as expired.
    deadline: Option<Time>,
    /// The same, this long after it is due.
    expire_after_s: Option<Seconds>,
    /// The configured webhook that gets its outcomes.
    webhook: Option<String>,
    /// The results queue that gets its outcomes.
    #[schemars(pattern(r"^[A-Za-z0-9_.-]{1,100}$"))]
    results: Option<String>,
    /// If its key's job is waiting, in review or only provisionally answered, this one takes its place, with its own times.
    #[serde(default)]
    again: bool,
    /// If its key's job is finished, run this one in its place.
    #[serde(default)]
    rerun: bool,
    /// Send it to review for this reason, whatever its key's verdict.
    appeal: Option<Name>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewJobs {
    #[schemars(length(max = 10_000))]
    jobs: Vec<NewJob>,
}

/// A job that RabbitMQ has confirmed.
#[derive(Serialize, JsonSchema)]
struct Enqueued {
    /// Its id.
    job: JobId,
    /// Its queue.
    queue: String,
    /// Its key.
    key: String,
    /// Whether it had been enqueued already. It still gets one result.
    duplicate: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum Fate {
    Enqueued(Enqueued),
    Refused { error: Problem },
}

/// What came of each job, in the order given.
#[derive(Serialize, JsonSchema)]
struct Fates {
    jobs: Vec<Fate>,
    /// How many of them have an error.
    refused: usize,
}

async fn enqueue(
    call: Call,
    Target { queue, headers }: Target,
    Body(job): Body<NewJob>,
) -> Result<Reply<Enqueued, 202>> {
    let key = headers.key();
    if key.is_some() && job.key.as_ref().is_some_and(|own| Some(&*own.0) != key) {
        return Err(unfit("the Idempotency-Key header and the body name different keys"));
    }
    let job = prepare(&call, (&queue, usual_kind(&call, &queue)?), job, key.map(String::from))?;
    Ok(Reply(enqueued(&queue, headers.traced(job).await.map_err(Problem::of_job)?)))
}

async fn enqueue_all(
    call: Call,
    Target { queue, headers }: Target,
    Body(NewJobs { jobs }): Body<NewJobs>,
) -> Result<Reply<Fates>> {
    let (to, mut fit, mut refusals) = ((&*queue, usual_kind(&call, &queue)?), Vec::new(), Vec::new());
    for (index, job) in jobs.into_iter().enumerate() {
        let job = prepare(&call, to, job, headers.key().map(|key| format!("{key}:{index}")));
        refusals.push(job.map(|job| fit.push(headers.traced(job))).err());
    }
    let results = call.producer.enqueue_each(fit).await;
    // A caller that heeds only the status must not take an outage for success.
    if let Some(outage) = results
        .iter()
        .filter_map(|result| result.as_ref().err())
        .find(|error| matches!(error, Error::Unavailable(_)))
    {
        return Err(outage.clone().into());
    }
    let mut results = results.into_iter().map(|result| result.map_err(Problem::of_job));
    let jobs = Vec::from_iter(refusals.into_iter().map(|refusal| {
        match refusal.map_or_else(|| results.next().expect("each fit job was enqueued"), Err) {
            Ok(ticket) => Fate::Enqueued(enqueued(&queue, ticket)),
            Err(error) => Fate::Refused { error },
        }
    }));
    Ok(Reply(Fates {
        refused: jobs.iter().filter(|fate| matches!(fate, Fate::Refused { .. })).count(),
        jobs,
    }))
}

impl Headers {
    /// The header's standard puts it in quotes, and most clients do not.
    pub fn key(&self) -> Option<&str> {
        let key = self.key.as_deref()?;
        key.strip_prefix('"')
            .and_then(|key| key.strip_suffix('"'))
            .filter(|key| !key.is_empty())
            .or(Some(key))
    }

    /// A header that is no `traceparent` is let pass, as its standard says.
    pub fn traced<J: Job>(&self, job: Enqueue<J>) -> Enqueue<J> {
        self.trace
            .iter()
            .filter(|trace| (55..=200).contains(&trace.len()))
            .fold(job, |job, trace| job.trace(trace))
    }
}

/// The kind of a queue that the program itself runs.
pub(super) fn usual_kind(call: &Call, queue: &str) -> Result<Option<&'static str>> {
    if queue.starts_with(WebhookSettings::QUEUE_PREFIX) {
        return Err(Problem::forbidden("only Backstop itself may enqueue what a webhook signs"));
    } else if is_moderation_queue(&call.settings, queue) {
        return Ok(Some(Moderate::KIND));
    }
    Ok(call.settings.provider_kinds(queue).any(|kind| kind == ProviderKind::Http).then_some(AnyJob::KIND))
}

/// The kind that is named, or else the usual one, if the payload fits it.
pub(super) fn kind_of<'a>(
    (queue, usual): (&str, Option<&'a str>),
    named: Option<&'a Name>,
    payload: &Value,
) -> Result<&'a str> {
    let kind = named.map(|kind| &*kind.0).or(usual);
    let kind =
        kind.ok_or_else(|| unfit(&format!("give the job's kind: queue {queue:?} has no usual one")))?;
    if usual == Some(Moderate::KIND) && kind == Moderate::QUEUE {
        return Err(unfit(&format!("a moderation job's kind is {:?}, and may be left out", Moderate::KIND)));
    }
    Moderate::check(kind, payload).map(|()| kind).map_err(Problem::of_job)
}

fn prepare(
    call: &Call,
    (queue, usual): (&str, Option<&str>),
    new: NewJob,
    key: Option<String>,
) -> Result<Enqueue<AnyJob>> {
    let kind = kind_of((queue, usual), new.kind.as_ref(), &new.payload)?;
    let tenant = call.tenant(new.tenant.map(|tenant| tenant.0))?;
    if let Some(name) = &new.webhook {
        let owner = &call.settings.webhook(name).map_err(Problem::of_job)?.tenant;
        if *owner != tenant && (owner.is_some() || call.token.tenant.is_some()) {
            return Err(Problem::forbidden(format!("webhook {name:?} is not for this tenant")));
        }
    }
    if new.results.is_some() && call.token.tenant.is_some() {
        return Err(Problem::forbidden("a token that is tied to a tenant may not name a results queue"));
    }
    let mut job = call
        .producer
        .enqueue_json(queue, kind, new.payload)
        .findable()
        .priority(new.priority.unwrap_or_default());
    job = new.key.map(|key| key.0).or(key).into_iter().fold(job, Enqueue::key);
    job = tenant.into_iter().fold(job, Enqueue::tenant);
    job = new.subject.into_iter().fold(job, |job, subject| job.subject(subject.0));
    job = new.appeal.into_iter().fold(job, |job, reason| job.appeal(reason.0));
    job = new.version.into_iter().fold(job, Enqueue::version);
    job = new.meta.into_iter().fold(job, Enqueue::meta);
    job = new.webhook.iter().fold(job, |job, name| job.webhook(name));
    job = new.results.iter().fold(job, |job, name| job.results(name));
    job = Timing { start: (new.delay_s, new.run_at), end: (new.expire_after_s, new.deadline) }.of(job)?;
    let job = if new.again { job.again() } else { job };
    Ok(if new.rerun { job.rerun() } else { job })
}

fn enqueued(queue: &str, ticket: Ticket<AnyJob>) -> Enqueued {
    Enqueued {
        job: ticket.id(),
        queue: queue.into(),
        key: ticket.key().into(),
        duplicate: ticket.is_duplicate(),
    }
}

fn unfit(detail: &str) -> Problem {
    Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
}
