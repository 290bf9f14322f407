//! Users' functions, with their types erased: envelopes in, JSON out.

use crate::{
    Input,
    hooks::{Hooks, Link},
    split::Splitter,
    task::{Output, read_input},
    threads::Threads,
};
use backstop_job::{Envelope, Failure, FailureKind, Json};
use backstop_ledger::FollowUp;
use futures::{FutureExt, future::BoxFuture};
use serde::Serialize;
use std::{any::Any, sync::Arc};

/// Results are held in the store, which many thousands of them must fit.
const MAX_RESULT_BYTES: usize = 8 << 20;

/// A handler's answer to one job.
#[derive(Clone, Default)]
pub(crate) struct Replied {
    pub output: Json,
    pub follow_ups: Vec<FollowUp>,
}

/// What one job got.
pub(crate) type Reply = Result<Replied, Failure>;
/// What one call got: a reply for each job, or a failure of the whole call.
pub(crate) type Replies = Result<Vec<Reply>, Failure>;

pub(crate) type Handler =
    Box<dyn Fn(&[Arc<Envelope>], &Context) -> BoxFuture<'static, Replies> + Send + Sync>;
/// A level or a hint. It answers or abstains.
pub(crate) type Judge = Arc<dyn Fn(&Envelope) -> Result<Option<Json>, Failure> + Send + Sync>;

/// Says whether JSON can be read as a job type's output.
pub(crate) type OutputCheck = fn(&Json) -> serde_json::Result<()>;

/// One handler of a kind of job.
pub(crate) struct HandlerSpec {
    /// The provider that it calls. With none, it calls any that has no handler of its own.
    pub via: Option<String>,
    pub call: Handler,
    pub is_batch: bool,
    pub splitter: Option<Splitter>,
}

/// What a call is made with.
pub struct Context {
    pub(crate) threads: Arc<Threads>,
    /// The provider's name, if the queue gives it one.
    pub(crate) provider: Option<String>,
    /// A shadow has none.
    pub(crate) hooks: Option<Arc<Hooks>>,
}

/// Every kind of handler is a batch handler underneath.
pub(crate) fn handler<I: Input, F>(
    call: impl Fn(Vec<I>, &Arc<Threads>) -> F + Send + Sync + 'static,
) -> Handler
where
    F: Future<Output = Result<Vec<Result<Output<I>, Failure>>, Failure>> + Send + 'static,
{
    Box::new(move |envelopes, context| {
        let mut inputs = Vec::with_capacity(envelopes.len());
        let mut read = |envelope| {
            let input: I = read_input(envelope, Some(context))?;
            let link = input.link();
            inputs.push(input);
            Ok(link)
        };
        let read = Vec::from_iter(envelopes.iter().map(|envelope| read(envelope)));
        let asked = inputs.len();
        let call = (asked > 0).then(|| call(inputs, &context.threads));
        async move {
            let outputs = match call {
                Some(call) => call.await?,
                None => Vec::new(),
            };
            if outputs.len() != asked {
                return Err(Failure::transient(format!(
                    "{} results came back for {asked} jobs",
                    outputs.len()
                )));
            }
            let mut outputs = outputs.into_iter();
            let reply = |read: Result<Option<Arc<Link>>, Failure>| {
                let (link, output) = (read?, to_json(&outputs.next().expect("counted above")?)?);
                Ok(Replied {
                    output,
                    follow_ups: link.map_or(Ok(Vec::new()), |link| link.take_follow_ups())?,
                })
            };
            Ok(read.into_iter().map(reply).collect())
        }
        .boxed()
    })
}

pub(crate) fn judge<I: Input, T: Serialize>(judge: impl Fn(I) -> Option<T> + Send + Sync + 'static) -> Judge {
    Arc::new(move |envelope| caught(|| judge(read_input(envelope, None)?).as_ref().map(to_json).transpose()))
}

/// Runs a user's function, which may panic.
pub(crate) fn caught<T>(run: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(panicked(panic)))
}

pub(crate) fn read_output<I: Input>(json: &Json) -> Result<Output<I>, Failure> {
    Ok(serde_json::from_str(json.get())?)
}

pub(crate) fn to_json(output: &impl Serialize) -> Result<Json, Failure> {
    let json = serde_json::value::to_raw_value(output)
        .map_err(|error| Failure::invalid(format!("the result cannot be written as JSON: {error}")))?;
    match json.get().len() {
        ..=MAX_RESULT_BYTES => Ok(json),
        size => Err(Failure::invalid(format!("the result is {} KiB; the limit is 8 MiB", size / 1024))),
    }
}

pub(crate) fn panicked(panic: Box<dyn Any + Send>) -> Failure {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Failure::new(FailureKind::Panic, format!("panicked: {}", message.unwrap_or("no message")))
}
