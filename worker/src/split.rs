//! A job that a provider cannot take whole goes as several inputs, each guarded and paid for like any other.

use crate::{
    Input,
    caller::{Called, Caller},
    handler::{Replied, Reply, caught, read_output, to_json},
    hooks::within_limits,
    task::{Output, read_input},
};
use backstop_job::{Digest, Envelope, Failure, Json};
use futures::future::join_all;
use std::{collections::HashMap, sync::Arc};
use tokio::time::Instant;

/// One input of a job that is [split](crate::Pool::split).
#[derive(Debug, Clone)]
pub struct Part<J> {
    /// What the handler gets.
    pub job: J,
    /// Whether it needs a call to itself, as an image may.
    pub alone: bool,
}

type Split = dyn Fn(&Envelope) -> Result<Vec<Part<Json>>, Failure> + Send + Sync;

pub(crate) struct Splitter {
    split: Box<Split>,
    merge: Box<dyn Fn(Vec<Json>) -> Result<Json, Failure> + Send + Sync>,
}

/// The parts that have their answers, so that a quick retry pays only for the rest.
pub(crate) type Answered = HashMap<Digest, Replied>;

impl Splitter {
    pub fn new<I: Input>(
        split: impl Fn(I) -> Result<Vec<Part<I::Job>>, Failure> + Send + Sync + 'static,
        merge: impl Fn(Vec<Output<I>>) -> Output<I> + Send + Sync + 'static,
    ) -> Self {
        let erased = |Part { job, alone }| Ok(Part { job: to_json(&job)?, alone });
        Self {
            split: Box::new(move |job| {
                caught(|| split(read_input(job, None)?)?.into_iter().map(erased).collect())
            }),
            merge: Box::new(move |outputs| {
                caught(|| to_json(&merge(outputs.iter().map(read_output::<I>).collect::<Result<_, _>>()?)))
            }),
        }
    }

    fn merge(&self, parts: impl Iterator<Item = Replied>) -> Reply {
        let (outputs, follow_ups): (_, Vec<_>) = parts.map(|part| (part.output, part.follow_ups)).unzip();
        Ok(Replied { output: (self.merge)(outputs)?, follow_ups: within_limits(follow_ups.concat())? })
    }
}

impl Caller {
    /// Gets one job its reply, in as many parts as its handler asks for.
    pub async fn call_whole(&self, job: &Arc<Envelope>, claimed: Instant, answered: &mut Answered) -> Called {
        match self.guarded.handler.splitter.as_ref().map(|splitter| ((splitter.split)(job), splitter)) {
            Some((Err(failure), _)) => self.refused(failure),
            Some((Ok(parts), splitter)) if !parts.is_empty() => {
                Box::pin(self.call_parts(job, claimed, parts, splitter, answered)).await
            }
            _ => self.call(job, claimed, false).await,
        }
    }

    async fn call_parts(
        &self,
        job: &Envelope,
        claimed: Instant,
        parts: Vec<Part<Json>>,
        splitter: &Splitter,
        answered: &mut Answered,
    ) -> Called {
        let key = |part: &Part<Json>| Digest::of(&[&self.guarded.source.model.0, part.job.get().as_bytes()]);
        let keys: Vec<_> = parts.iter().map(key).collect();
        let open: HashMap<_, _> =
            keys.iter().zip(parts).filter(|(key, _)| !answered.contains_key(key)).collect();
        let calls = open.into_iter().map(async |(key, part)| {
            (*key, self.call(&Arc::new(Envelope::new(job.job.clone(), part.job)), claimed, part.alone).await)
        });
        let mut whole =
            Called { reply: Ok(Replied::default()), share: 0.0, seed: fastrand::u64(..), took: None };
        let (mut failed_share, calls) = (0.0, join_all(calls).await);
        for (key, called) in calls {
            (whole.share, whole.took) = (whole.share + called.share, whole.took.max(called.took));
            match called.reply {
                Ok(output) => _ = answered.insert(key, output),
                Err(failure) => {
                    (whole.reply, failed_share) = (whole.reply.and(Err(failure)), failed_share + called.share)
                }
            }
        }
        match whole.reply {
            Ok(_) => Called { reply: splitter.merge(keys.iter().map(|key| answered[key].clone())), ..whole },
            Err(_) => Called { share: failed_share, ..whole },
        }
    }
}
