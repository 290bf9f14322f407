//! What the store remembers under a key, and what that means for a copy of a job.

use crate::{
    FollowUp, Ledger,
    format::{decode_record, encode_record},
};
use backstop_backend::{Change, Expect, Row, RowWrite, Stamp};
use backstop_job::{
    Answer, Attempt, Cause, Digest, Header, JobId, Json, Parked, Progress, Result, Shelf, Timestamp,
};
use serde::{Deserialize, Serialize};

/// A finished job's record keeps this many of its last failed attempts.
const ATTEMPTS_KEPT: usize = 3;

#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub id: JobId,
    pub step: u32,
    pub hash: Digest,
    pub phase: Phase,
    pub meta: Option<Json>,
    pub outbox: Vec<Outgoing>,
    pub round: u32,
    /// The answer that stands while the job awaits its re-check.
    pub guess: Option<Box<Answer>>,
    pub trail: Trail,
}

/// What a record keeps of a job's way. Its names are short, since Redis pays by the byte.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// The end user that it is about.
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// Once it has ended: when it last entered a lane, and how many milliseconds later it ended.
    #[serde(rename = "t", skip_serializing_if = "Option::is_none")]
    pub times: Option<(Timestamp, u64)>,
    /// Once it has ended: its last failed attempts.
    #[serde(rename = "a", skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Queued,
    Running {
        pool: u64,
        #[serde(default, skip_serializing_if = "Crashes::is_none")]
        crashes: Crashes,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        renewal: Option<Box<Renewal>>,
    },
    Parked {
        cause: Cause,
        reason: String,
    },
    Done(Answer),
    Cancelled {
        reason: String,
    },
}

/// When a long run last wrote its claim, and how far it had got.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Renewal {
    pub at: Timestamp,
    pub progress: Option<Progress>,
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
#[derive(Debug, Default)]
pub struct Outbox(pub(crate) Option<Box<Stored>>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outgoing {
    /// The parked copy. Whoever publishes it holds a delivery of the job, and so its payload.
    Park(Box<Parked>),
    /// The owner's event, where no delivery of the job will come round to send it. The sweep then does.
    Tell,
    /// The jobs that its handler asked for.
    Follow(Vec<FollowUp>),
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
            guess: job.guess.clone().filter(|_| !matches!(phase, Phase::Done(_) | Phase::Cancelled { .. })),
            phase,
            meta: job.meta.clone(),
            outbox: Vec::new(),
            trail: Trail { subject: job.subject.clone(), ..Trail::default() },
        }
    }

    pub fn of_ended(job: &Header, phase: Phase, now: Timestamp) -> Self {
        let mut record = Self::of(job, phase);
        record.trail.times = Some((job.queued_at, now.since(job.queued_at).as_millis() as u64));
        record.trail.attempts = job.attempts[job.attempts.len().saturating_sub(ATTEMPTS_KEPT)..].to_vec();
        record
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
        matches!(&self.phase, Phase::Done(answer) if !answer.by.is_provisional()) || self.is_cancelled()
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self.phase, Phase::Cancelled { .. })
    }

    /// Whether another job may take its key.
    pub fn yields_key(&self) -> bool {
        self.is_cancelled() || self.shelf() == Some(Shelf::Dead)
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
    if record.is_cancelled() {
        return if record.id == job.id { Standing::Spent } else { Standing::Ahead };
    } else if record.round != job.round && record.hash == job.hash {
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
pub(crate) fn key_of(tenant: Option<&str>, key: &str) -> String {
    let tenant = tenant.unwrap_or_default();
    [itoa::Buffer::new().format(tenant.len()), ":", tenant, key].concat()
}

pub(crate) fn row_key(job: &Header) -> String {
    key_of(job.tenant.as_deref(), &job.key)
}

/// The tenant and the key, if it is the row of a job.
pub(crate) fn split_row_key(row_key: &str) -> Option<(Option<&str>, &str)> {
    let (length, rest) = row_key.split_once(':')?;
    let (tenant, key) = rest.split_at_checked(length.parse().ok()?)?;
    Some((Some(tenant).filter(|tenant| !tenant.is_empty()), key))
}

impl Ledger {
    /// The one conditional write: `record` takes the place of what was read as `old`. If that was
    /// the same job or an earlier round of it on a shelf, it leaves the shelf in the same stroke.
    pub(crate) fn replace(&self, key: String, old: Option<&Stored>, stamp: Stamp, record: &Record) -> Change {
        let mut change =
            self.put(key, Expect::Stamp(old.map_or(Stamp::VACANT, |old| old.stamp)), stamp, record);
        if let Some(Stored { record: old, .. }) = old
            && (old.id == record.id || old.hash == record.hash && old.round < record.round)
        {
            change.entries.extend(old.shelf().map(|shelf| self.retirement(shelf, old.id, old.step)));
        }
        change
    }

    pub(crate) fn put(&self, key: String, expect: Expect, stamp: Stamp, record: &Record) -> Change {
        let (ttl, announce) = match record.phase {
            Phase::Queued if stamp == Stamp::VACANT => (Some(self.settings.remember), false),
            Phase::Queued | Phase::Running { .. } => (None, false),
            Phase::Parked { .. } => (None, true),
            Phase::Done(_) | Phase::Cancelled { .. } => (Some(self.settings.remember), true),
        };
        let row = Some(Row { stamp, value: encode_record(record).into() });
        Change { row: Some(RowWrite { key, expect, row, ttl, announce }), entries: Vec::new() }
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
