use crate::{
    Input,
    handler::{Judge, judge},
    task::Output,
};
use backstop_job::{Job, ServedBy};
use serde::Serialize;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_millis(100);

/// The levels that answer when the primary cannot. Each answers or abstains.
///
/// Levels 1 and 2 are asked in the order given here, off the async threads, and get 100 ms each.
/// Their answers are provisional, so a cached verdict wins over both, and the primary checks them when it
/// is back. People come last.
#[derive(Default)]
#[must_use]
pub struct Fallback {
    pub(crate) guessers: Vec<Guesser>,
    pub(crate) hinter: Option<Guesser>,
    pub(crate) cache_max_age: Option<Duration>,
    pub(crate) cache_scope: String,
    pub(crate) human: bool,
}

pub(crate) struct Guesser {
    pub level: ServedBy,
    pub kind: &'static str,
    pub judge: Judge,
    pub time_limit: Duration,
}

impl Guesser {
    fn new<I: Input, T: Serialize>(
        level: ServedBy,
        ask: impl Fn(I) -> Option<T> + Send + Sync + 'static,
    ) -> Self {
        Self { level, kind: I::Job::KIND, judge: judge(ask), time_limit: TIME_LIMIT }
    }
}

impl Fallback {
    /// The most that [`cache`](Self::cache) takes: 3 days.
    pub const LONGEST_CACHE: Duration = backstop_ledger::CACHE_MAX_AGE;

    /// A chain with no levels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Level 1: rules too rough to bind. `None` abstains.
    pub fn simplified<I: Input>(
        self,
        level: impl Fn(I) -> Option<Output<I>> + Send + Sync + 'static,
    ) -> Self {
        self.guess(Guesser::new(ServedBy::Simplified, level))
    }

    /// Level 2: a model in this process. `None` abstains, as it should whenever it is unsure.
    pub fn local_model<I: Input>(
        self,
        level: impl Fn(I) -> Option<Output<I>> + Send + Sync + 'static,
    ) -> Self {
        self.guess(Guesser::new(ServedBy::LocalModel, level))
    }

    /// What a model makes of a job that goes to review, for the reviewer.
    pub fn hint<I: Input, T: Serialize>(self, hint: impl Fn(I) -> Option<T> + Send + Sync + 'static) -> Self {
        Self { hinter: Some(Guesser::new(ServedBy::LocalModel, hint)), ..self }
    }

    /// Gives each level before this, and the hint, this long in place of 100 ms.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.guessers.iter_mut().chain(&mut self.hinter).for_each(|guesser| guesser.time_limit = limit);
        self
    }

    /// Level 3: the primary's or a person's verdict on the same payload, up to 3 days old.
    ///
    /// A verdict younger than the queue's `cache_fresh` also answers in place of a call, as a person's always does.
    pub fn cache(self, max_age: Duration) -> Self {
        Self { cache_max_age: Some(max_age), ..self }
    }

    /// Names the model, its version and the policy. Verdicts cached under another scope are not used.
    pub fn cache_scope(self, scope: impl Into<String>) -> Self {
        Self { cache_scope: scope.into(), ..self }
    }

    /// Level 4: a job that no other level answers goes to review once its `patience` ends.
    pub fn human(self) -> Self {
        Self { human: true, ..self }
    }

    fn guess(mut self, guesser: Guesser) -> Self {
        self.guessers.push(guesser);
        self
    }
}
