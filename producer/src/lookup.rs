use crate::Producer;
use backstop_job::{JobId, Json, Outcome, Report, Result};
use backstop_ledger::{Keyed, Ledger, Meant};
use std::sync::Arc;

/// The way to the outcome under a key, for a program that has no [`Ticket`](crate::Ticket).
pub struct Lookup {
    ledger: Arc<Ledger>,
    name: Keyed,
    meant: Meant,
}

impl Producer {
    /// Whichever job has this key, on this queue and for this tenant.
    pub fn lookup(&self, queue: &str, tenant: Option<&str>, key: &str) -> Result<Lookup> {
        Ok(Lookup {
            ledger: self.ledger(queue)?,
            name: (tenant.map(String::from), key.into()),
            meant: Meant::Any,
        })
    }

    /// The job with this id, if it is [findable](crate::Enqueue::findable), has no key of its own, or is parked. With
    /// a tenant, it finds no other's.
    pub async fn find(&self, queue: &str, tenant: Option<&str>, id: JobId) -> Result<Option<Lookup>> {
        let ledger = self.ledger(queue)?;
        let name = ledger.key_of_job(id, tenant).await?;
        Ok(name.filter(|name| tenant.is_none() || name.0.as_deref() == tenant).map(|name| Lookup {
            ledger,
            name,
            meant: Meant::Job(id),
        }))
    }
}

impl Lookup {
    /// The outcome as it stands, if the key is known.
    pub async fn report(&self) -> Result<Option<Report<Json>>> {
        self.ledger.report((self.name.0.as_deref(), &self.name.1)).await
    }

    /// Cancels the job, unless it is answered or dead, and gives its outcome. `None` if the key is unknown or, after
    /// [`Producer::find`], has passed to another job.
    pub async fn cancel(&self) -> Result<Option<Report<Json>>> {
        self.ledger.cancel((self.name.0.as_deref(), &self.name.1), self.meant).await
    }

    /// Waits for an outcome that `is_enough`.
    pub async fn wait_until(&self, is_enough: impl Fn(&Outcome<Json>) -> bool) -> Result<Report<Json>> {
        self.ledger.wait_for_key((self.name.0.as_deref(), &self.name.1), is_enough).await
    }
}
