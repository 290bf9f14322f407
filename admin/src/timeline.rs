//! One job's way so far, from what is kept of it.

use crate::{Admin, Item, ItemLine};
use backstop_job::{
    Attempt, Cause, Error, JobId, Json, Report, Result, ServedBy, Shelf, State, Time, Timestamp,
};
use backstop_ledger::{Decision, Keyed, Ledger, Trail};
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::Serialize;
use std::{future::ready, sync::Arc, time::Duration};

/// Where a job stands, and how it got there.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Timeline {
    /// Its outcome.
    pub outcome: Report<Json>,
    /// The job with its payload, if it is parked.
    pub item: Option<ItemLine>,
    /// What has happened to it, oldest first. A finished job keeps its last three failed attempts.
    pub events: Vec<Moment>,
}

/// One thing that happened to a job.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Moment {
    /// When, if that is known.
    pub at: Option<Time>,
    /// What, in a word or two.
    pub what: String,
    /// More of it.
    pub detail: String,
}

impl Admin {
    /// The timeline of the job with this id, or with this key of this tenant's.
    pub async fn timeline(&self, name: &str, queue: Option<&str>, tenant: Option<&str>) -> Result<Timeline> {
        let (ledger, found) = self.locate(name, queue, tenant).await?;
        let timeline = timeline(&ledger, (found.tenant, found.outcome.key)).await?;
        timeline.ok_or_else(|| Error::NotFound(format!("job {} has just been forgotten", found.job)))
    }

    /// The job with this id, or with this key of this tenant's, and its queue's ledger.
    pub(crate) async fn locate(
        &self,
        name: &str,
        queue: Option<&str>,
        tenant: Option<&str>,
    ) -> Result<(Arc<Ledger>, Report<Json>)> {
        let (mut ledgers, id) = (Vec::new(), name.parse::<JobId>().ok());
        for queue in self.queues_meant(queue).await? {
            let ledger = self.restored(&queue).await?;
            let of_id = match id {
                Some(id) => ledger.key_of_job(id, tenant).await?,
                None => None,
            };
            let (of_tenant, key) = of_id.unwrap_or((tenant.map(String::from), name.into()));
            if let Some(report) = ledger.report((of_tenant.as_deref(), &key)).await? {
                return Ok((ledger, report));
            }
            ledgers.push(ledger);
        }
        for ledger in ledgers {
            if let Some((tenant, key)) = self.search(&ledger, name, tenant).await?
                && let Some(report) = ledger.report((tenant.as_deref(), &key)).await?
            {
                return Ok((ledger, report));
            }
        }
        let hint = if tenant.is_none() && id.is_none() {
            " (a tenant's key needs the tenant too, and a row's own id finds only a job that is waiting, in review or dead)"
        } else {
            ""
        };
        Err(Error::NotFound(format!("no job that is remembered has the id or key {name:?}{hint}")))
    }

    /// The slow ways: every record for an id, and the parked jobs for a row's own id.
    async fn search(&self, ledger: &Ledger, name: &str, tenant: Option<&str>) -> Result<Option<Keyed>> {
        if let Ok(id) = name.parse() {
            return ledger.search_for_job(id).await;
        }
        let mut items = self.find(ledger.queue(), Shelf::Dead, name).await?;
        items.extend(self.find(ledger.queue(), Shelf::Review, name).await?);
        items.extend(self.find(ledger.queue(), Shelf::Waiting, name).await?);
        items.retain(|item| tenant.is_none() || item.parked.job.tenant.as_deref() == tenant);
        let only = items.pop().filter(|_| items.is_empty());
        Ok(only.map(|item| (item.parked.job.tenant, item.parked.job.key)))
    }
}

async fn timeline(ledger: &Arc<Ledger>, (tenant, key): Keyed) -> Result<Option<Timeline>> {
    let Some((report, Trail { times, mut attempts, .. })) =
        ledger.report_and_trail((tenant.as_deref(), &key)).await?
    else {
        return Ok(None);
    };
    let (mut item, outcome) = (None, &report.outcome);
    for shelf in Shelf::ALL {
        item = item.or(Item::whole(ledger, shelf, &[report.job]).await?.pop());
    }
    let mut queued_at = times.map(|(queued_at, _)| queued_at);
    let mut since = times.map(|(queued_at, took)| queued_at + Duration::from_millis(took));
    let mut detail = outcome.reason.clone().unwrap_or_default();
    if let Some(Item { parked, .. }) = &item {
        (queued_at, attempts) = (Some(parked.job.queued_at), parked.job.attempts.clone());
        match parked.cause.shelf() {
            Shelf::Waiting => detail = format!("{detail}; it runs at {}", parked.at),
            Shelf::Recheck => {}
            Shelf::Dead | Shelf::Review => since = Some(parked.at),
        }
    }
    if let Some(by) = outcome.served_by {
        detail = format!(
            "served by {by}{}",
            match (outcome.provisional, outcome.is_final()) {
                (true, true) => ", after its deadline",
                (true, false) => ", until the primary has checked it",
                (false, _) => "",
            }
        );
    } else if let Some(cause) = outcome.cause {
        detail = format!("{cause}: {detail}");
    }

    let moment =
        |at: Option<Timestamp>, what: &str, detail| Moment { at: at.map(Time), what: what.into(), detail };
    let is_again = attempts.first().is_some_and(|first| Some(first.at) < queued_at);
    let mut events = Vec::from_iter(
        queued_at.map(|at| moment(Some(at), if is_again { "queued again" } else { "queued" }, String::new())),
    );
    events.extend(attempts.into_iter().map(|Attempt { at, error, worker, .. }| {
        moment(Some(at), "attempt failed", format!("{error} (on {worker})"))
    }));
    let was_reviewed = matches!(outcome.cause, Some(Cause::Escalated | Cause::Reopened));
    if was_reviewed || outcome.served_by == Some(ServedBy::Human) {
        let acts = ledger.decisions(0).try_filter(|piled| ready(piled.value.job == report.job));
        for Decision { at, by, act, reason, .. } in
            acts.map_ok(|piled| piled.value).try_collect::<Vec<_>>().await?
        {
            events.push(moment(
                Some(at),
                &act.to_string(),
                [format!("by {by}"), reason].join(". ").trim_end().into(),
            ));
        }
    }
    events.sort_by_key(|event| event.at);
    events.push(moment(
        since,
        &if outcome.state == State::Review { "in review".into() } else { outcome.state.to_string() },
        detail,
    ));
    Ok(Some(Timeline { item: item.map(ItemLine::from), outcome: report, events }))
}
