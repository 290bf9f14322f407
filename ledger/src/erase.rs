//! Erasure: takes a person's jobs out of the records, the shelves, the lanes and the piles.
//!
//! Workers hear of it first, so that they keep nothing more. Each record then becomes a *tombstone*, which makes every
//! copy of its job spent, and last the copies themselves are dropped.

use crate::{
    Cached, Decided, Ledger, Tags,
    cache::verdicts,
    decide::DECIDED,
    decisions::{RECORD, Tagged},
    format::{decode, decode_with},
    news::results_queue,
    record::{Outgoing, Phase, Record, Stored, Trail, key_of, row_key, split_row_key},
    sweep::Errand,
};
use backstop_backend::{Pile, Stamp, Written};
use backstop_job::{Cause, Digest, Error, Event, Header, Parked, Result, Shelf, State, WebhookSettings};
use bytes::Bytes;
use futures::{TryStreamExt, future::try_join_all};
use parking_lot::Mutex;
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Serialize, de::IgnoredAny};
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    future::ready,
    ops::AddAssign,
    sync::Arc,
    time::Duration,
};
use tokio::time::sleep;

const REASON: &str = "it was erased";
const TENANTS_NAMED: usize = 20;
/// Workers look for erasures, cancels and purges three times within this.
pub(crate) const NOTICE: Duration = Duration::from_millis(1500);

/// Whose jobs to erase.
pub struct Erasure {
    tenant: Option<String>,
    /// Empty if it names any subject, since only a scan finds those records.
    keys: Vec<String>,
    /// Each tag, with the key or the subject that it stands for.
    tags: HashMap<u64, String>,
    /// Finds the names in a message that cannot be read.
    mention: Regex,
    subjects: HashSet<String>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    tags: HashSet<u64>,
    other_tenants: BTreeSet<Option<String>>,
}

/// What an erasure removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Erased {
    /// Jobs that were queued.
    pub queued: u64,
    /// Parked copies: waiting, to be re-checked, in review or dead.
    pub parked: u64,
    /// Records of jobs, with their results and metadata. Running jobs are among them.
    pub records: u64,
    /// Cached verdicts.
    pub cached: u64,
    /// Lessons in the model's sample.
    pub lessons: u64,
    /// Lines in the record of review, and payloads that were kept for an undo.
    pub decisions: u64,
    /// Events in results queues.
    pub results: u64,
    /// The keys and subjects of which nothing was found.
    pub not_found: Vec<String>,
    /// Up to 20 other tenants that have jobs with such a subject, which were left alone. Null stands for no tenant.
    pub other_tenants: Vec<Option<String>>,
}

