//! One trace, from a job's producer through every retry. The job's header carries the W3C `traceparent`.
//!
//! The spans are at debug level under [`TARGET`], so unless something collects them each costs one comparison.
//! They hold ids, names and words from closed sets: never a payload, a key, a tenant or an error's text.

use crate::{Ending, ErrorKind, Lane};
use backstop_job::{FailureKind, Header, Shelf};
use tracing::{Level, Span, debug_span, field, level_filters::LevelFilter};

/// The target of Backstop's spans.
pub const TARGET: &str = "backstop::trace";

/// Opens the span of a job's enqueue, and makes it the parent of the job's runs. Its own parent is the one
/// in the header, or else the current span.
pub fn enqueue(queue: &str, job: &mut Header) -> Option<Span> {
    let span = debug_span!(
        target: TARGET,
        "enqueue",
        otel.name = format!("enqueue {queue}"),
        otel.kind = "producer",
        otel.status_code = field::Empty,
        messaging.destination.name = queue,
        messaging.message.id = field::Empty,
        backstop.kind = job.kind,
        backstop.duplicate = field::Empty,
    );
    if span.is_disabled() {
        // A program may export its own spans and not these.
        if job.trace.is_none() {
            job.trace = context::traceparent(&Span::current());
        }
        return None;
    }
    context::adopt(&span, job);
    job.trace = context::traceparent(&span).or(job.trace.take());
    Some(span)
}

/// Ends an enqueue's span. `is_duplicate` is `None` if the job was not confirmed.
pub fn end_enqueue(span: Span, job: &Header, is_duplicate: Option<bool>) {
    span.record("messaging.message.id", field::display(job.id));
    match is_duplicate {
        Some(is_duplicate) => span.record("backstop.duplicate", is_duplicate),
        None => span.record("otel.status_code", "error"),
    };
}

/// Opens the span of one delivery of a job. A job with no trace takes this one's, so its retries join it.
pub fn run(queue: &str, lane: Lane, job: &mut Header) -> Option<Span> {
    let span = debug_span!(
        target: TARGET,
        parent: None,
        "run",
        otel.name = format!("run {queue}"),
        otel.kind = "consumer",
        otel.status_code = field::Empty,
        messaging.destination.name = queue,
        messaging.message.id = %job.id,
        backstop.kind = job.kind,
        backstop.lane = %lane.track,
        backstop.step = i64::from(job.step),
        backstop.served_by = field::Empty,
        backstop.cause = field::Empty,
    );
    if span.is_disabled() {
        return None;
    }
    if !context::adopt(&span, job) {
        job.trace = context::traceparent(&span).or(job.trace.take());
    }
    Some(span)
}

/// Whether the current task is in a span, so that [`call`] is worth its cost.
pub fn is_on() -> bool {
    Level::DEBUG <= LevelFilter::current() && !Span::current().is_none()
}

/// Opens the span of one try at one provider, with any wait for its limits and its batch.
pub fn call(provider: &str, job: &Header) -> Span {
    debug_span!(
        target: TARGET,
        "call",
        otel.name = format!("call {provider}"),
        otel.status_code = field::Empty,
        backstop.provider = provider,
        backstop.attempt = job.attempts.len() as i64 + 1,
        error.type = field::Empty,
    )
}

/// Says in a call's span that it gave no answer.
pub fn note_failure(call: &Span, kind: FailureKind) {
    let word = if kind.is_refusal() { "refused".into() } else { ErrorKind::from(kind).to_string() };
    call.record("error.type", word).record("otel.status_code", "error");
}

/// Says in the current run's span how it ends.
pub(crate) fn note_ending(ending: &Ending) {
    if !is_on() {
        return;
    }
    let (answer, cause) = match ending {
        Ending::Done(answer, _) => (Some(answer), None),
        Ending::Park(parked, _) => (parked.job.guess.as_deref(), Some(parked.cause)),
    };
    let is_dead = cause.is_some_and(|cause| cause.shelf() == Shelf::Dead);
    Span::current()
        .record("backstop.served_by", answer.map(|answer| field::display(answer.by)))
        .record("backstop.cause", cause.map(field::display))
        .record("otel.status_code", is_dead.then_some("error"));
}

#[cfg(feature = "opentelemetry")]
mod context;

#[cfg(not(feature = "opentelemetry"))]
mod context {
    pub fn adopt(_: &tracing::Span, _: &backstop_job::Header) -> bool {
        false
    }

    pub fn traceparent(_: &tracing::Span) -> Option<Box<str>> {
        None
    }
}
