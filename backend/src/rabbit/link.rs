use super::{births::Births, channel::OwnedChannel, greeting, url::address};
use crate::{choices::Choices, unavailable::unavailable};
use backstop_job::{Error, Result};
use lapin::{Connection, ConnectionProperties, uri::AMQPUri};
use std::{fmt::Display, sync::Arc, time::Duration};
use tokio::{
    sync::{Mutex, OnceCell},
    time::{sleep, timeout},
};

/// The longest that the broker may stay silent on a request.
pub(super) const DEADLINE: Duration = Duration::from_secs(10);
/// The same where there is another node. Missed heartbeats end a connection within 12.5 s, so a request
/// outlasts a silent node and is repeated on the next.
const DEADLINE_WITH_SPARES: Duration = Duration::from_secs(15);
/// Under the deadline, so that the error gives each node's own cause.
const CONNECT_PATIENCE: Duration = Duration::from_secs(9);
/// How often a request is repeated when the connection breaks under it. The pauses add up to 6.6 s.
const REPEATS: u32 = 12;
const REPEAT_PAUSE: Duration = Duration::from_millis(100);

/// One connection to any of the nodes, opened again whenever it is found lost. lapin's own recovery
/// stays off, since delivery tags die with their channel.
pub(super) struct Link {
    nodes: Choices<AMQPUri>,
    /// Shared with the broker's other links.
    pub births: Arc<Births>,
    name: &'static str,
    connection: Mutex<Option<Arc<Connection>>>,
    version: OnceCell<Option<String>>,
}

impl Link {
    pub fn new(nodes: &[AMQPUri], births: Arc<Births>, name: &'static str) -> Self {
        let nodes = Choices::new(nodes.iter().map(|uri| (address(uri), uri.clone())));
        Self { nodes, births, name, connection: Mutex::default(), version: OnceCell::new() }
    }

    /// Makes a request, which must be safe to repeat, on a channel of its own.
    pub async fn on_new_channel<T, F: Future<Output = lapin::Result<T>>>(
        &self,
        request: impl Fn(OwnedChannel) -> F,
    ) -> Result<T> {
        let mut repeats = 0;
        loop {
            let connection = self.in_time(self.connection()).await??;
            if connection.status().blocked() {
                return Err(self.error("it takes no messages during a memory or disk alarm"));
            }
            let reply = async { request(OwnedChannel(connection.create_channel().await?)).await };
            match self.in_time(reply).await? {
                Err(_) if repeats < REPEATS && !connection.status().connected() => {
                    sleep(REPEAT_PAUSE * repeats).await;
                    repeats += 1;
                }
                reply => return reply.map_err(|error| self.error(error)),
            }
        }
    }

    /// The version of the node that was in use when this was first asked.
    pub async fn version(&self) -> Option<&str> {
        let ask = async || self.in_time(greeting::version(&self.nodes.preferred().1)).await.ok().flatten();
        self.version.get_or_init(ask).await.as_deref()
    }

    pub fn deadline(&self) -> Duration {
        if self.nodes.all().len() > 1 { DEADLINE_WITH_SPARES } else { DEADLINE }
    }

    pub fn error(&self, cause: impl Display) -> Error {
        unavailable(format!("RabbitMQ at {}: {cause}", self.nodes.preferred().0))
    }

    pub async fn is_blocked(&self) -> bool {
        self.connection.lock().await.as_ref().is_some_and(|connection| connection.status().blocked())
    }

    pub async fn close(&self) -> Result<()> {
        let Some(connection) = self.connection.lock().await.take() else { return Ok(()) };
        self.in_time(connection.close(200, "done".into())).await?.map_err(|error| self.error(error))
    }

    pub async fn in_time<T>(&self, request: impl Future<Output = T>) -> Result<T> {
        let deadline = self.deadline();
        timeout(deadline, request).await.map_err(|_| self.error(format!("no answer in {deadline:?}")))
    }

    async fn connection(&self) -> Result<Arc<Connection>> {
        let mut current = self.connection.lock().await;
        if let Some(connection) = current.as_ref().filter(|connection| connection.status().connected()) {
            return Ok(Arc::clone(connection));
        }
        let properties = || ConnectionProperties::default().with_connection_name(self.name.into());
        let connect =
            self.nodes.first(CONNECT_PATIENCE, |uri| Connection::connect_uri(uri.clone(), properties()));
        let connection = connect.await.map_err(|causes| unavailable(format!("RabbitMQ {causes}")))?;
        Ok(Arc::clone(current.insert(Arc::new(connection))))
    }
}
