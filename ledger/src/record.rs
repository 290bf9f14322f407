//! What the store remembers under a key, and what that means for a copy of a job.

use crate::{
    Ledger,
    format::{decode_record, encode_record},
};
use backstop_backend::{Change, Expect, Row, RowWrite, Stamp};
use backstop_job::{Answer, Cause, Digest, Header, JobId, Json, Parked, Result, Shelf};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub id: JobId,
    pub step: u32,
    pub hash: Digest,
    pub phase: Phase,
    pub meta: Option<Json>,
    pub outbox: Outbox,
    pub round: u32,
    /// The answer that stands while the job awaits its re-check.
    pub guess: Option<Box<Answer>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Queued,
    Running {
        pool: u64,
        #[serde(default, skip_serializing_if = "Crashes::is_none")]
        crashes: Crashes,
    },
    Parked {
        cause: Cause,
        reason: String,
    },
    Done(Answer),
}

/// How often a job's worker has died under it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crashes {
    /// In all.
    pub total: u32,
    /// While its pool ran nothing else.
    pub alone: u32,
    /// Whether the current run is alone.
    pub is_alone: bool,
}

impl Crashes {
    fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// What must be published, and confirmed, before a recorded job's delivery is acked.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outbox(pub(crate) Vec<Outgoing>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outgoing {
    /// The parked copy. Whoever publishes it holds a delivery of the job, and so its payload.
    Park(Parked),
}

/// What a record means for one copy of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    /// The copy is ahead of the record, and may replace it.
    Ahead,
    /// The record is of this very copy.
    Current,
    /// A later copy, a twin or a result has taken its place.
    Spent,
    /// The key belongs to another payload.
    Conflict,
}

/// A record as it was read.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub stamp: Stamp,
    pub record: Record,
}

impl Record {
    pub fn of(job: &Header, phase: Phase) -> Self {
        Self {
            id: job.id,
            step: job.step,
            hash: job.hash,
            round: job.round,
            guess: job.guess.clone().filter(|_| !matches!(phase, Phase::Done(_))),
            phase,
            meta: job.meta.clone(),
            outbox: Outbox::default(),
        }
    }

    pub fn of_parked(parked: &Parked) -> Self {
        Self::of(&parked.job, Phase::Parked { cause: parked.cause, reason: parked.reason.clone() })
    }

    pub fn shelf(&self) -> Option<Shelf> {
        match &self.phase {
            Phase::Parked { cause, .. } => Some(cause.shelf()),
            _ => None,
        }
    }

    pub fn is_final(&self) -> bool {
        matches!(&self.phase, Phase::Done(answer) if !answer.by.is_provisional())
    }
}

impl Stored {
    pub fn read(row: Option<Row>) -> Result<Option<Self>> {
        row.map(|row| Ok(Self { stamp: row.stamp, record: decode_record(&row.value)? })).transpose()
    }

    /// A producer's mark proves nothing: its publish may have failed.
    pub fn is_mark(&self) -> bool {
        self.stamp == Stamp::VACANT
    }
}

pub(crate) fn standing(stored: Option<&Stored>, job: &Header) -> Standing {
    let Some(Stored { record, .. }) = stored.filter(|stored| !stored.is_mark()) else {
        return Standing::Ahead;
    };
    if record.round != job.round && record.hash == job.hash {
        return if job.round > record.round { Standing::Ahead } else { Standing::Spent };
    } else if record.id != job.id {
        return match record.shelf() {
            Some(Shelf::Dead) => Standing::Ahead,
            _ if record.hash == job.hash => Standing::Spent,
            _ => Standing::Conflict,
        };
    }
    match record.phase {
        _ if record.is_final() || job.step < record.step => Standing::Spent,
        _ if job.step > record.step => Standing::Ahead,
        Phase::Done(_) => Standing::Spent,
        _ => Standing::Current,
    }
}