impl Erasure {
    /// For a tenant's keys and subjects on these queues.
    pub fn new(
        queues: &[String],
        tenant: Option<&str>,
        keys: &[String],
        subjects: &[String],
    ) -> Result<Self> {
        let own = queues.iter().filter(|queue| !queue.starts_with(WebhookSettings::QUEUE_PREFIX));
        let names = keys.iter().map(|key| (key, true)).chain(subjects.iter().map(|subject| (subject, false)));
        let tags = own.flat_map(|queue| {
            names.clone().flat_map(move |(name, is_key)| {
                let tags = Tags::of_names(queue, tenant, is_key.then_some(name), (!is_key).then_some(name));
                tags.each().map(|tag| (tag, name.clone()))
            })
        });
        let fields = [("key", keys), ("subject", subjects)].into_iter().flat_map(|(field, names)| {
            let quoted = names.iter().map(|name| regex::escape(&serde_json::json!(name).to_string()));
            quoted.map(move |name| format!(r#""{field}"\s*:\s*{name}"#))
        });
        Ok(Self {
            tenant: tenant.map(String::from),
            keys: if subjects.is_empty() { keys.to_vec() } else { Vec::new() },
            tags: tags.collect(),
            subjects: subjects.iter().cloned().collect(),
            seen: Mutex::default(),
            mention: Regex::new(&Vec::from_iter(fields).join("|"))
                .map_err(|_| Error::Invalid("the keys and subjects are too long to erase at once".into()))?,
        })
    }

    fn covers(&self, tags: Tags) -> bool {
        let named = tags.each().filter(|tag| self.tags.contains_key(tag));
        named.inspect(|tag| _ = self.seen.lock().tags.insert(*tag)).count() > 0
    }

    /// The keys and subjects of which nothing has been found.
    pub fn not_found(&self) -> Vec<String> {
        let found: HashSet<_> = self.seen.lock().tags.iter().map(|tag| &self.tags[tag]).collect();
        BTreeSet::from_iter(self.tags.values().filter(|name| !found.contains(name)).cloned())
            .into_iter()
            .collect()
    }

    /// Some of the other tenants whose records have one of its subjects.
    pub fn other_tenants(&self) -> Vec<Option<String>> {
        self.seen.lock().other_tenants.iter().take(TENANTS_NAMED).cloned().collect()
    }

    pub(crate) fn covers_copy(&self, queue: &str, parked: &Parked, payload: &[u8]) -> bool {
        match parked.cause {
            Cause::Malformed => self.mention.is_match(payload),
            _ => self.covers(Tags::of(queue, &parked.job)),
        }
    }

    /// Tells these queues' workers, and waits until they have heard.
    pub async fn announce(&self, ledgers: &[Arc<Ledger>]) -> Result<()> {
        let order = |ledger| Ledger::order_erasure(ledger, self.tags.keys().copied(), ledger.now() + NOTICE);
        try_join_all(Vec::from_iter(ledgers.iter().map(Arc::as_ref).map(order))).await?;
        sleep(NOTICE).await;
        Ok(())
    }
}

impl Ledger {
    /// Carries out an erasure that has been [announced](Erasure::announce). It is safe to repeat.
    pub async fn erase(&self, erasure: &Erasure) -> Result<Erased> {
        let mut erased = Erased { records: self.erase_records(erasure).await?, ..Erased::default() };
        for shelf in Shelf::ALL {
            let mut errand = Errand { erasure: Some(erasure), ..Errand::default() };
            self.sweep(shelf, &mut errand).await?;
            erased.parked += errand.erased.len() as u64;
        }
        let is_erased = move |job: Header| async move {
            if erasure.covers(self.tags(&job)) {
                self.entomb_copy(&job).await.map(|()| true)
            } else {
                Ok(false)
            }
        };
        for lane in self.lanes().await? {
            erased.queued +=
                self.sift_lane(lane, is_erased, |message| erasure.mention.is_match(message)).await?;
        }
        erased += self.erase_from_piles(erasure).await?;
        Ok(erased)
    }

    /// Takes the events that an erasure covers out of a results queue, and says how many there were.
    pub async fn erase_results(&self, name: &str, erasure: &Erasure) -> Result<u64> {
        let less_erased = |message: Bytes| {
            let is_covered =
                serde_json::from_slice(&message).is_ok_and(|Event::<IgnoredAny> { data, .. }| {
                    let is_notice = data.outcome.state == State::Cancelled
                        && data.outcome.reason.as_deref() == Some(REASON);
                    let (tenant, subject) = (data.tenant.as_deref(), data.subject.as_deref());
                    !is_notice
                        && erasure.covers(Tags::of_names(
                            &data.queue,
                            tenant,
                            Some(&data.outcome.key),
                            subject,
                        ))
                });
            ready(Ok(if is_covered { (None, 1) } else { (Some(message), 0) }))
        };
        self.sift(&results_queue(name), less_erased).await
    }

    async fn erase_records(&self, erasure: &Erasure) -> Result<u64> {
        let is_covered = |key: &str, Stored { record, .. }: &Stored| {
            let (tenant, key) = split_row_key(key).unwrap_or_default();
            if tenant != erasure.tenant.as_deref()
                && record.trail.subject.as_ref().is_some_and(|name| erasure.subjects.contains(name))
            {
                erasure.seen.lock().other_tenants.insert(tenant.map(String::from));
            }
            let tags = Tags::of_names(&self.queue, tenant, Some(key), record.trail.subject.as_deref());
            !record.is_erased() && erasure.covers(tags)
        };
        let keys = if erasure.keys.is_empty() || self.queue.starts_with(WebhookSettings::QUEUE_PREFIX) {
            let covered = self.records().try_filter(|(key, stored)| ready(is_covered(key, stored)));
            covered.map_ok(|(key, _)| key).try_collect().await?
        } else {
            Vec::from_iter(erasure.keys.iter().map(|key| key_of(erasure.tenant.as_deref(), key)))
        };
        let entomb = |key: String| async move {
            let (tenant, own) = split_row_key(&key).unwrap_or_default();
            let tags = Tags::of_names(&self.queue, tenant, Some(own), None);
            self.entomb(key, None).await.inspect(|was_there| _ = *was_there && erasure.covers(tags))
        };
        let entombed = try_join_all(Vec::from_iter(keys.into_iter().map(entomb))).await?;
        Ok(entombed.into_iter().map(u64::from).sum())
    }

    /// Makes an erased job's copies spent and tells its owner, unless another job has its key.
    pub(crate) async fn entomb_copy(&self, job: &Header) -> Result<()> {
        self.entomb(row_key(job), Some(job)).await?;
        let Some(stored) = self.stored(job).await? else { return Ok(()) };
        self.tell_if_owed(job, stored).await
    }

    /// Leaves only the key and the id of `job`, or else of whichever job has the key. Says whether there was more.
    async fn entomb(&self, key: String, job: Option<&Header>) -> Result<bool> {
        loop {
            let old = Stored::read(self.reads.call(key.clone()).await?)?;
            let record = match (old.as_ref(), job) {
                (Some(old), Some(job))
                    if old.record.id != job.id && !old.is_mark() && !old.record.yields_key() =>
                {
                    return Ok(false);
                }
                (Some(old), _) if old.record.is_erased() && job.is_none_or(|job| job.id == old.record.id) => {
                    return Ok(false);
                }
                (_, Some(job)) => Record::of(job, Phase::Queued),
                (Some(old), None) => old.record.clone(),
                (None, None) => return Ok(false),
            };
            let change = self.replace(key.clone(), old.as_ref(), Stamp::fresh(), &record.into_tombstone());
            if self.writes.call(change).await? == Written::Applied {
                return Ok(true);
            }
        }
    }

    async fn erase_from_piles(&self, erasure: &Erasure) -> Result<Erased> {
        let doomed = |tags, key| erasure.covers(tags).then_some(key);
        let undo = Pile { name: DECIDED, max_age: Duration::from_secs(24 * 3600), ..RECORD };
        let kept = self.pile(DECIDED, 0, decode_with::<Decided>);
        let kept =
            self.delete(undo, kept, |piled| doomed(self.tags(&piled.value.0.parked.job), piled.key)).await?;
        let lines = self.pile(RECORD.name, 0, |line| decode::<Tagged>(line));
        let lines = self.delete(RECORD, lines, |piled| doomed(piled.value.tags, piled.key)).await?;

        let cache = verdicts(&self.settings);
        let cached = self.pile(cache.name, 0, |entry| decode::<Cached>(entry));
        let cached = self.delete(cache, cached, |piled| doomed(piled.value.tags, piled.key)).await?;
        self.start_generation().await?;

        let lessons = self.lessons::<IgnoredAny>(0);
        let lessons: Vec<Digest> = lessons
            .try_filter_map(|piled| ready(Ok(doomed(piled.value.tags, piled.key))))
            .try_collect()
            .await?;
        for contents in lessons.chunks(1000) {
            self.withdraw_lessons(contents).await?;
        }
        Ok(Erased { decisions: kept + lines, cached, lessons: lessons.len() as u64, ..Erased::default() })
    }
}

impl Record {
    pub fn is_erased(&self) -> bool {
        self.is_cancelled() && self.hash == Digest::default()
    }

    /// The owner of an unfinished job is told by whoever drops its copy.
    fn into_tombstone(self) -> Self {
        let outbox = Vec::from_iter((!self.is_final()).then_some(Outgoing::Tell));
        let (phase, hash) = (Phase::Cancelled { reason: REASON.into() }, Digest::default());
        Self { phase, hash, outbox, meta: None, guess: None, trail: Trail::default(), ..self }
    }
}

impl AddAssign for Erased {
    fn add_assign(&mut self, more: Self) {
        self.queued += more.queued;
        self.parked += more.parked;
        self.records += more.records;
        self.cached += more.cached;
        self.lessons += more.lessons;
        self.decisions += more.decisions;
        self.results += more.results;
    }
}
