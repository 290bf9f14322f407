//! The faults. Each ends when `inject` returns, and work must then resume.

use crate::{
    fleet::Member,
    journal::{Line, now},
    rabbits,
    relay::{Relay, Wire},
    roles::Role,
    site::Site,
};
use anyhow::{Result, ensure};
use fastrand::Rng;
use futures::future::try_join_all;
use std::time::Duration;
use tokio::time::sleep;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    WorkerKilled,
    AllWorkersKilled,
    WorkerFrozen,
    ProducerKilled,
    ProducerFrozen,
    OperatorKilled,
    OperatorFrozen,
    RabbitKilled,
    RabbitRestarted,
    MemoryAlarm,
    DiskAlarm,
    LeaderKilled,
    RollingRestart,
    RabbitCut,
    RabbitDelayed,
    RabbitDropped,
    RedisKilled,
    RedisFlushed,
    RedisRestored,
    RedisFull,
    RedisEvicting,
    RedisStalled,
    RedisFailover,
    RedisCut,
    RedisDelayed,
    RedisDropped,
}

/// Faults of different targets can be mixed.
#[derive(PartialEq)]
pub enum Target {
    Processes,
    Rabbit,
    Redis,
}

use Fault::*;

impl Fault {
    pub fn target(self) -> Target {
        match self {
            _ if self < RabbitKilled => Target::Processes,
            _ if self < RedisKilled => Target::Rabbit,
            _ => Target::Redis,
        }
    }

    pub fn suits(self, is_cluster: bool) -> bool {
        match self {
            LeaderKilled | RollingRestart | RedisFailover => is_cluster,
            RabbitRestarted | RedisKilled | RedisRestored | RedisStalled | RedisCut | RedisDelayed
            | RedisDropped => !is_cluster,
            _ => true,
        }
    }

    /// Most last up to `longest`. Give it more than a claim's lease, to have jobs taken over.
    pub async fn inject(self, site: &Site, mut random: Rng, longest: Duration) -> Result<()> {
        let time = longest.mul_f64(0.1 + 0.9 * random.f64());
        let delayed = Wire::Delayed(Duration::from_millis(random.u64(50..1500)));
        let mut one = |role| random.choice(site.those(role)).into_iter().collect();
        let to_rabbits = || site.rabbits.iter().map(|node| &node.relay);
        match self {
            WorkerKilled => kill(one(Role::Worker), time / 4).await,
            AllWorkersKilled => kill(site.those(Role::Worker), time / 4).await,
            ProducerKilled => kill(one(Role::Producer), time / 4).await,
            OperatorKilled => kill(one(Role::Operator), time / 4).await,
            WorkerFrozen => freeze(site, one(Role::Worker), longest).await,
            ProducerFrozen => freeze(site, one(Role::Producer), time).await,
            OperatorFrozen => freeze(site, one(Role::Operator), time).await,
            RabbitKilled | RabbitRestarted => {
                try_join_all(
                    site.rabbits
                        .iter()
                        .map(|node| node.end(if self == RabbitKilled { "KILL" } else { "TERM" })),
                )
                .await?;
                try_join_all(site.rabbits.iter().map(rabbits::Node::start)).await.map(drop)
            }
            MemoryAlarm => alarm(site, "set_vm_memory_high_watermark", ["0", "0.6"], time).await,
            DiskAlarm => alarm(site, "set_disk_free_limit", ["1000000GB", "50MB"], time).await,
            LeaderKilled => rabbits::leader(&site.rabbits).await?.end("KILL").await,
            RollingRestart => {
                for node in &site.rabbits {
                    node.until_spare().await?;
                    node.end("TERM").await?;
                    node.start().await?;
                }
                Ok(())
            }
            RabbitCut => disturb(to_rabbits(), Wire::Cut, time).await,
            RabbitDelayed => disturb(to_rabbits(), delayed, time).await,
            RabbitDropped => disturb(to_rabbits(), Wire::Dropped, time).await,
            RedisCut => disturb([&site.redises.relay], Wire::Cut, time).await,
            RedisDelayed => disturb([&site.redises.relay], delayed, time).await,
            RedisDropped => disturb([&site.redises.relay], Wire::Dropped, time).await,
            _ => self.inject_into_redis(site, time).await,
        }
    }

