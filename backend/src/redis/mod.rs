//! The store on Redis. Each operation that needs more than one command is a script in `scripts/`.

mod checkup;
mod clock;
mod connection;
mod encoding;
mod epoch;
mod keys;
mod link;
mod permissions;
mod sentinel;
mod topology;
mod url;

use crate::{
    Allowance, Change, Entry, Pile, Piled, Position, Row, Set, Spent, Store, Tally, Written,
    store::{PAGE_BYTES, PAGE_GROUPS, PAGE_VALUES},
};
use async_trait::async_trait;
use backstop_guards::Pace;
use backstop_job::{Digest, JobId, Result, Shelf, Timestamp};
use bytes::Bytes;
use clock::Clock;
use encoding::{
    decode_entry, decode_grouped, decode_id, decode_row, encode_time, next_script, write_command,
};
use futures::{StreamExt, stream::BoxStream};
use keys::Keys;
use link::Link;
use redis::{ErrorKind, Script, ServerErrorKind, Value, cmd};
use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

macro_rules! script {
    ($file:literal) => {
        LazyLock::new(|| Script::new(concat!(include_str!("scripts/prelude.lua"), include_str!($file))))
    };
}
static WRITE: LazyLock<Script> = script!("scripts/write.lua");
static PAGE: LazyLock<Script> = script!("scripts/page.lua");
static TALLY: LazyLock<Script> = script!("scripts/tally.lua");
static DROP_RETIRED: LazyLock<Script> = script!("scripts/drop_retired.lua");
static ROSTER: LazyLock<Script> = script!("scripts/roster.lua");
static COUNT: LazyLock<Script> = script!("scripts/count.lua");
static PACE: LazyLock<Script> = script!("scripts/pace.lua");
static LINE_UP: LazyLock<Script> = script!("scripts/line_up.lua");
static SPEND: LazyLock<Script> = script!("scripts/spend.lua");
static PILE_PUT: LazyLock<Script> = script!("scripts/pile_put.lua");
static PILE_PAGE: LazyLock<Script> = script!("scripts/pile_page.lua");
static NOW: LazyLock<Script> = script!("scripts/now.lua");
static SCAN: LazyLock<Script> = script!("scripts/scan.lua");

/// Each shard of a cluster has a clock of its own. The store's time is that of the shard with this name's keys.
const TIMEKEEPER: &str = ":fleet";

type Blobs = Vec<Option<Vec<u8>>>;

pub(crate) struct RedisStore {
    link: Link,
    namespace: String,
    clock: Clock,
}

impl RedisStore {
    pub fn new(url: &str, namespace: &str) -> Result<Self> {
        Ok(Self { link: Link::new(url, namespace)?, namespace: namespace.into(), clock: Clock::new() })
    }

    fn keys(&self, name: &str) -> Keys {
        Keys::new(&self.namespace, name)
    }

    async fn scan_keys(&self, prefix: &str, cursor: u64) -> Result<(u64, Vec<String>)> {
        let mut call = SCAN.key(prefix);
        call.arg(cursor);
        self.link.pooled(async move |redis| call.invoke_async(redis).await).await
    }

    /// What the clock of the queue's shard read at the store's `time`, or a little less.
    async fn on_clock_of(&self, queue: &str, time: Timestamp) -> Result<Timestamp> {
        if !self.link.is_cluster() {
            return Ok(time);
        }
        let [own, kept] = [queue, TIMEKEEPER].map(|name| NOW.key(self.keys(name).named("")));
        let times = self
            .link
            .pooled(async move |redis| Ok((own.invoke_async(redis).await?, kept.invoke_async(redis).await?)));
        let (own, kept): (u64, u64) = times.await?;
        Ok(Timestamp(time.0.saturating_add(own).saturating_sub(kept)))
    }
}

#[async_trait]
impl Store for RedisStore {
    fn now(&self) -> Timestamp {
        self.clock.now()
    }

    fn clock_lag(&self) -> Option<Duration> {
        self.clock.lag()
    }

