//! How connections are opened: to one server, to the master that sentinels name, or to a cluster.

use super::{
    connection::{Connection, DEADLINE, subscribe},
    sentinel::Sentinels,
    url::{Url, tcp_settings},
};
use crate::{choices::Choices, unavailable::unavailable};
use backstop_job::{Error, Result};
use futures::{StreamExt, stream::BoxStream};
use redis::{Client, ConnectionInfo, Msg, RedisResult, cluster::ClusterClient};
use std::{fmt::Display, time::Duration};
use tokio::time::timeout;

/// Opening a cluster's connection can wait twice on a silent node.
const NODE_PATIENCE: Duration = Duration::from_secs(2);
/// Enough to follow a slot that moves. A failover is waited out by the callers.
const CLUSTER_RETRIES: u32 = 4;
const CLUSTER_PAUSE_MILLIS: (u64, u64) = (10, 200);

pub(super) enum Topology {
    Single(Client),
    Sentinel(Sentinels),
    Cluster { client: Box<ClusterClient>, seeds: Choices<Client> },
}

impl Topology {
    pub fn new(url: &str) -> Result<Self> {
        Self::of(Url::parse(url)?).map_err(|error| Error::Invalid(format!("the Redis URL: {error}")))
    }

    fn of(url: Url) -> RedisResult<Self> {
        Ok(match url {
            Url::Single(server) => Self::Single(Client::open(server)?),
            Url::Sentinel { sentinels, name, master } => {
                Self::Sentinel(Sentinels::new(choices(sentinels)?, name, &master))
            }
            Url::Cluster(seeds) => {
                let client = ClusterClient::builder(seeds.clone())
                    .tcp_settings(tcp_settings())
                    .connection_timeout(NODE_PATIENCE)
                    .response_timeout(DEADLINE)
                    .overall_response_timeout(Some(DEADLINE))
                    .retries(CLUSTER_RETRIES)
                    .min_retry_wait(CLUSTER_PAUSE_MILLIS.0)
                    .max_retry_wait(CLUSTER_PAUSE_MILLIS.1);
                Self::Cluster { client: client.build()?.into(), seeds: choices(seeds)? }
            }
        })
    }

    pub async fn connect(&self) -> Result<Connection> {
        self.in_time(async {
            Ok(match self {
                Self::Single(server) => Connection::to(server, None).await,
                Self::Sentinel(sentinels) => {
                    let (master, reign) = sentinels.master().await?;
                    Connection::to(&master, Some(reign)).await
                }
                Self::Cluster { client, .. } => client.get_async_connection().await.map(Connection::Cluster),
            })
        })
        .await
    }

    pub async fn subscribe(&self, channel: &str) -> Result<BoxStream<'static, Msg>> {
        self.in_time(async {
            Ok(match self {
                Self::Single(server) => subscribe(server, channel).await,
                Self::Sentinel(sentinels) => {
                    let (master, reign) = sentinels.master().await?;
                    let messages = subscribe(&master, channel).await;
                    messages.map(|messages| messages.take_until(reign.cancelled_owned()).boxed())
                }
                // A cluster passes each message to every node.
                Self::Cluster { seeds, .. } => {
                    let messages = seeds.first(NODE_PATIENCE, |seed| subscribe(seed, channel)).await;
                    Ok(messages.map_err(|causes| format!("Redis {causes}"))?)
                }
            })
        })
        .await
    }

    /// The outer error is of the search for a server, and names those that were tried.
    async fn in_time<T>(&self, open: impl Future<Output = Result<RedisResult<T>, String>>) -> Result<T> {
        let opened = timeout(DEADLINE, Box::pin(open)).await;
        let opened = opened.map_err(|_| self.error(format!("no answer in {DEADLINE:?}")))?;
        opened.map_err(unavailable)?.map_err(|error| self.error(error))
    }

    pub fn error(&self, cause: impl Display) -> Error {
        unavailable(format!("Redis at {}: {cause}", self.address()))
    }

    pub fn address(&self) -> String {
        match self {
            Self::Single(server) => server.get_connection_info().addr().to_string(),
            Self::Sentinel(sentinels) => sentinels.address(),
            Self::Cluster { seeds, .. } => {
                let addresses = Vec::from_iter(seeds.all().iter().map(|(address, _)| address.as_str()));
                format!("{} (cluster)", addresses.join(","))
            }
        }
    }
}

fn choices(servers: Vec<ConnectionInfo>) -> RedisResult<Choices<Client>> {
    let open = |server: ConnectionInfo| Ok((server.addr().to_string(), Client::open(server)?));
    servers.into_iter().map(open).collect::<RedisResult<Vec<_>>>().map(Choices::new)
}
