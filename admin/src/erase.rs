//! Erases a person's content from every queue.

use crate::{Admin, Author};
use backstop_job::{Error, QueueSettings, Result, WebhookSettings};
use backstop_ledger::{Erased, Erasure, known_results_queues};
use futures::future::try_join_all;
use std::collections::BTreeSet;

const MAX_NAMES: usize = 1000;

/// Whose jobs to erase. Keys and subjects belong to a tenant, or to none.
#[derive(Debug, Clone, Default)]
pub struct Erase {
    /// The jobs with these keys.
    pub keys: Vec<String>,
    /// The jobs about these end users.
    pub subjects: Vec<String>,
    /// Their tenant.
    pub tenant: Option<String>,
    /// Only on this queue.
    pub queue: Option<String>,
}

impl Admin {
    /// Removes these jobs' payloads, results and metadata from wherever they are kept, and cancels those that are
    /// unfinished. It returns when they are gone, and is safe to repeat.
    pub async fn erase(
        &self,
        Erase { keys, subjects, tenant, queue }: &Erase,
        author: &Author,
    ) -> Result<Erased> {
        let names = keys.len() + subjects.len();
        if !(1..=MAX_NAMES).contains(&names)
            || keys.iter().chain(subjects).chain(tenant).any(String::is_empty)
        {
            return Err(Error::Invalid(format!(
                "name 1 to {MAX_NAMES} keys or subjects to erase; none may be empty"
            )));
        }
        let mut queues = self.queues_meant(queue.as_deref()).await?;
        let is_webhook = |queue: &String| queue.starts_with(WebhookSettings::QUEUE_PREFIX);
        // They come last, since the other queues send them jobs.
        queues.retain(|queue| !is_webhook(queue));
        queues.extend(self.queues().await?.into_iter().filter(is_webhook));
        let erasure = Erasure::new(&queues, tenant.as_deref(), keys, subjects)?;

        // The record must not keep what was erased, so it has no names.
        let what = format!("erase {} keys and {} subjects", keys.len(), subjects.len());
        let action = self.begin(author, what, queue.as_deref())?;
        self.carry_out(action, self.erase_on(&queues, &erasure), |erased| erased.records).await
    }

    async fn erase_on(&self, queues: &[String], erasure: &Erasure) -> Result<Erased> {
        let ledgers = try_join_all(Vec::from_iter(queues.iter().map(|queue| self.restored(queue)))).await?;
        erasure.announce(&ledgers).await?;
        let mut erased = Erased::default();
        let mut results = BTreeSet::from_iter(known_results_queues(&self.backend).await?);
        for ledger in &ledgers {
            erased += ledger.erase(erasure).await?;
            results.extend(self.settings.queue(ledger.queue(), QueueSettings::default())?.results);
        }
        if let Some(ledger) = ledgers.first() {
            for name in results {
                erased.results += ledger.erase_results(&name, erasure).await?;
            }
        }
        Ok(Erased { not_found: erasure.not_found(), other_tenants: erasure.other_tenants(), ..erased })
    }
}