    async fn write(&self, queue: &str, changes: &[Change]) -> Result<Vec<Written>> {
        let mut written = Vec::with_capacity(changes.len());
        while written.len() < changes.len() {
            let (start, changes) = (written.len(), next_script(&changes[written.len()..]));
            written.resize(start + changes.len(), Written::Applied);
            let command = write_command(WRITE.get_hash(), &self.keys(queue), changes);
            let refused = self.link.hot(async move |redis| {
                match command.query_async::<Vec<(usize, Value)>>(redis).await {
                    Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                        WRITE.load_async(redis).await?;
                        command.query_async(redis).await
                    }
                    reply => reply,
                }
            });
            for (index, refusal) in refused.await? {
                written[start + index] = match refusal {
                    Value::BulkString(row) => Written::Refused(decode_row(row)),
                    _ => Written::Full,
                };
            }
        }
        Ok(written)
    }

    async fn read(&self, queue: &str, keys: &[String]) -> Result<Vec<Option<Row>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let (names, mut get) = (self.keys(queue), cmd("MGET"));
        keys.iter().for_each(|key| _ = get.arg(names.row(key)));
        let rows: Blobs = self.link.hot(async move |redis| get.query_async(redis).await).await?;
        Ok(rows.into_iter().map(|row| decode_row(row?)).collect())
    }

    async fn scan(&self, queue: &str, from: u64) -> Result<(Vec<(String, Row)>, u64)> {
        let prefix = self.keys(queue).named(keys::ROWS);
        let (next, found) = self.scan_keys(&prefix, from).await?;
        let keys = Vec::from_iter(found.iter().map(|key| key[prefix.len()..].to_owned()));
        let rows = self.read(queue, &keys).await?;
        Ok((keys.into_iter().zip(rows).filter_map(|(key, row)| Some((key, row?))).collect(), next))
    }

    async fn watch(&self, queue: &str) -> Result<BoxStream<'static, Vec<u64>>> {
        let messages = self.link.topology().subscribe(&self.keys(queue).named("changes")).await?;
        let digests = |bytes: &[u8]| bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        Ok(messages.map(move |message| digests(message.get_payload_bytes())).boxed())
    }

    async fn entries(&self, queue: &str, shelf: Shelf, ids: &[JobId]) -> Result<Vec<Option<Entry>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let [entries, payloads, ..] = self.keys(queue).shelf(shelf);
        let names: Vec<_> = ids.iter().map(JobId::to_string).collect();
        let mut get = redis::pipe();
        get.atomic().cmd("HMGET").arg(entries).arg(&names).cmd("HMGET").arg(payloads).arg(&names);
        let (entries, payloads): (Blobs, Blobs) =
            self.link.pooled(async move |redis| get.query_async(redis).await).await?;
        let found = ids.iter().zip(entries).zip(payloads);
        found
            .map(|((id, entry), payload)| entry.map(|entry| decode_entry(*id, entry, payload)).transpose())
            .collect()
    }

    async fn page(
        &self,
        queue: &str,
        shelf: Shelf,
        after: Option<Position>,
        until: Timestamp,
        most: usize,
    ) -> Result<Vec<Entry>> {
        let from = after.map_or("-".into(), |(at, id)| format!("({}{id}", encode_time(at)));
        let mut call = PAGE.key(&self.keys(queue).shelf(shelf));
        // A tilde sorts after every id.
        call.arg(from).arg(format!("[{}~", encode_time(until))).arg(most).arg(PAGE_BYTES);
        let page: Vec<(String, Vec<u8>, Option<Vec<u8>>)> =
            self.link.pooled(async move |redis| call.invoke_async(redis).await).await?;
        page.into_iter().map(|(id, entry, payload)| decode_entry(decode_id(&id)?, entry, payload)).collect()
    }

    async fn members(&self, queue: &str, shelf: Shelf, set: Set, most: usize) -> Result<Vec<JobId>> {
        let [.., in_room, groups, _] = self.keys(queue).shelf(shelf);
        let (group, mut get) = match set {
            Set::InRoom => (String::new(), cmd("SRANDMEMBER").arg(in_room).clone()),
            Set::Group(group) => {
                let range = [&format!("[{group}"), &format!("[{group}~"), "BYLEX", "LIMIT", "0"];
                (group.to_string(), cmd("ZRANGE").arg(groups).arg(&range).clone())
            }
        };
        get.arg(most);
        let members: Vec<String> = self.link.pooled(async move |redis| get.query_async(redis).await).await?;
        members.iter().map(|member| decode_id(member.strip_prefix(&group).unwrap_or_default())).collect()
    }

    async fn groups(
        &self,
        queue: &str,
        shelf: Shelf,
        after: (Digest, JobId),
    ) -> Result<Vec<(Digest, JobId)>> {
        let ([.., groups, _], mut get) = (self.keys(queue).shelf(shelf), cmd("ZRANGE"));
        get.arg(groups)
            .arg(format!("({}{}", after.0, after.1))
            .arg(&["+", "BYLEX", "LIMIT", "0"])
            .arg(PAGE_GROUPS);
        let members: Vec<String> = self.link.pooled(async move |redis| get.query_async(redis).await).await?;
        members.iter().map(|member| decode_grouped(member)).collect()
    }

    async fn tally(&self, queue: &str, shelf: Shelf) -> Result<Tally> {
        let mut call = TALLY.key(&self.keys(queue).shelf(shelf));
        call.arg(shelf == Shelf::Dead);
        let (parked, retired) = self.link.pooled(async move |redis| call.invoke_async(redis).await).await?;
        Ok(Tally { parked, retired })
    }

    async fn drop_retired(&self, queue: &str, shelf: Shelf, before: Timestamp) -> Result<()> {
        let mut call = DROP_RETIRED.key(&self.keys(queue).shelf(shelf));
        call.arg(self.on_clock_of(queue, before).await?.0);
        let drop_all = self.link.pooled(async move |redis| {
            while call.invoke_async::<u64>(redis).await? > 0 {}
            Ok(())
        });
        drop_all.await
    }

    async fn roster(
        &self,
        name: &str,
        member: Option<(&str, &[u8], Duration)>,
    ) -> Result<Vec<(String, Bytes)>> {
        let mut call = ROSTER.key(self.keys(name).named("roster"));
        if let Some((id, value, ttl)) = member {
            call.arg(id).arg(value).arg(ttl.as_millis() as u64);
        }
        let asked = Instant::now();
        let (now, members): (u64, Vec<(String, Vec<u8>)>) =
            self.link.pooled(async move |redis| call.invoke_async(redis).await).await?;
        if self.link.is_cluster() && name != TIMEKEEPER {
            self.roster(TIMEKEEPER, None).await?;
        } else {
            self.clock.hear(now, asked, Instant::now());
        }
        Ok(members.into_iter().map(|(id, value)| (id, value.into())).collect())
    }

    async fn add(&self, queue: &str, counter: &str, amount: i64) -> Result<i64> {
        let mut add = cmd("HINCRBY");
        add.arg(self.keys(queue).named("counters")).arg(counter).arg(amount);
        self.link.hot(async move |redis| add.query_async(redis).await).await
    }

    async fn count(&self, queue: &str, changes: &[(u64, i64)]) -> Result<Vec<u64>> {
        let mut call = COUNT.key(self.keys(queue).named("counts"));
        call.arg(changes);
        self.link.hot(async move |redis| call.invoke_async(redis).await).await
    }

    async fn reset_counts(&self, queue: &str) -> Result<()> {
        let counts = self.keys(queue).named("counts");
        self.link.pooled(async move |redis| cmd("UNLINK").arg(counts).exec_async(redis).await).await
    }

    async fn pace(&self, name: &str, pace: Pace, longest: Duration) -> Result<Result<Duration, Duration>> {
        let mut call = PACE.key(self.keys(name).named("full_at"));
        call.arg(&[pace.gap, pace.slack(), longest].map(|time| time.as_micros().to_string()));
        let (wait, is_booked) = self.link.hot(async move |redis| call.invoke_async(redis).await).await?;
        Ok(if is_booked { Ok(Duration::from_micros(wait)) } else { Err(Duration::from_micros(wait)) })
    }

    async fn line_up(&self, name: &str, holder: u64, ttl: Duration) -> Result<u64> {
        let mut call = LINE_UP.key(&["line", "lapses"].map(|part| self.keys(name).named(part)));
        call.arg(holder).arg(ttl.as_millis() as u64);
        self.link.hot(async move |redis| call.invoke_async(redis).await).await
    }

    async fn spend(&self, name: &str, amount: u64, allowances: &[Allowance]) -> Result<Spent> {
        let mut call = SPEND.arg(amount);
        for Allowance { period, ttl, cap, seen } in allowances {
            call.key(self.keys(name).named(&format!("spent:{period}"))).arg(&[
                *cap,
                *seen,
                ttl.as_millis() as u64,
            ]);
        }
        let (granted, totals) = self.link.hot(async move |redis| call.invoke_async(redis).await).await?;
        Ok(Spent { granted, totals })
    }

    async fn pile_get(&self, queue: &str, pile: &str, keys: &[Digest]) -> Result<Vec<Option<Bytes>>> {
        let ([values, ..], mut get) = (self.keys(queue).pile(pile), cmd("HMGET"));
        get.arg(values).arg(keys.iter().map(|key| &key.0[..]).collect::<Vec<_>>());
        let values: Blobs = self.link.hot(async move |redis| get.query_async(redis).await).await?;
        Ok(values.into_iter().map(|value| value.map(Bytes::from)).collect())
    }

    async fn pile_put(&self, queue: &str, pile: Pile, values: &[(Digest, Bytes)]) -> Result<()> {
        let mut call = PILE_PUT.key(&self.keys(queue).pile(pile.name));
        call.arg(pile.max_age.as_millis() as u64).arg(pile.budget);
        values.iter().for_each(|(key, value)| _ = call.arg(&key.0[..]).arg(&value[..]));
        self.link.hot(async move |redis| call.invoke_async(redis).await).await
    }

    async fn pile_page(&self, queue: &str, pile: &str, after: u64) -> Result<Vec<Piled>> {
        let mut call = PILE_PAGE.key(&self.keys(queue).pile(pile));
        call.arg(after).arg(PAGE_VALUES).arg(PAGE_BYTES);
        let page: Vec<(u64, [u8; 16], Vec<u8>)> =
            self.link.pooled(async move |redis| call.invoke_async(redis).await).await?;
        Ok(page
            .into_iter()
            .map(|(place, key, value)| Piled { place, key: Digest(key), value: value.into() })
            .collect())
    }

    async fn epoch(&self) -> Result<String> {
        self.link.pooled(async |redis| epoch::read(redis).await).await
    }

    async fn clear(&self, queue: &str) -> Result<()> {
        let (prefix, mut cursor) = (self.keys(queue).named(""), 0);
        loop {
            let keys;
            (cursor, keys) = self.scan_keys(&prefix, cursor).await?;
            if !keys.is_empty() {
                self.link.pooled(async move |redis| cmd("UNLINK").arg(keys).exec_async(redis).await).await?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}
