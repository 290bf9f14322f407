use super::{
    connection::{Connection, DEADLINE},
    permissions,
    topology::Topology,
};
use backstop_job::{Error, Result};
use deadpool::{
    Runtime,
    managed::{Manager, Metrics, Object, Pool, PoolError, RecycleError, RecycleResult},
};
use redis::{RedisError, RedisResult, cmd};
use tokio::sync::Mutex;

const POOL_SIZE: usize = 4;

/// The connections to Redis: one multiplexed for the hot path, and a pool for occasional work, so
/// that heartbeats never queue behind jobs.
pub(super) struct Link {
    hot: Mutex<Option<Connection>>,
    pool: Pool<Opener>,
    namespace: String,
}

struct Opener(Topology);

impl Manager for Opener {
    type Type = Connection;
    type Error = Error;

    async fn create(&self) -> Result<Connection> {
        self.0.connect().await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<Error> {
        match connection {
            _ if connection.is_deposed() => Err(RecycleError::message("there is another master")),
            // It mends its own connections.
            Connection::Cluster(_) => Ok(()),
            Connection::Server(server, _) => {
                Ok(cmd("PING").exec_async(server).await.map_err(|error| self.0.error(error))?)
            }
        }
    }
}

impl Link {
    pub fn new(url: &str, namespace: &str) -> Result<Self> {
        let pool = Pool::builder(Opener(Topology::new(url)?)).max_size(POOL_SIZE);
        let pool = pool.runtime(Runtime::Tokio1).wait_timeout(Some(DEADLINE)).build();
        Ok(Self {
            hot: Mutex::default(),
            pool: pool.expect("the pool has a runtime for its timeout"),
            namespace: namespace.into(),
        })
    }

    pub fn topology(&self) -> &Topology {
        &self.pool.manager().0
    }

    pub fn is_cluster(&self) -> bool {
        matches!(self.topology(), Topology::Cluster { .. })
    }

    /// redis-rs keeps a connection that timed out or reached a replica, so any error drops it here.
    pub async fn hot<T>(&self, request: impl AsyncFnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut connection = {
            let mut hot = self.hot.lock().await;
            match &*hot {
                Some(connection) if !connection.is_deposed() => connection.clone(),
                _ => hot.insert(self.topology().connect().await?).clone(),
            }
        };
        let error = match request(&mut connection).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        self.hot.lock().await.take();
        Err(Box::pin(self.explain(error, connection)).await)
    }

    pub async fn pooled<T>(&self, request: impl AsyncFnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let mut connection = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => self.topology().error(other),
        })?;
        let error = match request(&mut connection).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        Err(Box::pin(self.explain(error, Object::take(connection))).await)
    }

    /// Adds what Redis's own words leave out.
    async fn explain(&self, error: RedisError, mut connection: Connection) -> Error {
        let mut cause = error.to_string();
        if error.code() == Some("MOVED") && !self.is_cluster() {
            cause += " (it is part of a cluster: use a redis+cluster:// URL)";
        } else if permissions::is_refusal(&cause)
            && let Ok(missing @ [_, ..]) =
                permissions::missing(&mut connection, &self.namespace).await.as_deref()
        {
            cause += &format!(" (its user lacks {})", missing.join(" "));
        }
        self.topology().error(cause)
    }
}
