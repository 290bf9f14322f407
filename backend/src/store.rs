use async_trait::async_trait;
use backstop_guards::Pace;
use backstop_job::{Digest, JobId, Result, Shelf, Timestamp};
use bytes::Bytes;
use futures::stream::BoxStream;
use std::time::Duration;

/// The most values in one [`Store::pile_page`].
pub(crate) const PAGE_VALUES: usize = 1000;
/// The most entries in one [`Store::groups`].
pub(crate) const PAGE_GROUPS: usize = 10_000;
/// A page ends early once its payloads pass this.
pub(crate) const PAGE_BYTES: usize = 8 << 20;

/// Fast shared state that may be lost at any time: rows under keys, an index of each shelf, and [`Pile`]s.
///
/// Every operation but [`add`](Self::add), [`count`](Self::count), [`pace`](Self::pace) and [`spend`](Self::spend) is safe to repeat.
#[async_trait]
pub trait Store: Send + Sync {
    /// The store's own time, as last heard. It may be a little behind, but is never ahead.
    fn now(&self) -> Timestamp;

    /// The most that [`now`](Self::now) is behind. `None` until a [`roster`](Self::roster) has been read, while it is
    /// this host's time.
    fn clock_lag(&self) -> Option<Duration>;

    /// Makes each change, in order. One change is applied whole or not at all.
    async fn write(&self, queue: &str, changes: &[Change]) -> Result<Vec<Written>>;

    /// The rows under these keys.
    async fn read(&self, queue: &str, keys: &[String]) -> Result<Vec<Option<Row>>>;

    /// Some of a queue's rows with their keys, and where to go on from. A scan starts and ends at zero, and meets each
    /// row that is there throughout at least once.
    async fn scan(&self, queue: &str, from: u64) -> Result<(Vec<(String, Row)>, u64)>;

    /// The [`key_digest`]s of announced writes, until the connection is lost.
    async fn watch(&self, queue: &str) -> Result<BoxStream<'static, Vec<u64>>>;

    /// A shelf's entries for these jobs, retired ones too.
    async fn entries(&self, queue: &str, shelf: Shelf, ids: &[JobId]) -> Result<Vec<Option<Entry>>>;

    /// The next of a shelf's parked entries, in order of time, up to and including `until`.
    async fn page(
        &self,
        queue: &str,
        shelf: Shelf,
        after: Option<Position>,
        until: Timestamp,
        most: usize,
    ) -> Result<Vec<Entry>>;

    /// Some of a shelf's parked entries that are in a set.
    async fn members(&self, queue: &str, shelf: Shelf, set: Set, most: usize) -> Result<Vec<JobId>>;

    /// The next of a shelf's parked entries that have a group, in order of that.
    async fn groups(&self, queue: &str, shelf: Shelf, after: (Digest, JobId))
    -> Result<Vec<(Digest, JobId)>>;

    /// How many entries a shelf has. An index of which a part was lost is emptied first.
    async fn tally(&self, queue: &str, shelf: Shelf) -> Result<Tally>;

    /// Deletes the entries that were retired before `before`.
    async fn drop_retired(&self, queue: &str, shelf: Shelf, before: Timestamp) -> Result<()>;

    /// Puts a member on a roster for a time, if one is given, and lists those whose time has not run out.
    async fn roster(
        &self,
        name: &str,
        member: Option<(&str, &[u8], Duration)>,
    ) -> Result<Vec<(String, Bytes)>>;

    /// Adds to a counter, and returns its new value.
    async fn add(&self, queue: &str, counter: &str, amount: i64) -> Result<i64>;

    /// Adds to some of a queue's many counts, and returns their new values. None goes below zero.
    async fn count(&self, queue: &str, changes: &[(u64, i64)]) -> Result<Vec<u64>>;

    /// Sets all of those counts to zero.
    async fn reset_counts(&self, queue: &str) -> Result<()>;

    /// Says how far off the next turn in a row is, and books it unless that is over `longest`.
    async fn pace(&self, name: &str, pace: Pace, longest: Duration) -> Result<Result<Duration, Duration>>;

    /// Puts `holder` in a line, or keeps it there, for `ttl`. Says how many are ahead of it. With no time, it leaves.
    async fn line_up(&self, name: &str, holder: u64, ttl: Duration) -> Result<u64>;

    /// Takes as much of `amount` as every allowance has left.
    async fn spend(&self, name: &str, amount: u64, allowances: &[Allowance]) -> Result<Spent>;

    /// A pile's values under these keys.
    async fn pile_get(&self, queue: &str, pile: &str, keys: &[Digest]) -> Result<Vec<Option<Bytes>>>;

    /// Puts values on top of a pile, then trims it. An empty value deletes.
    async fn pile_put(&self, queue: &str, pile: Pile, values: &[(Digest, Bytes)]) -> Result<()>;

