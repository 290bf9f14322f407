//! Who has a review item open. Whoever acts on an item holds its desk first, so no two act at once.

use crate::{
    Ledger,
    format::{decode, encode},
};
use backstop_backend::Stamp;
use backstop_job::{Error, JobId, Result, Timestamp};
use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// After this long, a reviewer is offered an item that they skipped again.
const SKIP_LASTS: Duration = Duration::from_secs(3600);

/// One review item's claim.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Desk {
    /// Who has it open, and until when.
    pub holder: Option<(String, Timestamp)>,
    /// Those who have passed it over.
    pub skipped_by: Vec<String>,
}

impl Ledger {
    /// These items' desks. A claim that has expired is not shown.
    pub async fn desks(&self, items: &[JobId]) -> Result<Vec<Desk>> {
        try_join_all(items.iter().map(async |item| Ok(self.desk(*item).await?.1))).await
    }

    /// Takes or renews the claim on an item, unless another has it.
    pub async fn hold(&self, item: JobId, (by, time): (&str, Duration)) -> Result<()> {
        self.change_desk(item, |desk| match &desk.holder {
            Some((holder, until)) if holder != by => {
                Err(Error::Invalid(format!("job {item} is claimed by {holder} until {until}")))
            }
            _ => {
                desk.holder = Some((by.into(), self.now() + time));
                Ok(())
            }
        })
        .await
    }

    /// Ends the claim of `by`, if they have it.
    pub async fn let_go(&self, item: JobId, by: &str, skips: bool) -> Result<()> {
        self.change_desk(item, |desk| {
            desk.holder.take_if(|(holder, _)| holder == by);
            if skips && !desk.skipped_by.iter().any(|other| other == by) {
                desk.skipped_by.push(by.into());
            }
            Ok(())
        })
        .await
    }

    /// Claims up to `most` of these items that no one has open, and says which.
    pub(crate) async fn hold_free(
        &self,
        items: &[JobId],
        most: usize,
        claim: (&str, Duration),
    ) -> Result<Vec<JobId>> {
        let free = items.iter().zip(self.desks(items).await?).filter(|(_, desk)| desk.holder.is_none());
        let holds = free.take(most).map(async |(item, _)| self.hold(*item, claim).await.map(|()| *item));
        Ok(futures::future::join_all(Vec::from_iter(holds)).await.into_iter().flatten().collect())
    }

    async fn desk(&self, item: JobId) -> Result<(Stamp, Desk)> {
        let Some(row) = self.reads.call(key(item)).await? else {
            return Ok((Stamp::VACANT, Desk::default()));
        };
        let mut desk: Desk = decode(&row.value)?;
        desk.holder.take_if(|(_, until)| *until <= self.now());
        Ok((row.stamp, desk))
    }

    async fn change_desk(&self, item: JobId, change: impl Fn(&mut Desk) -> Result<()>) -> Result<()> {
        loop {
            let (stamp, mut desk) = self.desk(item).await?;
            change(&mut desk)?;
            let held_for = desk.holder.as_ref().map(|(_, until)| until.since(self.now())).unwrap_or_default();
            let value = (desk != Desk::default()).then(|| encode(&desk));
            if self.swap(key(item), stamp, value, Some(SKIP_LASTS.max(held_for))).await?.is_some() {
                return Ok(());
            }
        }
    }
}

fn key(item: JobId) -> String {
    format!("desk:{item}")
}