    async fn inject_into_redis(self, site: &Site, time: Duration) -> Result<()> {
        let (redis, mut began) = (site.redises.master().await?, now());
        let lost_since = match self {
            RedisKilled => {
                redis.kill().await?;
                sleep(time).await;
                redis.start(None).await.map(|()| None)?
            }
            RedisStalled => {
                redis.signal("STOP").await?;
                sleep(time).await;
                redis.signal("CONT").await.map(|()| None)?
            }
            RedisFlushed => redis.run(&["FLUSHALL"]).await.map(|()| Some(0))?,
            RedisRestored => {
                let backed_up = now();
                redis.back_up().await?;
                sleep(time).await;
                began = now();
                redis.kill().await?;
                redis.restore()?;
                redis.start(None).await.map(|()| Some(backed_up))?
            }
            RedisFull | RedisEvicting => {
                let (policy, tenths) =
                    if self == RedisFull { ("noeviction", 5) } else { ("allkeys-random", 8) };
                let (most, evicted) =
                    (redis.figure("used_memory").await? * tenths / 10, redis.figure("evicted_keys").await?);
                redis
                    .run(&["CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", &most.to_string()])
                    .await?;
                sleep(time).await;
                redis.run(&["CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "0"]).await?;
                let has_evicted = redis.figure("evicted_keys").await? > evicted;
                ensure!(has_evicted == (self == RedisEvicting), "Redis's evictions were not as meant");
                has_evicted.then_some(0)
            }
            _ => {
                site.redises.until_replicated().await?;
                began = now();
                // The replica is a little behind.
                redis.kill().await.map(|()| Some(began - 1000))?
            }
        };
        site.journal.write(lost_since.map(|since| Line::Loss { since, began, ended: now() }));
        Ok(())
    }
}

/// Brings back the nodes that work had to resume without.
pub async fn repair(site: &Site) -> Result<()> {
    for node in &site.rabbits {
        if !node.is_running().await {
            node.start().await?;
        }
    }
    for node in &site.redises.nodes {
        if !node.is_running().await {
            node.start(Some(site.redises.master().await?)).await?;
        }
    }
    Ok(())
}

async fn kill(members: Vec<&Member>, time: Duration) -> Result<()> {
    for member in &members {
        member.process.lock().await.end("KILL").await?;
    }
    sleep(time).await;
    try_join_all(members.iter().map(|member| member.restart())).await.map(drop)
}

async fn freeze(site: &Site, members: Vec<&Member>, time: Duration) -> Result<()> {
    for member in members {
        let process = member.process.lock().await;
        process.signal("STOP")?;
        sleep(time).await;
        site.journal
            .write((member.role == Role::Worker).then(|| Line::Thawed { worker: member.number, at: now() }));
        process.signal("CONT")?;
    }
    Ok(())
}

async fn alarm(site: &Site, setting: &str, [raised, cleared]: [&str; 2], time: Duration) -> Result<()> {
    site.rabbits[0].control(&[setting, raised]).await?;
    sleep(time).await;
    site.rabbits[0].control(&[setting, cleared]).await.map(drop)
}

async fn disturb<'a>(
    relays: impl IntoIterator<Item = &'a Relay> + Clone,
    wire: Wire,
    time: Duration,
) -> Result<()> {
    relays.clone().into_iter().for_each(|relay| relay.set(wire));
    sleep(time).await;
    relays.into_iter().for_each(|relay| relay.set(Wire::SOUND));
    Ok(())
}
