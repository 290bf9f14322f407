//! Long runs. The broker takes back a delivery that is held for too long, so such a job *lends* its true copy to the
//! `running` lane and is acked. Whoever holds that copy watches the claim, and takes the job over if it lapses.

use crate::{
    Claim, Ledger, Track,
    record::{Phase, Record, Renewal, Standing, row_key, standing},
};
use backstop_backend::{Expect, Stamp, Written};
use backstop_job::{Envelope, Header, Progress, Result};
use std::time::Duration;

/// A run that has lent its copy renews its claim several times within this.
const SILENCE: Duration = Duration::from_secs(2);

/// What has become of the run that lent a copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Runner {
    /// It goes on.
    Alive,
    /// It has not renewed its claim lately, or the store has lost that. It may yet.
    Missing,
    /// It has ended.
    Ended,
}

impl Ledger {
    /// Puts a running job's copy in the `running` lane. Says whether that is confirmed, so that its delivery may be acked.
    pub async fn lend(&self, job: &Envelope) -> bool {
        let Some(lane) = self.make(Track::Running.lane(1)).await else { return false };
        let copy = Envelope::new(Header { queued_at: self.now(), ..job.job.clone() }, job.payload.clone());
        self.publish(&self.lane_name(lane), vec![copy.to_message().into()]).await.is_ok()
    }

    /// Writes a claim again with the run's progress, even if the store has lost it. Says whether it may still hold.
    ///
    /// It keeps its stamp, so the run can end at any moment.
    pub async fn renew(&self, claim: &Claim, job: &Header, pool: u64, progress: Option<Progress>) -> bool {
        let renewal = Some(Box::new(Renewal { at: self.now(), progress }));
        let record = Record::of(job, Phase::Running { pool, crashes: claim.crashes, renewal });
        for over in [claim.stamp, Stamp::VACANT] {
            let change = self.put(row_key(job), Expect::Stamp(over), claim.stamp, &record);
            if !matches!(self.writes.call(change).await, Ok(Written::Refused(_))) {
                return true;
            }
        }
        false
    }

    /// Looks at the run of a lent copy.
    pub async fn runner_of(&self, job: &Header) -> Result<Runner> {
        let stored = self.stored(job).await?;
        Ok(match (standing(stored.as_ref(), job), stored.map(|stored| stored.record.phase)) {
            (Standing::Current, Some(Phase::Running { renewal: Some(renewal), .. }))
                if self.now().since(renewal.at) < SILENCE =>
            {
                Runner::Alive
            }
            (Standing::Ahead | Standing::Current, _) => Runner::Missing,
            (Standing::Spent | Standing::Conflict, _) => Runner::Ended,
        })
    }
}
