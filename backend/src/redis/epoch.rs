//! What changes when Redis may have lost data.

use super::connection::Connection;
use redis::{
    Cmd, ErrorKind, InfoDict, RedisError, RedisResult,
    cluster_async::ClusterConnection,
    cluster_routing::{MultipleNodeRoutingInfo, RoutingInfo},
    cmd,
};
use std::collections::BTreeMap;

/// A restart, a failover and an eviction.
const SIGNS: [&str; 3] = ["run_id", "master_replid", "evicted_keys"];
/// Flushing one server loses everything, but flushing one shard keeps the rest.
const FLUSHES: [&str; 2] = ["cmdstat_flushall", "cmdstat_flushdb"];

pub(super) async fn read(redis: &mut Connection) -> RedisResult<String> {
    let mut info = cmd("INFO");
    info.arg(&["server", "stats", "replication"]);
    let epoch = match redis {
        Connection::Server(server, _) => info.query_async(server).await.map(|info| signs(&info, &SIGNS)),
        Connection::Cluster(cluster) => {
            info.arg("commandstats");
            of_shards(cluster, info).await
        }
    };
    match epoch {
        // Where INFO is forbidden, a wipe still shows in the sweep's missing row.
        Err(error) if is_forbidden(&error) => Ok(signs(&InfoDict::new(""), &SIGNS)),
        epoch => epoch,
    }
}

/// By an ACL, or because the command was renamed. A cluster's user must be allowed `CLUSTER INFO`.
fn is_forbidden(error: &RedisError) -> bool {
    matches!(error.code(), Some("NOPERM" | "ERR")) && !error.to_string().contains("cluster|info")
}

fn signs(info: &InfoDict, fields: &[&str]) -> String {
    // A command's statistics start with its count of calls.
    let sign =
        |field: &&str| info.get::<String>(field).unwrap_or_default().split(',').take(1).collect::<String>();
    Vec::from_iter(fields.iter().map(sign)).join(" ")
}

/// Every process must come to the same value, so a connection whose map of the shards is old fails, and is dropped.
async fn of_shards(cluster: &mut ClusterConnection, info: Cmd) -> RedisResult<String> {
    let state: InfoDict = cmd("CLUSTER").arg("INFO").query_async(cluster).await?;
    let shards: BTreeMap<String, InfoDict> = ask_masters(cluster, info).await?;
    let is_master = |shard: &InfoDict| shard.get::<String>("role").is_some_and(|role| role == "master");
    if state.get("cluster_size") != Some(shards.len()) || !shards.values().all(is_master) {
        return Err((ErrorKind::ClusterConnectionNotFound, "a shard is away, or has another master").into());
    }
    let mut all = Vec::from_iter(shards.values().map(|shard| signs(shard, &[&SIGNS[..], &FLUSHES].concat())));
    all.sort();
    Ok(format!("{:x}", xxhash_rust::xxh3::xxh3_128(all.join("\n").as_bytes())))
}

/// Each master's reply, by its address.
pub(super) async fn ask_masters<T: redis::FromRedisValue>(
    cluster: &mut ClusterConnection,
    command: Cmd,
) -> RedisResult<BTreeMap<String, T>> {
    let replies =
        cluster.route_command(command, RoutingInfo::MultiNode((MultipleNodeRoutingInfo::AllMasters, None)));
    Ok(redis::from_redis_value(replies.await?.extract_error()?)?)
}
