//! One Redis, or a master and a replica under a Sentinel.

use crate::{
    process::{Process, free_port, output_of, servers, until},
    relay::Relay,
};
use anyhow::{Context, Result};
use redis::{FromRedisValue, InfoDict};
use std::{
    fs,
    path::{Path, PathBuf},
};
use tokio::{process::Command, sync::Mutex};

const MASTER: &str = "backstop";

pub struct Redises {
    pub nodes: Vec<Node>,
    /// Clients that ask a Sentinel go round it.
    pub relay: Relay,
    sentinel: Option<(u16, Process)>,
}

pub struct Node {
    port: u16,
    folder: PathBuf,
    process: Mutex<Option<Process>>,
}

impl Redises {
    pub async fn start(folder: &Path, has_replica: bool) -> Result<Self> {
        let mut nodes = Vec::<Node>::new();
        for number in 0..=usize::from(has_replica) {
            let node = Node {
                port: free_port(),
                folder: folder.join(format!("redis-{number}")),
                process: Mutex::default(),
            };
            fs::create_dir(&node.folder)?;
            node.start(nodes.first()).await?;
            nodes.push(node);
        }
        let mut sentinel = None;
        if has_replica {
            let (port, settings) = (free_port(), folder.join("sentinel.conf"));
            let watch = format!("monitor {MASTER} 127.0.0.1 {} 1", nodes[0].port);
            let times = format!(
                "sentinel down-after-milliseconds {MASTER} 3000\nsentinel failover-timeout {MASTER} 5000"
            );
            fs::write(&settings, format!("bind 127.0.0.1\nport {port}\nsentinel {watch}\n{times}\n"))?;
            let mut command = servers(["exec", "redis-server", &settings.to_string_lossy(), "--sentinel"]);
            sentinel = Some((port, Process::start(&mut command, &settings.with_extension("log"))?));
        }
        Ok(Self { relay: Relay::to(nodes[0].port).await?, nodes, sentinel })
    }

    pub fn url(&self) -> String {
        match &self.sentinel {
            Some((port, _)) => format!("redis+sentinel://127.0.0.1:{port}/{MASTER}"),
            None => format!("redis://127.0.0.1:{}", self.relay.port),
        }
    }

    pub async fn master(&self) -> Result<&Node> {
        let Some((sentinel, _)) = self.sentinel else { return Ok(&self.nodes[0]) };
        let (_, port): (String, u16) =
            ask(sentinel, &["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER]).await?;
        self.nodes.iter().find(|node| node.port == port).context("the Sentinel names a stranger")
    }

    /// Waits until the Sentinel knows of a replica that it could promote.
    pub async fn until_replicated(&self) -> Result<()> {
        let sentinel = self.sentinel.as_ref().context("there is no Sentinel")?.0;
        let is_ready = |replica: &std::collections::HashMap<String, String>| {
            replica["flags"] == "slave" && replica["master-link-status"] == "ok"
        };
        until("a replica is in step", || async {
            ask::<Vec<_>>(sentinel, &["SENTINEL", "REPLICAS", MASTER])
                .await
                .is_ok_and(|replicas| replicas.iter().any(is_ready))
        })
        .await
    }
}

impl Node {
    /// It writes its log before each reply, so a kill loses nothing.
    pub async fn start(&self, master: Option<&Self>) -> Result<()> {
        let mut command =
            servers("exec redis-server --bind 127.0.0.1 --appendonly yes --appendfsync no".split(' '));
        command
            .args([
                "--save",
                "",
                "--repl-diskless-sync-delay",
                "0",
                "--port",
                &self.port.to_string(),
                "--dir",
            ])
            .arg(&self.folder);
        command.args(
            master
                .iter()
                .flat_map(|master| ["--replicaof".into(), "127.0.0.1".into(), master.port.to_string()]),
        );
        *self.process.lock().await = Some(Process::start(&mut command, &self.folder.with_extension("log"))?);
        until("Redis answers", || async { self.run(&["DBSIZE"]).await.is_ok() }).await
    }

    pub async fn is_running(&self) -> bool {
        self.process.lock().await.is_some()
    }

    pub async fn kill(&self) -> Result<()> {
        self.process.lock().await.take().context("Redis is not running")?.end("KILL").await
    }

    pub async fn signal(&self, signal: &str) -> Result<()> {
        self.process.lock().await.as_ref().context("Redis is not running")?.signal(signal)
    }

    pub async fn run(&self, command: &[&str]) -> Result<()> {
        ask(self.port, command).await
    }

    pub async fn figure(&self, name: &str) -> Result<u64> {
        ask::<InfoDict>(self.port, &["INFO"]).await?.get(name).with_context(|| format!("INFO has no {name}"))
    }

    /// Copies its files, while it stands still.
    pub async fn back_up(&self) -> Result<()> {
        self.signal("STOP").await?;
        let copied =
            output_of(Command::new("cp").arg("-R").arg(&self.folder).arg(self.folder.with_extension("old")))
                .await;
        self.signal("CONT").await.and(copied.map(drop))
    }

    pub fn restore(&self) -> Result<()> {
        fs::remove_dir_all(&self.folder)?;
        Ok(fs::rename(self.folder.with_extension("old"), &self.folder)?)
    }
}

async fn ask<T: FromRedisValue>(port: u16, command: &[&str]) -> Result<T> {
    let patient = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let mut redis = redis::Client::open(("127.0.0.1", port))?
        .get_multiplexed_async_connection_with_config(&patient)
        .await?;
    Ok(redis::Cmd::new().arg(command).query_async(&mut redis).await?)
}
