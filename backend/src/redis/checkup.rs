//! What a checkup asks of Redis. A hosted one may forbid any of these commands, and then the fact is missing.

use super::{RedisStore, connection::Connection, epoch::ask_masters, permissions, topology::Topology};
use crate::{
    Store,
    checkup::{Records, RedisFacts, patiently},
    unavailable::unavailable,
};
use backstop_job::Result;
use futures::{
    TryFutureExt,
    future::{join_all, ready},
};
use redis::{Client, Cmd, ConnectionAddr, FromRedisValue, RedisResult, Script, Value, cmd};
use std::{
    collections::BTreeMap,
    time::{Instant, SystemTime},
};

const SETTINGS: [&str; 5] = ["appendonly", "appendfsync", "save", "maxmemory", "maxmemory-policy"];
const WRITE: &str = "return redis.call('SET', KEYS[1], '', 'PX', 1000)";
/// The keys that are tried, to find one in a shard's slots.
const KEY_TRIES: u32 = 2000;
/// The keys that are looked at, and the records of each queue that are measured.
const SAMPLE: (usize, usize) = (10_000, 100);
/// What `MEMORY USAGE` leaves out: a key's place in the table of keys and in that of expiries.
const EXPIRY_BYTES: usize = 40;
/// What a key takes beyond its name and value, where it may not be measured.
const KEY_BYTES: usize = 40;

type Redis = Connection;

impl RedisStore {
    /// Those of the one server, or of each master of a cluster.
    pub(crate) async fn facts(&self) -> Result<Vec<Result<RedisFacts>>> {
        let topology = self.link.topology();
        let silent = |words| topology.error(words);
        let (mut cluster, seed) = match (patiently(topology.connect(), silent).await?, topology) {
            (Connection::Cluster(cluster), Topology::Cluster { seeds, .. }) => {
                (cluster, &seeds.preferred().1)
            }
            (server, _) => return Ok(vec![self.facts_of(topology.address(), ready(Ok(server))).await]),
        };
        let masters = async {
            ask_masters::<Value>(&mut cluster, cmd("PING")).await.map_err(|error| topology.error(error))
        };
        let addresses = patiently(masters, silent).await?.into_keys();
        // Only this says whether every shard is among them.
        patiently(self.epoch(), silent).await?;
        let shard = |address: String| self.facts_of(address.clone(), connect_to_shard(seed, address));
        Ok(join_all(addresses.map(shard)).await)
    }

    async fn facts_of(
        &self,
        address: String,
        connect: impl Future<Output = RedisResult<Redis>>,
    ) -> Result<RedisFacts> {
        let failed = |cause: String| unavailable(format!("Redis at {address}: {cause}"));
        let state = async {
            let mut redis = connect.await?;
            cmd("PING").exec_async(&mut redis).await?;
            let state = RedisFacts {
                address: address.clone(),
                is_shard: self.link.is_cluster(),
                fields: fields(&mut redis).await?,
                missing_rules: permissions::missing(&mut redis, &self.namespace).await.unwrap_or_default(),
                refusal: self.try_write(&mut redis).await,
                clock_ahead: clock_ahead(&mut redis).await?,
                records: BTreeMap::new(),
            };
            RedisResult::Ok((state, redis))
        };
        let (state, mut redis) = patiently(state.map_err(|error| failed(error.to_string())), failed).await?;
        let records = patiently(self.records(&mut redis).map_err(|error| failed(error.to_string())), failed);
        Ok(RedisFacts { records: records.await.unwrap_or_default(), ..state })
    }

    /// Why a script could not write one of this server's keys.
    async fn try_write(&self, redis: &mut Redis) -> Option<String> {
        let (write, mut tries) = (Script::new(WRITE), 0);
        loop {
            tries += 1;
            let key = self.keys(&format!(":checkup:{tries}")).named("write");
            match write.key(&key).invoke_async::<()>(redis).await {
                Err(error)
                    if error.code() == Some("MOVED") && self.link.is_cluster() && tries < KEY_TRIES => {}
                written => return written.err().map(|error| error.to_string()),
            }
        }
    }

