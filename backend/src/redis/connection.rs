//! A connection to one server or to a whole cluster, and a subscription.

use futures::{StreamExt, stream::BoxStream};
use redis::{
    AsyncConnectionConfig, Client, Cmd, Msg, Pipeline, RedisFuture, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    cluster_async::ClusterConnection,
};
use std::time::Duration;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// The longest that Redis may stay silent on a request.
pub(super) const DEADLINE: Duration = Duration::from_secs(5);
const PING_GAP: Duration = Duration::from_secs(2);

/// Ends when sentinels name another master. The old one may go on taking writes, which are then lost.
pub(super) type Reign = CancellationToken;

#[derive(Clone)]
pub(super) enum Connection {
    Server(MultiplexedConnection, Option<Reign>),
    Cluster(ClusterConnection),
}

impl Connection {
    pub async fn to(server: &Client, reign: Option<Reign>) -> RedisResult<Self> {
        let config = AsyncConnectionConfig::new().set_connection_timeout(Some(DEADLINE));
        let config = config.set_response_timeout(Some(DEADLINE));
        Ok(Self::Server(server.get_multiplexed_async_connection_with_config(&config).await?, reign))
    }

    pub fn is_deposed(&self) -> bool {
        matches!(self, Self::Server(_, Some(reign)) if reign.is_cancelled())
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Server(server, _) => server.req_packed_command(command),
            Self::Cluster(cluster) => cluster.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Server(server, _) => server.req_packed_commands(pipeline, offset, count),
            Self::Cluster(cluster) => cluster.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Server(server, _) => server.get_db(),
            Self::Cluster(cluster) => cluster.get_db(),
        }
    }
}

/// A channel's messages, until the server goes or falls silent.
pub(super) async fn subscribe(server: &Client, channel: &str) -> RedisResult<BoxStream<'static, Msg>> {
    let (mut sink, messages) = server.get_async_pubsub().await?.split();
    sink.subscribe(channel).await?;
    let silence = async move {
        sleep(PING_GAP).await;
        while let Ok(Ok(_)) = timeout(DEADLINE, sink.ping::<Value>()).await {
            sleep(PING_GAP).await;
        }
    };
    Ok(messages.take_until(silence).boxed())
}
