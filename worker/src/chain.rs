//! A [`Fallback`] at work.

use crate::{Fallback, fallback::Guesser, threads::Threads};
use backstop_guards::Breaker;
use backstop_job::{Answer, BreakerSettings, Digest, Envelope, FailureKind};
use backstop_ledger::{Cached, Ledger};
use parking_lot::Mutex;
use std::{sync::Arc, time::Duration};
use tokio::time::timeout;

const LEVEL_TIME_LIMIT: Duration = Duration::from_millis(100);
/// An outage brings a whole pool's jobs at once, so they may queue for a thread for longer than one may run.
const THREAD_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Chain {
    levels: Vec<Level>,
    cache_max_age: Option<Duration>,
    cache_scope: String,
    pub human: bool,
}

/// Level 1 or 2, with its own threads and breaker.
struct Level {
    guesser: Guesser,
    threads: Arc<Threads>,
    breaker: Mutex<Breaker>,
}

impl Chain {
    pub fn new(Fallback { guessers, cache_max_age, cache_scope, human }: Fallback) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let level = |guesser| Level {
            guesser,
            threads: Threads::new(cores),
            breaker: Mutex::new(Breaker::new(BreakerSettings::default())),
        };
        Self { levels: guessers.into_iter().map(level).collect(), cache_max_age, cache_scope, human }
    }

    pub fn is_empty(&self) -> bool {
        self.levels.is_empty() && self.cache_max_age.is_none() && !self.human
    }

    /// It hashes the payload itself, since a header's hash is only the producer's word.
    pub fn cache_key(&self, Envelope { job, payload, .. }: &Envelope) -> Option<Digest> {
        let tenant = job.tenant.as_deref().unwrap_or_default();
        let parts = [tenant, &self.cache_scope, &job.kind, payload.get()].map(str::as_bytes);
        self.cache_max_age
            .map(|_| Digest::of(&[parts[0], parts[1], parts[2], parts[3], &job.version.to_le_bytes()]))
    }

    pub async fn look_up(&self, ledger: &Ledger, key: Option<Digest>) -> Option<Cached> {
        let (cached, max_age) = (ledger.cached(key?).await?, self.cache_max_age?);
        (ledger.now().since(cached.at) < max_age).then_some(cached)
    }

    /// The first answer of levels 1 and 2.
    pub async fn guess(&self, ledger: &Ledger, envelope: &Arc<Envelope>) -> Option<Answer> {
        for level in &self.levels {
            if let Some(answer) = level.ask(ledger, Arc::clone(envelope)).await {
                return Some(answer);
            }
        }
        None
    }
}

impl Level {
    async fn ask(&self, ledger: &Ledger, envelope: Arc<Envelope>) -> Option<Answer> {
        let permit = self.breaker.lock().admit(ledger.now()).ok()?;
        let judge = Arc::clone(&self.guesser.judge);
        let ask = async {
            let thread = timeout(THREAD_WAIT, self.threads.take()).await?;
            timeout(LEVEL_TIME_LIMIT, thread.run(move || judge(&envelope))).await
        };
        let (result, failure) = match ask.await {
            Ok(Ok(result)) => (result, None),
            Ok(Err(failure)) if failure.kind() == FailureKind::Invalid => (None, Some(FailureKind::Invalid)),
            Ok(Err(_)) => (None, Some(FailureKind::Transient)),
            Err(_) => (None, Some(FailureKind::Timeout)),
        };
        self.breaker.lock().record(permit, failure, ledger.now());
        Some(Answer { by: self.guesser.level, result: result? })
    }
}
