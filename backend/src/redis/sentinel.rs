//! Finds the master through its sentinels, and hears at once when they name another.

use super::{
    connection::{DEADLINE, Reign, subscribe},
    url::tcp_settings,
};
use crate::choices::Choices;
use futures::StreamExt;
use parking_lot::Mutex;
use redis::{
    Client, ConnectionAddr, ConnectionInfo, RedisResult, TlsMode,
    sentinel::{Sentinel, SentinelNodeConnectionInfo},
};
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

/// Under the deadline, so that the error gives each sentinel's own cause.
const PATIENCE: Duration = Duration::from_millis(2500);
const LISTEN_AGAIN: Duration = Duration::from_secs(1);

pub(super) struct Sentinels {
    search: Arc<Search>,
    listeners: OnceLock<JoinSet<()>>,
}

struct Search {
    sentinels: Choices<Client>,
    name: String,
    login: SentinelNodeConnectionInfo,
    /// Held through a lookup, so that one begun before a failover cannot undo what was heard of it.
    turn: tokio::sync::Mutex<()>,
    /// The address of the master that was last found.
    master: Mutex<Option<(String, Reign)>>,
}

impl Sentinels {
    pub fn new(sentinels: Choices<Client>, name: String, master: &ConnectionInfo) -> Self {
        let mut login = SentinelNodeConnectionInfo::default()
            .set_redis_connection_info(master.redis_settings().clone())
            .set_tcp_settings(tcp_settings());
        if matches!(master.addr(), ConnectionAddr::TcpTls { .. }) {
            login = login.set_tls_mode(TlsMode::Secure);
        }
        let search = Search { sentinels, name, login, turn: Default::default(), master: Mutex::default() };
        Self { search: search.into(), listeners: OnceLock::new() }
    }

    pub async fn master(&self) -> Result<(Client, Reign), String> {
        let listen = |index| Arc::clone(&self.search).listen(index);
        self.listeners.get_or_init(|| (0..self.search.sentinels.all().len()).map(listen).collect());
        self.search.find(None).await
    }

    pub fn address(&self) -> String {
        let Search { sentinels, name, master, .. } = &*self.search;
        match &*master.lock() {
            Some((address, _)) => format!("{address} (master {name:?})"),
            None => format!("{} (a sentinel of {name:?})", sentinels.preferred().0),
        }
    }
}

impl Search {
    /// Asks `informant` first, from now on. Finding another master ends the reign of the last.
    async fn find(&self, informant: Option<usize>) -> Result<(Client, Reign), String> {
        let _turn = self.turn.lock().await;
        informant.into_iter().for_each(|index| self.sentinels.prefer(index));
        let found = self.sentinels.first(PATIENCE, |sentinel| self.ask(sentinel)).await;
        let client =
            found.map_err(|causes| format!("Redis master {:?}, or its sentinel {causes}", self.name))?;
        let (address, mut master) = (client.get_connection_info().addr().to_string(), self.master.lock());
        if let Some((_, reign)) = master.take_if(|(known, _)| *known != address) {
            reign.cancel();
        }
        Ok((client, master.get_or_insert_with(|| (address, Reign::new())).1.clone()))
    }

    /// One at a time, since redis-rs would wait on a silent sentinel at each lookup.
    async fn ask(&self, sentinel: &Client) -> RedisResult<Client> {
        let mut sentinel = Sentinel::build(vec![sentinel.get_connection_info().clone()])?;
        sentinel.async_master_for(&self.name, Some(&self.login)).await
    }

    /// A master that is replaced while it lives takes writes for another 10 s or so, and no error tells of it.
    async fn listen(self: Arc<Self>, index: usize) {
        let (sentinel, ours) = (&self.sentinels.all()[index].1, format!("{} ", self.name));
        loop {
            if let Ok(Ok(mut switches)) = timeout(DEADLINE, subscribe(sentinel, "+switch-master")).await {
                // There may have been one while no one listened.
                _ = self.find(None).await;
                while let Some(switch) = switches.next().await {
                    if switch.get_payload_bytes().starts_with(ours.as_bytes())
                        && self.find(Some(index)).await.is_err()
                    {
                        self.master.lock().take().into_iter().for_each(|(_, reign)| reign.cancel());
                    }
                }
            }
            sleep(LISTEN_AGAIN).await;
        }
    }
}