    /// `SCAN` goes in the order of the keys' hashes, so its first pages are a fair sample.
    async fn records(&self, redis: &mut Redis) -> RedisResult<BTreeMap<String, Records>> {
        let (mut cursor, mut keys) = (0u64, Vec::new());
        loop {
            let page: Vec<Vec<u8>>;
            (cursor, page) = cmd("SCAN").arg(cursor).arg("COUNT").arg(1000).query_async(redis).await?;
            keys.extend(page);
            if cursor == 0 || keys.len() >= SAMPLE.0 {
                break;
            }
        }
        let all: f64 = allowed(redis, &cmd("DBSIZE")).await?.unwrap_or(keys.len() as f64);
        let (mut by_queue, mut records) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for (queue, key) in keys.iter().filter_map(|key| Some((self.queue_of_record(key)?, key))) {
            by_queue.entry(queue).or_default().push(key);
        }
        for (queue, own) in by_queue {
            if let Some(bytes_each) = bytes_each(redis, &own[..own.len().min(SAMPLE.1)]).await? {
                let count = all * own.len() as f64 / keys.len() as f64;
                records.insert(queue.into(), Records { count, bytes_each });
            }
        }
        Ok(records)
    }

    fn queue_of_record<'a>(&self, key: &'a [u8]) -> Option<&'a str> {
        let queue = str::from_utf8(key.split(|byte| matches!(byte, b'{' | b'}')).nth(1)?).ok()?;
        key.starts_with(&self.keys(queue).row("").0.concat()).then_some(queue)
    }
}

/// With the login and the TLS of `seed`.
async fn connect_to_shard(seed: &Client, address: String) -> RedisResult<Redis> {
    let (seed, mut shard) = (seed.get_connection_info().clone(), seed.get_connection_info().addr().clone());
    if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } = &mut shard
        && let Some((own_host, own_port)) = address.rsplit_once(':')
    {
        (*host, *port) = (own_host.trim_matches(['[', ']']).into(), own_port.parse().unwrap_or(*port));
    }
    Connection::to(&Client::open(seed.set_addr(shard))?, None).await
}

/// `None` if Redis refuses the command.
async fn allowed<T: FromRedisValue>(redis: &mut Redis, command: &Cmd) -> RedisResult<Option<T>> {
    match command.query_async(redis).await {
        Err(error) if error.code().is_some() => Ok(None),
        reply => reply.map(Some),
    }
}

async fn fields(redis: &mut Redis) -> RedisResult<BTreeMap<String, String>> {
    let mut fields = BTreeMap::new();
    let settings = SETTINGS.map(|name| cmd("CONFIG").arg("GET").arg(name).clone());
    for command in settings.iter().chain([&cmd("HELLO")]) {
        let pairs: BTreeMap<String, Value> = allowed(redis, command).await?.unwrap_or_default();
        let text = |(name, value): (String, Value)| {
            Some((name.replace('-', "_"), String::from_redis_value(value).ok()?))
        };
        fields.extend(pairs.into_iter().filter_map(text));
    }
    let info: String = allowed(redis, &cmd("INFO")).await?.unwrap_or_default();
    let pairs = info.lines().filter_map(|line| line.split_once(':'));
    fields.extend(pairs.map(|(name, value)| (name.into(), value.into())));
    Ok(fields)
}

async fn clock_ahead(redis: &mut Redis) -> RedisResult<Option<f64>> {
    let (asked, here) = (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let time: Option<(f64, f64)> = allowed(redis, &cmd("TIME")).await?;
    Ok(time.map(|(seconds, micros)| {
        // It read its clock at some moment of the round trip.
        let ahead = seconds + micros / 1e6 - here.as_secs_f64();
        ahead - ahead.clamp(0.0, asked.elapsed().as_secs_f64())
    }))
}

async fn bytes_each(redis: &mut Redis, keys: &[&Vec<u8>]) -> RedisResult<Option<f64>> {
    let Some(first) = keys.first() else { return Ok(None) };
    let usage = |key: &[u8]| cmd("MEMORY").arg("USAGE").arg(key).clone();
    let may_measure = allowed::<Value>(redis, &usage(first)).await?.is_some();
    let mut ask = redis::pipe();
    for key in keys {
        ask.add_command(if may_measure { usage(key) } else { Cmd::strlen(key) });
    }
    let sizes: Vec<Option<usize>> = ask.query_async(redis).await?;
    let whole = |(size, key): (Option<usize>, &&Vec<u8>)| {
        Some(
            size.filter(|size| *size > 0)?
                + EXPIRY_BYTES
                + if may_measure { 0 } else { key.len() + KEY_BYTES },
        )
    };
    let sizes: Vec<_> = sizes.into_iter().zip(keys).filter_map(whole).collect();
    Ok((!sizes.is_empty()).then(|| sizes.iter().sum::<usize>() as f64 / sizes.len() as f64))
}
