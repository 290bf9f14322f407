//! Finish: record what came of a run with its outbox, then publish the outbox. The ack comes last.

use crate::{
    Claim, FollowUp, Ledger, Outbox,
    record::{Outgoing, Phase, Record, Stored, row_key},
    shelf::copy_message,
};
use backstop_backend::{Change, Expect, Stamp, Written};
use backstop_job::{Answer, Cause, Envelope, Header, Parked};
use bytes::Bytes;

/// How a run ends.
#[derive(Debug, Clone)]
pub enum Ending {
    /// With a result, and the jobs that are to follow it.
    Done(Answer, Vec<FollowUp>),
    /// On a shelf, unless that has this many already that were parked with a room.
    Park(Box<Parked>, Option<u64>),
}

/// What came of recording an [`Ending`].
#[derive(Debug)]
pub enum Recorded {
    /// Publish the outbox, then ack.
    Yes(Outbox),
    /// The claim was taken over, so this run counts for nothing.
    Overtaken,
    /// Review has no room for another job of an outage. The claim still holds.
    NoRoom,
}

impl Ledger {
    /// Records the end of a claimed run, however long the store is away.
    pub async fn record(&self, claim: &Claim, envelope: &Envelope, ending: Ending) -> Recorded {
        crate::trace::note_ending(&ending);
        let (record, entries) = match ending {
            Ending::Done(answer, follow_ups) => {
                let record = Record::of_ended(&envelope.job, Phase::Done(answer), self.now());
                (Record { outbox: FollowUp::outbox(&envelope.job, follow_ups), ..record }, Vec::new())
            }
            Ending::Park(mut parked, room) => {
                parked.job.step = envelope.job.step + 1;
                self.address(&mut parked.job);
                let entry =
                    self.listing(&parked, Bytes::copy_from_slice(envelope.payload.get().as_bytes()), room);
                let record = Record::of_parked(&parked);
                (Record { outbox: vec![Outgoing::Park(parked)], ..record }, vec![entry])
            }
        };
        let mut expected = claim.stamp;
        loop {
            let stamp = Stamp::fresh();
            let change = || Change {
                entries: entries.clone(),
                ..self.put(row_key(&envelope.job), Expect::Stamp(expected), stamp, &record)
            };
            let found = match self.write(change).await {
                Written::Applied => {
                    return Recorded::Yes(self.outbox(&envelope.job, Stored { stamp, record }));
                }
                Written::Full => return Recorded::NoRoom,
                Written::Refused(row) => Stored::read(row),
            };
            // The store lost the claim, and no one has made another: this result need not be paid for again.
            match found {
                Ok(found) if expected != Stamp::VACANT && found.as_ref().is_none_or(Stored::is_mark) => {
                    expected = Stamp::VACANT;
                }
                _ => return Recorded::Overtaken,
            }
        }
    }

    /// Publishes an outbox, however long the broker is away. The sweep drops what is published twice.
    pub async fn publish_outbox(&self, outbox: Outbox, envelope: &Envelope) {
        let Some(stored) = outbox.0 else { return };
        let publish = async {
            for outgoing in &stored.record.outbox {
                match outgoing {
                    Outgoing::Park(parked) => {
                        self.publish_copy(parked, envelope.payload.get().as_bytes()).await
                    }
                    Outgoing::Follow(jobs) => {
                        self.insist(|| self.send_follow_ups(jobs)).await;
                        // Their payloads need not stay for as long as the result.
                        self.insist(|| self.empty_outbox(&envelope.job, (*stored).clone())).await;
                    }
                    Outgoing::Tell => {}
                }
            }
        };
        Box::pin(futures::future::join(publish, self.insist(|| self.tell(&envelope.job, &stored.record))))
            .await;
    }

    /// What a delivery of `job` must publish, now that its key has this record.
    pub(crate) fn outbox(&self, job: &Header, mut stored: Stored) -> Outbox {
        // A twin's outbox is for the twin's own delivery to publish.
        if stored.record.id != job.id {
            stored.record.outbox.clear();
        }
        Outbox((!stored.record.outbox.is_empty() || self.has_audience(job)).then(|| Box::new(stored)))
    }

    /// Parks a job that holds no key: one in conflict, or a malformed message.
    pub async fn bury(&self, mut parked: Parked, payload: Bytes) {
        parked.job.step += 1;
        self.address(&mut parked.job);
        self.write(|| Change { row: None, entries: vec![self.listing(&parked, payload.clone(), None)] })
            .await;
        self.publish_copy(&parked, &payload).await;
        if parked.cause == Cause::Conflict {
            let record = Record::of_parked(&parked);
            self.insist(|| self.tell(&parked.job, &record)).await;
        }
    }

    async fn publish_copy(&self, parked: &Parked, payload: &[u8]) {
        let (shelf, message) =
            (self.shelf_name(parked.cause.shelf()), copy_message(Some(parked), payload, 0));
        self.insist(|| self.publish(&shelf, vec![message.clone()])).await;
    }
}