    /// The next of a pile's values whose place is after `after`, oldest first.
    async fn pile_page(&self, queue: &str, pile: &str, after: u64) -> Result<Vec<Piled>>;

    /// A value that changes whenever the store may have lost some data and kept the rest.
    async fn epoch(&self) -> Result<String>;

    /// Deletes all that the store holds for a queue.
    async fn clear(&self, queue: &str) -> Result<()>;
}

/// Names one write of a row, so that a later write can depend on it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stamp(pub u64);

impl Stamp {
    /// The stamp of a row that is only a mark. A missing row counts as having it too.
    pub const VACANT: Self = Self(0);

    /// A stamp that no other write has.
    pub fn fresh() -> Self {
        Self(fastrand::u64(1..))
    }
}

/// What is stored under a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// The write that made it.
    pub stamp: Stamp,
    /// Opaque to the store.
    pub value: Bytes,
}

/// The condition of a write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// There is no row.
    Absent,
    /// The row has this stamp.
    Stamp(Stamp),
}

/// One conditional write of a row, with the entries that change along with it.
#[derive(Debug, Clone, Default)]
pub struct Change {
    /// With no row, the change has no condition.
    pub row: Option<RowWrite>,
    /// Each takes effect only over an entry with a lower step.
    pub entries: Vec<EntryWrite>,
}

/// The row of a [`Change`]. It also applies over its own stamp, which makes it safe to repeat.
#[derive(Debug, Clone)]
pub struct RowWrite {
    /// Scoped by the queue.
    pub key: String,
    /// What must be there.
    pub expect: Expect,
    /// What takes its place. `None` deletes.
    pub row: Option<Row>,
    /// When the new row expires.
    pub ttl: Option<Duration>,
    /// Whether watchers hear of it.
    pub announce: bool,
}

/// An entry of a [`Change`].
#[derive(Debug, Clone)]
pub struct EntryWrite {
    /// The shelf whose index it is in.
    pub shelf: Shelf,
    /// At the step that is already there, it only supplies a payload that was left out.
    pub entry: Entry,
    /// The payload is left out when the shelf's payloads would pass this many bytes.
    pub budget: u64,
    /// Refuses the whole change when the shelf has this many entries that were written with a room.
    pub room: Option<u64>,
    /// Lets it be found with the others of its group.
    pub group: Option<Digest>,
}

/// Entries that can be found together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Set {
    /// Those that were written with a room. They come in no fixed order.
    InRoom,
    /// Those of one group.
    Group(Digest),
}

/// Values under keys, in the order in which they were put. The oldest go first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pile {
    /// Scoped by the queue.
    pub name: &'static str,
    /// No value is kept for longer.
    pub max_age: Duration,
    /// The most bytes that all may take.
    pub budget: u64,
}

/// One value of a [`Pile`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piled<T = Bytes> {
    /// When it was put, in microseconds, but always later than the one before.
    pub place: u64,
    /// Its key.
    pub key: Digest,
    /// The value.
    pub value: T,
}

/// What a shelf's index knows of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The job.
    pub id: JobId,
    /// Copies with a lower step are spent.
    pub step: u32,
    /// `None` once the job has left the shelf: the entry is then *retired*, and only evidence.
    pub content: Option<Content>,
}

/// A parked job, as the index holds it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Content {
    /// Orders the shelf.
    pub at: Timestamp,
    /// Opaque to the store.
    pub header: Bytes,
    /// Missing when it did not fit the budget.
    pub payload: Option<Bytes>,
}

/// A place in a shelf's order.
pub type Position = (Timestamp, JobId);

/// What came of a [`Change`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Written {
    /// It was made.
    Applied,
    /// This was there instead of what was expected.
    Refused(Option<Row>),
    /// An entry found no room.
    Full,
}

/// A shelf's counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// Jobs on the shelf.
    pub parked: u64,
    /// Jobs that have left it, whose copies may still lie in the broker.
    pub retired: u64,
}

/// A cap on a counter that lasts for one period.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allowance {
    /// Names the period.
    pub period: String,
    /// How long the counter is kept.
    pub ttl: Duration,
    /// The most that it may reach.
    pub cap: u64,
    /// What the caller has seen it reach. It is raised to this first, in case the store lost it.
    pub seen: u64,
}

/// What came of [`Store::spend`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Spent {
    /// How much was taken.
    pub granted: u64,
    /// Each allowance's counter afterwards.
    pub totals: Vec<u64>,
}

/// Stands for a key in announcements. A collision only wakes a watcher early.
pub fn key_digest(key: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key.as_bytes())
}

/// The digests that watchers are told of for these changes.
pub(crate) fn announcements(changes: &[Change]) -> impl Iterator<Item = u64> {
    let rows = changes.iter().filter_map(|change| change.row.as_ref());
    rows.filter(|write| write.announce).map(|write| key_digest(&write.key))
}
