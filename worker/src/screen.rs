//! A job's first step: the binding rules, and fetching what its payload only points to.

use crate::{
    Input,
    handler::{caught, panicked, to_json},
    running::{Route, RunningPool},
    task::{Output, read_input},
};
use backstop_job::{Envelope, Failure, Json};
use futures::{FutureExt, future::BoxFuture};
use std::panic::AssertUnwindSafe;
use tokio::time::timeout;

/// What a [`screen`](crate::Pool::screen) found.
#[derive(Debug, Clone)]
pub struct Screened<J, O> {
    /// A binding rule's answer. It is final.
    pub ruling: Option<O>,
    /// What is to be judged.
    pub content: Content<J>,
}

/// Where a job's content is.
#[derive(Debug, Clone)]
pub enum Content<J> {
    /// In its payload.
    Payload,
    /// In this job, which the cache, the handler and the levels get in its place.
    Fetched(J),
    /// Somewhere that was not looked at. It may change, so no verdict on it is cached.
    Elsewhere,
}

impl<J, O> Default for Screened<J, O> {
    fn default() -> Self {
        Self { ruling: None, content: Content::Payload }
    }
}

type Erased = Result<Screened<Json, Json>, Failure>;
pub(crate) type Screen = Box<dyn Fn(&Envelope) -> Result<BoxFuture<'static, Erased>, Failure> + Send + Sync>;

pub(crate) fn screen<I: Input, F>(look: impl Fn(I) -> F + Send + Sync + 'static) -> Screen
where
    F: Future<Output = Result<Screened<I::Job, Output<I>>, Failure>> + Send + 'static,
{
    let erased = |looked: std::thread::Result<F::Output>| {
        let Screened { ruling, content } = looked.map_err(panicked)??;
        let content = match content {
            Content::Payload => Content::Payload,
            // As a producer would write it, so that the same content has the same name.
            Content::Fetched(job) => Content::Fetched(backstop_job::canonical_json(&job)?),
            Content::Elsewhere => Content::Elsewhere,
        };
        Ok(Screened { ruling: ruling.as_ref().map(to_json).transpose()?, content })
    };
    Box::new(move |job| {
        caught(|| Ok(AssertUnwindSafe(look(read_input(job, None)?)).catch_unwind().map(erased).boxed()))
    })
}

impl RunningPool {
    pub(crate) async fn screen(&self, job: &Envelope) -> Result<(&Route, Screened<Json, Json>), Failure> {
        let route = self.route(&job.job)?;
        let Some(screen) = &route.screen else { return Ok((route, Screened::default())) };
        let limit = self.tuning.load().settings.timeout;
        let screened = async {
            let late = |_| Failure::transient("its content was not fetched and screened in time");
            timeout(limit, screen(job)?).await.map_err(late)?
        };
        Ok(match (screened.await, job.job.round) {
            (screened, 0) => (route, screened?),
            // No rule and no failure keeps an appeal from a person.
            (screened, _) => {
                let content = screened.map_or(Content::Elsewhere, |screened| screened.content);
                (route, Screened { ruling: None, content })
            }
        })
    }
}
