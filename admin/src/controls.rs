//! The live changes that an incident calls for, each by its own name.

use crate::{Admin, Author, Changed};
use backstop_job::{Assignments, Edit, Error, Forced, Json, Report, Result, State, did_you_mean};
use backstop_ledger::Meant;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

/// A plan in the settings file, or in force.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct PlanStatus {
    /// Its name.
    pub name: String,
    /// Whether it is applied.
    pub in_force: bool,
    /// What it sets, with each value as TOML.
    pub sets: BTreeMap<String, String>,
}

impl Admin {
    /// Sets some of a queue's switches.
    pub async fn switch(&self, queue: &str, switches: Assignments, author: &Author) -> Result<Changed> {
        self.change(&Edit::Set(switches.under(&["queues", queue, "switches"])), author).await
    }

    /// Stops a queue's workers from starting jobs, until it is resumed. Running jobs end, and enqueueing goes on.
    pub async fn pause(&self, queue: &str, author: &Author) -> Result<Changed> {
        self.switch(queue, Assignments::one(&["paused"], true), author).await
    }

    /// Lets a paused queue's jobs start again.
    pub async fn resume(&self, queue: &str, author: &Author) -> Result<Changed> {
        let resumed = Assignments::one(&["queues", queue, "switches", "paused"], false);
        let is_paused_by_file = self.settings.queue(queue, Default::default())?.switches.paused;
        let can_unset = !is_paused_by_file && self.is_live(&resumed).await?;
        self.change(&if can_unset { Edit::Unset(resumed) } else { Edit::Set(resumed) }, author).await
    }

    /// Cancels the job with this id, or with this key of this tenant's, unless it is answered or dead. Gives its outcome.
    pub async fn cancel(
        &self,
        name: &str,
        queue: Option<&str>,
        tenant: Option<&str>,
        author: &Author,
    ) -> Result<Report<Json>> {
        author.check()?;
        let (ledger, found) = self.locate(name, queue, tenant).await?;
        let meant = name.parse().ok().filter(|_| name != found.outcome.key).unwrap_or(found.job);
        let report = ledger.cancel((found.tenant.as_deref(), &found.outcome.key), Meant::Job(meant)).await?;
        let report = report
            .ok_or_else(|| Error::NotFound(format!("job {meant} has ended, and a later job has its key")))?;
        if report.outcome.state == State::Cancelled && found.outcome.state != State::Cancelled {
            self.record(author, format!("cancel job {}", report.job), Some(&report.queue)).await?;
        }
        Ok(report)
    }

    /// Cancels a queue's queued and waiting jobs, or only a tenant's, and says how many there were. Running jobs end,
    /// and review and the dead letters stay.
    pub async fn purge(&self, queue: &str, tenant: Option<&str>, author: &Author) -> Result<u64> {
        if tenant == Some("") {
            return Err(Error::Invalid("the tenant is empty; name one, or none for all".into()));
        }
        self.queues_meant(Some(queue)).await?;
        let what = tenant.map_or("purge".into(), |tenant| format!("purge tenant {tenant:?}"));
        let ledger = self.restored(queue).await?;
        self.carry_out(self.begin(author, what, Some(queue))?, ledger.purge(tenant), |purged| *purged).await
    }

    /// Holds a provider's breaker open or closed or, with neither, lets it decide again.
    pub async fn force_breaker(
        &self,
        provider: &str,
        state: Option<Forced>,
        author: &Author,
    ) -> Result<Changed> {
        let force = |state| Assignments::one(&["providers", provider, "breaker", "force"], state);
        let is_forced_by_file = self.settings.provider(provider, Default::default())?.breaker.force.is_some();
        let edit = match state {
            Some(Forced::Open) => Edit::Set(force("open")),
            Some(Forced::Closed) => Edit::Set(force("closed")),
            None if is_forced_by_file => Edit::Set(force("none")),
            None if self.is_live(&force("")).await? => Edit::Unset(force("")),
            None => {
                return Err(Error::Invalid(format!(
                    "no breaker of a provider {provider:?} is held open or closed"
                )));
            }
        };
        self.change(&edit, author).await
    }

    /// Puts in force a degrade rule that waits for confirmation.
    pub async fn confirm_rule(&self, queue: &str, rule: &str, author: &Author) -> Result<Changed> {
        let proposed = self.status_of(&[queue.into()]).await?.queues.remove(0).proposed;
        if !proposed.iter().any(|name| name == rule) {
            let guess = did_you_mean(rule, proposed.iter().map(String::as_str));
            return Err(Error::Invalid(format!(
                "no rule {rule:?} of queue {queue:?} waits for confirmation{guess}"
            )));
        }
        self.change(&Edit::Set(Assignments::one(&["queues", queue, "degrade", rule, "active"], true)), author)
            .await
    }

    /// Gives a version that was rolled back its share again, once its breaker is closed.
    pub async fn resume_rollout(&self, queue: &str, author: &Author) -> Result<Changed> {
        let rolled_back = Assignments::one(&["queues", queue, "rollout", "rolled_back"], "");
        if !self.is_live(&rolled_back).await? {
            return Err(Error::Invalid(format!("no rollout of queue {queue:?} has been rolled back")));
        }
        self.change(&Edit::Unset(rolled_back), author).await
    }

    /// The plans in force, and then the file's others.
    pub async fn plans(&self) -> Result<Vec<PlanStatus>> {
        let in_force = self.live().await?.value.plans;
        let idle = self.settings.plans().filter(|(name, _)| in_force.iter().all(|(other, _)| other != name));
        let applied = in_force.iter().map(|(name, plan)| (name.as_str(), plan.clone(), true));
        let plans = applied.chain(idle.map(|(name, plan)| (name, plan, false)));
        Ok(plans
            .map(|(name, plan, in_force)| PlanStatus {
                name: name.into(),
                in_force,
                sets: plan.pairs().into_iter().collect(),
            })
            .collect())
    }

    async fn is_live(&self, setting: &Assignments) -> Result<bool> {
        let live = self.live().await?.value.in_force().pairs();
        Ok(setting.pairs().iter().all(|(name, _)| live.iter().any(|(other, _)| other == name)))
    }
}