/// The length keeps tenant "a" with key "bc" apart from tenant "ab" with key "c".
pub(crate) fn row_key(job: &Header) -> String {
    let tenant = job.tenant.as_deref().unwrap_or_default();
    [itoa::Buffer::new().format(tenant.len()), ":", tenant, &job.key].concat()
}

impl Ledger {
    /// The one conditional write: `record` takes the place of what was read as `old`. If that was
    /// the same job or an earlier round of it on a shelf, it leaves the shelf in the same stroke.
    pub(crate) fn replace(
        &self,
        job: &Header,
        old: Option<&Stored>,
        stamp: Stamp,
        record: &Record,
    ) -> Change {
        let mut change =
            self.put(job, Expect::Stamp(old.map_or(Stamp::VACANT, |old| old.stamp)), stamp, record);
        if let Some(Stored { record: old, .. }) = old
            && (old.id == record.id || old.hash == record.hash && old.round < record.round)
        {
            change.entries.extend(old.shelf().map(|shelf| self.retirement(shelf, old.id, old.step)));
        }
        change
    }

    pub(crate) fn put(&self, job: &Header, expect: Expect, stamp: Stamp, record: &Record) -> Change {
        let (ttl, announce) = match record.phase {
            Phase::Queued if stamp == Stamp::VACANT => (Some(self.settings.remember), false),
            Phase::Queued | Phase::Running { .. } => (None, false),
            Phase::Parked { .. } => (None, true),
            Phase::Done(_) => (Some(self.settings.remember), true),
        };
        let row = Some(Row { stamp, value: encode_record(record).into() });
        Change { row: Some(RowWrite { key: row_key(job), expect, row, ttl, announce }), entries: Vec::new() }
    }

    pub(crate) async fn stored(&self, job: &Header) -> Result<Option<Stored>> {
        Stored::read(self.reads.call(row_key(job)).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::{Standing::*, *};
    use backstop_job::{ServedBy, Timestamp, canonical_json};

    #[test]
    fn a_copy_stands_by_its_id_step_and_hash() {
        let job = Header { step: 2, ..Header::new("note", 1, b"1", Timestamp(0)) };
        let at = |step| Header { step, ..job.clone() };
        let (twin, rival) =
            (Header::new("note", 1, b"1", Timestamp(0)), Header::new("note", 1, b"2", Timestamp(0)));
        let done = |by| Phase::Done(Answer::new(by, canonical_json(&1).unwrap()));
        let parked = |cause| Phase::Parked { cause, reason: String::new() };
        for (phase, expected) in [
            (Phase::Queued, [Spent, Current, Ahead, Spent, Conflict]),
            (parked(Cause::Retry), [Spent, Current, Ahead, Spent, Conflict]),
            (parked(Cause::Invalid), [Spent, Current, Ahead, Ahead, Ahead]),
            (done(ServedBy::LocalModel), [Spent, Spent, Ahead, Spent, Conflict]),
            (done(ServedBy::Primary), [Spent, Spent, Spent, Spent, Conflict]),
        ] {
            let stored = Stored { stamp: Stamp::fresh(), record: Record::of(&job, phase) };
            let copies = [&at(1), &at(2), &at(3), &twin, &rival];
            assert_eq!(copies.map(|copy| standing(Some(&stored), copy)), expected, "{stored:?}");
            let appeal = Header { round: 1, ..twin.clone() };
            assert_eq!(standing(Some(&stored), &appeal), Ahead);
            let appealed = Stored { stamp: Stamp::fresh(), record: Record::of(&appeal, Phase::Queued) };
            assert_eq!(
                copies.map(|copy| standing(Some(&appealed), copy)),
                [Spent, Spent, Spent, Spent, Conflict]
            );
            let mark = Stored { stamp: Stamp::VACANT, ..stored };
            assert_eq!(copies.map(|copy| standing(Some(&mark), copy)), [Ahead; 5]);
        }
    }
}
